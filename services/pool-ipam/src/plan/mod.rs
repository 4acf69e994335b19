//! What one pool in one namespace needs, decided from what was observed. There is no I/O here.

mod findings;
pub mod status;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use cadastre_controller::{Finding, Key, Meta, Mode, Object};
use cadastre_crds::{AllocationType, CidrText, IPAMAllocationSpec, RangeText};
use cadastre_ledger::{AddressSet, Block, Claim, Count, Want};
pub use findings::reason;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::{
    allocation::Slice,
    catalog::{Offering, Standing, Terms, size_of},
    flags::Settings,
    tenant::{Tenancy, Tenant},
};

/// All that is known about one pool in one namespace.
#[derive(Clone)]
pub struct Situation {
    pub key: Key,
    pub pool: Option<Arc<Offering>>,
    pub tenancy: Tenancy,
    pub allocation: Option<Arc<Object<Slice>>>,
    pub claim: Option<Arc<Claim>>,
    /// Other allocations that carry an address which this one carries or has claimed.
    pub rivals: Vec<Arc<Object<Slice>>>,
    /// For how much longer a create of ours may land.
    pub doubt: Option<Duration>,
    pub mode: Mode,
}

/// One thing to do. A step is taken only if those before it succeeded.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Records what the allocation carries.
    Adopt,
    /// Frees these blocks of the claim, which no write of ours can still publish.
    Release(Vec<Block>),
    /// Takes back a growth that has not reached the allocation.
    Withdraw(Meta, Vec<Block>),
    /// Claims addresses in a datacenter, and writes them if [`publishable`] agrees.
    Grant { datacenter: String, want: Want },
    /// Says which pool and tenant the allocation belongs to.
    Mark(Meta, Marks),
    /// Deletes the allocation. Its claim goes once it has gone.
    Delete(Meta),
    /// Says what would have been done.
    Would(String),
    /// Looks again later.
    Wait(Duration),
}

/// The metadata that ties an allocation to its pool and its tenant.
#[derive(Clone, Debug, PartialEq)]
pub struct Marks {
    pub owners: Vec<OwnerReference>,
    pub tenant: String,
}

/// What to do and what to tell.
#[derive(Debug)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
}

/// What the pool and the tenant call for.
enum Wish<'a> {
    Wanted(&'a Tenant, &'a Terms),
    /// Nothing can be said for now, so all stays as it is.
    Unknown,
    Unwanted,
}

impl Plan {
    /// Whether it may be followed only if it was made from live reads. A wrong owner would have the
    /// garbage collector delete the allocation, so marking counts too.
    pub fn needs_proof(&self) -> bool {
        self.steps.iter().any(|step| {
            matches!(step, Step::Release(_) | Step::Withdraw(..) | Step::Delete(_) | Step::Mark(..))
        })
    }
}

impl Situation {
    /// The allocation, if it exists and could be decoded.
    pub fn slice(&self) -> Option<&Slice> {
        self.allocation.as_ref()?.body.as_ref().ok()
    }

    fn wish(&self) -> Wish<'_> {
        let Some(pool) = &self.pool else { return Wish::Unwanted };
        let tenant = match (&self.tenancy, &pool.standing) {
            (Tenancy::Gone | Tenancy::Lapsed, _) | (_, Standing::Terminating) => {
                return Wish::Unwanted;
            }
            (Tenancy::Served(tenant), Standing::Serving) => tenant,
            _ => return Wish::Unknown,
        };
        match pool.datacenters.get(&tenant.datacenter) {
            _ if !pool.selector.matches(&tenant.labels) => Wish::Unwanted,
            None => Wish::Unwanted,
            Some(Err(_)) => Wish::Unknown,
            Some(Ok(terms)) => Wish::Wanted(tenant, terms),
        }
    }

    /// What the allocation should grow to, if it is too small and otherwise sound.
    fn growth(&self, slice: &Slice) -> Option<Want> {
        let Wish::Wanted(tenant, terms) = self.wish() else { return None };
        let want = terms.want(&tenant.name);
        let is_sound = slice.spec.dc == tenant.datacenter
            && slice.spec.r#type == terms.kind
            && slice.addresses.without(&terms.extent).is_empty()
            && self.rivals.is_empty();
        (is_sound && total(&slice.addresses) < size_of(want)).then_some(want)
    }
}

/// Plans for one pool in one namespace.
pub fn plan(settings: &Settings, situation: &Situation) -> Plan {
    let steps = match situation.allocation.as_deref() {
        None => Vec::from_iter(provide(situation)),
        Some(Object { meta, body: Ok(slice) }) => tend(settings, situation, meta, slice),
        Some(_) => Vec::new(),
    };
    let is_going = steps.iter().any(|step| matches!(step, Step::Delete(_)));
    Plan { steps, findings: if is_going { Vec::new() } else { findings::findings(situation) } }
}

/// There is no allocation: makes one, brings it back, or lets its claim go.
fn provide(situation: &Situation) -> Option<Step> {
    let free = |claim: &Claim| {
        situation.doubt.map_or_else(|| Step::Release(claim.blocks().collect()), Step::Wait)
    };
    let (tenant, terms) = match situation.wish() {
        Wish::Wanted(tenant, terms) => (tenant, terms),
        Wish::Unknown => return None,
        Wish::Unwanted => return situation.claim.as_deref().map(free),
    };
    let want = match (&situation.claim, terms.want(&tenant.name)) {
        (None, want) => want,
        (Some(_), want) if situation.mode == Mode::Observe => want,
        (Some(claim), _) if publishable(situation).is_none() => return Some(free(claim)),
        // Exactly what it had, even if there is no room for more. It grows afterwards.
        (Some(claim), _) => Want::Named(claim.blocks().next()?),
    };
    Some(grant(situation.mode, &tenant.datacenter, want))
}

/// Makes the claim say what the allocation carries, and then takes at most one step with the object.
fn tend(settings: &Settings, situation: &Situation, meta: &Meta, slice: &Slice) -> Vec<Step> {
    let mut steps = Vec::new();
    let claimed = match situation.claim.as_deref() {
        Some(claim) if claim.space == slice.spec.dc => claim.addresses(),
        elsewhere => {
            steps.extend(elsewhere.map(|claim| Step::Release(claim.blocks().collect())));
            AddressSet::default()
        }
    };
    if !slice.addresses.without(&claimed).is_empty() {
        steps.push(Step::Adopt);
    }
    if meta.is_terminating() {
        return steps;
    }
    let (mode, growth) = (situation.mode, situation.growth(slice));
    let surplus: Vec<Block> = claimed.without(&slice.addresses).blocks().collect();
    let is_on_its_way = || growth.is_some() && publishable(situation).is_some();
    let is_stray = !surplus.is_empty() && !is_on_its_way();
    let stale = marks(settings, situation).filter(|marks| {
        marks.owners != slice.owners || Some(&marks.tenant) != slice.tenant.as_ref()
    });
    steps.extend(match mode {
        Mode::Enforce if is_doomed(settings, situation, slice) => Some(Step::Delete(meta.clone())),
        Mode::Observe if is_doomed(settings, situation, slice) => {
            Some(Step::Would("delete it".into()))
        }
        _ if slice.unreadable.is_some() => None,
        Mode::Observe if is_stray => Some(Step::Release(surplus)),
        _ if situation.tenancy == Tenancy::Skipped => None,
        Mode::Enforce if is_stray => Some(Step::Withdraw(meta.clone(), surplus)),
        Mode::Enforce if stale.is_some() => stale.map(|marks| Step::Mark(meta.clone(), marks)),
        _ => growth.map(|want| grant(mode, &slice.spec.dc, want)),
    });
    steps
}

fn grant(mode: Mode, datacenter: &str, want: Want) -> Step {
    match mode {
        Mode::Enforce => Step::Grant { datacenter: datacenter.into(), want },
        Mode::Observe => Step::Would(format!("grant {want}")),
    }
}

/// Whether its tenant has gone, or its datacenter has been removed from its pool.
fn is_doomed(settings: &Settings, situation: &Situation, slice: &Slice) -> bool {
    let is_ours = slice.tenant_of_kind(settings.tenants.kind()).is_some();
    let is_removed = situation.pool.as_ref().is_some_and(|pool| !pool.concerns(&slice.spec.dc));
    match situation.tenancy {
        Tenancy::Served(_) => is_removed,
        Tenancy::Skipped => false,
        Tenancy::Lapsed => is_ours && is_removed,
        Tenancy::Gone => is_ours,
    }
}

/// The metadata that the allocation should have. Owners that are not pools stay.
pub fn marks(settings: &Settings, situation: &Situation) -> Option<Marks> {
    let tenant = situation.tenancy.served()?;
    let pool = situation.pool.as_ref().filter(|pool| pool.standing == Standing::Serving)?;
    let mut owners = situation.slice().map(|slice| slice.owners.clone()).unwrap_or_default();
    owners.retain(|owner| owner.kind != "IPAMPool" || owner.uid == pool.uid);
    if !owners.iter().any(|owner| owner.uid == pool.uid) {
        owners.push(OwnerReference {
            api_version: settings.pool_api.api_version(),
            kind: "IPAMPool".into(),
            name: pool.name.clone(),
            uid: pool.uid.clone(),
            ..OwnerReference::default()
        });
    }
    Some(Marks { owners, tenant: format!("{}/{}", settings.tenants.kind(), tenant.name) })
}

/// The spec that publishes the claim, unless that is not what the tenant should be given now.
pub fn publishable(situation: &Situation) -> Option<IPAMAllocationSpec> {
    let Wish::Wanted(tenant, terms) = situation.wish() else { return None };
    let claim = situation.claim.as_ref().filter(|claim| claim.space == tenant.datacenter)?;
    let (claimed, slice) = (claim.addresses(), situation.slice());
    let mut added = claimed.clone();
    if let Some(slice) = slice {
        added = claimed.without(&slice.addresses);
        let is_whole = slice.addresses.without(&claimed).is_empty();
        situation.growth(slice).filter(|want| is_whole && size_of(*want) == total(&claimed))?;
    }
    if !terms.offers(&added) || !situation.rivals.is_empty() {
        return None;
    }
    let (cidr, addresses) = match (terms.kind, claimed.ranges()) {
        (AllocationType::Prefix, [only]) => (Some(CidrText(only.as_block()?.to_string())), vec![]),
        (AllocationType::Prefix, _) => return None,
        (AllocationType::Range, _) => {
            let earlier = slice.into_iter().flat_map(|slice| slice.spec.addresses.iter().cloned());
            let runs = added.ranges().iter().map(|run| format!("{}-{}", run.first(), run.last()));
            (None, earlier.chain(runs.map(RangeText)).collect())
        }
    };
    Some(IPAMAllocationSpec { r#type: terms.kind, dc: tenant.datacenter.clone(), cidr, addresses })
}

fn total(addresses: &AddressSet) -> Count {
    addresses.ranges().iter().map(|range| range.size()).sum()
}
