//! The sizes past which the ledger refuses a write.

use crate::Error;

/// Bytes in any name, UID or purpose.
pub const NAME_BYTES: usize = 253;
/// Bytes in a pool's description.
pub const DESCRIPTION_BYTES: usize = 1024;
/// Ranges, and separately exclusions, in one pool.
pub const POOL_RANGES: usize = 4096;
/// Blocks in one claim.
pub const CLAIM_BLOCKS: usize = 4096;
/// Pools that one allocation may name.
pub const ALLOCATION_POOLS: usize = 256;

/// Checks a name that must be given.
pub fn check_name(what: &str, value: &str) -> Result<(), Error> {
    if value.is_empty() {
        return Err(Error::Invalid(format!("{what} is required")));
    }
    check_text(what, value, NAME_BYTES)
}

pub(crate) fn check_text(what: &str, value: &str, limit: usize) -> Result<(), Error> {
    check_count(&format_args!("bytes in {what}"), value.len(), limit)?;
    if value.contains(char::is_control) {
        return Err(Error::Invalid(format!("{what} {value:?} holds a control character")));
    }
    Ok(())
}

/// Refuses `count` of `what` if that is more than `limit`.
pub fn check_count(what: &dyn std::fmt::Display, count: usize, limit: usize) -> Result<(), Error> {
    if count > limit {
        return Err(Error::Invalid(format!("{count} {what} is past the limit of {limit}")));
    }
    Ok(())
}
