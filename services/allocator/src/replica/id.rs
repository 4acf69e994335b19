//! Identifiers of ledgers, epochs and sessions.

pub fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
