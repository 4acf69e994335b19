//! What one Node needs, decided from what was observed. There is no I/O here.

mod findings;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use cadastre_controller::{Finding, Meta, Mode, Object};
use cadastre_ledger::{AddressSet, Block, Claim, ClaimKey, Pool, PoolKey, Want};
pub use findings::reason;

use crate::{
    flags::{Settings, Stack},
    node::Node,
};

/// All that is known about one Node name.
pub struct Situation {
    /// The Node of that name. If any of `claims` has another UID, this is from a live read that
    /// began after the claims were known.
    pub node: Option<Arc<Object<Node>>>,
    /// Our claims for Nodes of that name, past and present.
    pub claims: Vec<Arc<Claim>>,
    /// Other Nodes that carry an address which this one carries or has claimed.
    pub rivals: Vec<Arc<Object<Node>>>,
    /// Every Service range, from the flag and from ServiceCIDRs.
    pub service_ranges: Vec<Block>,
    /// How much longer grants are paused for a second granter.
    pub pause: Option<Duration>,
    pub mode: Mode,
}

/// One thing to do. A step is taken only if those before it succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Frees `blocks` of a claim, or all of it if there are none.
    Release { claim: ClaimKey, blocks: Vec<Block> },
    /// Records what the Node carries.
    Adopt { node: Meta, blocks: Vec<Block> },
    /// Takes back a grant that never reached the Node.
    Withdraw { node: Meta },
    /// Claims blocks, and writes them to the Node if [`publishable`] agrees.
    Grant { node: Meta, wants: Vec<Want> },
    /// Says what would have been granted.
    WouldGrant { node: Meta, wants: Vec<Want> },
    /// Looks again later.
    Wait(Duration),
}

/// What to do and what to tell.
#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
}

/// The pool that pod CIDRs are drawn from.
pub fn pool(settings: &Settings, key: PoolKey, service_ranges: &[Block]) -> Pool {
    let ranges = || settings.stacks.iter().map(|stack| stack.range);
    let in_the_way =
        service_ranges.iter().filter(|service| ranges().any(|range| range.overlaps(**service)));
    Pool {
        exclusions: in_the_way.map(|&service| service.into()).collect(),
        reuse_delay: settings.reuse_delay,
        description: "Pod CIDRs of Nodes".into(),
        ..Pool::drawing(key, ranges())
    }
}

/// Plans for one Node name.
pub fn plan(settings: &Settings, situation: &Situation) -> Plan {
    let uid = situation.node.as_ref().map(|node| node.meta.uid.as_str());
    let (own, departed): (Vec<&Claim>, _) = situation
        .claims
        .iter()
        .map(Arc::as_ref)
        .partition(|claim| Some(claim.key.uid.as_str()) == uid);
    // These go first, so that a Node that has registered again gets its namesake's blocks back.
    let mut steps: Vec<_> = departed
        .iter()
        .map(|claim| Step::Release { claim: claim.key.clone(), blocks: vec![] })
        .collect();

    let Some(node) = &situation.node else { return Plan { steps, findings: vec![] } };
    let claim = own.first().copied();
    match &node.body {
        Ok(body) if body.blocks.is_empty() => {
            steps.extend(serve(settings, situation, &node.meta, claim))
        }
        Ok(body) => steps.extend(mirror(&node.meta, &body.blocks, claim)),
        Err(_) => {}
    }
    Plan { steps, findings: findings::findings(settings, situation, node) }
}

/// Makes the claim say what the Node carries.
fn mirror(node: &Meta, blocks: &[Block], claim: Option<&Claim>) -> Vec<Step> {
    let claimed = claim.map(Claim::addresses).unwrap_or_default();
    let mut steps = Vec::new();
    if !blocks.iter().all(|block| claimed.contains(*block)) {
        steps.push(Step::Adopt { node: node.clone(), blocks: blocks.to_vec() });
    }
    // podCIDRs can be written only once, so no write of ours can bring the rest to this Node.
    let surplus = claimed.without(&blocks.iter().copied().collect::<AddressSet>());
    if let Some(claim) = claim.filter(|_| !surplus.is_empty()) {
        steps.push(Step::Release { claim: claim.key.clone(), blocks: surplus.blocks().collect() });
    }
    steps
}

/// Gets a Node that has no pod CIDRs a step nearer to having some.
fn serve(
    settings: &Settings,
    situation: &Situation,
    node: &Meta,
    claim: Option<&Claim>,
) -> Option<Step> {
    let wants = settings
        .stacks
        .iter()
        .map(|stack| Want::Prefix(stack.range.family(), stack.mask_size))
        .collect();
    let spoiled = |claim: &Claim| {
        !situation.rivals.is_empty()
            || !claim.blocks().all(|block| fits(settings, &situation.service_ranges, block))
    };
    Some(match (situation.mode, situation.pause) {
        _ if node.is_terminating() => return None,
        (Mode::Observe, _) => Step::WouldGrant { node: node.clone(), wants },
        (Mode::Enforce, Some(pause)) => Step::Wait(pause),
        (Mode::Enforce, None) if claim.is_some_and(spoiled) => {
            Step::Withdraw { node: node.clone() }
        }
        (Mode::Enforce, None) => Step::Grant { node: node.clone(), wants },
    })
}

/// The `podCIDRs` for a claim, unless it is not what a Node should be given now: it may date from
/// other flags, or a Service range may have come to cover it.
pub fn publishable(
    settings: &Settings,
    service_ranges: &[Block],
    claim: &Claim,
) -> Option<Vec<Block>> {
    let of_stack =
        |stack: &Stack| claim.blocks().find(|block| block.family() == stack.range.family());
    let blocks: Vec<Block> = settings.stacks.iter().map(of_stack).collect::<Option<_>>()?;
    let all_fit = claim.blocks().all(|block| fits(settings, service_ranges, block));
    (all_fit && blocks.len() == claim.holdings.len()).then_some(blocks)
}

fn fits(settings: &Settings, service_ranges: &[Block], block: Block) -> bool {
    settings
        .stacks
        .iter()
        .any(|stack| stack.range.contains(block) && stack.mask_size == block.prefix_len())
        && !service_ranges.iter().any(|range| range.overlaps(block))
}
