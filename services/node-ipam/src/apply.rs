//! Carrying out a plan, in the ledger and on the Node.

use std::time::Duration;

use cadastre_client::{Error as LedgerError, Held, Reason, Refusal};
use cadastre_controller::{ApiError, Finding, Meta, Next, Object, WITHDRAWN};
use cadastre_ledger::{Allocation, Block, Want};
use futures::future::try_join_all;
use kube::api::Patch;
use serde_json::json;

use crate::{
    controller::{Controller, PURPOSE},
    metrics::METRICS,
    node::{Node, blocks_of},
    plan::{Draw, Step, publishable, reason},
};

/// Our own releases wake waiting Nodes at once. This catches room that others make in the ledger.
const FULL_POOL_POLL: Duration = Duration::from_secs(15);

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("cannot write to the Node: {0}")]
    Node(ApiError),
}

// Not `#[from]`, which would make the cause appear twice in a log.
impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Node(error)
    }
}

/// How a turn ended.
pub struct Outcome {
    pub next: anyhow::Result<Next>,
    /// Why the Node is still waiting.
    pub finding: Option<Finding>,
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let found = |reason| Some(Finding::new(reason, error.to_string()));
        let (finding, next) = match &error {
            // The next session queues everything.
            Error::Ledger(LedgerError::NoSession) => (None, Ok(Next::Done)),
            Error::Ledger(refused) if refused.reason() == Some(Reason::PoolExhausted) => {
                (found(reason::NOT_AVAILABLE), Ok(Next::After(FULL_POOL_POLL)))
            }
            // The Node has changed since it was read, and the store is about to show how.
            Error::Node(raced) if raced.is_conflict() || raced.is_not_found() => {
                (None, Ok(Next::Retry))
            }
            _ => (found(reason::ASSIGNMENT_FAILED), Err(error.into())),
        };
        Self { next, finding }
    }
}

impl Controller {
    /// Takes the steps in order, up to the first that fails.
    pub async fn apply(&self, steps: Vec<Step>) -> Outcome {
        let mut next = Next::Done;
        for step in steps {
            match self.take(step).await {
                Ok(asked) => next = asked,
                Err(error) => return error.into(),
            }
        }
        Outcome { next: Ok(next), finding: None }
    }

    async fn take(&self, step: Step) -> Result<Next, Error> {
        match step {
            Step::Release { claim, blocks } => {
                self.term.ledger().release(claim, blocks).await?;
                self.wake_waiting();
            }
            Step::Adopt { node, blocks } => {
                drop(self.term.ledger().adopt(self.nodes.adoption(&node, PURPOSE, blocks)).await?)
            }
            Step::Withdraw { node } => return self.withdraw(&node).await,
            Step::Grant { node, draws } => return self.grant(&node, draws).await,
            Step::WouldGrant { node, draw: Draw { pool, wants } } => {
                let wants: Vec<_> = wants.iter().map(Want::to_string).collect();
                tracing::info!(node = node.name, %pool, "would grant {}", wants.join(" and "));
            }
            Step::Wait(delay) => return Ok(Next::After(delay)),
        }
        Ok(Next::Done)
    }

    /// Claims, then publishes. The claim is confirmed after the Node was read, every time, and the
    /// write is conditional on that read: [`Self::withdraw`] depends on both.
    async fn grant(&self, object: &Object<Node>, draws: Vec<Draw>) -> Result<Next, Error> {
        let (node, Ok(body)) = (&object.meta, &object.body) else { return Ok(Next::Done) };
        self.pace.low_water().await;
        self.catch_up().await?;
        let has_claim = || self.term.ledger().claim(&self.term.claim_key(node, PURPOSE)).is_some();
        let held = match self.claim(node, draws).await {
            // What it has claimed ties it to a pool that can no longer serve it.
            Err(LedgerError::Refused(_)) if has_claim() => return self.withdraw(node).await,
            held => held?,
        };

        let slot = self.pace.slot().await;
        // The watches have moved on while the ledger was deciding.
        if let Some(pause) = self.seen.pause() {
            return Ok(Next::After(pause));
        }
        let uncontested =
            !held.contested && self.rivals(&node.key(), held.claim.blocks()).is_empty();
        let Some(blocks) =
            publishable(&self.seen.catalog(), &node.name, &body.labels.unpack(), &held.claim)
                .filter(|_| uncontested)
        else {
            drop(slot);
            return self.withdraw(node).await;
        };
        let cidrs: Vec<String> = blocks.iter().map(Block::to_string).collect();
        // A strategic patch costs the API server less than a JSON merge patch.
        let patch = Patch::Strategic(json!({
            "metadata": {
                "uid": node.uid, "resourceVersion": node.resource_version, "annotations": {WITHDRAWN: null},
            },
            "spec": {"podCIDR": cidrs.first(), "podCIDRs": cidrs},
        }));
        // Until the watch shows this write, another turn must not go by the store and repeat it.
        self.seen.doubted.lock().insert(node.key());
        self.nodes.patch(&node.key(), None, &patch).await?;
        METRICS.grants.inc();
        tracing::info!(node = node.name, cidrs = cidrs.join(","), "granted pod CIDRs");
        Ok(Next::Done)
    }

    /// Tries the pools one at a time, so that both families come from the same.
    async fn claim(&self, node: &Meta, draws: Vec<Draw>) -> Result<Held, LedgerError> {
        let mut refusals: Vec<Refusal> = Vec::new();
        for Draw { pool, wants } in draws {
            if let Some(refusal) = self.declarations.refusal(&self.term.pool_key(&pool)) {
                refusals.push(refusal);
                continue;
            }
            let allocation = Allocation {
                key: self.term.claim_key(node, PURPOSE),
                space: self.term.flags().space.as_str().into(),
                owner: self.nodes.owner(&node.key()),
                pools: vec![pool],
                wants,
            };
            match self.term.ledger().allocate(allocation).await {
                Err(LedgerError::Refused(full)) if full.reason == Reason::PoolExhausted => {
                    refusals.push(*full);
                }
                answer => return answer,
            }
        }
        let reason = refusals.last().map_or(Reason::PoolExhausted, |last| last.reason);
        let messages: Vec<String> = refusals.into_iter().map(|refusal| refusal.message).collect();
        Err(Refusal::new(reason, messages.join("; ")).into())
    }

    /// Frees the claim of a waiting Node. A write of its blocks, by this process or an earlier one,
    /// may still be on its way; but each is conditional on this version of the Node or an older one,
    /// so none can land once the Node has a newer.
    async fn withdraw(&self, node: &Meta) -> Result<Next, Error> {
        let slot = self.pace.slot().await;
        self.nodes.fence(node).await?;
        drop(slot);
        self.term.ledger().release(self.term.claim_key(node, PURPOSE), vec![]).await?;
        let note = "the blocks claimed for this Node are now in use, reserved or no longer on offer to it; it will get others";
        self.term.events().warn(&self.nodes.reference(node), reason::WITHDRAWN, note);
        self.wake_waiting();
        Ok(Next::Retry)
    }

    /// Tells the ledger of every pool, Service range and pod CIDR that the watches have seen and it has not.
    /// Usually there is none, and this makes no call.
    pub async fn catch_up(&self) -> Result<(), Error> {
        let ledger = self.term.ledger();
        if self.declarations.sync(ledger, || self.seen.catalog().pools.clone()).await? {
            self.wake_waiting();
            self.queue_pools();
        }

        let mut unrecorded = Vec::new();
        self.seen.unrecorded.lock().retain(|key| {
            let node = self.seen.nodes.get(key).filter(|node| !self.is_recorded(node));
            unrecorded.extend(node.clone());
            node.is_some()
        });
        try_join_all(unrecorded.iter().map(async |node| {
            let adopted =
                ledger.adopt(self.nodes.adoption(&node.meta, PURPOSE, blocks_of(node))).await;
            // This is outside that Node's turn, and it may have been deleted meanwhile.
            adopted.map(|_| self.queue.add(node.meta.key()))
        }))
        .await?;
        Ok(())
    }

    pub fn wake_waiting(&self) {
        let waiting = self.seen.waiting.lock().clone();
        self.queue.add_all(waiting);
    }
}
