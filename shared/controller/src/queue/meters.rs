//! A queue's metrics, under controller-runtime's names so that existing dashboards work.

use std::{sync::LazyLock, time::Duration};

use cadastre_runtime::metrics::{counter, gauge, histogram};
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use super::Next;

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

pub(super) struct Meters {
    name: &'static str,
    pub panics: IntCounter,
    pub active: IntGauge,
    pub depth: IntGauge,
    pub adds: IntCounter,
    pub retries: IntCounter,
    pub waited: Histogram,
}

/// Zeroes the gauges when the queue stops, so that a standby replica shows no work.
pub(super) struct Running<'a>(&'a Meters);

impl Meters {
    pub fn new(name: &'static str) -> Self {
        // Series that exist from the start let rate() see their first increase.
        FAMILIES.errors.with_label_values(&[name]);
        for result in ["success", "error", "requeue", "requeue_after"] {
            FAMILIES.total.with_label_values(&[name, result]);
        }
        Self {
            name,
            panics: FAMILIES.panics.with_label_values(&[name]),
            active: FAMILIES.active.with_label_values(&[name]),
            depth: FAMILIES.depth.with_label_values(&[name, name]),
            adds: FAMILIES.adds.with_label_values(&[name, name]),
            retries: FAMILIES.retries.with_label_values(&[name, name]),
            waited: FAMILIES.waited.with_label_values(&[name, name]),
        }
    }

    pub fn running(&self, concurrency: usize) -> Running<'_> {
        FAMILIES.limit.with_label_values(&[self.name]).set(concurrency as i64);
        Running(self)
    }

    pub fn record(&self, outcome: &anyhow::Result<Next>, took: Duration) {
        let name = self.name;
        let result = match outcome {
            Ok(Next::Done) => "success",
            Ok(Next::After(_)) => "requeue_after",
            Ok(Next::Retry) => "requeue",
            Err(_) => "error",
        };
        FAMILIES.total.with_label_values(&[name, result]).inc();
        FAMILIES.errors.with_label_values(&[name]).inc_by(outcome.is_err().into());
        FAMILIES.time.with_label_values(&[name]).observe(took.as_secs_f64());
        FAMILIES.worked.with_label_values(&[name, name]).observe(took.as_secs_f64());
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.active.set(0);
        self.0.depth.set(0);
    }
}
