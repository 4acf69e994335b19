//! Which ranges a cluster has, from the best source that says.

use std::collections::BTreeMap;

use cadastre_ledger::{Block, Family};

use super::object::{Body, Program, Settings};
use super::{Coverage, Kind, Network, RangeOptions, Snapshot};

#[derive(Debug, Default)]
pub struct Ranges {
    /// What kube-controller-manager knows as `--cluster-cidr`: one part a family, each with its mask.
    pub cluster_cidr: Option<Network>,
    /// The same from kube-controller-manager's own flags, if those were seen. node-ipam's may differ.
    pub manager_cidr: Option<Network>,
    pub node_pools: Vec<Network>,
    /// Why a pod CIDR outside all of these may still be in a range.
    pub pod_doubt: Option<&'static str>,
    /// The first is the one that the API server was started with, if that is known.
    pub services: Vec<Network>,
    pub service_doubt: Option<&'static str>,
    /// Whether something is known to be giving Nodes pod CIDRs.
    pub allocates: bool,
}

/// The flags of each program or configuration that names ranges, best first.
type Sources<'a> = Vec<(String, &'a Settings)>;

impl Ranges {
    /// `declared` is the range that node-ipam has put in the ledger, if there is one.
    pub fn of(snapshot: &Snapshot, options: &RangeOptions, declared: Option<Network>) -> Self {
        let sources = sources(snapshot);
        let runs = |program: Program| {
            let mut programs = snapshot.pods().filter_map(|(_, pod)| pod.program.as_deref());
            programs.find(|(running, _)| *running == program).map(|(_, settings)| settings)
        };
        let ours = declared.is_some() || runs(Program::NodeIpam).is_some();
        let theirs = runs(Program::ControllerManager)
            .and_then(|settings| settings.get("allocate-node-cidrs"))
            .is_some_and(|value| value == "true");

        let mode = runs(Program::NodeIpam).and_then(|settings| settings.get("mode"));
        let grants = ours && mode.is_none_or(|mode| mode != "observe");

        let given = options.cluster_cidr();
        let manager = runs(Program::ControllerManager).filter(|_| given.is_none());
        let manager_cidr = manager.and_then(|settings| {
            let own = vec![("kube-controller-manager".into(), settings)];
            let mut network = find(&own, "cluster-cidr")?;
            for part in &mut network.parts {
                let family = part.ranges[0].family();
                part.mask =
                    Some(configured_mask(family, options, &own).unwrap_or(default_mask(family)));
            }
            Some(network)
        });
        let pools_unknown = match snapshot.coverage(Kind::NodeCidrPool) {
            Coverage::NotInFiles => ours && given.is_none(),
            other => !other.is_complete(),
        };
        let mut cluster_cidr = given.or(declared).or_else(|| find(&sources, "cluster-cidr"));
        for part in cluster_cidr.iter_mut().flat_map(|network| &mut network.parts) {
            part.mask = Some(mask(part.ranges[0].family(), options, &sources, snapshot));
        }
        let pod_doubt = match cluster_cidr {
            None => Some("the cluster's pod range is not known; pass --cluster-cidr"),
            Some(_) => pools_unknown.then_some("NodeCIDRPools, which may hold them, were not read"),
        };
        let (services, service_doubt) = service_ranges(snapshot, options, &sources);
        Self {
            cluster_cidr,
            manager_cidr,
            node_pools: snapshot.pools(Kind::NodeCidrPool).map(Network::of_object).collect(),
            pod_doubt,
            services,
            service_doubt,
            allocates: grants || theirs || snapshot.nodes().any(|(_, it)| !it.pod_cidrs.is_empty()),
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Network> + Clone {
        self.cluster_cidr.iter().chain(&self.node_pools)
    }
}

fn sources(snapshot: &Snapshot) -> Sources<'_> {
    let mut sources = Vec::new();
    for wanted in Program::ALL {
        let running = snapshot.pods().filter_map(|(id, pod)| Some((id, pod.program.as_deref()?)));
        let running = running.filter(|(_, (program, _))| *program == wanted);
        sources.extend(running.map(|(id, (_, settings))| (id.to_string(), settings)));
    }
    for object in snapshot.objects(Kind::ConfigMap) {
        if let Body::Kubeadm(settings) = &object.body {
            sources.push(("kubeadm-config".into(), settings));
        }
    }
    sources
}

/// The first source whose `flag` is a list of CIDRs.
fn find(sources: &Sources<'_>, flag: &str) -> Option<Network> {
    sources.iter().find_map(|(source, settings)| {
        let cidrs = settings.get(flag)?.split(',').map(|cidr| Block::from_kubernetes(cidr.trim()));
        Some(Network::new(flag, source, cidrs.collect::<Result<Vec<_>, _>>().ok()?))
    })
}

fn service_ranges(
    snapshot: &Snapshot,
    options: &RangeOptions,
    sources: &Sources<'_>,
) -> (Vec<Network>, Option<&'static str>) {
    let (primary, more): (Vec<_>, Vec<_>) = snapshot
        .pools(Kind::ServiceCidr)
        .map(Network::of_object)
        .partition(|it| it.name == "kubernetes");
    let given = options.service_range();
    let unknown = match snapshot.coverage(Kind::ServiceCidr) {
        Coverage::NotInFiles => given.is_none(),
        other => !other.is_complete(),
    };
    let primary = given.or(primary.into_iter().next());
    let primary = primary.or_else(|| find(sources, "service-cluster-ip-range"));
    let all: Vec<Network> = primary.into_iter().chain(more).collect();
    let doubt = match all.is_empty() {
        true => Some("the Service range is not known; pass --service-cluster-ip-range"),
        false => unknown.then_some("ServiceCIDRs, which may hold them, were not read"),
    };
    (all, doubt)
}

fn configured_mask(family: Family, options: &RangeOptions, sources: &Sources<'_>) -> Option<u8> {
    let own = format!("node-cidr-mask-size-{}", family.as_str().to_lowercase());
    let configured = || {
        sources.iter().find_map(|(_, settings)| {
            settings.get(&own).or(settings.get("node-cidr-mask-size"))?.parse().ok()
        })
    };
    options.mask(family).or_else(configured).filter(|mask| *mask <= family.width())
}

fn default_mask(family: Family) -> u8 {
    if family == Family::V4 { 24 } else { 64 }
}

/// The size of a new Node's block: as configured, else as most Nodes have it, else the default.
fn mask(family: Family, options: &RangeOptions, sources: &Sources<'_>, snapshot: &Snapshot) -> u8 {
    let commonest = || {
        let mut counts = BTreeMap::new();
        let blocks = snapshot.nodes().flat_map(|(_, node)| &node.pod_cidrs);
        for block in blocks.filter(|block| block.family() == family) {
            *counts.entry(block.prefix_len()).or_insert(0) += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(len, _)| len)
    };
    configured_mask(family, options, sources).or_else(commonest).unwrap_or(default_mask(family))
}
