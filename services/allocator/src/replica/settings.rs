//! What the flags say about a replica.

use std::time::Duration;

use cadastre_ledger::{Ledger, Pool, Retention};

use super::id::random_id;

/// What applies to every load.
pub struct Settings {
    pub retention: Retention,
    pub reserved: Vec<Pool>,
    pub limits: Staleness,
}

impl Settings {
    /// Readies a loaded or imported ledger to be served.
    pub fn prepare(&self, ledger: &mut Ledger) -> Result<(), cadastre_ledger::Error> {
        ledger.found(random_id());
        ledger.replace_pools(crate::reserved::MANAGER, &self.reserved)
    }
}

/// How long a replica goes on without confirmation.
#[derive(Clone, Copy, Default)]
pub struct Staleness {
    /// With no word from a leader for this long, it answers lookups with "unknown".
    pub unknown_after: Duration,
    /// With no word from the store for this long, it is not ready, and refuses to read.
    pub refuse_after: Duration,
}
