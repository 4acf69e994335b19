//! Runs of addresses.
//!
//! Cutting a run into blocks is ours, because every search for room does it. Optimised, on an AMD
//! EPYC, a block takes 13 ns against 21 (IPv4) or 41 (IPv6) through `ipnet`'s `IpSubnets`.

use std::{fmt, iter, net::IpAddr};

use super::{Block, Count, Family, block::number};

/// A run of addresses, both ends included. It need not be a CIDR prefix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range {
    pub(super) family: Family,
    pub(super) low: u128,
    pub(super) high: u128,
}

impl Range {
    /// The run from `first` to `last`, if they are of one family and in order.
    pub fn new(first: IpAddr, last: IpAddr) -> Option<Self> {
        let range = Self { family: Family::of(first), low: number(first), high: number(last) };
        (range.family == Family::of(last) && range.low <= range.high).then_some(range)
    }

    /// Its family.
    pub fn family(self) -> Family {
        self.family
    }

    /// Its lowest address.
    pub fn first(self) -> IpAddr {
        self.family.address(self.low)
    }

    /// Its highest address.
    pub fn last(self) -> IpAddr {
        self.family.address(self.high)
    }

    /// The addresses in it.
    pub fn size(self) -> Count {
        Count::span(self.low, self.high)
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.family == other.family && self.low <= other.low && other.high <= self.high
    }

    /// It without its first and last address, unless nothing would be left.
    pub fn interior(self) -> Option<Self> {
        (self.high - self.low >= 2).then(|| Self { low: self.low + 1, high: self.high - 1, ..self })
    }

    /// Its lowest `count` addresses (at least one), or all of it.
    pub(crate) fn take(self, count: u128) -> Self {
        Self { high: self.high.min(self.low.saturating_add(count - 1)), ..self }
    }

    /// The fewest blocks that cover it exactly, lowest first.
    pub fn blocks(self) -> impl Iterator<Item = Block> {
        let width = u32::from(self.family.width());
        let largest_at = move |low: u128| {
            let fits = (self.high - low).checked_add(1).map_or(128, u128::ilog2);
            Block::masked(self.family, low, (width - fits.min(low.trailing_zeros())) as u8)
        };
        iter::successors(Some(largest_at(self.low)), move |block| {
            (block.high() < self.high).then(|| largest_at(block.high() + 1))
        })
    }

    /// The same addresses as one block, if they are one.
    pub fn as_block(self) -> Option<Block> {
        self.blocks().next().filter(|block| block.high() == self.high)
    }
}

impl From<Block> for Range {
    fn from(block: Block) -> Self {
        Self { family: block.family(), low: block.low(), high: block.high() }
    }
}

/// CIDR notation where it is a prefix, else `first-last`.
impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_block() {
            Some(block) => block.fmt(f),
            None => f.pad(&format!("{}-{}", self.first(), self.last())),
        }
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
