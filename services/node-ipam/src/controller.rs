//! One term of node-ipam: what it starts, and one Node's turn.

use std::sync::Arc;

use cadastre_controller::{Findings, Key, Next, Queue, Resource, Term};
use cadastre_crds::NodeCIDRPool;
use cadastre_ledger::Name;
use cadastre_pools::Declarations;
use k8s_openapi::api::{core::v1 as core, networking::v1 as networking};

use crate::{
    apply::Outcome,
    catalog::{FLAGS_POOL, NodePool},
    flags::Settings,
    metrics::METRICS,
    node::{Node, ServiceCidr},
    observe::Seen,
    pace::Pace,
    plan::{plan, reason},
};

/// The purpose of a Node's claim.
pub const PURPOSE: &str = "pod-cidr";
/// It bounds the size of a batch. [`Pace`] bounds the calls to the API server.
const WORKERS: usize = 300;

/// What [`crate::observe`] and [`crate::apply`] work with.
pub struct Controller {
    pub term: Term,
    pub settings: Settings,
    pub nodes: Resource<Node>,
    pub service_cidrs: Resource<ServiceCidr>,
    pub pools: Resource<NodePool>,
    pub seen: Seen,
    pub pace: Pace,
    pub declarations: Declarations,
    /// Keyed by name, so that Nodes that had the same name are dealt with together.
    pub queue: Queue<Key>,
    pub pool_queue: Queue<Name>,
    findings: Findings,
}

/// Works until the term ends.
pub async fn run(term: Term, settings: Settings) -> anyhow::Result<()> {
    let this = Arc::new(Controller {
        term: term.clone(),
        settings,
        nodes: Resource::of::<core::Node>(&term).protobuf(Node::from_protobuf),
        service_cidrs: Resource::of::<networking::ServiceCIDR>(&term).optional(),
        pools: Resource::of::<NodeCIDRPool>(&term).optional(),
        seen: Seen::default(),
        pace: Pace::default(),
        declarations: Declarations::default(),
        queue: Queue::new("node-ipam"),
        pool_queue: Queue::new("node-ipam-pool"),
        findings: Findings::new(&term, reason::LASTING),
    });

    let it = this.clone();
    this.nodes.watch(&this.seen.nodes, move |change| it.node_changed(change));
    let it = this.clone();
    this.service_cidrs
        .watch(&this.seen.service_cidrs, move |change| it.service_cidr_changed(change));
    let it = this.clone();
    this.pools.watch(&this.seen.pools, move |change| it.pool_changed(change));
    let seen = &this.seen;
    tokio::join!(seen.nodes.synced(), seen.service_cidrs.synced(), seen.pools.synced());
    this.refresh_catalog();

    let (it, opened) = (this.clone(), this.clone());
    term.keep_record(
        this.carried(),
        move || it.clone().census(),
        move || opened.queue_everything(),
    );
    let it = this.clone();
    term.sweep(move || it.clone().sweep());
    let it = this.clone();
    term.ready_after(async move {
        tokio::join!(it.term.first_session(), it.queue.first_pass());
    });
    METRICS.follow(Arc::downgrade(&this), term.service());

    tokio::select! {
        never = this.queue.run(WORKERS, |key| this.clone().reconcile(key)) => match never {},
        never = this.pool_queue.run(1, |name| this.clone().reconcile_pool(name)) => match never {},
    }
}

impl Controller {
    pub fn queue_pools(&self) {
        self.pool_queue.add(FLAGS_POOL.into());
        self.pool_queue.add_all(self.seen.pools.keys().into_iter().map(|key| key.name.into()));
    }

    fn queue_everything(&self) {
        self.queue_pools();
        self.queue.add_all(self.term.ledger().claims().iter().map(|claim| Key::from(&claim.owner)));
        self.queue.add_all(self.seen.nodes.keys());
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let situation = self.observe(&key).await?;
        let mut plan = plan(&situation);
        let Outcome { next, finding } = self.apply(plan.steps).await;
        plan.findings.extend(finding);
        self.touch_pools(&situation);
        match &situation.node {
            Some(node) => self.findings.set(self.nodes.reference(&node.meta), plan.findings),
            None => self.findings.clear(&key),
        }
        next
    }
}
