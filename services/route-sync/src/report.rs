//! Telling Nodes how their routes stand: Events, and the condition `NetworkUnavailable`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cadastre_controller::{
    Context, Finding, Findings, Key, Meta, Mode, Next, Queue, Resource, Store,
};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    node::{CONDITION, Condition, Node, ROUTED, UNROUTED},
    plan::{RouteStatus, Verdict, reason},
};

/// Bounds the PATCHes in flight.
const WORKERS: usize = 16;

pub struct Reporter {
    nodes: Resource<Node>,
    store: Store<Node>,
    findings: Findings,
    /// `None` if conditions are not ours to write.
    queue: Option<Queue<Key>>,
    settle: Duration,
    reports: Mutex<HashMap<String, Report>>,
}

struct Report {
    uid: String,
    state: State,
    /// Whether a route has been missing since the Node was last found routed.
    unsettled: bool,
    findings: Vec<Finding>,
}

/// What a Node's condition should say.
#[derive(Clone, PartialEq)]
enum State {
    AsItIs,
    Routed { from: Instant },
    Failed(String),
}

impl Reporter {
    /// Starts one that works for as long as this replica leads.
    pub fn start(
        context: &Context,
        store: Store<Node>,
        conditions: bool,
        settle: Duration,
    ) -> Arc<Self> {
        let queue =
            (conditions && context.mode() == Mode::Enforce).then(|| Queue::new("route-sync"));
        let this = Arc::new(Self {
            nodes: Resource::of::<k8s_openapi::api::core::v1::Node>(context),
            store,
            findings: Findings::new(context, reason::ALL),
            queue: queue.clone(),
            settle,
            reports: Mutex::default(),
        });
        if let Some(queue) = queue {
            let it = this.clone();
            context.spawn("the writer of conditions", async move {
                match queue.run(WORKERS, |key| it.clone().write_condition(key)).await {}
            });
        }
        this
    }

    /// Has a Node's condition looked at again.
    pub fn review(&self, name: &str) {
        if let Some(queue) = &self.queue {
            queue.add(Key::cluster(name));
        }
    }

    /// Takes the verdicts on all the Nodes that this process answers for.
    pub fn publish<'a>(&self, verdicts: impl IntoIterator<Item = &'a Verdict>) {
        let mut reports = self.reports.lock();
        let mut before = std::mem::take(&mut *reports);
        for verdict in verdicts {
            let meta = &verdict.meta;
            let old = before.remove(&meta.name);
            let new = self.next_report(old.as_ref().filter(|old| old.uid == meta.uid), verdict);
            if old.as_ref().is_none_or(|old| (&old.uid, &old.findings) != (&new.uid, &new.findings))
            {
                self.findings.set(self.nodes.reference(meta), new.findings.clone());
            }
            if old.is_none_or(|old| (&old.uid, &old.state) != (&new.uid, &new.state)) {
                self.review(&meta.name);
            }
            reports.insert(meta.name.clone(), new);
        }
        before.into_keys().for_each(|gone| self.findings.clear(&Key::cluster(gone)));
    }

    fn next_report(&self, old: Option<&Report>, verdict: &Verdict) -> Report {
        let (was, unsettled) =
            old.map_or((&State::AsItIs, false), |old| (&old.state, old.unsettled));
        let (state, unsettled) = match (&verdict.status, was) {
            (RouteStatus::Routed, State::Routed { .. }) => (was.clone(), false),
            (RouteStatus::Routed, _) => {
                let wait = if unsettled { self.settle } else { Duration::ZERO };
                (State::Routed { from: Instant::now() + wait }, false)
            }
            (RouteStatus::Failed(why), _) => (State::Failed(why.clone()), true),
            // A failure stands while the write is tried again.
            (RouteStatus::Pending | RouteStatus::Unconfirmed, State::Failed(_)) => {
                (was.clone(), true)
            }
            (RouteStatus::Pending | RouteStatus::Unconfirmed, _) => (State::AsItIs, true),
            (RouteStatus::Unknown, _) => (State::AsItIs, unsettled),
        };
        let mut findings = verdict.findings.clone();
        if let State::Failed(why) = &state {
            findings.push(Finding::new(reason::FAILED, why));
        }
        Report { uid: verdict.meta.uid.clone(), state, unsettled, findings }
    }

    /// Whether the last verdict on a Node was that it is routed.
    pub fn is_routed(&self, node: &Meta) -> bool {
        let reports = self.reports.lock();
        let report = reports.get(&node.name).filter(|it| it.uid == node.uid);
        report.is_some_and(|it| matches!(it.state, State::Routed { .. }))
    }

    async fn write_condition(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let Some(object) = self.store.get(&key) else { return Ok(Next::Done) };
        let Ok(node) = &object.body else { return Ok(Next::Done) };
        let state = {
            let reports = self.reports.lock();
            reports.get(&key.name).filter(|it| it.uid == object.meta.uid).map(|it| it.state.clone())
        };
        let (status, reason, message) = match state.unwrap_or(State::AsItIs) {
            State::AsItIs => return Ok(Next::Done),
            State::Routed { .. } if node.is_marked_routed() => return Ok(Next::Done),
            State::Routed { from } if from > Instant::now() => {
                return Ok(Next::After(from - Instant::now()));
            }
            State::Routed { .. } => ("False", ROUTED, "route-sync has routed the Node".into()),
            State::Failed(why) => ("True", UNROUTED, why),
        };
        let wanted = Condition {
            r#type: CONDITION.into(),
            status: status.into(),
            reason: reason.into(),
            message,
        };
        if node.condition.as_ref() == Some(&wanted) {
            return Ok(Next::Done);
        }

        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let mut condition = json!({
            "type": CONDITION, "status": status, "reason": reason, "message": wanted.message,
            "lastHeartbeatTime": now,
        });
        if node.condition.as_ref().is_none_or(|old| old.status != status) {
            condition["lastTransitionTime"] = now.into();
        }
        let patch = json!({
            "metadata": {"uid": object.meta.uid, "resourceVersion": object.meta.resource_version},
            "status": {"conditions": [condition]},
        });
        match self.nodes.patch(&key, Some("status"), &Patch::Strategic(patch)).await {
            Err(error) if error.is_conflict() => Ok(Next::Retry),
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(Next::Done),
        }
    }
}
