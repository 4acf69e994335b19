//! The ranges in or near which a cluster has had addresses.

use cadastre_ledger::{AddressSet, Block, Family};

/// The most ranges that it has. Past that it covers more.
const DETAIL: usize = 1024;

pub(crate) struct Reach {
    pub ranges: AddressSet,
    /// Since it was last stored.
    pub has_grown: bool,
}

impl Reach {
    /// Adds the block around `block` from which a cluster is likely to draw others.
    pub fn extend_to(&mut self, block: Block) {
        if self.ranges.contains(block) {
            return;
        }
        let len = if block.family() == Family::V4 { 16 } else { 48 };
        let around = Block::containing(block.first(), block.prefix_len().min(len)).unwrap_or(block);
        let ranges = self.ranges.ranges().iter().copied().chain([around.into()]);
        (self.ranges, self.has_grown) = (AddressSet::from_iter(ranges).coarsened(DETAIL), true);
    }
}
