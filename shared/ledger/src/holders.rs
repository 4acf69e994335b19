//! Who is behind each held block. The tree finds and orders the blocks; this only goes by their slots.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{Claim, claim::ByKey, tree::Slot};

#[derive(Debug, Default)]
pub(crate) struct Holders {
    sole: Vec<Option<Arc<Claim>>>,
    /// Blocks that have had several holders at once, and so have none in `sole`.
    shared: BTreeMap<Slot, BTreeSet<ByKey>>,
}

impl Holders {
    pub fn insert(&mut self, slot: Slot, claim: &Arc<Claim>) {
        if self.sole.len() <= slot {
            self.sole.resize(slot + 1, None);
        }
        match self.sole[slot].take() {
            None if !self.shared.contains_key(&slot) => self.sole[slot] = Some(claim.clone()),
            first => {
                let all = first.into_iter().chain([claim.clone()]);
                self.shared.entry(slot).or_default().extend(all.map(ByKey));
            }
        }
    }

    /// `claim` must be one of the slot's.
    pub fn remove(&mut self, slot: Slot, claim: &Arc<Claim>) {
        self.sole[slot] = None;
        if let Some(all) = self.shared.get_mut(&slot) {
            all.remove(&ByKey(claim.clone()));
            if all.is_empty() {
                self.shared.remove(&slot);
            }
        }
    }

    /// In the order of their keys.
    pub fn of(&self, slot: Slot) -> impl Iterator<Item = &Arc<Claim>> {
        let shared = self.shared.get(&slot).into_iter().flatten();
        self.sole[slot].iter().chain(shared.map(|it| &it.0))
    }
}
