//! One term of route-sync: what it watches, and a pass over the table.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context as _;
use cadastre_controller::{Change, Context, Mode, Object, Resource, Store};
use cadastre_ledger::{AddressSet, Block, Range};
use cadastre_runtime::jitter;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use crate::{
    flags::Settings,
    metrics::{METRICS, TermGauges},
    node::Node,
    plan::{Plan, RouteStatus, Step, Table, plan},
    provider::Provider,
    ranges,
    report::Reporter,
    retry::Retries,
    wake::Wake,
};

/// A Node that has gone, with the blocks that it had.
#[derive(Clone)]
struct Departure {
    /// `None` if no route would have been called after it.
    name: Option<String>,
    blocks: Vec<Block>,
}

type Departures = Arc<Mutex<Vec<Departure>>>;

struct Controller<P> {
    context: Context,
    settings: Settings,
    provider: P,
    nodes: Resource<Node>,
    store: Store<Node>,
    /// Nodes whose routes may still be in the table, though the watch has seen them go.
    departures: Departures,
    ranges: watch::Receiver<AddressSet>,
    /// The prefixes that this term has routed. A pool may go with its last Node, before that Node's
    /// route has been removed.
    routed: HashSet<Block>,
    wake: Arc<Wake>,
    reporter: Arc<Reporter>,
    retries: Retries,
    /// What the last pass logged, so that the next does not repeat it.
    said: HashSet<String>,
}

/// Works for as long as this replica leads. The provider pokes `wake` if it hears that the table has changed.
pub async fn run(
    context: Context,
    settings: Settings,
    provider: impl Provider,
    wake: Arc<Wake>,
) -> anyhow::Result<()> {
    let _gauges = TermGauges::start();
    let (timing, period) = (provider.timing(), settings.period);
    let nodes = Resource::of::<k8s_openapi::api::core::v1::Node>(&context)
        .on_every_node(settings.policy.local.is_some());
    let (store, departures) = (Store::default(), Departures::default());
    let reporter = Reporter::start(&context, store.clone(), settings.conditions, timing.settle);
    let listeners = (wake.clone(), departures.clone(), reporter.clone());
    nodes.watch(&store, move |change| {
        node_changed(&change, &listeners.0, &listeners.1, &listeners.2)
    });
    let fixed = settings.cluster_cidr.clone();
    let (ranges, ()) = tokio::join!(ranges::follow(&context, fixed, wake.clone()), store.synced());

    // The new list of Nodes is all the sweep that it needs: any difference wakes a pass.
    context.sweep(async || Ok(()));
    let (first_pass, passed) = oneshot::channel();
    context.ready_after(async { passed.await.unwrap_or_default() });
    let mut first_pass = Some(first_pass);
    let mut this = Controller {
        context,
        settings,
        provider,
        nodes,
        store,
        departures,
        ranges,
        routed: HashSet::new(),
        wake,
        reporter,
        retries: Retries::default(),
        said: HashSet::new(),
    };
    loop {
        match this.pass().await {
            Ok(again) => {
                METRICS.passes.with_label_values(&["success"]).inc();
                this.retries = Retries::default();
                if again != Some(Duration::ZERO) {
                    first_pass.take().map(|first_pass| first_pass.send(()));
                }
                let wait = jitter(period).min(again.unwrap_or(Duration::MAX));
                this.wake.next(wait, timing.debounce).await;
            }
            Err(error) => {
                METRICS.passes.with_label_values(&["error"]).inc();
                tracing::warn!(error = format!("{error:#}"), "the pass failed; will try again");
                // Changes to Nodes do not cut this short.
                sleep(this.retries.count(&error, Instant::now())).await;
            }
        }
    }
}

fn node_changed(change: &Change<Node>, wake: &Wake, departures: &Departures, reporter: &Reporter) {
    let [old, new] = [change.old, change.new]
        .map(|object| object.and_then(|it| Some((&it.meta.uid, it.body.as_ref().ok()?))));
    let reborn = change.old.map(|it| &it.meta.uid) != change.new.map(|it| &it.meta.uid);
    if let Some((_, node)) = old.filter(|_| reborn) {
        let departure = Departure {
            name: (!node.unmanaged).then(|| change.key.name.clone()),
            blocks: node.blocks.clone(),
        };
        departures.lock().push(departure);
    }
    match old.zip(new) {
        Some(((_, old), (_, new))) if !reborn && old.routes_like(new) => {
            reporter.review(&change.key.name);
        }
        _ => wake.poke(),
    }
}

impl<P: Provider> Controller<P> {
    /// Observes, plans and applies once, and says how soon to do so again.
    async fn pass(&mut self) -> anyhow::Result<Option<Duration>> {
        let read = self.provider.read().await.inspect_err(|error| self.report_unread(error))?;
        let (table, mut plan) = self.plan(&read).await?;
        METRICS.record(&table, &plan);
        let present: HashSet<_> = table.entries.iter().map(|entry| entry.prefix).collect();
        self.routed.retain(|prefix| present.contains(prefix));
        self.routed.extend(plan.in_sync.iter().map(|route| route.prefix));
        self.routed.extend(plan.steps.iter().map(Step::prefix));

        if self.context.mode() == Mode::Observe {
            let steps = plan.steps.iter().map(Step::to_string);
            let other_changes = self.provider.other_changes(&read).into_iter().map(String::from);
            self.say_once(steps.chain(other_changes).map(|what| format!("would {what}")).collect());
            self.publish(&plan, &[]);
            return Ok(None);
        }
        // A write can take long, and those who need none of it should not wait.
        if self.settings.policy.local.is_none() {
            self.publish(&plan, &[]);
        }
        anyhow::ensure!(self.context.is_current(), "this replica no longer leads");
        let written = match self.provider.write(read, &plan.steps).await {
            Ok(written) => written,
            Err(error) => {
                self.report_failure(plan, &error);
                return Err(error);
            }
        };
        for step in &written.done {
            METRICS.count(step);
            tracing::info!("done: {step}");
        }
        let refused: Vec<_> = (written.refused.into_iter())
            .map(|(step, error)| (step.clone(), format!("cannot {step}: {error}")))
            .collect();
        for (step, why) in &refused {
            step.route().into_iter().for_each(|route| plan.fail(&route.node, why));
        }
        self.publish(&plan, &refused);
        self.say_once(refused.into_iter().map(|(_, why)| why).chain(written.warnings).collect());
        Ok(written.again)
    }

    /// Plans from the watch's copy of the Nodes. That copy may lag, so if the plan takes a route from a
    /// Node that was not seen to go, it is made again from a list that is newer than the table.
    async fn plan(&self, read: &P::Snapshot) -> anyhow::Result<(Table, Plan)> {
        self.wake.clear();
        let departures = self.departures.lock().clone();
        let given_up: HashSet<_> = departures.iter().flat_map(|it| &it.blocks).copied().collect();
        let left = given_up.intersection(&self.routed).copied().map(Range::from);
        let ranges: AddressSet =
            self.ranges.borrow().ranges().iter().copied().chain(left).collect();
        let plan_for = |nodes: &[&Object<Node>]| {
            let names = nodes.iter().map(|node| node.meta.name.as_str());
            let departed = departures.iter().filter_map(|it| it.name.as_deref());
            let mut table = self.provider.table(read, names.chain(departed));
            table.disown_hand_made(nodes, &given_up);
            let plan = plan(&self.settings.policy, &ranges, nodes, &table);
            (table, plan)
        };
        let evicted = |plan: &Plan| -> HashSet<_> {
            plan.steps.iter().filter_map(Step::evicted).map(|entry| entry.prefix).collect()
        };
        let seen = self.store.all();
        let mut planned = plan_for(&seen.iter().map(Arc::as_ref).collect::<Vec<_>>());
        // An observer removes nothing, and would otherwise list at every pass.
        if self.context.mode() == Mode::Enforce && !evicted(&planned.1).is_subset(&given_up) {
            let live =
                self.nodes.list().await.context("cannot list Nodes before removing routes")?;
            planned = plan_for(&live.iter().collect::<Vec<_>>());
        }

        let touched: HashSet<_> = planned.1.steps.iter().map(Step::prefix).collect();
        let unfinished =
            departures.iter().filter(|it| it.blocks.iter().any(|block| touched.contains(block)));
        self.departures.lock().splice(..departures.len(), unfinished.cloned());
        Ok(planned)
    }

    /// A table that cannot be read fails only the Nodes that still wait for it.
    fn report_unread(&self, error: &anyhow::Error) {
        let seen = self.store.all();
        let nodes: Vec<_> = seen.iter().map(Arc::as_ref).collect();
        let mut plan =
            plan(&self.settings.policy, &self.ranges.borrow(), &nodes, &Table::default());
        for node in nodes {
            let Some(verdict) = plan.verdicts.get_mut(&node.meta.name) else { continue };
            if self.reporter.is_routed(&node.meta) {
                verdict.status = RouteStatus::Routed;
            } else if node.body.as_ref().is_ok_and(Node::is_marked_routed) {
                verdict.status = RouteStatus::Unknown;
            }
        }
        self.report_failure(plan, error);
    }

    fn report_failure(&self, mut plan: Plan, error: &anyhow::Error) {
        if !self.retries.concerns_nodes(error, Instant::now()) {
            return;
        }
        if let Some(name) = &self.settings.policy.local {
            let Some(verdict) = plan.local_verdict(name, &[]) else { return };
            plan = Plan { verdicts: [(name.clone(), verdict)].into(), ..Plan::default() };
        }
        for verdict in plan.verdicts.values_mut() {
            let works = || {
                let node = self.store.get(&verdict.meta.key());
                node.is_some_and(|it| it.body.as_ref().is_ok_and(Node::is_marked_routed))
            };
            // One failed write leaves a whole table unconfirmed, while its older routes carry on.
            if verdict.status == RouteStatus::Pending
                || verdict.status == RouteStatus::Unconfirmed && !works()
            {
                verdict.status = RouteStatus::Failed(format!("{error:#}"));
            }
        }
        self.publish(&plan, &[]);
    }

    fn publish(&self, plan: &Plan, refused: &[(Step, String)]) {
        match &self.settings.policy.local {
            Some(name) => self.reporter.publish(&plan.local_verdict(name, refused)),
            None => self.reporter.publish(plan.verdicts.values()),
        }
    }

    fn say_once(&mut self, lines: Vec<String>) {
        for line in lines.iter().filter(|line| !self.said.contains(*line)) {
            match self.context.mode() {
                Mode::Observe => tracing::info!("{line}"),
                Mode::Enforce => tracing::warn!("{line}"),
            }
        }
        self.said = lines.into_iter().collect();
    }
}
