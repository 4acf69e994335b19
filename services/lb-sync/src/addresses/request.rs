//! Which addresses a Service asks for, and from which pools.

use std::{net::IpAddr, sync::Arc};

use cadastre_claims::{Draw, Finding};
use cadastre_ledger::{Block, Family, Want, limits, parse_list};

use super::pools::Offer;
use crate::objects::{Service, address, annotation};

pub mod reason {
    pub const NOT_AVAILABLE: &str = "AddressNotAvailable";
    pub const NO_POOL: &str = "NoMatchingPool";
    pub const INVALID: &str = "InvalidAddressRequest";
    pub const FAILED: &str = "AddressAssignmentFailed";
    pub const LASTING: &[&str] = &[NOT_AVAILABLE, NO_POOL, INVALID, FAILED];
}

/// What a Service's status should come to.
#[derive(Debug, Default)]
pub struct Assignment {
    /// What it carries and keeps, unless a grant of the same family takes its place.
    pub keep: Vec<IpAddr>,
    pub draw: Option<Draw>,
    /// Why it will not have all that it asks for.
    pub problem: Option<Finding>,
    /// Whether it goes without a family that it would prefer to have.
    pub is_partial: bool,
}

/// The addresses that a Service asks for by name.
pub fn requested(service: &Service) -> Result<Vec<IpAddr>, String> {
    let (listed, single) =
        (&service.metadata.annotations.addresses, service.spec.load_balancer_ip.trim());
    let mut blocks: Vec<Block> =
        parse_list(listed).map_err(|error| format!("{}: {error}", annotation::ADDRESSES))?;
    if !single.is_empty() {
        let single =
            address(single).ok_or(format!("spec.loadBalancerIP {single:?} is no address"))?;
        if !blocks.contains(&single.into()) {
            blocks.push(single.into());
        }
    }
    let mut families = service.families();
    let check = |block: Block| match families.iter().position(|it| *it == block.family()) {
        _ if !block.is_address() => Err(format!("it asks for {block}, which is not one address")),
        Some(at) => {
            families.remove(at);
            Ok(block.first())
        }
        None => Err(format!(
            "it asks for {}; ask for at most one address of each of its ipFamilies",
            block.first()
        )),
    };
    blocks.into_iter().map(check).collect()
}

pub fn of_family(addresses: &[IpAddr], family: Family) -> Option<IpAddr> {
    addresses.iter().copied().find(|address| Family::of(*address) == family)
}

/// `None` while it has to wait for one of the pools that serve it.
pub fn assignment(service: &Service, offers: &[Arc<Offer>]) -> Option<Assignment> {
    let (families, mut keep) = (service.families(), service.ingress());
    keep.retain(|address| families.contains(&Family::of(*address)));
    let unmet = |keep, reason, note| {
        let problem = Some(Finding::new(reason, note));
        Some(Assignment { keep, problem, ..Assignment::default() })
    };
    let requested = match requested(service) {
        Ok(requested) => requested,
        Err(problem) => return unmet(keep, reason::INVALID, problem),
    };
    let named_pool = service.metadata.annotations.pool.trim();
    let on_offer = |family| offers.iter().any(|offer| offer.has(family));

    let (mut wants, mut is_partial) = (Vec::new(), false);
    for &family in &families {
        let dispensable = service.spec.ip_family_policy == "PreferDualStack"
            && families.iter().any(|it| on_offer(*it) || of_family(&keep, *it).is_some());
        let want = match (of_family(&requested, family), of_family(&keep, family)) {
            (Some(named), _) if !keep.contains(&named) => Want::Named(named.into()),
            (None, None) if on_offer(family) || !dispensable => Want::Count(family, 1),
            (None, None) => {
                is_partial = true;
                continue;
            }
            _ => continue,
        };
        if !on_offer(family) {
            let note = match named_pool {
                "" => format!("no ready LoadBalancerPool with {family} addresses serves it"),
                name => format!(
                    "the LoadBalancerPool {name:?} is missing or not ready, has no {family} addresses or does not serve it"
                ),
            };
            return unmet(keep, reason::NO_POOL, note);
        }
        // A grant is for good, so it waits for a preferred pool that is only new.
        let preferred = offers.iter().find(|it| it.has(family));
        if preferred.is_some_and(|it| !it.is_ready) {
            return None;
        }
        wants.push(want);
    }
    let ready = offers.iter().filter(|it| it.is_ready).take(limits::ALLOCATION_POOLS);
    let pools = ready.map(|offer| offer.name().clone()).collect();
    let draw = (!wants.is_empty()).then_some(Draw { pools, wants });
    Some(Assignment { keep, draw, problem: None, is_partial })
}
