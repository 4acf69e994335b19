//! What a NodeCIDRPool's conditions should say.

use cadastre_crds::Verdict;
use cadastre_ledger::{AddressSet, Block, Usage};

use crate::catalog::{Catalog, Cut, FLAGS_POOL, Source, Standing};

/// What the ledger says about one pool.
#[derive(Default)]
pub struct Tally {
    /// The Nodes that have, or are about to get, addresses in its CIDRs.
    pub holders: usize,
    pub usage: Vec<Usage>,
    pub refusal: Option<String>,
}

/// `Ready`, and then any warnings.
pub fn verdicts(catalog: &Catalog, source: &Source, tally: &Tally) -> Vec<Verdict> {
    let ready = match (&source.standing, &tally.refusal) {
        (Standing::Terminating, _) => Verdict::not_ready(
            "Terminating",
            format!("deletion waits for the Nodes that are in its ranges: {} left", tally.holders),
        ),
        (Standing::Invalid(mistake), _) => Verdict::not_ready("InvalidSpec", mistake),
        (_, Some(refusal)) => Verdict::not_ready("Refused", refusal),
        (Standing::Draining, _) => Verdict::not_ready("Draining", "it serves no more Nodes"),
        (Standing::Serving | Standing::Unprotected, None) => Verdict::ready(),
    };
    let flags = catalog.source(FLAGS_POOL);
    let warnings = [
        flags.and_then(|flags| outside(source, flags)),
        flags.and_then(|flags| other_families(source, flags)),
        overlapping(catalog, source),
        exhausted(source, &tally.usage),
    ];
    [ready].into_iter().chain(warnings.into_iter().flatten()).collect()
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
    let (own, usual) = (super::families(source.families()), super::families(flags.families()));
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

fn exhausted(source: &Source, usage: &[Usage]) -> Option<Verdict> {
    let is_full = |cut: &&Cut| {
        let block = Block::containing(Block::all(cut.family).first(), cut.mask_size);
        let usage = usage.iter().find(|usage| usage.family == cut.family);
        usage.zip(block).is_some_and(|(usage, block)| usage.free + usage.resting < block.size())
    };
    let Cut { family, mask_size, .. } = source.cuts.iter().find(is_full)?;
    let message = format!("there is no room for another {family} /{mask_size}; add a CIDR");
    Some(Verdict::warning("Exhausted", "NoRoom", message))
}
