//! One term of node-sync: what it starts, and a Node's turns.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_azure::ComputeClient;
use cadastre_controller::{Finding, Findings, Key, Meta, Next, Queue, Resource, Store, Term};
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;

use crate::{
    apply::Stop,
    flags::Settings,
    inventory::Inventory,
    metrics,
    node::{Node, Origin},
    plan::{Plan, VmState, describe, lifecycle, reason},
    watchlist::Watchlist,
};

/// The purpose of a Node's claim.
pub const PURPOSE: &str = "node-address";
/// For each queue. Most turns only wait for a list that they share.
const WORKERS: usize = 16;

/// What [`crate::observe`] and [`crate::apply`] work with. Each concern has its own queue, so that
/// neither a slow ARM nor a slow allocator holds up work that does not need it.
pub struct Controller {
    pub term: Term,
    pub settings: Settings,
    pub nodes: Resource<Node>,
    pub store: Store<Node>,
    pub inventory: Inventory,
    pub watchlist: Mutex<Watchlist>,
    /// When Nodes were deleted in the last minute.
    pub deletions: tokio::sync::Mutex<Vec<Instant>>,
    /// Nodes about which a sweep found that the store may be wrong.
    pub doubted: Mutex<HashSet<Key>>,
    pub descriptions: Queue<Key>,
    pub lifecycles: Queue<Key>,
    pub mirrors: Queue<Key>,
    description_findings: Findings,
    lifecycle_findings: Findings,
}

/// Works until the term ends.
pub async fn run(term: Term, settings: Settings, arm: Arc<ComputeClient>) -> anyhow::Result<()> {
    let this = Arc::new(Controller {
        term: term.clone(),
        settings,
        nodes: Resource::of::<core::Node>(&term),
        store: Store::default(),
        inventory: Inventory::new(&arm),
        watchlist: Mutex::default(),
        deletions: tokio::sync::Mutex::default(),
        doubted: Mutex::default(),
        descriptions: Queue::new("node-sync"),
        lifecycles: Queue::new("node-sync-lifecycle"),
        mirrors: Queue::new("node-sync-ledger"),
        description_findings: Findings::new(&term, reason::OF_DESCRIPTION),
        lifecycle_findings: Findings::new(&term, reason::OF_LIFECYCLE),
    });
    let _gauge = metrics::follow(this.store.clone(), term.service());

    let it = this.clone();
    this.nodes.watch(&this.store, move |change| it.node_changed(change));
    this.store.synced().await;

    let (it, opened) = (this.clone(), this.clone());
    term.keep_record(
        this.carried(),
        move || it.clone().census(),
        move || opened.mirror_everything(),
    );
    let it = this.clone();
    term.sweep(move || it.clone().sweep());
    term.ready_after(this.descriptions.first_pass());

    match tokio::select! {
        never = this.descriptions.run(WORKERS, |key| this.clone().describe(key)) => never,
        never = this.lifecycles.run(WORKERS, |key| this.clone().look_after(key)) => never,
        never = this.mirrors.run(WORKERS, |key| this.clone().mirror(key)) => never,
    } {}
}

impl Controller {
    fn mirror_everything(&self) {
        self.mirrors
            .add_all(self.term.ledger().claims().iter().map(|claim| Key::from(&claim.owner)));
        self.mirrors.add_all(self.store.keys());
    }

    /// The Node at `key`, unless it is gone, on its way out or not ours.
    fn managed(&self, key: &Key) -> Option<(Meta, Node)> {
        let object = self.store.get(key).filter(|node| !node.meta.is_terminating())?;
        let node = object.body.as_ref().ok().filter(|node| node.origin != Origin::Foreign)?;
        Some((object.meta.clone(), node.clone()))
    }

    async fn describe(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let Some((meta, node)) = self.managed(&key) else {
            self.description_findings.clear(&key);
            return Ok(Next::Done);
        };
        let Settings { monitor_period, refresh_period, .. } = self.settings;
        let lived = jiff::Timestamp::now().duration_since(meta.creation_timestamp);
        let lived = Duration::try_from(lived).unwrap_or_default();
        // A list from long before the Node was made may show an earlier VM of the same name.
        let (age, failure) = match node.awaits_initialisation() {
            true => (monitor_period * 2, reason::INITIALIZATION_FAILED),
            false => {
                (lived.max(monitor_period * 2).min(refresh_period / 2), reason::REFRESH_FAILED)
            }
        };
        let description = self.description(&meta.name, &node, age).await;
        let plan = describe(&meta.name, &node, description.map_err(|error| error.to_string()));
        let again = match plan {
            Ok(_) => refresh_period,
            Err(_) if node.awaits_initialisation() => self.settings.patience(lived),
            // Its VM may be gone for good, and then each try costs a read.
            Err(_) => refresh_period.min(lived.max(monitor_period)),
        };
        self.carry_out(&meta, plan, failure, &self.description_findings, Next::After(again)).await
    }

    async fn look_after(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let Some((meta, node)) = self.managed(&key) else {
            self.watchlist.lock().forget(&key);
            self.lifecycle_findings.clear(&key);
            return Ok(Next::Done);
        };
        let (vm, next) = match &node.origin {
            Origin::Vm(id) if !node.ready => {
                let (vm, again) = self.vm_state(&meta, id).await;
                (vm, Next::After(again))
            }
            _ => {
                self.watchlist.lock().forget(&key);
                (VmState::NotAsked, Next::Done)
            }
        };
        let plan = lifecycle(&node, vm, self.settings.grace);
        self.carry_out(&meta, plan, reason::CHECK_FAILED, &self.lifecycle_findings, next).await
    }

    async fn mirror(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        match self.record(self.ledger_entries(&key).await?).await {
            // The next session queues everything.
            Ok(()) | Err(cadastre_client::Error::NoSession) => Ok(Next::Done),
            Err(error) => Err(error.into()),
        }
    }

    /// Applies a plan and reports what stands in its way. The next turn is `next` unless a write failed.
    async fn carry_out(
        &self,
        node: &Meta,
        plan: Plan,
        failure: &'static str,
        findings: &Findings,
        next: Next,
    ) -> anyhow::Result<Next> {
        let outcome = match plan {
            Ok(steps) => self.apply(node, steps, failure).await,
            Err(finding) => Err(Stop::Blocked(finding)),
        };
        let (finding, next) = match outcome {
            Ok(()) => (None, Ok(next)),
            Err(Stop::Raced) => return Ok(Next::Retry),
            Err(Stop::Blocked(finding)) => (Some(finding), Ok(next)),
            Err(Stop::Failed(reason, error)) => {
                let note = format!("cannot write to the Node: {error}");
                (Some(Finding::new(reason, note)), Err(error.into()))
            }
        };
        findings.set(self.nodes.reference(node), Vec::from_iter(finding));
        next
    }
}
