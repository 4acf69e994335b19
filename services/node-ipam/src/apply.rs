//! Writing pod CIDRs to a Node, and noticing when another program does.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_claims::Report;
use cadastre_controller::{
    ApiError, Apply, Context, Findings, Key, Mode, Object, Resource, WITHDRAWN,
};
use cadastre_ledger::Block;
use kube::api::Patch;
use serde_json::json;

use crate::{findings::reason, metrics::METRICS, node::Node, plan::Planner};

/// Our own name in managedFields, which the API server takes from the user agent.
const OWN_NAME: &str = "cadastre-node-ipam";

pub struct Writer {
    pub context: Context,
    pub nodes: Resource<Node>,
    pub planner: Arc<Planner>,
    pub findings: Findings,
    pub second_granter_pause: Duration,
}

impl Apply<Planner> for Writer {
    async fn write(
        &self,
        key: &Key,
        node: Option<&Object<Node>>,
        blocks: Vec<Block>,
    ) -> Result<(), ApiError> {
        let Some(Object { meta, .. }) = node else { return Ok(()) };
        let cidrs: Vec<String> = blocks.iter().map(Block::to_string).collect();
        // A strategic patch costs the API server less than a JSON merge patch.
        let patch = Patch::Strategic(json!({
            "metadata": {
                "uid": meta.uid, "resourceVersion": meta.resource_version, "annotations": {WITHDRAWN: null},
            },
            "spec": {"podCIDR": cidrs.first(), "podCIDRs": cidrs},
        }));
        self.nodes.patch(key, None, &patch).await.map(|_| METRICS.grants.inc())
    }

    fn report(&self, report: Report<Planner>) {
        self.findings.report(&self.nodes, report);
    }

    fn filled(&self, node: &Object<Node>, was_claimed: Option<bool>) {
        let writer = match node.body.as_ref().ok().and_then(|body| body.writer.as_deref()) {
            Some(OWN_NAME) => return,
            Some(writer) => writer,
            // Not every Node has managedFields; then only our claim tells our write from another's.
            None if was_claimed != Some(false) => return,
            None => "unknown",
        };
        METRICS.second_granter.with_label_values(&[writer]).inc();
        if self.context.mode() == Mode::Enforce {
            let pause = self.second_granter_pause;
            *self.planner.paused_until.lock() = Some(Instant::now() + pause);
            let note = format!(
                "another program ({writer}) gave this Node its pod CIDRs, so node-ipam grants none for {pause:?}; \
                 two granters can make duplicates, so turn the other off (for kube-controller-manager, \
                 --allocate-node-cidrs=false)"
            );
            let node = self.nodes.reference(&node.meta);
            self.context.events().warn(&node, reason::SECOND_GRANTER, &note);
        }
    }
}
