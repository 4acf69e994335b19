//! Carrying out a plan, in the ledger and on the Service.

use std::{net::IpAddr, time::Duration};

use cadastre_client::{Error as LedgerError, Held, Reason};
use cadastre_controller::{ApiError, Finding, Key, Meta, Mode, Next};
use cadastre_ledger::{Allocation, Block};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    PURPOSE,
    plan::{Assignment, FINALIZER, Step, reason},
};
use crate::{
    controller::Controller,
    metrics::METRICS,
    objects::{CONDITION, Condition, Service},
};

/// Our own releases wake waiting Services at once. This catches room that others make in the ledger.
pub const LEDGER_POLL: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("cannot write to the Service: {0}")]
    Service(#[from] ApiError),
    #[error("{0} turned out to be in use or reserved; it will get another address")]
    Withdrawn(IpAddr),
}

/// One Service's turn.
pub struct Turn<'a> {
    pub this: &'a Controller,
    pub key: &'a Key,
    /// The version that was read, or that our last write made of it.
    pub meta: Meta,
    pub service: &'a Service,
    pub problem: Option<Finding>,
}

impl Turn<'_> {
    /// Takes the steps in order, up to the first that fails.
    pub async fn apply(&mut self, steps: Vec<Step>) -> anyhow::Result<Next> {
        for step in steps {
            match self.take(step).await {
                // The next session queues everything, and the other steps do not depend on this.
                Ok(()) | Err(Error::Ledger(LedgerError::NoSession)) => {}
                Err(Error::Service(raced)) if raced.is_conflict() || raced.is_not_found() => {
                    return Ok(Next::Retry);
                }
                Err(error) => {
                    self.problem = Some(Finding::new(reason::FAILED, error.to_string()));
                    return Err(error.into());
                }
            }
        }
        let full = self.problem.as_ref().is_some_and(|it| it.reason == reason::NOT_AVAILABLE);
        Ok(if full { Next::After(LEDGER_POLL) } else { Next::Done })
    }

    async fn take(&mut self, step: Step) -> Result<(), Error> {
        let Controller { term, services, .. } = self.this;
        match step {
            Step::Adopt(blocks) => {
                term.ledger().adopt(services.adoption(&self.meta, PURPOSE, blocks)).await?;
                self.this.refresh_pools();
            }
            Step::Release(claim, blocks) => {
                term.ledger().release(claim, blocks).await?;
                self.this.refresh_pools();
                self.this.wake_waiting();
                // A plan that releases takes the status to be exposed, and so keeps the finalizer.
                self.this.address_queue.add(self.key.clone());
            }
            Step::Finalizer(wanted) => {
                let all = self.service.metadata.finalizers.iter().map(String::as_str);
                let others = all.filter(|finalizer| *finalizer != FINALIZER);
                let finalizers: Vec<&str> = others.chain(wanted.then_some(FINALIZER)).collect();
                let patch = json!({"metadata": {"finalizers": finalizers}});
                self.meta = services.patch_version(&self.meta, patch).await?;
            }
            Step::Assign(assignment) => self.assign(assignment).await?,
            Step::Wait => {}
            Step::Disown => {
                let removal = json!({"type": CONDITION, "$patch": "delete"});
                self.write_status(json!({"conditions": [removal]})).await?;
            }
        }
        Ok(())
    }

    async fn assign(&mut self, assignment: Assignment) -> Result<(), Error> {
        let Assignment { wants, problem, .. } = &assignment;
        self.problem.clone_from(problem);
        if self.this.term.mode() == Mode::Observe {
            wants.iter().for_each(|want| tracing::info!(service = %self.key, "would grant {want}"));
            return Ok(());
        }
        let outcome = if wants.is_empty() { Ok(Vec::new()) } else { self.grant(&assignment).await };
        let (granted, failure) = match outcome {
            Ok(granted) => (granted, None),
            Err(Error::Ledger(refused)) if is_no_room(&refused) => {
                self.problem = Some(Finding::new(reason::NOT_AVAILABLE, refused.to_string()));
                (Vec::new(), None)
            }
            // A family that was dropped still has to leave the status.
            Err(error @ Error::Ledger(_)) => (Vec::new(), Some(error)),
            Err(error) => return Err(error),
        };
        let addresses = assignment.addresses(&granted, &self.service.families());

        let mut status = json!({});
        if addresses != self.service.ingress() {
            let ingress = addresses.iter().map(|address| json!({"ip": address, "ipMode": "VIP"}));
            status["loadBalancer"] = json!({"ingress": Value::from_iter(ingress)});
        }
        if let Some(condition) =
            self.new_condition(self.problem.as_ref()).filter(|_| failure.is_none())
        {
            status["conditions"] = json!([condition]);
        }
        if status != json!({}) {
            self.write_status(status).await?;
        }
        for address in granted {
            METRICS.grants.inc();
            tracing::info!(service = %self.key, %address, "granted an address");
        }
        failure.map_or(Ok(()), Err)
    }

    /// Claims addresses. The claim is confirmed after the Service was read, every time, and the
    /// write that follows is conditional on that read: [`Self::withdraw`] depends on both.
    async fn grant(&mut self, assignment: &Assignment) -> Result<Vec<IpAddr>, Error> {
        let Controller { term, services, .. } = self.this;
        self.this.declare_pools().await?;
        let allocation = Allocation {
            key: term.claim_key(&self.meta, PURPOSE),
            space: term.flags().space.as_str().into(),
            owner: services.owner(self.key),
            pools: assignment.pools.clone(),
            wants: assignment.wants.clone(),
        };
        let held = term.ledger().allocate(allocation).await?;
        self.this.refresh_pools();
        let granted = assignment.granted(&held.claim);
        for &address in &granted {
            if self.is_contested(address, &held).await? {
                return Err(self.withdraw(address).await?);
            }
        }
        Ok(granted)
    }

    /// The watches may know more than the ledger has been told.
    async fn is_contested(&self, address: IpAddr, held: &Held) -> Result<bool, Error> {
        let Controller { term, seen, .. } = self.this;
        if seen.services_by_address.get(&address).iter().any(|other| other != self.key) {
            seen.shunned.lock().insert(address, self.key.clone());
            return Ok(true);
        }
        if !held.contested {
            return Ok(false);
        }
        // The conflict may be over an address that it has long had.
        let block = Block::from(address);
        let answer = term.ledger().client().lookup(&term.flags().space, block, None).await?;
        Ok(answer.paths.iter().any(|path| {
            path.claims.iter().any(|claim| claim.key != held.claim.key)
                || path.pools.iter().any(|pool| pool.reserved && pool.addresses().contains(block))
        }))
    }

    /// Frees an address that the Service waits for. A write of it may still be on its way, but is
    /// conditional on this version or an older: so first the Service gets a newer.
    async fn withdraw(&mut self, address: IpAddr) -> Result<Error, Error> {
        let (term, read) = (&self.this.term, self.meta.resource_version.clone());
        let fence =
            Finding::new(reason::FAILED, format!("{address} was withdrawn at version {read}"));
        self.write_status(json!({"conditions": Vec::from_iter(self.new_condition(Some(&fence)))}))
            .await?;
        if self.meta.resource_version != read {
            term.ledger()
                .release(term.claim_key(&self.meta, PURPOSE), vec![address.into()])
                .await?;
        }
        Ok(Error::Withdrawn(address))
    }

    /// The condition for a strategic merge patch, unless the Service has it already.
    fn new_condition(&self, problem: Option<&Finding>) -> Option<Value> {
        let (status, reason, message) = match problem {
            Some(problem) => ("False", problem.reason, problem.note.as_str()),
            None => ("True", "Assigned", ""),
        };
        let old = self.service.condition();
        let same =
            |it: &Condition| (&*it.status, &*it.reason, &*it.message) == (status, reason, message);
        let mut condition =
            json!({"type": CONDITION, "status": status, "reason": reason, "message": message});
        if old.is_none_or(|old| old.status != status) {
            condition["lastTransitionTime"] = format!("{:.0}", jiff::Timestamp::now()).into();
        }
        (!old.is_some_and(same)).then_some(condition)
    }

    async fn write_status(&mut self, status: Value) -> Result<(), Error> {
        let only = json!({"uid": self.meta.uid, "resourceVersion": self.meta.resource_version});
        let patch = Patch::Strategic(json!({"metadata": only, "status": status}));
        self.meta = self.this.services.patch(self.key, Some("status"), &patch).await?;
        Ok(())
    }
}

/// Whether the ledger has said no because of what it holds.
fn is_no_room(error: &LedgerError) -> bool {
    use Reason::{AddressHeld, AddressReserved, OutsidePools, PoolExhausted};
    matches!(error.reason(), Some(PoolExhausted | AddressHeld | AddressReserved | OutsidePools))
}
