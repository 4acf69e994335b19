//! LoadBalancerPools: what each means in the ledger, whom it serves, and its status.

use std::{borrow::Borrow, cmp::Reverse, sync::Arc};

use cadastre_client::Error as LedgerError;
use cadastre_controller::{Change, Key, Mode, Next, Object};
use cadastre_crds::{LabelSelector, Labels, LoadBalancerPoolSpec, READY, RangeText, Verdict};
use cadastre_ledger::{
    AddressSet, Block, Count, Family, Name, Pool, PoolKey, Range, Usage, limits,
};
use cadastre_pools::{PoolObject, Report, STATUS_DELAY, let_go, next_after, protect, publish};

use crate::controller::Controller;

pub type PoolBody = PoolObject<LoadBalancerPoolSpec>;

/// A pool that hands out addresses, or is too new to have been looked at.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub name: Name,
    pub ready: bool,
    pub families: Vec<Family>,
    pub namespaces: LabelSelector,
    pub services: LabelSelector,
}

impl Offer {
    pub fn serves(&self, namespace: Option<&Labels>, service: &Labels) -> bool {
        namespace.is_none_or(|it| self.namespaces.matches(it)) && self.services.matches(service)
    }
}

/// A spec as the ledger should have it, but for the addresses that are in use without a claim.
pub fn ledger_pool(key: PoolKey, spec: &LoadBalancerPoolSpec) -> Result<Pool, String> {
    let parse = |texts: &[RangeText]| -> Result<Vec<Range>, String> {
        texts.iter().map(|text| text.parse().map_err(|error| error.to_string())).collect()
    };
    let mut pool = Pool::drawing(key, parse(&spec.addresses)?);
    pool.exclusions = parse(&spec.exclusions)?;
    for (text, range) in spec.addresses.iter().zip(&pool.ranges) {
        if !spec.use_first_and_last && text.0.contains('/') && range.interior().is_some() {
            pool.exclusions
                .extend([range.first(), range.last()].map(|it| Range::from(Block::from(it))));
        }
    }
    if let Some(delay) = &spec.reuse_delay {
        pool.reuse_delay = delay.parse()?;
    }
    Ok(pool)
}

impl Controller {
    pub fn pool_changed(&self, change: Change<PoolBody>) {
        self.pool_queue.add(change.key.clone());
        self.wake_waiting();
    }

    /// Brings the pools' figures up to date soon.
    pub fn refresh_pools(&self) {
        for key in self.seen.pools.keys() {
            self.pool_queue.add_after(key, STATUS_DELAY);
        }
    }

    fn parse_pool(&self, pool: &Object<PoolBody>) -> Result<Pool, String> {
        ledger_pool(self.term.pool_key(&pool.meta.name), &pool.body.as_ref()?.spec)
    }

    fn used_without_claim(&self) -> AddressSet {
        let mut shunned = self.seen.shunned.lock();
        shunned.retain(|address, asker| {
            let users = self.seen.services_by_address.get(address);
            users.iter().any(|user| user != asker) && self.waiting.lock().contains(asker)
        });
        let unmanaged = self.seen.unmanaged.lock();
        unmanaged.values().flatten().chain(shunned.keys()).map(|it| Block::from(*it)).collect()
    }

    /// External IPs may be shared, so they cannot be claims. They are exclusions instead.
    pub(super) fn ledger_pools(&self, objects: &[impl Borrow<Object<PoolBody>>]) -> Vec<Pool> {
        let unmanaged = self.used_without_claim();
        let pools = objects.iter().flat_map(|object| self.parse_pool(object.borrow()));
        let excluding = |mut pool: Pool| {
            pool.exclusions.extend(pool.addresses().intersection(&unmanaged).ranges());
            // Any beyond the limit are caught when they are granted.
            pool.exclusions.truncate(limits::POOL_RANGES);
            pool
        };
        pools.map(excluding).collect()
    }

    /// Tells the ledger of the pools as they are now. Usually it knows, and this makes no call.
    pub(super) async fn declare_pools(&self) -> Result<(), LedgerError> {
        // One at a time, so that an older picture cannot overtake a newer.
        let mut refusals = self.pool_refusals.lock().await;
        let (ledger, wanted) = (self.term.ledger(), self.ledger_pools(&self.seen.pools.all()));
        let known = ledger.pools();
        let is_known = |pool: &Pool| known.iter().any(|it| it.same_as(pool));
        if known.len() == wanted.len() && wanted.iter().all(is_known) {
            refusals.clear();
        } else {
            let refused = ledger.declare_pools(wanted).await?.into_iter();
            *refusals = refused.map(|(key, refusal)| (key.name, refusal.to_string())).collect();
        }
        Ok(())
    }

    /// In the order in which to try them.
    pub(super) fn offers(&self) -> Vec<Offer> {
        let mut offers = Vec::new();
        for object in self.seen.pools.all() {
            let (Ok(body), Ok(pool)) = (&object.body, self.parse_pool(&object)) else { continue };
            let ready = body.status.condition(READY).map(|it| it.status == "True");
            if object.meta.is_terminating() || ready == Some(false) {
                continue;
            }
            let has = |family: &Family| pool.ranges.iter().any(|range| range.family() == *family);
            let offer = Offer {
                families: Family::ALL.into_iter().filter(has).collect(),
                name: pool.key.name,
                ready: ready.is_some() && body.is_protected() || self.term.mode() == Mode::Observe,
                namespaces: body.spec.namespace_selector.clone().unwrap_or_default(),
                services: body.spec.service_selector.clone().unwrap_or_default(),
            };
            offers.push((Reverse(body.spec.priority), offer));
        }
        // The sort is stable, and the store is in order of name.
        offers.sort_by_key(|(priority, _)| *priority);
        offers.into_iter().map(|(_, offer)| offer).collect()
    }

    /// How many of our Services carry an address of `extent`, or have been granted one.
    fn holders(&self, extent: &AddressSet) -> usize {
        let mut holders = self.seen.services_within(extent.blocks());
        holders.retain(|key| {
            let adoption = self.seen.services.get(key).and_then(|service| self.adoption(&service));
            adoption.is_some_and(|it| it.blocks.iter().any(|block| extent.overlaps(*block)))
        });
        let claims = self.term.ledger().claims().into_iter();
        let within = claims.filter(|claim| claim.blocks().any(|block| extent.overlaps(block)));
        holders.extend(within.map(|claim| Key::from(&claim.owner)));
        holders.len()
    }

    pub async fn reconcile_pool(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let declared = match self.declare_pools().await {
            Err(LedgerError::NoSession) => false,
            other => other.map(|()| true)?,
        };
        let object = self.seen.pools.get(&key).filter(|_| self.term.mode() == Mode::Enforce);
        let Some(object) = object else { return Ok(Next::Done) };
        match protect(&self.term, &self.pools, &object).await {
            Ok(false) => {}
            written => return next_after(written),
        }
        let pool = self.parse_pool(&object);
        let holders = pool.as_ref().map_or(0, |pool| self.holders(&pool.extent()));
        if object.meta.is_terminating() && holders == 0 {
            return next_after(let_go(&self.pools, &object).await);
        }
        // The next session queues every pool. Until then the last status stands.
        if !declared && pool.is_ok() {
            return Ok(Next::Done);
        }

        let mut usage = cadastre_pools::usage(&self.term).await?.unwrap_or_default();
        let usage = usage.remove(&self.term.pool_key(&key.name)).unwrap_or_default();
        let refusal = self.pool_refusals.lock().await.get(key.name.as_str()).cloned();
        let ready = match (&pool, &refusal) {
            (Err(problem), _) => Verdict::not_ready("Invalid", problem),
            (_, Some(refusal)) => Verdict::not_ready("Refused", refusal),
            _ if object.meta.is_terminating() => {
                Verdict::not_ready("Deleting", "it goes when no Service holds its addresses")
            }
            _ => Verdict::ready(),
        };
        let report = Report {
            verdicts: [ready].into_iter().chain(fullness(&usage)).collect(),
            ranges: pool.map(|pool| pool.ranges).unwrap_or_default(),
            holders,
            usage: Some(usage.into_iter().map(|usage| (None, usage)).collect()),
        };
        match next_after(publish(&self.pools, &object, report).await)? {
            // What is in the way may go at any time.
            Next::Done if refusal.is_some() => Ok(Next::After(super::apply::LEDGER_POLL)),
            next => Ok(next),
        }
    }
}

fn fullness(usage: &[Usage]) -> Option<Verdict> {
    let full = usage.iter().filter(|usage| usage.free + usage.resting == Count::ZERO);
    let families: Vec<&str> = full.map(|usage| usage.family.as_str()).collect();
    let message =
        format!("no {} address is free; add some to spec.addresses", families.join(" or "));
    (!families.is_empty()).then(|| Verdict::warning("Full", "NoFreeAddress", message))
}
