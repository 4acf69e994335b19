//! The metrics of queues and sessions. A queue's have controller-runtime's names, so that existing
//! dashboards work.

use std::{hash::Hash, sync::LazyLock, time::Duration};

use cadastre_claims::WorkQueue;
use cadastre_runtime::metrics::{counter, gauge, histogram};
use prometheus::{HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

struct Families {
    total: IntCounterVec,
    errors: IntCounterVec,
    panics: IntCounterVec,
    time: HistogramVec,
    active: IntGaugeVec,
    limit: IntGaugeVec,
    depth: IntGaugeVec,
    adds: IntCounterVec,
    retries: IntCounterVec,
    waited: HistogramVec,
    worked: HistogramVec,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| Families {
    total: counter(
        "controller_runtime_reconcile_total",
        "Reconciles, by result.",
        &["controller", "result"],
    ),
    errors: counter(
        "controller_runtime_reconcile_errors_total",
        "Reconciles that failed.",
        &["controller"],
    ),
    panics: counter(
        "controller_runtime_reconcile_panics_total",
        "Reconciles that panicked.",
        &["controller"],
    ),
    time: histogram(
        "controller_runtime_reconcile_time_seconds",
        "How long a reconcile takes.",
        &["controller"],
    ),
    active: gauge("controller_runtime_active_workers", "Reconciles under way.", &["controller"]),
    limit: gauge(
        "controller_runtime_max_concurrent_reconciles",
        "The most reconciles at a time.",
        &["controller"],
    ),
    depth: gauge("workqueue_depth", "Keys that are waiting for a turn.", &["name", "controller"]),
    adds: counter("workqueue_adds_total", "Keys added.", &["name", "controller"]),
    retries: counter(
        "workqueue_retries_total",
        "Keys added again after a backoff.",
        &["name", "controller"],
    ),
    waited: histogram(
        "workqueue_queue_duration_seconds",
        "How long a key waits for its turn.",
        &["name", "controller"],
    ),
    worked: histogram(
        "workqueue_work_duration_seconds",
        "How long a key's turn takes.",
        &["name", "controller"],
    ),
});

/// How a turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TurnResult {
    Success,
    RequeueAfter,
    Requeue,
    Error,
    Panic,
}

pub struct QueueMeters {
    pub name: &'static str,
    pub panics: IntCounter,
    pub retries: IntCounter,
    active: IntGauge,
    depth: IntGauge,
    adds: IntCounter,
}

/// Zeroes the gauges when the queue stops, so that a standby replica shows no work.
pub struct Running([IntGauge; 2]);

impl QueueMeters {
    pub fn new(name: &'static str) -> Self {
        // Series that exist from the start let rate() see their first increase.
        FAMILIES.errors.with_label_values(&[name]);
        FAMILIES.waited.with_label_values(&[name, name]);
        for result in ["success", "error", "requeue", "requeue_after"] {
            FAMILIES.total.with_label_values(&[name, result]);
        }
        Self {
            name,
            panics: FAMILIES.panics.with_label_values(&[name]),
            retries: FAMILIES.retries.with_label_values(&[name, name]),
            active: FAMILIES.active.with_label_values(&[name]),
            depth: FAMILIES.depth.with_label_values(&[name, name]),
            adds: FAMILIES.adds.with_label_values(&[name, name]),
        }
    }

    pub fn running(&self, concurrency: usize) -> Running {
        FAMILIES.limit.with_label_values(&[self.name]).set(concurrency as i64);
        Running([self.active.clone(), self.depth.clone()])
    }

    pub fn follow<K: Clone + Eq + Hash>(&self, queue: &mut WorkQueue<K>) {
        self.adds.inc_by(queue.take_adds());
        self.depth.set(queue.due().len() as i64);
        self.active.set(queue.running() as i64);
    }

    pub fn record(&self, result: TurnResult, waited: Duration, took: Duration) {
        let name = self.name;
        let label = match result {
            TurnResult::Success => "success",
            TurnResult::RequeueAfter => "requeue_after",
            TurnResult::Requeue => "requeue",
            TurnResult::Error | TurnResult::Panic => "error",
        };
        FAMILIES.total.with_label_values(&[name, label]).inc();
        FAMILIES.errors.with_label_values(&[name]).inc_by((label == "error").into());
        self.retries.inc_by(matches!(label, "error" | "requeue").into());
        self.panics.inc_by((result == TurnResult::Panic).into());
        FAMILIES.waited.with_label_values(&[name, name]).observe(waited.as_secs_f64());
        FAMILIES.time.with_label_values(&[name]).observe(took.as_secs_f64());
        FAMILIES.worked.with_label_values(&[name, name]).observe(took.as_secs_f64());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.iter().for_each(|gauge| gauge.set(0));
    }
}

struct SessionFamilies {
    open: IntGaugeVec,
    sessions: IntCounterVec,
    losses: IntCounterVec,
}

static SESSIONS: LazyLock<SessionFamilies> = LazyLock::new(|| SessionFamilies {
    open: gauge(
        "cadastre_session_open",
        "On the leader: 1 while it has a session with the allocator.",
        &["controller"],
    ),
    sessions: counter(
        "cadastre_sessions_total",
        "Sessions opened with the allocator.",
        &["controller"],
    ),
    losses: counter(
        "cadastre_ledger_losses_total",
        "Times that the ledger was found lost or rolled back.",
        &["controller"],
    ),
});

/// Its gauge goes when it is dropped: a standby is not missing a session.
pub struct SessionMeters {
    controller: &'static str,
    pub open: IntGauge,
    pub sessions: IntCounter,
    pub losses: IntCounter,
}

impl SessionMeters {
    pub fn new(controller: &'static str) -> Self {
        Self {
            controller,
            open: SESSIONS.open.with_label_values(&[controller]),
            sessions: SESSIONS.sessions.with_label_values(&[controller]),
            losses: SESSIONS.losses.with_label_values(&[controller]),
        }
    }
}

impl Drop for SessionMeters {
    fn drop(&mut self) {
        SESSIONS.open.remove_label_values(&[self.controller]).ok();
    }
}
