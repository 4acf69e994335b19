//! IPAMAllocations, ours and Kubermatic's.

use std::collections::{BTreeMap, BTreeSet};

use super::groups::overlapping;
use crate::check::audit::Audit;
use crate::check::catalog::{Reason, Severity};
use crate::check::wording::some;
use crate::cluster::plain;

pub fn check(audit: &mut Audit<'_>) {
    let mut datacenters = BTreeMap::<_, Vec<_>>::new();
    for (id, allocation) in audit.snapshot.allocations() {
        let held = allocation.ranges.iter().map(|range| (*range, id));
        datacenters.entry(&allocation.datacenter).or_default().extend(held);
    }
    for (datacenter, held) in datacenters {
        for group in overlapping(held) {
            // While a tenant moves from Kubermatic's kind to ours, it has its addresses under both.
            let holders =
                BTreeSet::from_iter(group.iter().map(|(_, id)| (&id.namespace, &id.name)));
            if holders.len() < 2 {
                continue;
            }
            let each = group.iter().map(|(range, id)| format!("{} of {id}", plain(*range)));
            let message = format!("{} overlap in datacenter {datacenter}", some(each));
            let ids = BTreeSet::from_iter(group.iter().map(|(_, id)| *id));
            let ranges = group.iter().map(|(range, _)| *range);
            let finding = audit.find(Reason::IPAMAllocationOverlap, ranges, ids, message);
            // An allocation has its pool's name, and two pools may be for separate networks.
            if BTreeSet::from_iter(holders.iter().map(|(_, pool)| pool)).len() == holders.len() {
                finding.severity = Severity::Warning;
            }
        }
    }
}
