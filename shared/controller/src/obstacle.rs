//! Saying so when a controller has pools, and can draw from none of them.

use cadastre_claims::{Finding, NOTHING_DELEGATED, REFUSED};
use cadastre_runtime::Condition;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::{Context, Findings};

const ALL_REFUSED: &str = "PoolsRefused";

/// While there is one, the process is not ready, and its Lease has an Event that counts as a finding.
pub(crate) struct Obstacle {
    context: Context,
    findings: Findings,
    current: Option<(Finding, Condition)>,
}

impl Obstacle {
    pub fn new(context: &Context) -> Self {
        let findings = Findings::new(context, &[ALL_REFUSED, NOTHING_DELEGATED]);
        Self { context: context.clone(), findings, current: None }
    }

    pub fn set(&mut self, obstacle: Option<Finding>) {
        let reason = |it: &Finding| if it.reason == REFUSED { ALL_REFUSED } else { it.reason };
        let obstacle = obstacle.map(|it| Finding { reason: reason(&it), ..it });
        if obstacle.as_ref() == self.current.as_ref().map(|(finding, _)| finding) {
            return;
        }
        // It is the one object that each controller has in any cluster.
        let lease = ObjectReference {
            api_version: Some("coordination.k8s.io/v1".into()),
            kind: Some("Lease".into()),
            namespace: Some("kube-system".into()),
            name: Some(format!("cadastre-{}", self.context.service().name())),
            ..ObjectReference::default()
        };
        self.findings.set(lease, Vec::from_iter(obstacle.clone()));
        let health = self.context.service().health();
        self.current = obstacle.map(|finding| {
            let condition = health.condition(format!("a pool to draw from ({})", finding.note));
            (finding, condition)
        });
    }
}
