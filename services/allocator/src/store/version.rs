//! The format version that every store carries.

use super::error::{StoreError, damaged};

/// The layout that this release writes, and the newest that it reads.
pub const FORMAT: u64 = cadastre_api::FORMAT as u64;

pub fn check_format(what: &str, found: Option<u64>) -> Result<(), StoreError> {
    match found {
        Some(1..=FORMAT) => Ok(()),
        Some(newer) if newer > FORMAT => Err(StoreError::Unusable(format!(
            "{what} has format {newer}, and this release reads up to format {FORMAT}; run a newer release"
        ))),
        _ => Err(damaged(what, "it has no format version")),
    }
}
