//! What one Node needs, decided from what was observed. There is no I/O here.

mod findings;
pub mod status;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use cadastre_controller::{Finding, Meta, Mode, Object};
use cadastre_crds::Labels;
use cadastre_ledger::{AddressSet, Block, Claim, ClaimKey, Family, Name, Want};
pub use findings::reason;

use crate::{
    catalog::{Catalog, Offer, Standing},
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
    pub catalog: Arc<Catalog>,
    /// How much longer grants are paused for a second granter.
    pub pause: Option<Duration>,
    pub mode: Mode,
}

/// One thing to do. A step is taken only if those before it succeeded.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Frees `blocks` of a claim, or all of it if there are none.
    Release { claim: ClaimKey, blocks: Vec<Block> },
    /// Records what the Node carries.
    Adopt { node: Meta, blocks: Vec<Block> },
    /// Takes back a grant that never reached the Node.
    Withdraw { node: Meta },
    /// Claims blocks from the first of `draws` that has room, and writes them to the Node if
    /// [`publishable`] agrees.
    Grant { node: Arc<Object<Node>>, draws: Vec<Draw> },
    /// Says what would have been granted.
    WouldGrant { node: Meta, draw: Draw },
    /// Looks again later.
    Wait(Duration),
}

/// What to ask of one pool. All of a Node's blocks come from the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draw {
    pub pool: Name,
    pub wants: Vec<Want>,
}

/// What to do and what to tell.
#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
}

/// Plans for one Node name.
pub fn plan(situation: &Situation) -> Plan {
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
    let mut findings = findings::findings(situation, node);
    match &node.body {
        Ok(body) if body.blocks.is_empty() && !node.meta.is_terminating() => {
            let labels = body.labels.unpack();
            let offers = situation.catalog.offers(&node.meta.name, &labels);
            if offers.is_empty() {
                findings.push(findings::unserved(&situation.catalog, &node.meta.name, &labels));
            }
            steps.extend(serve(situation, node, offers, claim));
        }
        Ok(body) if body.blocks.is_empty() => {}
        Ok(body) => steps.extend(mirror(&node.meta, &body.blocks, claim)),
        Err(_) => {}
    }
    Plan { steps, findings }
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
    situation: &Situation,
    node: &Arc<Object<Node>>,
    mut offers: Vec<Offer>,
    claim: Option<&Claim>,
) -> Option<Step> {
    let draw = |offer: &Offer| Draw { pool: offer.source.name.clone(), wants: offer.wants() };
    match (situation.mode, situation.pause) {
        (Mode::Observe, _) => {
            return Some(Step::WouldGrant { node: node.meta.clone(), draw: draw(offers.first()?) });
        }
        (Mode::Enforce, Some(pause)) => return Some(Step::Wait(pause)),
        (Mode::Enforce, None) => {}
    }
    if let Some(claim) = claim {
        offers.retain(|offer| offer.fits(claim));
        if offers.is_empty() || !situation.rivals.is_empty() {
            return Some(Step::Withdraw { node: node.meta.clone() });
        }
    }
    let serving = offers.iter().take_while(|offer| offer.source.standing == Standing::Serving);
    let draws: Vec<Draw> = serving.map(draw).collect();
    (!draws.is_empty()).then(|| Step::Grant { node: node.clone(), draws })
}

/// The `podCIDRs` for a claim, unless it is not what the Node should be given now: its pool may have
/// been edited or drained, or a Service range may have come to cover it.
pub fn publishable(
    catalog: &Catalog,
    node: &str,
    labels: &Labels,
    claim: &Claim,
) -> Option<Vec<Block>> {
    catalog.offers(node, labels).iter().find_map(|offer| offer.pod_cidrs(claim))
}

fn families(families: impl Iterator<Item = Family>) -> String {
    families.map(Family::as_str).collect::<Vec<_>>().join(" then ")
}
