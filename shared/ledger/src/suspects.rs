//! Where a space may have conflicts. Each child lies in a held block, so the tree alone would have a
//! fleet's every Node looked at for each scrape.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::Block;

/// With more than this, looking everywhere is no dearer.
const MOST: usize = 10_000;

/// Blocks in which all conflicts lie, or `None` for anywhere. Listing the conflicts narrows it to those.
#[derive(Debug, Default)]
pub(crate) struct Suspects(Mutex<Option<BTreeSet<Block>>>);

impl Suspects {
    fn lock(&self) -> MutexGuard<'_, Option<BTreeSet<Block>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self) -> Option<BTreeSet<Block>> {
        self.lock().clone()
    }

    pub fn narrow_to(&self, blocks: BTreeSet<Block>) {
        *self.lock() = Some(blocks);
    }

    /// `blocks` are not worked out while all is suspect.
    pub fn extend(&self, blocks: impl Iterator<Item = Block>) {
        let mut suspects = self.lock();
        if let Some(known) = suspects.as_mut() {
            known.extend(blocks);
        }
        suspects.take_if(|known| known.len() > MOST);
    }
}
