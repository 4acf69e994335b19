//! route-sync's own metrics. Findings and the queue have theirs in the shared kit.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, gauge};
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec};

use crate::plan::{Plan, Step, Table};

const NO_LABELS: &[&str] = &[];

pub struct Metrics {
    in_sync: IntGaugeVec,
    out_of_sync: IntGaugeVec,
    table_routes: IntGaugeVec,
    table_limit: IntGaugeVec,
    pub pools_known: IntGauge,
    pub passes: IntCounterVec,
    pub changes: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    in_sync: gauge("cadastre_routes_in_sync", "Routes that are as they should be.", &[]),
    out_of_sync: gauge(
        "cadastre_routes_out_of_sync",
        "Routes that are not as they should be, by what is wrong.",
        &["state"],
    ),
    table_routes: gauge("cadastre_route_table_routes", "Routes in the table, anyone's.", &[]),
    table_limit: gauge(
        "cadastre_route_table_limit",
        "The most routes that the table may have.",
        &[],
    ),
    pools_known: gauge(
        "cadastre_route_pools_watched",
        "1 while the node pools are being watched in the ledger.",
        &[],
    )
    .with_label_values(NO_LABELS),
    passes: counter(
        "cadastre_route_passes_total",
        "Passes over the table, by result.",
        &["result"],
    ),
    changes: counter(
        "cadastre_route_changes_total",
        "Routes that were added, replaced or removed.",
        &["change"],
    ),
});

impl Metrics {
    /// Exports the difference between a table and what it should be.
    pub fn record(&self, table: &Table, plan: &Plan) {
        let steps = |change| plan.steps.iter().filter(|step| change_of(step) == change).count();
        for (state, count) in [
            ("missing", steps("add")),
            ("wrong", steps("replace")),
            ("stale", steps("remove")),
            ("blocked", plan.blocked.len()),
        ] {
            self.out_of_sync.with_label_values(&[state]).set(count as i64);
        }
        self.in_sync.with_label_values(NO_LABELS).set(plan.in_sync.len() as i64);
        self.table_routes.with_label_values(NO_LABELS).set(table.size as i64);
        if let Some(limit) = table.limit {
            self.table_limit.with_label_values(NO_LABELS).set(limit as i64);
        }
    }

    pub fn count(&self, done: &Step) {
        self.changes.with_label_values(&[change_of(done)]).inc();
    }
}

fn change_of(step: &Step) -> &'static str {
    match step {
        Step::Add(_) => "add",
        Step::Replace(..) => "replace",
        Step::Remove(_) => "remove",
    }
}

/// Takes the gauges away when a term ends: the next leader reports them.
pub struct TermGauges;

impl TermGauges {
    pub fn start() -> Self {
        for result in ["success", "error"] {
            METRICS.passes.with_label_values(&[result]);
        }
        Self
    }
}

impl Drop for TermGauges {
    fn drop(&mut self) {
        let Metrics { in_sync, out_of_sync, table_routes, table_limit, .. } = &*METRICS;
        [in_sync, out_of_sync, table_routes, table_limit].into_iter().for_each(IntGaugeVec::reset);
        METRICS.pools_known.set(0);
    }
}
