//! Networks that overlap: within a cluster, with one that the user names, and between clusters.

use cadastre_ledger::{AddressSet, Block};

use super::{nodes, services};
use crate::check::audit::Audit;
use crate::check::catalog::Reason;
use crate::check::report::{Finding, ObjectRef};
use crate::check::wording::some;
use crate::cluster::{Id, Kind, NamedNetwork, Network, plain};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Pods,
    Services,
    Nodes,
    LoadBalancers,
    Named,
}

struct Area<'a> {
    used_for: Use,
    label: String,
    addresses: AddressSet,
    object: Option<Id>,
    /// For an area that is made of objects' own addresses: those, with their objects.
    members: Vec<(Block, &'a Id)>,
}

impl<'a> Area<'a> {
    fn declared(used_for: Use, what: &str, network: &Network) -> Self {
        let label = format!("the {what} {} ({})", some(network.ranges()), network.source);
        let (addresses, object) = (network.addresses(), network.object.clone());
        Self { used_for, label, addresses, object, members: Vec::new() }
    }

    fn observed(used_for: Use, what: &str, members: impl Iterator<Item = (Block, &'a Id)>) -> Self {
        let members: Vec<_> = members.collect();
        let addresses = members.iter().map(|(block, _)| *block).collect();
        Self { used_for, label: format!("the {what}"), addresses, object: None, members }
    }

    fn named(network: &NamedNetwork) -> Self {
        let (label, addresses) =
            (format!("the network {}", network.name), network.ranges.iter().copied().collect());
        Self { used_for: Use::Named, label, addresses, object: None, members: Vec::new() }
    }

    /// Its name, and the objects of it that are in `shared`.
    fn part_in(&self, shared: &AddressSet) -> (String, Vec<&Id>) {
        let members = self.members.iter().filter(|(block, _)| shared.overlaps(*block));
        let mut ids: Vec<&Id> = members.map(|(_, id)| *id).collect();
        ids.dedup();
        match ids.is_empty() {
            true => (self.label.clone(), self.object.iter().collect()),
            false => (format!("{} of {}", self.label, some(&ids)), ids),
        }
    }
}

/// Where a range is not known, what is seen in use stands for it.
fn areas<'a>(audit: &Audit<'a>) -> Vec<Area<'a>> {
    let (snapshot, ranges) = (audit.snapshot, &audit.ranges);
    let mut areas: Vec<_> =
        ranges.pods().map(|it| Area::declared(Use::Pods, "pod range", it)).collect();
    let known: AddressSet = ranges.pods().flat_map(Network::ranges).collect();
    let blocks = nodes::blocks(snapshot).filter(|(block, _)| !known.contains(*block));
    areas.push(Area::observed(Use::Pods, "pod CIDR", blocks));

    let declared = ranges.services.iter();
    areas.extend(declared.map(|it| Area::declared(Use::Services, "Service range", it)));
    let known: AddressSet = ranges.services.iter().flat_map(Network::ranges).collect();
    let ips = services::cluster_ips(snapshot).filter(|(address, _)| !known.contains(*address));
    areas.push(Area::observed(Use::Services, "ClusterIP", ips));

    let hosts = snapshot.nodes().flat_map(|(id, it)| it.addresses.iter().map(move |ip| (*ip, id)));
    areas.push(Area::observed(Use::Nodes, "address", hosts));
    let pools = snapshot.pools(Kind::LoadBalancerPool).map(Network::of_object);
    areas.extend(pools.map(|it| Area::declared(Use::LoadBalancers, "load balancer range", &it)));
    areas
}

fn overlap(
    cluster: &str,
    a: &Area<'_>,
    b: &Area<'_>,
    other_cluster: Option<&str>,
) -> Option<Finding> {
    let shared = a.addresses.intersection(&b.addresses);
    if shared.is_empty() {
        return None;
    }
    let ((first, ours), (second, theirs)) = (a.part_in(&shared), b.part_in(&shared));
    let addresses: Vec<String> = shared.ranges().iter().copied().map(plain).collect();
    let whose = other_cluster.map(|name| format!(" in {name}")).unwrap_or_default();
    let message = format!("{first} overlaps {second}{whose} at {}", some(&addresses));
    let theirs = theirs.into_iter().filter(|_| other_cluster.is_none());
    let objects = ours.into_iter().chain(theirs).map(ObjectRef::from).collect();
    Some(Finding::new(Reason::NetworkOverlap, cluster, message, addresses, objects))
}

pub fn check(audit: &mut Audit<'_>, named: &[NamedNetwork]) {
    let mut areas = areas(audit);
    areas.extend(named.iter().map(Area::named));
    for (at, a) in areas.iter().enumerate() {
        for b in areas[at + 1..].iter().filter(|b| b.used_for != a.used_for) {
            // A Node's own block in a Service range has a finding of its own.
            let told = a.used_for == Use::Pods && b.used_for == Use::Services;
            if !(told && !a.members.is_empty() && b.members.is_empty()) {
                audit.findings.extend(overlap(&audit.snapshot.name, a, b, None));
            }
        }
    }
}

pub fn between_clusters(audits: &[Audit<'_>]) -> Vec<Finding> {
    let clusters: Vec<_> = audits.iter().map(|it| (&it.snapshot.name, areas(it))).collect();
    let mut findings = Vec::new();
    for (at, (name, ours)) in clusters.iter().enumerate() {
        for (other, theirs) in &clusters[at + 1..] {
            for a in ours {
                findings.extend(theirs.iter().filter_map(|b| overlap(name, a, b, Some(other))));
            }
        }
    }
    findings
}
