//! node-sync's own metrics. Findings, the queues and the ARM client have theirs elsewhere.

use std::sync::LazyLock;

use cadastre_controller::Store;
use cadastre_runtime::{
    ScrapeHook, Service,
    metrics::{counter, gauge},
};
use prometheus::{IntCounter, IntGauge};

use crate::node::Node;

pub struct Metrics {
    uninitialized: IntGauge,
    pub initializations: IntCounter,
    pub deletions: IntCounter,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    uninitialized: gauge(
        "cadastre_nodes_uninitialized",
        "Azure Nodes that still have the uninitialized taint.",
        &[],
    )
    .with_label_values::<&str>(&[]),
    initializations: counter(
        "cadastre_node_initializations_total",
        "Nodes that were initialised.",
        &[],
    )
    .with_label_values::<&str>(&[]),
    deletions: counter(
        "cadastre_node_deletions_total",
        "Nodes that were deleted because their VM was gone.",
        &[],
    )
    .with_label_values::<&str>(&[]),
});

/// Keeps the gauge current. Once dropped, as when this replica stops leading, the gauge is zero.
pub struct Following {
    _hook: ScrapeHook,
}

pub fn follow(nodes: Store<Node>, service: &Service) -> Following {
    let hook = service.health().before_scrape(move || {
        let nodes = nodes.all();
        let waiting =
            nodes.iter().flat_map(|node| &node.body).filter(|n| n.awaits_initialisation());
        METRICS.uninitialized.set(waiting.count() as i64);
    });
    Following { _hook: hook }
}

impl Drop for Following {
    fn drop(&mut self) {
        METRICS.uninitialized.set(0);
    }
}
