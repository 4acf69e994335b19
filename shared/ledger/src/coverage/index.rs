//! The gaps and controllers that a ledger has, by manager.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Cause, Controller, Gap, Name};

#[derive(Debug, Default)]
pub(crate) struct Coverage {
    pub controllers: BTreeMap<Name, Controller>,
    gaps: BTreeMap<(Name, u64), Arc<Gap>>,
}

impl Coverage {
    pub fn insert(&mut self, gap: &Arc<Gap>) {
        self.gaps.insert((gap.manager.clone(), gap.sequence), gap.clone());
    }

    pub fn remove(&mut self, gap: &Gap) -> Option<Arc<Gap>> {
        self.gaps.remove(&(gap.manager.clone(), gap.sequence))
    }

    pub fn gaps(&self) -> impl ExactSizeIterator<Item = &Arc<Gap>> {
        self.gaps.values()
    }

    /// One manager's, or with an empty name everyone's, oldest first.
    pub fn of(&self, manager: &str) -> impl DoubleEndedIterator<Item = &Arc<Gap>> + use<'_> {
        self.gaps.range((manager.into(), 0)..=(manager.into(), u64::MAX)).map(|(_, gap)| gap)
    }

    pub fn open(&self, manager: &str, cause: Cause) -> Option<&Arc<Gap>> {
        self.of(manager).rev().find(|gap| gap.until.is_none() && gap.cause == cause)
    }
}
