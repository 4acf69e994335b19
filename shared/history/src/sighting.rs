//! What a watch shows of one holder.

use cadastre_ledger::{Block, Name, Time};

use crate::tenure::{Holder, Use};

/// One address or block that a holder shows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub block: Block,
    pub used_as: Use,
    pub network: Name,
    /// Only the ledger knows this.
    pub since: Option<Time>,
}

impl Hold {
    pub fn new(block: Block, used_as: Use) -> Self {
        Self { block, used_as, network: Name::default(), since: None }
    }
}

/// A holder as it is now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    /// Its cluster is left to the recorder.
    pub holder: Holder,
    pub holds: Vec<Hold>,
    /// It had no address before this.
    pub not_before: Time,
    /// When it began to shut down, if it has.
    pub leaving: Option<Time>,
    /// What a Pod that has finished still shows, and holds no more.
    pub former: Vec<Hold>,
}

impl Holder {
    /// What tells it from every other holder of its feed.
    pub(crate) fn key(&self) -> Name {
        match &*self.manager {
            "" if self.purpose.is_empty() => self.uid.clone(),
            manager => format!("{manager}\n{}\n{}", self.uid, self.purpose).into(),
        }
    }
}
