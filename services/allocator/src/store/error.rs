//! How a store fails.

/// Why a store did not do something. After a failed write, load again.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// It is no longer as this process last saw it.
    #[error("the store was changed by someone else")]
    Moved,
    /// Trying again may help. A write may or may not have happened.
    #[error("the store failed: {0}")]
    Failed(String),
    /// It is corrupt or incomplete. Only a whole copy of the ledger may be written over it.
    #[error("{0}")]
    Damaged(String),
    /// It is locked, too new or out of reach, and is left as it is.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    /// Whether trying again will not help.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Unusable(_))
    }
}

pub fn damaged(what: &str, cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!(
        "{what} is damaged: {cause}. It has been left as it is; see \"A damaged store\" in docs/recovery.md"
    ))
}

/// A table that is missing means `Moved`: the next load finds out whether that is a wipe or damage.
impl From<cadastre_postgres::Error> for StoreError {
    fn from(error: cadastre_postgres::Error) -> Self {
        match error {
            cadastre_postgres::Error::NoTable => Self::Moved,
            cadastre_postgres::Error::Corrupt(cause) => damaged("the database", cause),
            cadastre_postgres::Error::Failed(cause) => Self::Failed(cause),
        }
    }
}
