//! Where the ledger is kept. The store is the fence: a commit succeeds only on top of the last one
//! that its writer saw, whoever believes that they lead.

mod embedded;
mod frame;
mod kubernetes;

use cadastre_ledger::{Change, Ledger};

pub use self::{embedded::Embedded, kubernetes::Kubernetes};

/// The layout that this release writes, and the newest that it reads.
pub const FORMAT: u64 = cadastre_api::FORMAT as u64;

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
    pub fn needs_a_person(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Unusable(_))
    }
}

/// Where in a store's history a copy of the ledger stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Within one, revisions never repeat.
    pub term: u64,
    /// The last commit.
    pub revision: u64,
}

/// The changes of one revision.
#[derive(Debug, PartialEq, Eq)]
pub struct Commit {
    /// One more than the revision before.
    pub revision: u64,
    /// In order.
    pub changes: Vec<Change>,
}

/// What a load is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Creates the store if there is none, and fences every earlier writer.
    Writer,
    /// Changes nothing.
    Follower,
}

/// A durable ledger.
pub trait Store {
    /// Applies every record to an empty ledger, and returns their revision; 0 if there are none.
    fn load(
        &mut self,
        role: Role,
        into: &mut Ledger,
    ) -> impl Future<Output = Result<u64, StoreError>>;

    /// Makes a commit durable, as a whole. `ledger` already has its changes.
    fn commit(
        &mut self,
        commit: &Commit,
        ledger: &Ledger,
    ) -> impl Future<Output = Result<(), StoreError>>;

    /// Does now, while nobody waits, any work that the next commit would otherwise have to do.
    fn make_room(&mut self, _ledger: &Ledger) -> impl Future<Output = Result<(), StoreError>> {
        async { Ok(()) }
    }

    /// Replaces everything with `ledger`, as a whole.
    fn replace(
        &mut self,
        revision: u64,
        ledger: &Ledger,
    ) -> impl Future<Output = Result<(), StoreError>>;

    /// Confirms that nobody else has written since this process did.
    fn verify(&mut self) -> impl Future<Output = Result<(), StoreError>>;

    /// Verifies, and looks after the store while nothing is being written.
    fn tend(&mut self, _ledger: &Ledger) -> impl Future<Output = Result<(), StoreError>> {
        self.verify()
    }

    /// Reads all that is stored, and writes `ledger` again if any of it is damaged.
    fn scrub(&mut self, _ledger: &Ledger) -> impl Future<Output = Result<(), StoreError>> {
        async { Ok(()) }
    }

    /// The term of the last load or write.
    fn term(&self) -> u64 {
        0
    }

    /// For a store that is damaged: the commits that make the copy at `_position` whole, if that can
    /// be proved. [`Store::replace`] may then write the copy over it.
    fn missed_since(
        &mut self,
        _position: Position,
    ) -> impl Future<Output = Result<Option<Vec<Commit>>, StoreError>> {
        async { Ok(None) }
    }
}

fn check_format(what: &str, found: Option<u64>) -> Result<(), StoreError> {
    match found {
        Some(1..=FORMAT) => Ok(()),
        Some(newer) if newer > FORMAT => Err(StoreError::Unusable(format!(
            "{what} has format {newer}, and this release reads up to format {FORMAT}; run a newer release"
        ))),
        _ => Err(damaged(what, "it has no format version")),
    }
}

fn damaged(what: &str, cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!(
        "{what} is damaged: {cause}. It has been left as it is; see \"A damaged store\" in docs/recovery.md"
    ))
}
