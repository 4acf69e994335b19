//! node-ipam's own metrics. Findings, the queue and the session have theirs in the shared kit.

use std::sync::{Arc, LazyLock};

use cadastre_controller::{Context, Store};
use cadastre_runtime::{
    ScrapeHook,
    metrics::{counter, gauge},
};
use prometheus::{IntCounter, IntCounterVec, IntGauge};

use crate::{node::Node, plan::Planner};

pub struct Metrics {
    waiting: IntGauge,
    paused: IntGauge,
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
        grants: counter("cadastre_node_grants_total", "Nodes that were given pod CIDRs.", &[])
            .with_label_values(no_labels),
        second_granter: counter(
            "cadastre_second_granter_total",
            "Waiting Nodes that another program gave pod CIDRs, by its name in managedFields.",
            &["writer"],
        ),
    }
});

/// Keeps the gauges current. Once it is dropped they are zero.
pub struct Following {
    _hook: ScrapeHook,
}

pub fn follow(context: &Context, nodes: Store<Node>, planner: Arc<Planner>) -> Following {
    LazyLock::force(&METRICS);
    let hook = context.service().health().before_scrape(move || {
        let mut nodes = nodes.all();
        nodes.retain(|it| !it.meta.is_terminating());
        let waiting = nodes.iter().flat_map(|it| &it.body).filter(|it| it.blocks.is_empty());
        METRICS.waiting.set(waiting.count() as i64);
        METRICS.paused.set(planner.pause().is_some().into());
    });
    Following { _hook: hook }
}

impl Drop for Following {
    fn drop(&mut self) {
        METRICS.waiting.set(0);
        METRICS.paused.set(0);
    }
}
