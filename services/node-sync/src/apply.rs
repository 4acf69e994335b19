//! Carrying out a plan on the Node.

use std::time::{Duration, Instant};

use cadastre_azure::ResourceId;
use cadastre_controller::{ApiError, Finding, Meta, Mode};
use kube::api::Patch;
use serde_json::json;

use crate::{
    controller::Controller,
    metrics::METRICS,
    plan::{Step, Stop, reason},
};

const MINUTE: Duration = Duration::from_secs(60);

impl Controller {
    /// Takes the steps in order, each on the version of the Node that the last one left. A patch that
    /// fails is reported under `failure`.
    pub async fn apply(
        &self,
        node: &Meta,
        steps: Vec<Step>,
        failure: &'static str,
    ) -> Result<(), Stop> {
        let mut node = node.clone();
        for step in steps {
            if self.context.mode() == Mode::Observe {
                // An Event is only logged in this mode, and only once.
                let note = format!("would {step}");
                self.context.events().normal(&self.nodes.reference(&node), "Observed", &note);
                continue;
            }
            let summary = step.to_string();
            let written = match step {
                Step::Retire(vm) => return self.retire(&node, &vm).await,
                Step::SetAddresses(addresses) => {
                    let patch = json!({
                        "metadata": {"uid": node.uid, "resourceVersion": node.resource_version},
                        "status": {"addresses": addresses},
                    });
                    self.nodes.patch(&node.key(), Some("status"), &Patch::Merge(patch)).await
                }
                Step::SetTaints(taints) => {
                    self.nodes.patch_version(&node, json!({"spec": {"taints": taints}})).await
                }
                Step::Initialise { provider_id, labels, taints } => {
                    let mut patch =
                        json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
                    if let Some(id) = provider_id {
                        patch["spec"]["providerID"] = id.into();
                    }
                    self.nodes.patch_version(&node, patch).await.inspect(|node| {
                        METRICS.initializations.inc();
                        let note = "the Node was initialised from its VM";
                        self.context.events().normal(
                            &self.nodes.reference(node),
                            reason::SYNCED,
                            note,
                        );
                    })
                }
            };
            node = written.map_err(|error| Stop::of(failure, error))?;
            tracing::info!(node = node.name, change = summary, "changed a Node");
        }
        Ok(())
    }

    async fn retire(&self, node: &Meta, vm: &ResourceId) -> Result<(), Stop> {
        // Held to the end, so that concurrent turns cannot pass the cap together.
        let mut recent = self.deletions.lock().await;
        recent.retain(|at| at.elapsed() < MINUTE);
        let cap = self.settings.deletions_per_minute;
        if recent.len() >= cap {
            let note = format!(
                "the VM {vm} is missing, but --max-node-deletions-per-minute is {cap}, so this Node has to wait"
            );
            return Err(Stop::Blocked(Finding::new(reason::DEFERRED, note)));
        }
        let second_look = self.inventory.machines.read(vm).await;
        let unreadable =
            |error| Stop::Blocked(Finding::new(reason::CHECK_FAILED, format!("{error}")));
        if second_look.map_err(unreadable)?.is_some() {
            self.watchlist.lock().present(&node.key());
            return Ok(());
        }
        let outcome = self.nodes.delete_existing(node).await;
        if outcome.as_ref().err().is_none_or(ApiError::is_outcome_unknown) {
            recent.push(Instant::now());
        }
        outcome.map_err(|error| Stop::of(reason::DELETION_FAILED, error))?;
        METRICS.deletions.inc();
        let note = format!("deleting the Node, because the VM {vm} no longer exists");
        self.context.events().normal(&self.nodes.reference(node), reason::DELETING, &note);
        Ok(())
    }
}
