//! What is wrong with an allocation or its pool. Its addresses may be in use, so all of this is only
//! reported.

use cadastre_controller::{Finding, Meta, Object};
use cadastre_crds::AllocationType;
use cadastre_pools::Phase;

use crate::{
    allocation::Slice,
    catalog::IpamPool,
    situation::Situation,
    tenant::{Tenancy, Tenant},
};

/// The reasons of pool-ipam's Events.
pub mod reason {
    pub const NOT_AVAILABLE: &str = "AllocationNotAvailable";
    pub const CANNOT_GROW: &str = "AllocationCannotGrow";
    pub const FAILED: &str = "AllocationFailed";
    pub const INCOMPATIBLE: &str = "AllocationIncompatible";
    pub const DUPLICATE: &str = "AllocationDuplicate";
    pub const ORPHANED: &str = "AllocationOrphaned";
    pub const UNREADABLE: &str = "AllocationUnreadable";
    pub const POOL_INVALID: &str = "PoolInvalid";
    pub const CLUSTER_NAME: &str = "ClusterNameInvalid";

    /// The reasons above, each of which has a gauge.
    pub const LASTING: &[&str] = &[
        NOT_AVAILABLE,
        CANNOT_GROW,
        FAILED,
        INCOMPATIBLE,
        DUPLICATE,
        ORPHANED,
        UNREADABLE,
        POOL_INVALID,
        CLUSTER_NAME,
    ];

    /// Kubermatic's one reason for all of them.
    pub const KUBERMATIC: &str = "ReconcilingError";
}

/// An allocation that overlaps thousands of others is told of only this many.
const RIVALS_NAMED: usize = 3;

pub fn findings(situation: &Situation) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut found = |reason, note: Option<String>| {
        findings.extend(note.map(|note| Finding::new(reason, note)));
    };
    let served = situation.pool.as_deref().zip(situation.tenancy.served());
    found(reason::POOL_INVALID, served.and_then(|(pool, tenant)| mistake(pool, tenant)));
    let delegating = served.filter(|(pool, _)| pool.delegate_to.is_some());
    found(reason::CLUSTER_NAME, delegating.and_then(|(_, tenant)| tenant.cluster().err()));
    match situation.allocation {
        None => {}
        Some(Object { body: Err(error), .. }) => found(reason::UNREADABLE, Some(error.clone())),
        Some(Object { meta, body: Ok(slice) }) => {
            found(reason::UNREADABLE, slice.unreadable.clone());
            let lack = orphaned(situation);
            found(
                reason::ORPHANED,
                lack.map(|it| format!("{it}; delete the allocation to free it")),
            );
            let misfit = served.and_then(|(pool, tenant)| misfit(pool, tenant, slice));
            let advice = "the allocation is kept; delete it to get one that fits";
            found(reason::INCOMPATIBLE, misfit.map(|misfit| format!("{misfit}, but {advice}")));
            let clashes = situation.rivals.iter().filter_map(|rival| duplicate(meta, slice, rival));
            clashes.take(RIVALS_NAMED).for_each(|note| found(reason::DUPLICATE, Some(note)));
        }
    }
    findings
}

fn mistake(pool: &IpamPool, tenant: &Tenant) -> Option<String> {
    match &pool.phase {
        Phase::Invalid(error) => Some(error.clone()),
        _ => pool.datacenters.get(&tenant.datacenter)?.as_ref().err().cloned(),
    }
}

fn orphaned(situation: &Situation) -> Option<&'static str> {
    match (&situation.tenancy, &situation.pool) {
        (Tenancy::Gone | Tenancy::Lapsed, _) => Some("this namespace belongs to no tenant"),
        (Tenancy::Served(_), None) => Some("there is no such IPAMPool"),
        _ => None,
    }
}

fn misfit(pool: &IpamPool, tenant: &Tenant, slice: &Slice) -> Option<String> {
    if slice.spec.dc != tenant.datacenter {
        return Some(format!(
            "the tenant has moved from {} to {}",
            slice.spec.dc, tenant.datacenter
        ));
    }
    let terms = pool.datacenters.get(&slice.spec.dc)?.as_ref().ok()?;
    if slice.spec.r#type != terms.kind {
        let kind = if terms.kind == AllocationType::Range { "range" } else { "prefix" };
        return Some(format!("the type is now {kind}"));
    }
    if let Some(outside) = slice.addresses.without(&terms.extent).ranges().first() {
        return Some(format!("{outside} is outside the pool"));
    }
    let excluded = slice.addresses.intersection(&terms.excluded);
    excluded.ranges().first().map(|excluded| format!("{excluded} is excluded"))
}

fn duplicate(meta: &Meta, slice: &Slice, rival: &Object<Slice>) -> Option<String> {
    let shared =
        *slice.addresses.intersection(&rival.body.as_ref().ok()?.addresses).ranges().first()?;
    let mut both = [meta, &rival.meta];
    both.sort_by_key(|meta| meta.seniority());
    let [senior, junior] = both.map(Meta::key);
    Some(format!(
        "{shared} is also in IPAMAllocation {}; {senior} came first, so delete {junior} to give it others",
        rival.meta.key()
    ))
}
