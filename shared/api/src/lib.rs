//! The gRPC API, generated from `proto/cadastre/v1`, and its translation to the ledger's types.
//!
//! Going out is `From<&Domain>`. Coming in is `TryFrom`, and is where text becomes addresses.
#![warn(missing_docs)]

mod delegations;
mod gaps;
mod members;
mod records;
mod refusal;
mod replies;
mod requests;

pub use cadastre_claims::{CONFIRM_WITHIN, Confirmation, Delegations, Release};
pub use delegations::{read_delegated, write_delegated};
pub use records::{or_default, required, time_from, timestamp};
pub use refusal::Refusal;

/// The generated messages, client and server.
#[allow(missing_docs, clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("cadastre.v1");
}

/// The encoded descriptors of the API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The same for ip-history's API.
pub const HISTORY_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/history.bin"));

/// The name in ip-history's certificate, unless it has the allocator's.
pub const HISTORY_SERVER_NAME: &str = "ip-history.cadastre.dev";

/// The name in the allocator's certificate, whatever address it is reached at.
pub const SERVER_NAME: &str = "allocator.cadastre.dev";

/// The Lease, in the allocator's namespace, that its leader holds.
pub const LEASE: &str = "cadastre-allocator";

/// The annotation on that Lease with the leader's `host:port`.
pub const LEASE_ADDRESS: &str = "cadastre.dev/address";

/// The format of ledgers and exports that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 3;

/// The manager of what admins reserve and allocate by hand.
pub const ADMIN_MANAGER: &str = "admin";

/// The sizes past which the allocator refuses a request.
pub mod limits {
    /// Items in one write.
    pub const BATCH: usize = 1000;
    /// Pools in one atomic write.
    pub const ATOMIC_BATCH: usize = 20_000;
    /// Bytes in one request message.
    pub const MESSAGE_BYTES: usize = 4 << 20;
    /// Entries in one page.
    pub const PAGE: usize = 5000;
    /// Entries in each list of a lookup.
    pub const LOOKUP: usize = 1000;
    /// Records in one import.
    pub const IMPORT: usize = 5_000_000;
    /// Addresses in one request for an extract.
    pub const EXTRACT: usize = 10_000;
    /// Proofs in one confirmation.
    pub const PROOFS: usize = 20_000;
}

/// Takes from `items` as many as fit one message of a stream, page or batch: at most `count`, and
/// little more than a quarter of the size limit.
pub fn take_chunk<M: prost::Message>(items: &mut impl Iterator<Item = M>, count: usize) -> Vec<M> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while chunk.len() < count
        && bytes < limits::MESSAGE_BYTES / 4
        && let Some(item) = items.next()
    {
        bytes += item.encoded_len();
        chunk.push(item);
    }
    chunk
}

/// Splits `items` by [`take_chunk`], into batches.
pub fn chunks<M: prost::Message>(
    items: impl IntoIterator<Item = M>,
) -> impl Iterator<Item = Vec<M>> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        Some(take_chunk(&mut items, limits::BATCH)).filter(|it| !it.is_empty())
    })
}
