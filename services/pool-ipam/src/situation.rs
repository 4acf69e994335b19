//! One pool in one namespace, and what that calls for.

use std::sync::Arc;

use cadastre_controller::Object;
use cadastre_crds::{AllocationType, CidrText, IPAMAllocationSpec, RangeText};
use cadastre_ledger::{AddressSet, Claim, Count, Want};
use cadastre_pools::Phase;

use crate::{
    allocation::Slice,
    catalog::{IpamPool, Terms, size_of},
    tenant::{Tenancy, Tenant},
};

/// The pool and the tenant of an allocation.
#[derive(Clone, Default)]
pub struct Parents {
    pub pool: Option<Arc<IpamPool>>,
    pub tenancy: Tenancy,
}

/// All that is known about one pool in one namespace.
pub struct Situation<'a> {
    pub pool: Option<Arc<IpamPool>>,
    pub tenancy: Tenancy,
    pub allocation: Option<&'a Object<Slice>>,
    /// Other allocations that carry an address which this one carries or has claimed.
    pub rivals: &'a [Arc<Object<Slice>>],
}

/// What the pool and the tenant call for.
pub enum Wish<'a> {
    Wanted(&'a Tenant, &'a Terms),
    /// Nothing can be said for now, so all stays as it is.
    Unknown,
    Unwanted,
}

impl Situation<'_> {
    /// The allocation, if it exists and could be decoded.
    pub fn slice(&self) -> Option<&Slice> {
        self.allocation?.body.as_ref().ok()
    }

    pub fn wish(&self) -> Wish<'_> {
        let Some(pool) = &self.pool else { return Wish::Unwanted };
        let tenant = match (&self.tenancy, &pool.phase) {
            (Tenancy::Gone | Tenancy::Lapsed, _) | (_, Phase::Terminating) => {
                return Wish::Unwanted;
            }
            (Tenancy::Served(tenant), Phase::Serving) => tenant,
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
    pub fn growth(&self, slice: &Slice) -> Option<Want> {
        let Wish::Wanted(tenant, terms) = self.wish() else { return None };
        let want = terms.want(&tenant.name);
        let is_sound = slice.spec.dc == tenant.datacenter
            && slice.spec.r#type == terms.kind
            && slice.addresses.without(&terms.extent).is_empty()
            && self.rivals.is_empty();
        (is_sound && total(&slice.addresses) < size_of(want)).then_some(want)
    }
}

/// The spec that publishes the claim, unless that is not what the tenant should be given now.
pub fn publishable(situation: &Situation, claim: Option<&Claim>) -> Option<IPAMAllocationSpec> {
    let Wish::Wanted(tenant, terms) = situation.wish() else { return None };
    let claim = claim.filter(|claim| claim.space == tenant.datacenter)?;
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
