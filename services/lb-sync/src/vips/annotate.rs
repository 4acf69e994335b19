//! Writing a Service's VPC back to it. It has a queue of its own, so that it never holds up a VIP.

use std::sync::Arc;

use cadastre_controller::{Key, Meta, Mode, Next};
use cadastre_pools::next_after;
use serde_json::json;

use super::{Controller, plan::reason};
use crate::objects::annotation;

impl Controller {
    /// The version of a Service that has been programmed, and the VPC if it does not say so yet.
    fn annotation_due(&self, key: &Key) -> Option<(Meta, String)> {
        let service = self.cache.services.get(key).filter(|it| !it.meta.is_terminating())?;
        let (vpc, read) = self.backlog.settled(key)?.vpc?;
        // If the user has edited the annotation since the plan, another plan is on its way.
        let written = &service.body.as_ref().ok()?.metadata.annotations.vpc;
        (*written == read && read != vpc).then(|| (service.meta.clone(), vpc))
    }

    pub(super) fn annotate_if_due(&self, key: &Key) {
        if self.context.mode() == Mode::Enforce && self.annotation_due(key).is_some() {
            self.annotation_queue.add(key.clone());
        }
    }

    pub async fn annotate(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let Some((service, vpc)) = self.annotation_due(&key) else { return Ok(Next::Done) };
        let patch = json!({"metadata": {"annotations": {annotation::VPC: vpc}}});
        next_after(self.services.patch_version(&service, patch).await).inspect_err(|error| {
            let note = format!("cannot write the annotation {}: {error}", annotation::VPC);
            self.context.events().warn(
                &self.services.reference(&service),
                reason::ANNOTATION,
                &note,
            );
        })
    }
}
