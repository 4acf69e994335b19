//! How a NodeCIDRPool reads, and the warnings that it can earn.

use std::sync::Arc;

use cadastre_claims::{Holders, Object};
use cadastre_crds::{NodeCIDRPoolSpec, Verdict};
use cadastre_ledger::{AddressSet, Block, PoolKey, Usage};
use cadastre_pools::{Description, PoolKind};

use crate::{
    catalog::{Catalog, Cut, FLAGS_POOL, NodePool, Source},
    findings::families,
    plan::Planner,
};

pub struct NodePools {
    pub planner: Arc<Planner>,
    pub flags_pool: PoolKey,
}

impl PoolKind for NodePools {
    type Spec = NodeCIDRPoolSpec;

    fn describe(&self, pool: &Object<NodePool>) -> Result<Description, String> {
        pool.body.as_ref()?;
        let catalog = self.planner.catalog();
        let source = catalog.source(&pool.meta.name).filter(|source| source.name != FLAGS_POOL);
        let source = source.ok_or("this name stands for --cluster-cidr")?;
        let key = PoolKey { name: source.name.clone(), ..self.flags_pool.clone() };
        Ok(Description {
            phase: source.phase.clone(),
            ranges: source.cidrs().map(Into::into).collect(),
            ledger_pools: vec![(None, key)],
            // By addresses and not by labels, so that relabelling a Node changes nothing.
            holders: Holders::Within(source.cidrs().collect()),
        })
    }

    fn deletion_waits_for(&self, holders: usize) -> String {
        format!("deletion waits for the Nodes that are in its ranges: {holders} left")
    }

    fn warnings(&self, pool: &str, usage: &[(Option<String>, Usage)]) -> Vec<Verdict> {
        let catalog = self.planner.catalog();
        let Some(source) = catalog.source(pool) else { return Vec::new() };
        let flags = catalog.source(FLAGS_POOL);
        let warnings = [
            flags.and_then(|flags| outside(source, flags)),
            flags.and_then(|flags| other_families(source, flags)),
            overlapping(&catalog, source),
            exhausted(source, usage),
        ];
        warnings.into_iter().flatten().collect()
    }
}

fn outside(source: &Source, flags: &Source) -> Option<Verdict> {
    let cidr = source.cidrs().find(|cidr| flags.cut_of(*cidr).is_none())?;
    let message = format!(
        "{cidr} is outside --cluster-cidr: the CNI, kube-proxy and masquerade settings must cover it \
         too, and kube-controller-manager's allocator will not start beside its Nodes"
    );
    Some(Verdict::warning("OutsideClusterCIDR", "NotCovered", message))
}

fn other_families(source: &Source, flags: &Source) -> Option<Verdict> {
    let (own, usual) = (families(source.families()), families(flags.families()));
    let message = format!("its Nodes get {own}, though those of --cluster-cidr get {usual}");
    (own != usual).then(|| Verdict::warning("FamilyMismatch", "OtherFamilies", message))
}

fn overlapping(catalog: &Catalog, source: &Source) -> Option<Verdict> {
    let warn = |reason, message| Some(Verdict::warning("Overlapping", reason, message));
    if let Some(range) = catalog.service_ranges.iter().find(|range| source.overlaps(**range)) {
        return warn(
            "ServiceRange",
            format!("no block is handed out of the Service range {range}"),
        );
    }
    let own: AddressSet = source.addresses();
    let mut others = catalog
        .sources
        .iter()
        .filter(|other| other.name != source.name && other.name != FLAGS_POOL);
    others.find_map(|other| {
        let shared = *own.intersection(&other.addresses()).ranges().first()?;
        let name = &other.name;
        warn(
            "SharedAddresses",
            format!("pool {name} has {shared} too; no block is handed out twice"),
        )
    })
}

fn exhausted(source: &Source, usage: &[(Option<String>, Usage)]) -> Option<Verdict> {
    let is_full = |cut: &&Cut| {
        let block = Block::containing(Block::all(cut.family).first(), cut.mask_size);
        let usage = usage.iter().map(|(_, usage)| usage).find(|usage| usage.family == cut.family);
        usage.zip(block).is_some_and(|(usage, block)| usage.free + usage.resting < block.size())
    };
    let Cut { family, mask_size, .. } = source.cuts.iter().find(is_full)?;
    let message = format!("there is no room for another {family} /{mask_size}; add a CIDR");
    Some(Verdict::warning("Exhausted", "NoRoom", message))
}
