//! Carrying out a plan, in the ledger and on the IPAMAllocation.

use std::time::Duration;

use cadastre_client::{Error as LedgerError, Held, Reason};
use cadastre_controller::{ApiError, Finding, Meta, Next, WITHDRAWN};
use cadastre_crds::IPAMAllocationSpec;
use cadastre_ledger::{Allocation, Block, PoolKey, Want};
use cadastre_pools::STATUS_DELAY;
use futures::future::{join, join_all};
use serde_json::{Value, json};

use crate::{
    allocation::TENANT_ANNOTATION,
    controller::Controller,
    line::Head,
    metrics::GRANTS,
    plan::{Marks, Situation, Step, marks, publishable, reason},
};

/// Our own releases wake waiting tenants at once. This catches room that others make in the ledger.
const FULL_POOL_POLL: Duration = Duration::from_secs(15);

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("cannot write the IPAMAllocation: {0}")]
    Write(ApiError),
    #[error(
        "it does not grow while its addresses are in a conflict; see `kubectl cadastre conflicts`"
    )]
    Contested,
    /// Something has changed since it was read, and a store is about to show how.
    #[error("it lost a race")]
    Raced,
}

// Not `#[from]`, which would make the cause appear twice in a log.
impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Write(error)
    }
}

/// How a turn ended.
pub struct Outcome {
    pub next: anyhow::Result<Next>,
    /// Why the tenant does not have what it should.
    pub finding: Option<Finding>,
    /// Whether the turn got far enough to tell that nothing else is wrong.
    pub is_conclusive: bool,
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let found = |reason| Some(Finding::new(reason, error.to_string()));
        let later = Ok(Next::After(FULL_POOL_POLL));
        let (finding, next) = match &error {
            // The next session queues everything.
            Error::Ledger(LedgerError::NoSession) => (None, Ok(Next::Done)),
            Error::Ledger(refused) if refused.reason() == Some(Reason::PoolExhausted) => {
                (found(reason::NOT_AVAILABLE), later)
            }
            Error::Ledger(refused) if refused.reason() == Some(Reason::CannotGrow) => {
                (found(reason::CANNOT_GROW), later)
            }
            Error::Contested => (found(reason::CANNOT_GROW), later),
            Error::Raced => (None, Ok(Next::Retry)),
            Error::Write(raced) if raced.is_conflict() => (None, Ok(Next::Retry)),
            _ => (found(reason::FAILED), Err(error.into())),
        };
        Self { next, finding, is_conclusive: false }
    }
}

impl Controller {
    /// Takes the steps in order, up to the first that fails.
    pub async fn apply(&self, at: &Situation, steps: Vec<Step>, mut head: Option<Head>) -> Outcome {
        let mut next = Next::Done;
        for step in steps {
            match self.take(at, step, head.take()).await {
                Ok(asked) => next = asked,
                // An object that has gone is no fault. A namespace that has not come yet is.
                Err(Error::Write(gone)) if gone.is_not_found() && at.allocation.is_some() => {
                    return Error::Raced.into();
                }
                Err(error) => return error.into(),
            }
        }
        Outcome { next: Ok(next), finding: None, is_conclusive: true }
    }

    async fn take(&self, at: &Situation, step: Step, head: Option<Head>) -> Result<Next, Error> {
        match step {
            Step::Adopt => {
                if let Some(adoption) = at.allocation.as_ref().and_then(|it| self.adoption(it)) {
                    self.term.ledger().adopt(adoption).await?;
                }
            }
            Step::Release(blocks) => return self.release(at, blocks).await,
            Step::Withdraw(meta, blocks) => return self.withdraw(at, &meta, blocks).await,
            Step::Grant { datacenter, want } => {
                return self.grant(at, &datacenter, want, head).await;
            }
            Step::Mark(meta, marks) => {
                self.allocations.patch_version(&meta, json!({"metadata": metadata(marks)})).await?;
            }
            Step::Delete(meta) => {
                self.allocations.delete(&meta).await?;
                tracing::info!(allocation = %at.key, "deleted, as its tenant or datacenter has gone");
            }
            Step::Would(act) => tracing::info!(allocation = %at.key, "would {act}"),
            Step::Wait(delay) => return Ok(Next::After(delay)),
        }
        Ok(Next::Done)
    }

    /// Claims, then publishes. The claim is confirmed after the allocation was read, every time, and a
    /// patch is conditional on that read: [`Self::withdraw`] depends on both.
    async fn grant(
        &self,
        at: &Situation,
        datacenter: &str,
        want: Want,
        head: Option<Head>,
    ) -> Result<Next, Error> {
        self.catch_up().await?;
        let ledger = self.term.ledger();
        let carried = at.allocation.as_ref().and_then(|it| self.adoption(it));
        if let Some(adoption) = carried {
            let held = ledger.adopt(adoption).await?;
            if held.contested {
                return self.back_off(at, &held).await;
            }
        }
        let held = self.claim(at, datacenter, want, head).await?;

        // The watches have moved on while the ledger was deciding.
        let (pool, claim) = (self.seen.offering(&at.key.name), Some(held.claim.clone()));
        let now = self.with_rivals(Situation { pool, claim, ..at.clone() });
        if held.contested {
            return self.back_off(&now, &held).await;
        }
        let (spec, marks) =
            publishable(&now).zip(marks(&self.settings, &now)).ok_or(Error::Raced)?;
        self.publish(at, &spec, marks).await?;
        GRANTS.inc();
        let blocks: Vec<_> =
            held.claim.addresses().ranges().iter().map(ToString::to_string).collect();
        tracing::info!(allocation = %at.key, datacenter, addresses = blocks.join(","), "granted");
        Ok(Next::Done)
    }

    async fn claim(
        &self,
        at: &Situation,
        datacenter: &str,
        want: Want,
        head: Option<Head>,
    ) -> Result<Held, LedgerError> {
        let (key, ledger) = (&at.key, self.term.ledger());
        let pool = PoolKey::new(datacenter, ledger.manager().clone(), key.name.as_str());
        if let Some(refusal) = self.declarations.refusal(&pool) {
            return Err(refusal.into());
        }
        let allocation = Allocation {
            key: self.claim_key(key),
            space: pool.space,
            owner: self.allocations.owner(key),
            pools: vec![pool.name],
            wants: vec![want],
        };
        // Listed before it asks, so that it cannot miss a release.
        self.seen.waiting.lock().entry(datacenter.into()).or_default().insert(key.clone());
        let is_new = ledger.state().borrow().open && ledger.claim(&allocation.key).is_none();
        // The first poll puts the request in the registrar's queue.
        let held = join(ledger.allocate(allocation), async { drop(head) }).await.0?;
        if let Some(waiting) = self.seen.waiting.lock().get_mut(datacenter) {
            waiting.remove(key);
        }
        if is_new {
            self.doubts.settle(key);
        }
        Ok(held)
    }

    async fn publish(
        &self,
        at: &Situation,
        spec: &IPAMAllocationSpec,
        marks: Marks,
    ) -> Result<Meta, ApiError> {
        // Until the watch shows this write, another turn must not go by the store and repeat it.
        self.seen.suspect.lock().insert(at.key.clone());
        if let Some(allocation) = &at.allocation {
            let patch = json!({"metadata": {"annotations": {WITHDRAWN: null}}, "spec": spec});
            return self.allocations.patch_version(&allocation.meta, patch).await;
        }
        let mut object = json!({
            "apiVersion": self.settings.pool_api.api_version(),
            "kind": "IPAMAllocation",
            "metadata": metadata(marks),
            "spec": spec,
        });
        object["metadata"]["name"] = at.key.name.as_str().into();
        let created = self.allocations.create(&at.key.namespace, &object).await;
        if created.as_ref().is_err_and(ApiError::is_outcome_unknown) {
            self.doubts.raise(&at.key);
        }
        created
    }

    /// The ledger has another holder or a reservation for some of the claim, which no watch of ours
    /// shows. Gives up whatever has not been published.
    async fn back_off(&self, at: &Situation, held: &Held) -> Result<Next, Error> {
        let doubt = self.doubts.remaining(&at.key);
        let live = self.allocations.get(&at.key).await?;
        match (live, &at.allocation, at.slice()) {
            (None, None, _) => match doubt {
                Some(doubt) => Ok(Next::After(doubt)),
                None => self.release(at, held.claim.blocks().collect()).await,
            },
            (Some(_), Some(allocation), Some(slice)) => {
                let surplus = held.claim.addresses().without(&slice.addresses);
                if surplus.is_empty() {
                    return Err(Error::Contested);
                }
                self.withdraw(at, &allocation.meta, surplus.blocks().collect()).await
            }
            _ => Err(Error::Raced),
        }
    }

    async fn withdraw(
        &self,
        at: &Situation,
        read: &Meta,
        blocks: Vec<Block>,
    ) -> Result<Next, Error> {
        self.allocations.fence(read).await?;
        self.release(at, blocks).await
    }

    /// Frees blocks, and asks for another turn: the tenant may be due others.
    async fn release(&self, at: &Situation, blocks: Vec<Block>) -> Result<Next, Error> {
        let (ledger, key) = (self.term.ledger(), self.claim_key(&at.key));
        let space = ledger.claim(&key).map(|claim| claim.space.clone()).unwrap_or_default();
        ledger.release(key, blocks).await?;
        let waiting = self.seen.waiting.lock().remove(space.as_str());
        self.queue.add_all(waiting.unwrap_or_default());
        self.pool_queue.add_after(at.key.name.clone(), STATUS_DELAY);
        Ok(Next::Retry)
    }

    /// Tells the ledger of every pool and address that the watches have seen and it has not. Usually
    /// there is none, and this makes no call.
    pub async fn catch_up(&self) -> Result<(), LedgerError> {
        let ledger = self.term.ledger();
        if self.declarations.sync(ledger, || self.seen.catalog().pools.clone()).await? {
            self.queue_pools();
        }
        let mut unrecorded = Vec::new();
        self.seen.unrecorded.lock().retain(|key| {
            let allocation = self.seen.allocations.get(key).filter(|it| !self.is_recorded(it));
            unrecorded.extend(allocation.as_ref().and_then(|it| self.adoption(it)));
            allocation.is_some()
        });
        let adopted = join_all(unrecorded.into_iter().map(async |adoption| {
            let key = (&adoption.owner).into();
            match ledger.adopt(adoption).await {
                // This is outside that allocation's turn, and it may have been deleted meanwhile.
                Ok(_) => self.queue.add(key),
                // Its own turn deals with that. Meanwhile, grants see it as a rival.
                Err(LedgerError::Refused(_)) => drop(self.seen.unrecorded.lock().remove(&key)),
                Err(error) => return Err(error),
            }
            Ok(())
        }));
        adopted.await.into_iter().collect()
    }
}

fn metadata(Marks { owners, tenant }: Marks) -> Value {
    json!({"ownerReferences": owners, "annotations": {TENANT_ANNOTATION: tenant}})
}
