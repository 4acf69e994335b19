//! Carrying out a repair, and telling of it.

use std::{net::IpAddr, time::Instant};

use cadastre_controller::{ApiError, Finding, Meta, Next};
use serde_json::json;

use crate::{
    controller::Controller,
    metrics::METRICS,
    objects::{Labels, addresses_of, record_key, spec_for},
    plan::{Action, Caution, Plan, Step},
};

/// Marks our repairs with their reason. The built-in loop ignores annotations.
const REPAIRED: &str = "cadastre.dev/repaired";

impl Controller {
    /// Takes the steps in order, up to the first that fails. `begun` is when the throttle counted them.
    pub async fn apply(
        &self,
        address: IpAddr,
        plan: &Plan,
        begun: Instant,
    ) -> anyhow::Result<Next> {
        for (at, step) in plan.steps.iter().enumerate() {
            let error = match self.take(address, step).await {
                Ok(true) => {
                    self.tell(step, plan);
                    continue;
                }
                Ok(false) => return Ok(Next::Retry),
                Err(error) => error,
            };
            if step.action == Action::Delete && !error.is_outcome_unknown() {
                self.throttle.lock().refund(begun);
            }
            // Someone else has acted since the read.
            if error.is_conflict() || error.is_not_found() {
                return Ok(Next::Retry);
            }
            let rest = Plan { steps: plan.steps[at..].into(), ..plan.clone() };
            self.report(address, &rest, &format!("the repair failed: {error}"));
            return Err(error.into());
        }
        self.throttle.lock().repaired(address, Instant::now());
        self.report(address, &Plan::default(), "");
        Ok(Next::Done)
    }

    /// Says whether the step repaired anything.
    async fn take(&self, address: IpAddr, step: &Step) -> Result<bool, ApiError> {
        let mut metadata =
            json!({"labels": Labels::of(address), "annotations": {REPAIRED: step.reason}});
        match step.action {
            Action::Delete => self.records.delete_existing(&step.subject).await?,
            Action::Relabel => {
                self.records.patch_version(&step.subject, json!({"metadata": metadata})).await?;
            }
            Action::Create => {
                metadata["name"] = address.to_string().into();
                let record = json!({"metadata": metadata, "spec": spec_for(&step.subject.key())});
                let created = self.records.create("", &record).await?;
                return Ok(self.keep_if_wanted(address, &created, &step.subject).await);
            }
        }
        Ok(true)
    }

    /// A create cannot be made conditional on the Service, which may have let go of the address since
    /// it was read. If in doubt this keeps the IPAddress, which at worst becomes an orphan.
    async fn keep_if_wanted(&self, address: IpAddr, created: &Meta, service: &Meta) -> bool {
        let Ok(now) = self.services.get(&service.key()).await else { return true };
        if now.is_some_and(|now| now.body.is_err() || addresses_of(&now).any(|it| it == address)) {
            return true;
        }
        METRICS.withdrawn.inc();
        if let Err(error) = self.records.delete(created).await {
            tracing::warn!(%address, %error, "cannot take back an IPAddress");
        }
        false
    }

    fn tell(&self, step: &Step, plan: &Plan) {
        METRICS.repairs.with_label_values(&[step.reason]).inc();
        let (object, done) = match step.action {
            Action::Create => (self.services.reference(&step.subject), "created a correct one"),
            Action::Relabel => (self.records.reference(&step.subject), "set them"),
            Action::Delete => (self.records.reference(&step.subject), "deleted it"),
        };
        let note = format!("{}; ip-repair {done}", step.fault);
        if is_explained(step, plan) {
            return tracing::info!(service = %step.subject.key(), note);
        }
        self.context.events().warn(&object, step.reason, &note);
        // The same repair another time is news again.
        self.context.events().forget(&object, step.reason, &note);
    }

    /// Makes the faults in `plan` all the open findings about `address`, with `why` they remain.
    pub fn report(&self, address: IpAddr, plan: &Plan, why: &str) {
        let finding = |step: &Step| Finding::new(step.reason, format!("{}; {why}", step.fault));
        match plan.steps.iter().find(|step| step.action != Action::Create) {
            Some(step) => {
                self.record_findings.set(self.records.reference(&step.subject), vec![finding(step)])
            }
            None => self.record_findings.clear(&record_key(address)),
        }

        // A Service's findings are set in its own turn, since it may have two addresses.
        let create = plan.steps.iter().find(|step| step.action == Action::Create);
        let new = create
            .filter(|step| !is_explained(step, plan))
            .map(|step| (step.subject.key(), finding(step)));
        let mut unrepaired = self.unrepaired.lock();
        let old = if plan.steps.is_empty() {
            unrepaired.remove(&address)
        } else {
            unrepaired.insert(address, new.clone())
        };
        self.finding_queue.add_all(old.flatten().into_iter().chain(new).map(|(key, _)| key));
    }
}

/// Whether the Service's one Event about its spelling already says why this keeps happening.
fn is_explained(step: &Step, plan: &Plan) -> bool {
    step.action == Action::Create && plan.caution == Some(Caution::Misspelled)
}
