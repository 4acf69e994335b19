//! A cluster that has certificates of its own, as the ledger knows it.

use crate::{Name, Time};

/// A cluster that was added to this ledger's fleet, or retired from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// What the names of its managers start with.
    pub name: Name,
    /// The spaces that it shares with others.
    pub spaces: Vec<Name>,
    /// The space that is its alone.
    pub own_space: Name,
    /// When it was last added. Its certificates carry this, so it never moves with the clock.
    pub added: Time,
    /// Certificates that were added up to this time are refused.
    pub retired: Option<Time>,
    /// When the last of its certificates expires.
    pub expires: Time,
}

impl Member {
    /// Whether a certificate that was `added` then is from before a retirement.
    pub fn refuses(&self, added: Time) -> bool {
        self.retired.is_some_and(|retired| added <= retired)
    }

    /// Whether it has not been added since it was retired.
    pub fn is_retired(&self) -> bool {
        self.refuses(self.added)
    }
}
