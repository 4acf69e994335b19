//! node-ipam's own metrics. Findings, the queue and the session have theirs in the shared kit.

use std::sync::{LazyLock, Weak};

use cadastre_runtime::{
    ScrapeHook, Service,
    metrics::{counter, gauge},
};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGauge};

use crate::controller::Controller;

pub struct Metrics {
    waiting: IntGauge,
    paused: IntGauge,
    hook: Mutex<Option<ScrapeHook>>,
    pub grants: IntCounter,
    pub second_granter: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let no_labels: &[&str] = &[];
    Metrics {
        waiting: gauge("cadastre_nodes_waiting", "Nodes that have no pod CIDR.", &[])
            .with_label_values(no_labels),
        paused: gauge(
            "cadastre_node_grants_paused",
            "1 while grants are paused for a second granter.",
            &[],
        )
        .with_label_values(no_labels),
        hook: Mutex::default(),
        grants: counter("cadastre_node_grants_total", "Nodes that were given pod CIDRs.", &[])
            .with_label_values(no_labels),
        second_granter: counter(
            "cadastre_second_granter_total",
            "Waiting Nodes that another program gave pod CIDRs, by its name in managedFields.",
            &["writer"],
        ),
    }
});

impl Metrics {
    /// Reads the gauges off `controller` at each scrape. Once its term is over they are zero.
    pub fn follow(&'static self, controller: Weak<Controller>, service: &Service) {
        *self.hook.lock() = Some(service.health().before_scrape(move || {
            let controller = controller.upgrade();
            let seen = controller.as_ref().map(|controller| &controller.seen);
            self.waiting.set(seen.map_or(0, |seen| seen.waiting.lock().len() as i64));
            self.paused.set(seen.is_some_and(|seen| seen.pause().is_some()).into());
        }));
    }
}
