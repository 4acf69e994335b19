//! Watching tenants, pools and allocations, and gathering what is known about one allocation.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use cadastre_client::{Census, Owners, Use};
use cadastre_controller::{BlockIndex, Carried, Change, Index, Key, Object, Store};
use cadastre_ledger::{Adoption, Block, Claim};
use cadastre_pools::STATUS_DELAY;
use parking_lot::Mutex;

use crate::{
    allocation::{Slice, blocks_of},
    catalog::{Catalog, IpamPool, Offering},
    controller::Controller,
    flags::Tenants,
    metrics::TenantCount,
    plan::Situation,
    tenant::{Tenancy, Tenant, namespaces_of},
};

/// What the watches have shown.
pub struct Seen {
    pub tenants: Store<Tenant>,
    pub pools: Store<IpamPool>,
    pub allocations: Store<Slice>,
    catalog: Mutex<Arc<Catalog>>,
    by_namespace: Index<Tenant, String>,
    by_block: BlockIndex<Slice>,
    /// Allocations whose addresses the ledger may not know yet. Nothing is granted while there are any.
    pub unrecorded: Mutex<BTreeSet<Key>>,
    /// For each datacenter, the allocations that found no room.
    pub waiting: Mutex<HashMap<String, BTreeSet<Key>>>,
    /// Allocations about which the stores may be wrong: a sweep says so, or we have just written.
    pub suspect: Mutex<HashSet<Key>>,
    count: TenantCount,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            tenants: Store::default(),
            pools: Store::default(),
            allocations: Store::default(),
            catalog: Mutex::default(),
            by_namespace: Index::new(namespaces_of),
            by_block: BlockIndex::new(blocks_of),
            unrecorded: Mutex::default(),
            waiting: Mutex::default(),
            suspect: Mutex::default(),
            count: TenantCount::start(),
        }
    }
}

impl Seen {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    pub fn offering(&self, name: &str) -> Option<Arc<Offering>> {
        self.catalog.lock().offerings.get(name).cloned()
    }

    /// Of two Clusters that name one namespace, the first counts.
    pub fn tenant_in(&self, namespace: &str) -> Option<Arc<Object<Tenant>>> {
        self.by_namespace.get(&namespace.into()).iter().find_map(|key| self.tenants.get(key))
    }

    pub fn take_suspicion(&self, key: &Key) -> bool {
        self.suspect.lock().remove(key)
    }

    /// The allocations other than `key` that carry any address of `blocks` in a datacenter.
    pub fn rivals(
        &self,
        key: &Key,
        datacenter: &str,
        blocks: impl IntoIterator<Item = Block>,
    ) -> Vec<Arc<Object<Slice>>> {
        let others = self.by_block.overlapping(blocks).into_iter().filter(|other| other != key);
        let others = others.filter_map(|other| self.allocations.get(&other));
        others.filter(|it| it.body.as_ref().is_ok_and(|it| it.spec.dc == datacenter)).collect()
    }
}

impl Controller {
    pub fn tenant_changed(&self, change: Change<Tenant>) {
        self.seen.by_namespace.update(&change);
        self.seen.count.add(i64::from(change.new.is_some()) - i64::from(change.old.is_some()));
        let catalog = self.seen.catalog();
        for tenant in change.bodies().filter(|tenant| !tenant.namespace.is_empty()) {
            let namespace = &tenant.namespace;
            let held = self.seen.allocations.in_namespace(namespace);
            self.queue.add_all(catalog.offerings.keys().map(|pool| Key::new(namespace, pool)));
            self.queue.add_all(held.iter().map(|allocation| allocation.meta.key()));
            self.tenant_queue.add(namespace.clone());
        }
    }

    pub fn pool_changed(&self, change: Change<IpamPool>) {
        let name = &change.key.name;
        let old = self.seen.offering(name);
        let new = change.new.map(|pool| Arc::new(Offering::read(pool, self.tends_pools())));
        if old == new {
            return self.pool_queue.add_after(name.clone(), STATUS_DELAY);
        }
        let mut offerings = self.seen.catalog().offerings.clone();
        match &new {
            Some(new) => offerings.insert(name.clone(), new.clone()),
            None => offerings.remove(name),
        };
        *self.seen.catalog.lock() = Arc::new(Catalog::new(self.term.ledger().manager(), offerings));
        self.pool_queue.add(name.clone());
        // Their overlaps may have changed.
        self.queue_pools();
        let keys = self.keys_of(&[old, new].into_iter().flatten().collect::<Vec<_>>());
        self.queue.add_all(keys.into_iter().filter(|key| key.name == *name));
    }

    pub fn allocation_changed(&self, change: Change<Slice>) {
        let (key, seen) = (change.key, &self.seen);
        seen.by_block.update(&change);
        seen.suspect.lock().remove(key);
        if change.new.is_some_and(|allocation| !self.is_recorded(allocation)) {
            seen.unrecorded.lock().insert(key.clone());
        } else {
            seen.unrecorded.lock().remove(key);
        }
        self.queue.add(key.clone());
        // A duplicate begins and ends for both.
        for slice in change.bodies() {
            let rivals = seen.rivals(key, &slice.spec.dc, slice.addresses.blocks());
            self.queue.add_all(rivals.iter().map(|rival| rival.meta.key()));
        }
        self.pool_queue.add_after(key.name.clone(), STATUS_DELAY);
    }

    pub fn queue_pools(&self) {
        self.pool_queue.add_all(self.seen.catalog().offerings.keys().cloned());
    }

    pub fn queue_everything(&self) {
        self.queue_pools();
        self.queue.add_all(
            self.keys_of(&Vec::from_iter(self.seen.catalog().offerings.values().cloned())),
        );
    }

    /// Every allocation that exists or has a claim, and those that `offerings` may call for.
    fn keys_of(&self, offerings: &[Arc<Offering>]) -> BTreeSet<Key> {
        let mut keys: BTreeSet<Key> = self.seen.allocations.keys().into_iter().collect();
        keys.extend(self.term.ledger().claims().iter().map(|claim| Key::from(&claim.owner)));
        for tenant in self.seen.tenants.all().iter().flat_map(|tenant| &tenant.body) {
            let concerned = offerings.iter().filter(|pool| pool.concerns(&tenant.datacenter));
            keys.extend(concerned.map(|pool| Key::new(&tenant.namespace, &pool.name)));
        }
        keys.retain(|key| !key.namespace.is_empty());
        keys
    }

    /// The fact that an allocation carries its addresses, if it has any.
    pub fn adoption(&self, allocation: &Object<Slice>) -> Option<Adoption> {
        let (key, slice) = (allocation.meta.key(), allocation.body.as_ref().ok()?);
        (!slice.addresses.is_empty()).then(|| Adoption {
            key: self.claim_key(&key),
            space: slice.spec.dc.as_str().into(),
            owner: self.allocations.owner(&key),
            blocks: slice.addresses.blocks().collect(),
        })
    }

    /// Whether the allocation's claim covers all that it carries.
    pub fn is_recorded(&self, allocation: &Object<Slice>) -> bool {
        let Ok(slice) = &allocation.body else { return true };
        let covers = |claim: Arc<Claim>| {
            claim.space == slice.spec.dc && slice.addresses.without(&claim.addresses()).is_empty()
        };
        slice.addresses.is_empty()
            || self.term.ledger().claim(&self.claim_key(&allocation.meta.key())).is_some_and(covers)
    }

    /// Claims go by name here, so an owner can leave and return under the same.
    pub fn carried(self: &Arc<Self>) -> Carried<Slice> {
        let this = self.clone();
        let read = move |allocation: &Object<Slice>| {
            let key = allocation.meta.key();
            let carried = this.adoption(allocation).unwrap_or_else(|| Adoption {
                key: this.claim_key(&key),
                ..this.allocations.adoption(&allocation.meta, "", Vec::new())
            });
            Use { carried, awaits: true, since: None }
        };
        let (store, owners) = (self.seen.allocations.clone(), Owners::default());
        Carried { store, owners, read: Box::new(read) }
    }

    /// The pools and all that allocations carry, from consistent lists: what a new session starts from.
    pub async fn census(self: Arc<Self>) -> anyhow::Result<Census> {
        let (pools, allocations) = tokio::try_join!(self.pools.list(), self.allocations.list())?;
        let offerings = pools
            .iter()
            .map(|pool| (pool.meta.name.clone(), Arc::new(Offering::read(pool, false))));
        Ok(Census {
            pools: Catalog::new(self.term.ledger().manager(), offerings.collect()).pools.to_vec(),
            in_use: allocations.iter().filter_map(|allocation| self.adoption(allocation)).collect(),
        })
    }

    /// What the stores say.
    pub fn observe(&self, key: &Key) -> Situation {
        let tenant = self.seen.tenant_in(&key.namespace);
        self.with_rivals(Situation {
            key: key.clone(),
            claim: self.term.ledger().claim(&self.claim_key(key)),
            allocation: self.seen.allocations.get(key),
            pool: self.seen.offering(&key.name),
            tenancy: Tenancy::of(&self.settings, &key.namespace, tenant.as_deref()),
            rivals: Vec::new(),
            doubt: self.doubts.remaining(key),
            mode: self.term.mode(),
        })
    }

    /// What the API server says now.
    pub async fn observe_live(&self, key: &Key) -> anyhow::Result<Situation> {
        // The claim and the doubt are from before the reads.
        let stored = self.observe(key);
        let pool_key = Key::cluster(&key.name);
        let (allocation, pool) =
            tokio::try_join!(self.allocations.get(key), self.pools.get(&pool_key))?;
        let tenant = match self.tenant_name(key, allocation.as_ref()) {
            Some(name) => self.tenants.get(&Key::cluster(name)).await?,
            None => None,
        };
        Ok(self.with_rivals(Situation {
            allocation: allocation.map(Arc::new),
            pool: pool.map(|pool| Arc::new(Offering::read(&pool, self.tends_pools()))),
            tenancy: Tenancy::of(&self.settings, &key.namespace, tenant.as_ref()),
            ..stored
        }))
    }

    fn tenant_name(&self, key: &Key, allocation: Option<&Object<Slice>>) -> Option<String> {
        let kind = self.settings.tenants;
        if kind == Tenants::Namespaces {
            return Some(key.namespace.clone());
        }
        let marked = || Some(allocation?.body.as_ref().ok()?.tenant_of_kind(kind.kind())?.into());
        self.seen.tenant_in(&key.namespace).map(|tenant| tenant.meta.name.clone()).or_else(marked)
    }

    /// Fills in the rivals for what is carried and for what is claimed.
    pub fn with_rivals(&self, situation: Situation) -> Situation {
        let Situation { key, claim, .. } = &situation;
        let claimed: Vec<Block> = claim.iter().flat_map(|claim| claim.blocks()).collect();
        let rivals = match (situation.slice(), claim) {
            (Some(slice), _) => {
                let blocks: BTreeSet<Block> = slice.addresses.blocks().chain(claimed).collect();
                self.seen.rivals(key, &slice.spec.dc, blocks)
            }
            (None, Some(claim)) => self.seen.rivals(key, &claim.space, claimed),
            (None, None) => Vec::new(),
        };
        Situation { rivals, ..situation }
    }

    /// Queues the allocations on which the ledger, the stores and new lists disagree.
    pub async fn sweep(self: Arc<Self>) -> anyhow::Result<()> {
        self.doubts.prune();
        let claims = self.term.ledger().claims();
        let (allocations, tenants) =
            tokio::try_join!(self.allocations.list(), self.tenants.list())?;
        let tenanted: HashSet<String> = tenants.iter().flat_map(namespaces_of).collect();
        let sound: HashSet<Key> = allocations
            .iter()
            .filter(|it| self.is_recorded(it) && tenanted.contains(&it.meta.namespace))
            .map(|allocation| allocation.meta.key())
            .collect();
        let claimed = claims.iter().map(|claim| Key::from(&claim.owner));
        let keys: BTreeSet<Key> = claimed
            .chain(allocations.iter().map(|allocation| allocation.meta.key()))
            .filter(|key| !sound.contains(key))
            .collect();
        self.seen.suspect.lock().extend(keys.iter().cloned());
        self.queue.add_all(keys);
        self.queue_pools();
        Ok(())
    }
}
