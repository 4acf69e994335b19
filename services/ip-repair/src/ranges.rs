//! The range check. It uses a tree of its own, so that it never waits for the allocator.

use std::net::IpAddr;

use cadastre_ledger::{Block, Family, Mark, Tree};

/// The ranges of all ServiceCIDRs. They may overlap or repeat.
#[derive(Default)]
pub struct Ranges(Tree);

impl Ranges {
    pub fn add(&mut self, ranges: impl IntoIterator<Item = Block>) {
        ranges.into_iter().for_each(|range| self.0.add(range, Mark::Reserved));
    }

    pub fn remove(&mut self, ranges: impl IntoIterator<Item = Block>) {
        ranges.into_iter().for_each(|range| self.0.remove(range, Mark::Reserved));
    }

    pub fn is_empty(&self) -> bool {
        !Family::ALL.into_iter().any(|family| self.0.touches(Block::all(family), &[Mark::Reserved]))
    }

    /// Whether the API server could hand out `address`: it skips a range's first, and an IPv4 range's last.
    pub fn admit(&self, address: IpAddr) -> bool {
        self.0
            .around(address.into(), Mark::Reserved)
            .any(|range| address != range.first() && (address.is_ipv6() || address != range.last()))
    }
}

#[cfg(test)]
mod tests {
    use cadastre_ledger::parse_list;

    use super::*;

    #[test]
    fn an_address_is_in_range_if_any_one_range_could_give_it() {
        let mut ranges = Ranges::default();
        ranges.add(parse_list("10.0.0.0/23, 10.0.1.0/24, 10.0.2.0/24, fd00::/112").unwrap());
        for (address, admitted) in [
            ("10.0.0.0", false),
            ("10.0.0.1", true),
            ("10.0.1.0", true),
            ("10.0.1.255", false),
            ("10.0.2.0", false),
            ("10.0.3.1", false),
            ("fd00::", false),
            ("fd00::ffff", true),
            ("fd00::1:0", false),
        ] {
            assert_eq!(ranges.admit(address.parse().unwrap()), admitted, "{address}");
        }
    }

    #[test]
    fn a_range_that_two_objects_list_lasts_until_both_are_gone() {
        let (mut ranges, range) = (Ranges::default(), "10.0.0.0/24".parse().unwrap());
        ranges.add([range, range]);
        ranges.remove([range]);
        assert!(ranges.admit("10.0.0.1".parse().unwrap()) && !ranges.is_empty());
        ranges.remove([range]);
        assert!(ranges.is_empty());
    }
}
