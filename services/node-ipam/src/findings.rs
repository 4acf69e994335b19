//! What is wrong with a Node. Its pod CIDRs cannot be edited, so all of this is only reported.

use std::sync::Arc;

use cadastre_controller::{Finding, Object};
use cadastre_crds::Labels;
use cadastre_ledger::{Block, Family};

use crate::{catalog::Catalog, node::Node};

/// The reasons of node-ipam's Events. The first two are kube-controller-manager's.
pub mod reason {
    pub const NOT_AVAILABLE: &str = "CIDRNotAvailable";
    pub const ASSIGNMENT_FAILED: &str = "CIDRAssignmentFailed";
    pub const DUPLICATE: &str = "CIDRDuplicate";
    pub const OUT_OF_RANGE: &str = "CIDROutOfRange";
    pub const IN_SERVICE_RANGE: &str = "CIDRInServiceRange";
    pub const OTHER_SIZE: &str = "CIDRSizeMismatch";
    pub const OTHER_FAMILIES: &str = "CIDRFamilyMismatch";
    pub const NOT_CANONICAL: &str = "CIDRNotCanonical";
    pub const UNREADABLE: &str = "CIDRUnreadable";
    pub const ADDRESS_IN_RANGE: &str = "NodeAddressInPodRange";

    /// The reasons above, each of which lasts and so has a gauge.
    pub const LASTING: &[&str] = &[
        NOT_AVAILABLE,
        ASSIGNMENT_FAILED,
        DUPLICATE,
        OUT_OF_RANGE,
        IN_SERVICE_RANGE,
        OTHER_SIZE,
        OTHER_FAMILIES,
        NOT_CANONICAL,
        UNREADABLE,
        ADDRESS_IN_RANGE,
    ];

    pub const SECOND_GRANTER: &str = "CIDRAssignedByOther";
    pub const WITHDRAWN: &str = "CIDRWithdrawn";
}

/// A Node that overlaps thousands of others is told of only this many.
const RIVALS_NAMED: usize = 3;

/// Why nothing is on offer to a waiting Node, if that is known yet.
pub fn unserved(catalog: &Catalog, node: &str, labels: &Labels) -> Option<Finding> {
    let refusal = catalog.selecting(node, labels).find_map(|source| source.offer(labels).err());
    let note = refusal.or_else(|| catalog.lack.clone()).unwrap_or_else(|| {
        "no NodeCIDRPool that is Ready selects this Node, and there is no --cluster-cidr".into()
    });
    (!note.is_empty()).then(|| Finding::new(reason::NOT_AVAILABLE, note))
}

pub fn findings(
    catalog: &Catalog,
    node: &Object<Node>,
    rivals: &[Arc<Object<Node>>],
) -> Vec<Finding> {
    let body = match &node.body {
        Ok(body) => body,
        Err(error) => {
            return vec![Finding::new(
                reason::UNREADABLE,
                format!("cannot read the pod CIDRs: {error}"),
            )];
        }
    };
    let mut findings = Vec::new();
    let mut found = |reason, note| findings.push(Finding::new(reason, note));

    let Catalog { sources, service_ranges, .. } = catalog;
    let is_delegated = catalog.pools.iter().any(|pool| pool.delegated);
    let ranges = if is_delegated { "what is delegated to this cluster" } else { "--cluster-cidr" };
    for &block in &body.blocks {
        let mut cuts = sources.iter().filter_map(|source| source.cut_of(block)).peekable();
        match cuts.peek().map(|cut| cut.mask_size) {
            // That is told once, and not for each Node.
            None if catalog.lack.is_some() => {}
            None => found(
                reason::OUT_OF_RANGE,
                format!("pod CIDR {block} is not inside {ranges} or a NodeCIDRPool"),
            ),
            Some(usual) if !cuts.any(|cut| cut.mask_sizes.contains(&block.prefix_len())) => found(
                reason::OTHER_SIZE,
                format!("pod CIDR {block} is kept, though new Nodes get a /{usual}"),
            ),
            Some(_) => {}
        }
        if let Some(range) = service_ranges.iter().find(|range| range.overlaps(block)) {
            found(
                reason::IN_SERVICE_RANGE,
                format!("pod CIDR {block} overlaps the Service range {range}"),
            );
        }
        let clashes = rivals.iter().filter_map(|rival| duplicate_note(node, block, rival));
        clashes.take(RIVALS_NAMED).for_each(|note| found(reason::DUPLICATE, note));
    }
    for &address in &body.addresses {
        // A gateway in its own pod CIDR is routed to it in any case.
        let is_own = body.blocks.iter().any(|block| block.contains(address));
        if let Some(source) = sources.iter().find(|it| !is_own && it.offers_address(address)) {
            let (address, pool) = (address.first(), &source.name);
            let note = format!(
                "its address {address} is inside the pod range {pool}: a block that covers it is passed \
                 over, and one that another Node already has takes its traffic; move the pod range off \
                 the Nodes' network"
            );
            found(reason::ADDRESS_IN_RANGE, note);
        }
    }
    for (text, block) in &body.odd_spellings {
        found(
            reason::NOT_CANONICAL,
            format!(
                "pod CIDR {text:?} is taken to mean {block}; other programs may read it differently"
            ),
        );
    }
    // A Node is judged by the sources that it is in, or else by the last resort.
    let carried = || body.blocks.iter().map(|block| block.family());
    let own = || sources.iter().filter(|it| body.blocks.iter().any(|block| it.overlaps(*block)));
    let judges = || own().chain(sources.last().filter(|_| own().next().is_none()));
    if let Some(judge) = judges().next()
        && !body.blocks.is_empty()
        && !judges().any(|source| source.families().eq(carried()))
    {
        let (carried, configured) = (families(carried()), families(judge.families()));
        found(
            reason::OTHER_FAMILIES,
            format!("the pod CIDRs are {carried}, though new Nodes get {configured}"),
        );
    }
    findings
}

fn duplicate_note(node: &Object<Node>, block: Block, rival: &Object<Node>) -> Option<String> {
    let theirs =
        rival.body.iter().flat_map(|it| &it.blocks).find(|theirs| theirs.overlaps(block))?;
    let (senior, junior) =
        if node.meta.seniority() < rival.meta.seniority() { (node, rival) } else { (rival, node) };
    Some(format!(
        "pod CIDR {block} overlaps {theirs} of Node {}; {} came first, so drain and delete {} and let it register again",
        rival.meta.name, senior.meta.name, junior.meta.name
    ))
}

pub fn families(families: impl Iterator<Item = Family>) -> String {
    families.map(Family::as_str).collect::<Vec<_>>().join(" then ")
}
