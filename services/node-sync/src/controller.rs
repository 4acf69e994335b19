//! What node-sync starts when it leads, and a Node's turns.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_azure::ComputeClient;
use cadastre_claims::Role;
use cadastre_controller::{
    Context, Driver, Finding, Findings, Key, Meta, Next, Queue, Resource, Store,
};
use futures::TryFutureExt;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;

use crate::{
    flags::Settings,
    inventory::Inventory,
    metrics,
    mirror::Mirror,
    node::{Node, Origin},
    plan::{Plan, Stop, VmState, describe, lifecycle, reason},
    watchlist::Watchlist,
};

/// For each queue. Most turns only wait for a list that they share.
const WORKERS: usize = 16;

/// What [`crate::observe`] and [`crate::apply`] work with. Each concern has its own queue, so that
/// neither a slow ARM nor a slow allocator holds up work that does not need it.
pub struct Controller {
    pub context: Context,
    pub settings: Settings,
    pub nodes: Resource<Node>,
    pub store: Store<Node>,
    pub inventory: Inventory,
    pub watchlist: Mutex<Watchlist>,
    /// When Nodes were deleted in the last minute.
    pub deletions: tokio::sync::Mutex<Vec<Instant>>,
    pub descriptions: Queue<Key>,
    pub lifecycles: Queue<Key>,
    description_findings: Findings,
    lifecycle_findings: Findings,
}

/// Works for as long as this replica leads.
pub async fn run(
    context: Context,
    settings: Settings,
    arm: Arc<ComputeClient>,
) -> anyhow::Result<()> {
    let this = Arc::new(Controller {
        context: context.clone(),
        settings,
        nodes: Resource::of::<core::Node>(&context),
        store: Store::default(),
        inventory: Inventory::new(&arm),
        watchlist: Mutex::default(),
        deletions: tokio::sync::Mutex::default(),
        descriptions: Queue::new("node-sync"),
        lifecycles: Queue::new("node-sync-lifecycle"),
        description_findings: Findings::new(&context, reason::OF_DESCRIPTION),
        lifecycle_findings: Findings::new(&context, reason::OF_LIFECYCLE),
    });
    let _gauge = metrics::follow(this.store.clone(), context.service());

    let role = Role::Mirror { purpose: "node-address", unpooled: true };
    let (driver, claims) =
        Driver::new("node-sync-ledger", role, Mirror.into(), &this.nodes, &this.store);

    let it = this.clone();
    this.nodes.sync(&this.store, move |change| it.node_changed(change)).await;

    let it = this.clone();
    context.sweep(move || {
        it.inventory.prune(it.settings.refresh_period);
        claims.clone().sweep().map_ok(drop)
    });
    context.ready_after(this.descriptions.first_pass());

    match tokio::select! {
        never = this.descriptions.run(WORKERS, |key| this.clone().describe(key)) => never,
        never = this.lifecycles.run(WORKERS, |key| this.clone().look_after(key)) => never,
        never = driver.run(()) => never,
    } {}
}

impl Controller {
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
