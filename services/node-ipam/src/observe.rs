//! Watching Nodes, ServiceCIDRs and NodeCIDRPools, and gathering what is known about one Node.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_client::{Census, Owners, Use};
use cadastre_controller::{BlockIndex, Carried, Change, Key, Mode, Object, Store};
use cadastre_ledger::{Block, Claim};
use cadastre_pools::STATUS_DELAY;
use parking_lot::Mutex;

use crate::{
    catalog::{Catalog, FLAGS_POOL, NodePool},
    controller::{Controller, PURPOSE},
    metrics::METRICS,
    node::{Node, ServiceCidr, blocks_of, is_blank},
    plan::{Situation, reason},
};

/// Our own name in managedFields, which the API server takes from the user agent.
const OWN_NAME: &str = "cadastre-node-ipam";

/// What the watches have shown.
pub struct Seen {
    pub nodes: Store<Node>,
    pub service_cidrs: Store<ServiceCidr>,
    pub pools: Store<NodePool>,
    catalog: Mutex<Arc<Catalog>>,
    pub by_block: BlockIndex<Node>,
    /// Nodes that have no pod CIDRs.
    pub waiting: Mutex<BTreeSet<Key>>,
    /// Nodes whose pod CIDRs the ledger may not know yet. Nothing is granted while there are any.
    pub unrecorded: Mutex<BTreeSet<Key>>,
    /// Nodes about which the store may be wrong: a sweep says so, or we have just written to them.
    pub doubted: Mutex<HashSet<Key>>,
    paused_until: Mutex<Option<Instant>>,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            nodes: Store::default(),
            service_cidrs: Store::default(),
            pools: Store::default(),
            catalog: Mutex::default(),
            by_block: BlockIndex::new(blocks_of),
            waiting: Mutex::default(),
            unrecorded: Mutex::default(),
            doubted: Mutex::default(),
            paused_until: Mutex::default(),
        }
    }
}

impl Seen {
    /// What pod CIDRs can come from now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// How much longer grants are paused for a second granter.
    pub fn pause(&self) -> Option<Duration> {
        self.paused_until.lock().and_then(|until| until.checked_duration_since(Instant::now()))
    }
}

impl Controller {
    pub fn node_changed(&self, change: Change<Node>) {
        let (key, seen) = (change.key, &self.seen);
        seen.by_block.update(&change);
        seen.doubted.lock().remove(key);
        if change.new.is_some_and(|node| is_blank(node) && !node.meta.is_terminating()) {
            seen.waiting.lock().insert(key.clone());
        } else {
            seen.waiting.lock().remove(key);
        }
        if change.new.is_some_and(|node| !self.is_recorded(node)) {
            seen.unrecorded.lock().insert(key.clone());
        } else {
            seen.unrecorded.lock().remove(key);
        }
        if let (Some(old), Some(new)) = (change.old, change.new)
            && old.meta.uid == new.meta.uid
            && is_blank(old)
        {
            self.notice_second_granter(new);
        }
        self.queue.add(key.clone());
        // A duplicate begins and ends for both Nodes.
        self.queue.add_all(
            seen.by_block.overlapping(change.bodies().flat_map(|node| node.blocks.iter().copied())),
        );
    }

    pub fn service_cidr_changed(&self, change: Change<ServiceCidr>) {
        if let Some(Object { body: Err(error), .. }) = change.new {
            tracing::warn!(name = %change.key, error, "cannot read a ServiceCIDR, so cannot keep pod CIDRs out of it");
        }
        self.refresh_catalog();
    }

    pub fn pool_changed(&self, change: Change<NodePool>) {
        self.refresh_catalog();
        // Whatever matters more than its status has changed the catalog, which queues it at once.
        self.pool_queue.add_after(change.key.name.as_str().into(), STATUS_DELAY);
    }

    /// Builds the catalog from the stores. If it has changed, any Node or pool may be affected.
    pub fn refresh_catalog(&self) -> Arc<Catalog> {
        let seen = &self.seen;
        let mut current = seen.catalog.lock();
        let (pools, service_cidrs) = (seen.pools.all(), seen.service_cidrs.all());
        let catalog = self.catalog_of(&pools, &service_cidrs);
        if catalog != **current {
            *current = Arc::new(catalog);
            self.queue_pools();
            self.wake_waiting();
            self.queue.add_all(seen.nodes.keys());
        }
        current.clone()
    }

    fn catalog_of(
        &self,
        pools: &[impl Borrow<Object<NodePool>>],
        service_cidrs: &[impl Borrow<Object<ServiceCidr>>],
    ) -> Catalog {
        let service_cidrs = service_cidrs.iter().flat_map(|object| &object.borrow().body);
        Catalog::new(
            &self.settings,
            self.term.mode(),
            &self.term.pool_key(FLAGS_POOL),
            pools.iter().map(Borrow::borrow),
            service_cidrs.flat_map(|cidr| cidr.0.iter().copied()),
        )
    }

    /// Has the status of the NodeCIDRPools that a Node is or was in follow, in a while.
    pub fn touch_pools(&self, situation: &Situation) {
        let claimed = || situation.claims.iter().flat_map(|claim| claim.blocks());
        let carried =
            || situation.node.iter().flat_map(|node| &node.body).flat_map(|it| &it.blocks);
        for source in situation.catalog.sources.iter().filter(|source| source.name != FLAGS_POOL) {
            if claimed().chain(carried().copied()).any(|block| source.overlaps(block)) {
                self.pool_queue.add_after(source.name.clone(), STATUS_DELAY);
            }
        }
    }

    /// `node` was waiting a moment ago.
    fn notice_second_granter(&self, node: &Object<Node>) {
        let Some(body) = node.body.as_ref().ok().filter(|body| !body.blocks.is_empty()) else {
            return;
        };
        let writer = match body.writer.as_deref() {
            Some(OWN_NAME) => return,
            Some(writer) => writer,
            // Not every Node has managedFields; then only our claim tells our write from another's.
            // Without a session we may not know the claims of the replica before us.
            None if self.is_recorded(node) || !self.term.ledger().state().borrow().open => return,
            None => "unknown",
        };
        METRICS.second_granter.with_label_values(&[writer]).inc();
        if self.term.mode() == Mode::Enforce {
            let pause = self.settings.second_granter_pause;
            *self.seen.paused_until.lock() = Some(Instant::now() + pause);
            let note = format!(
                "another program ({writer}) gave this Node its pod CIDRs, so node-ipam grants none for {pause:?}; \
                 two granters can make duplicates, so turn the other off (for kube-controller-manager, \
                 --allocate-node-cidrs=false)"
            );
            self.term.events().warn(
                &self.nodes.reference(&node.meta),
                reason::SECOND_GRANTER,
                &note,
            );
        }
    }

    /// Whether the Node's claim covers all that it carries.
    pub fn is_recorded(&self, node: &Object<Node>) -> bool {
        let claimed = self
            .term
            .ledger()
            .claim(&self.term.claim_key(&node.meta, PURPOSE))
            .map(|claim| claim.addresses())
            .unwrap_or_default();
        blocks_of(node).into_iter().all(|block| claimed.contains(block))
    }

    /// A Node's age proves nothing: it gets its pod CIDRs later.
    pub fn carried(&self) -> Carried<Node> {
        let nodes = self.nodes.clone();
        let read = move |node: &Object<Node>| {
            let carried = nodes.adoption(&node.meta, PURPOSE, blocks_of(node));
            Use { awaits: carried.blocks.is_empty(), carried, since: None }
        };
        let owners = Owners { unique: true, ..Owners::default() };
        Carried { store: self.seen.nodes.clone(), owners, read: Box::new(read) }
    }

    /// The pools and all that Nodes carry, from consistent lists: what a new session starts from.
    pub async fn census(self: Arc<Self>) -> anyhow::Result<Census> {
        let (nodes, pools, service_cidrs) =
            tokio::try_join!(self.nodes.list(), self.pools.list(), self.service_cidrs.list())?;
        let adoptions =
            nodes.iter().map(|node| self.nodes.adoption(&node.meta, PURPOSE, blocks_of(node)));
        Ok(Census {
            pools: self.catalog_of(&pools, &service_cidrs).pools.to_vec(),
            in_use: adoptions.filter(|adoption| !adoption.blocks.is_empty()).collect(),
        })
    }

    /// Gathers what is known about one Node name. It asks the API server only if a claim may have
    /// outlived its Node, since only a live read proves that.
    pub async fn observe(&self, key: &Key) -> anyhow::Result<Situation> {
        let claims = self.term.ledger().claims_of(&self.nodes.owner(key));
        let mut node = self.seen.nodes.get(key);
        let is_of = |node: &Option<Arc<Object<Node>>>, claim: &Claim| {
            node.as_ref().is_some_and(|node| node.meta.uid == claim.key.uid)
        };
        let doubted = self.seen.doubted.lock().contains(key);
        if doubted || !claims.iter().all(|claim| is_of(&node, claim)) {
            let _slot = self.pace.slot().await;
            node = self.nodes.get(key).await?.map(Arc::new);
            self.seen.doubted.lock().remove(key);
        }
        let blocks = match node.as_deref() {
            Some(node) if !is_blank(node) => blocks_of(node),
            _ => claims
                .iter()
                .filter(|claim| is_of(&node, claim))
                .flat_map(|claim| claim.blocks())
                .collect(),
        };
        Ok(Situation {
            rivals: self.rivals(key, blocks),
            node,
            claims,
            catalog: self.seen.catalog(),
            pause: self.seen.pause(),
            mode: self.term.mode(),
        })
    }

    /// The Nodes other than `key` that carry any address of `blocks`.
    pub fn rivals(
        &self,
        key: &Key,
        blocks: impl IntoIterator<Item = Block>,
    ) -> Vec<Arc<Object<Node>>> {
        let others =
            self.seen.by_block.overlapping(blocks).into_iter().filter(|other| other != key);
        others.filter_map(|other| self.seen.nodes.get(&other)).collect()
    }

    /// Queues the Nodes on which the ledger and a new list disagree.
    pub async fn sweep(self: Arc<Self>) -> anyhow::Result<()> {
        let claims = self.term.ledger().claims();
        let nodes = self.nodes.list().await?;
        let alive: HashSet<&str> = nodes.iter().map(|node| node.meta.uid.as_str()).collect();
        let orphaned = claims.iter().filter(|claim| !alive.contains(claim.key.uid.as_str()));
        let unsettled = nodes.iter().filter(|node| is_blank(node) || !self.is_recorded(node));
        let keys: Vec<Key> = orphaned
            .map(|claim| Key::from(&claim.owner))
            .chain(unsettled.map(|node| node.meta.key()))
            .collect();
        self.seen.doubted.lock().extend(keys.iter().cloned());
        self.queue.add_all(keys);
        self.queue_pools();
        Ok(())
    }
}
