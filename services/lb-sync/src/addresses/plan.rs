//! What one Service needs of the ledger and of its own status.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use cadastre_controller::{Finding, Mode, Object};
use cadastre_crds::Labels;
use cadastre_ledger::{Block, Claim, ClaimKey, Family, Name, Want, limits, parse_list};

use super::{addresses_of, pools::Offer};
use crate::{
    flags::Settings,
    objects::{Service, address, annotation},
};

/// Holds a deleted Service until its load balancer addresses have left OVN.
pub const FINALIZER: &str = "cadastre.dev/load-balancer";

pub mod reason {
    pub const NOT_AVAILABLE: &str = "AddressNotAvailable";
    pub const NO_POOL: &str = "NoMatchingPool";
    pub const INVALID: &str = "InvalidAddressRequest";
    pub const FAILED: &str = "AddressAssignmentFailed";
    pub const LASTING: &[&str] = &[NOT_AVAILABLE, NO_POOL, INVALID, FAILED];
}

/// All that bears on one Service's name.
#[derive(Clone, Default)]
pub struct Situation {
    pub service: Option<Arc<Object<Service>>>,
    /// Those of every Service that has had the name.
    pub claims: Vec<Arc<Claim>>,
    /// The pools that hand out addresses, in the order in which to try them.
    pub offers: Vec<Offer>,
    /// `None` until the Namespace is seen, when any pool may turn out to serve it.
    pub namespace_labels: Option<Labels>,
    /// The addresses that have VIPs or are about to, unless that is unknown.
    pub exposed: Option<BTreeSet<IpAddr>>,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Adopt(Vec<Block>),
    /// Only a plan made from a live read may be trusted with this.
    Release(ClaimKey, Vec<Block>),
    Finalizer(bool),
    Assign(Assignment),
    /// Leaves the status alone until a release is done, or a new pool is ready.
    Wait,
    /// Removes our condition from a Service that is no longer ours.
    Disown,
}

/// What a Service's status should say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignment {
    /// What it carries and keeps, unless a grant of the same family takes its place.
    pub keep: Vec<IpAddr>,
    pub wants: Vec<Want>,
    pub pools: Vec<Name>,
    /// Why it will not have all that it asks for.
    pub problem: Option<Finding>,
    /// Whether it goes without a family that it would prefer to have.
    pub partial: bool,
}

impl Assignment {
    /// The addresses that `claim` has for the wants.
    pub fn granted(&self, claim: &Claim) -> Vec<IpAddr> {
        let granted = self.wants.iter().filter_map(|want| match *want {
            Want::Named(block) => Some(block.first()),
            _ => addresses_of(claim).find(|address| Family::of(*address) == want.family()),
        });
        granted.collect()
    }

    /// What the status should list, given what was granted.
    pub fn addresses(&self, granted: &[IpAddr], families: &[Family]) -> Vec<IpAddr> {
        let kept = self.keep.iter().filter(|it| of_family(granted, Family::of(**it)).is_none());
        let mut addresses: Vec<IpAddr> = kept.chain(granted).copied().collect();
        if !granted.is_empty() {
            addresses
                .sort_by_key(|it| families.iter().position(|family| *family == Family::of(*it)));
        }
        addresses
    }
}

impl Step {
    /// Whether it shows that the Service lacks an address, and should be woken when there may be one.
    pub fn shows_lack(&self) -> bool {
        match self {
            Self::Assign(it) => !it.wants.is_empty() || it.problem.is_some() || it.partial,
            other => *other == Self::Wait,
        }
    }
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

fn of_family(addresses: &[IpAddr], family: Family) -> Option<IpAddr> {
    addresses.iter().copied().find(|address| Family::of(*address) == family)
}

/// Whether a write of `address` could be made from this version of a Service that does not carry it.
/// It depends on the object alone: so if a live read says no, no earlier write can still land.
fn awaits(
    settings: &Settings,
    object: &Object<Service>,
    service: &Service,
    address: IpAddr,
) -> bool {
    let family = Family::of(address);
    let Ok(requested) = requested(service) else { return false };
    settings.owns(service)
        && !object.meta.is_terminating()
        && service.families().contains(&family)
        && match of_family(&requested, family) {
            Some(named) => named == address,
            None => of_family(&service.ingress(), family).is_none(),
        }
}

pub fn plan(settings: &Settings, situation: &Situation) -> Vec<Step> {
    let Situation { service: object, claims, exposed, .. } = situation;
    let current = match object.as_deref().map(|object| (object, &object.body)) {
        Some((_, Err(_))) => return Vec::new(),
        Some((object, Ok(service))) => Some((object, service)),
        None => None,
    };
    let is_current = |claim: &Claim| current.is_some_and(|(it, _)| it.meta.uid == claim.key.uid);
    let carried = current.map(|(_, service)| service.ingress()).unwrap_or_default();
    let owned = current.is_some_and(|(_, service)| settings.owns(service));
    let mut steps = Vec::new();

    let claimed =
        claims.iter().find(|it| is_current(it)).map(|it| it.addresses()).unwrap_or_default();
    let blocks: Vec<Block> = carried.iter().copied().map(Block::from).collect();
    if owned && !blocks.iter().all(|block| claimed.contains(*block)) {
        steps.push(Step::Adopt(blocks));
    }

    // Whether an address that the Service is done with has yet to be released.
    let mut lingering = false;
    for claim in claims {
        let needed = |address: &IpAddr| {
            current.is_some_and(|(object, service)| {
                is_current(claim)
                    && (carried.contains(address)
                        || object.meta.is_terminating()
                        || awaits(settings, object, service, *address))
            })
        };
        let surplus = addresses_of(claim).filter(|address| !needed(address));
        // A Service that is restored with its status takes over from its predecessor.
        let (free, held): (Vec<IpAddr>, Vec<IpAddr>) = surplus.partition(|address| {
            owned && carried.contains(address)
                || exposed.as_ref().is_some_and(|it| !it.contains(address))
        });
        lingering |= !held.is_empty();
        if !free.is_empty() {
            steps.push(Step::Release(
                claim.key.clone(),
                free.into_iter().map(Block::from).collect(),
            ));
        }
    }

    let Some((object, service)) = current else { return steps };
    let guarded = service.metadata.finalizers.iter().any(|it| it == FINALIZER);
    if settings.serves(object) {
        if situation.mode == Mode::Enforce && !guarded {
            steps.push(Step::Finalizer(true));
        }
        // Once it is released, the Service can have its predecessor's address.
        let now = assignment(service, situation).filter(|it| it.wants.is_empty() || !lingering);
        steps.push(now.map_or(Step::Wait, Step::Assign));
    } else if situation.mode == Mode::Enforce {
        if !owned && service.condition().is_some() {
            steps.push(Step::Disown);
        }
        // What another class's Service carries is not ours to wait for.
        let gone =
            |exposed: &BTreeSet<IpAddr>| exposed.iter().all(|it| !owned && carried.contains(it));
        if guarded && exposed.as_ref().is_some_and(gone) {
            steps.push(Step::Finalizer(false));
        }
    }
    steps
}

fn assignment(service: &Service, situation: &Situation) -> Option<Assignment> {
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
    let offers = situation.offers.iter().filter(|offer| {
        (named_pool.is_empty() || offer.name == named_pool)
            && offer.serves(situation.namespace_labels.as_ref(), &service.metadata.labels)
    });
    let offers: Vec<&Offer> = offers.collect();
    let on_offer = |family| offers.iter().any(|offer| offer.families.contains(&family));

    let (mut wants, mut partial) = (Vec::new(), false);
    for &family in &families {
        let dispensable = service.spec.ip_family_policy == "PreferDualStack"
            && families.iter().any(|it| on_offer(*it) || of_family(&keep, *it).is_some());
        let want = match (of_family(&requested, family), of_family(&keep, family)) {
            (Some(named), _) if !keep.contains(&named) => Want::Named(named.into()),
            (None, None) if on_offer(family) || !dispensable => Want::Count(family, 1),
            (None, None) => {
                partial = true;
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
        let preferred = offers.iter().find(|it| it.families.contains(&family));
        if situation.namespace_labels.is_none() || preferred.is_some_and(|it| !it.ready) {
            return None;
        }
        wants.push(want);
    }
    let pools =
        offers.iter().filter(|it| it.ready && !wants.is_empty()).map(|offer| offer.name.clone());
    let pools = pools.take(limits::ALLOCATION_POOLS).collect();
    Some(Assignment { keep, wants, pools, problem: None, partial })
}
