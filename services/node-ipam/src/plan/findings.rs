//! What is wrong with the pod CIDRs that a Node already has. They cannot be edited, so all of this
//! is only reported.

use cadastre_controller::{Finding, Object};
use cadastre_ledger::Block;

use super::Situation;
use crate::{
    flags::Settings,
    node::{Node, blocks_of},
};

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
    ];

    pub const SECOND_GRANTER: &str = "CIDRAssignedByOther";
    pub const WITHDRAWN: &str = "CIDRWithdrawn";
}

/// A Node that overlaps thousands of others is told of only this many.
const RIVALS_NAMED: usize = 3;

pub(super) fn findings(
    settings: &Settings,
    situation: &Situation,
    node: &Object<Node>,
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

    for &block in &body.blocks {
        match settings.stacks.iter().find(|stack| stack.range.contains(block)) {
            None => found(
                reason::OUT_OF_RANGE,
                format!("pod CIDR {block} is not inside --cluster-cidr"),
            ),
            Some(stack) if stack.mask_size != block.prefix_len() => {
                found(
                    reason::OTHER_SIZE,
                    format!(
                        "pod CIDR {block} is kept, though new Nodes get a /{}",
                        stack.mask_size
                    ),
                );
            }
            Some(_) => {}
        }
        if let Some(range) = situation.service_ranges.iter().find(|range| range.overlaps(block)) {
            found(
                reason::IN_SERVICE_RANGE,
                format!("pod CIDR {block} overlaps the Service range {range}"),
            );
        }
        let clashes =
            situation.rivals.iter().filter_map(|rival| duplicate_note(node, block, rival));
        clashes.take(RIVALS_NAMED).for_each(|note| found(reason::DUPLICATE, note));
    }
    for (text, block) in &body.odd_spellings {
        found(
            reason::NOT_CANONICAL,
            format!(
                "pod CIDR {text:?} is taken to mean {block}; other programs may read it differently"
            ),
        );
    }
    let carried = families(body.blocks.iter().copied());
    let configured = families(settings.stacks.iter().map(|stack| stack.range));
    if !body.blocks.is_empty() && carried != configured {
        found(
            reason::OTHER_FAMILIES,
            format!("the pod CIDRs are {carried}, though new Nodes get {configured}"),
        );
    }
    findings
}

fn duplicate_note(node: &Object<Node>, block: Block, rival: &Object<Node>) -> Option<String> {
    let theirs = blocks_of(rival).into_iter().find(|theirs| theirs.overlaps(block))?;
    let (senior, junior) =
        if node.meta.seniority() < rival.meta.seniority() { (node, rival) } else { (rival, node) };
    Some(format!(
        "pod CIDR {block} overlaps {theirs} of Node {}; {} came first, so drain and delete {} and let it register again",
        rival.meta.name, senior.meta.name, junior.meta.name
    ))
}

fn families(blocks: impl Iterator<Item = Block>) -> String {
    blocks.map(|block| block.family().as_str()).collect::<Vec<_>>().join(" then ")
}
