//! The checks themselves: pure functions from what was read to findings.

mod allocations;
mod coverage;
mod headroom;
mod ledger;
mod networks;
mod nodes;
mod pods;
mod rollback;
mod services;
mod spellings;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use cadastre_ledger::{Ledger, Range};

pub use self::{headroom::more, networks::between_clusters};
use super::catalog::Reason;
use super::report::{ClusterReport, Finding, NotChecked, ObjectRef};
use crate::survey::{Id, Kind, Ranges, Snapshot, SurveyFlags, plain};

/// One cluster's check.
pub struct Audit<'a> {
    pub snapshot: &'a Snapshot,
    ranges: Ranges,
    pub summary: ClusterReport,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
}

/// The allocator's ledger, as far as there is one.
#[derive(Clone, Copy, Default)]
pub enum Books<'a> {
    #[default]
    None,
    Unreadable(&'a str),
    /// With the cluster's name in it, if the user has said.
    Read(&'a Ledger, Option<&'a str>),
}

pub fn audit<'a>(snapshot: &'a Snapshot, flags: &SurveyFlags, books: Books<'_>) -> Audit<'a> {
    let entry = ledger::entry(snapshot, books);
    let declared = entry.as_ref().ok().and_then(|entry| entry.as_ref()?.cluster_cidr());
    let read = Kind::all().filter(|kind| kind.only().is_none());
    let read = read.map(|kind| (kind.to_string(), snapshot.objects(kind).len()));
    let mut audit = Audit {
        snapshot,
        ranges: Ranges::of(snapshot, &flags.ranges, declared),
        summary: ClusterReport {
            name: snapshot.name.clone(),
            read: read.filter(|(_, count)| *count > 0).collect(),
            ..ClusterReport::default()
        },
        findings: Vec::new(),
        not_checked: Vec::new(),
    };
    coverage::check(&mut audit);
    nodes::check(&mut audit);
    pods::check(&mut audit);
    services::check(&mut audit);
    allocations::check(&mut audit);
    networks::check(&mut audit, &flags.networks);
    spellings::check(&mut audit);
    headroom::check(&mut audit);
    ledger::check(&mut audit, entry);
    audit.summary.rollback = rollback::judge(&audit);
    audit
}

impl Audit<'_> {
    fn find<'i>(
        &mut self,
        reason: Reason,
        addresses: impl IntoIterator<Item = impl Into<Range>>,
        objects: impl IntoIterator<Item = &'i Id>,
        message: String,
    ) -> &mut Finding {
        let mut addresses: Vec<Range> = addresses.into_iter().map(Into::into).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let addresses = addresses.into_iter().map(plain).collect();
        let objects = objects.into_iter().map(ObjectRef::from).collect();
        self.findings.push_mut(Finding::new(
            reason,
            &self.snapshot.name,
            message,
            addresses,
            objects,
        ))
    }

    fn skip(&mut self, reasons: &[Reason], message: String) -> &mut NotChecked {
        let (cluster, reasons) = (self.snapshot.name.clone(), reasons.to_vec());
        self.not_checked.push_mut(NotChecked { cluster, reasons, resource: None, message })
    }
}

const NO_ADDRESS: [Range; 0] = [];

/// `a`, `a and b`, or `a, b, c and 7 more`.
fn some(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut named: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    match (items.next(), items.count()) {
        (Some(last), 0) => named.push(last.to_string()),
        (Some(_), more) => named.push(format!("{} more", more + 1)),
        (None, _) => {}
    }
    match named.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => named.concat(),
    }
}

/// The groups of two or more holders that have the same key.
fn shared<K: Ord, T>(held: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut held: Vec<(K, T)> = held.into_iter().collect();
    held.sort_by(|a, b| a.0.cmp(&b.0));
    let mut held = held.into_iter().peekable();
    let mut groups = Vec::new();
    while let Some((key, first)) = held.next() {
        let others = std::iter::from_fn(|| held.next_if(|(next, _)| *next == key));
        let mut holders: Vec<T> = others.map(|(_, holder)| holder).collect();
        if !holders.is_empty() {
            holders.insert(0, first);
            groups.push((key, holders));
        }
    }
    groups
}

/// The groups of two or more ranges that hang together by overlapping.
fn overlapping<T>(held: impl IntoIterator<Item = (Range, T)>) -> Vec<Vec<(Range, T)>> {
    let mut held: Vec<(Range, T)> = held.into_iter().collect();
    held.sort_by_key(|(range, _)| *range);
    let (mut groups, mut reach) = (Vec::<Vec<_>>::new(), None);
    for (range, holder) in held {
        // Every IPv4 address sorts before every IPv6 one.
        match groups.last_mut() {
            Some(group) if Some(range.first()) <= reach => group.push((range, holder)),
            _ => groups.push(vec![(range, holder)]),
        }
        reach = reach.max(Some(range.last()));
    }
    groups.retain(|group| group.len() > 1);
    groups
}
