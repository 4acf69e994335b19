//! How a crowd of waiting Nodes is served: claimed in large batches, and written a few at a time.
//!
//! A commit to the Kubernetes store costs the API server more than a write to a Node. If each turn
//! claimed as soon as it began, there would be a commit for every dozen Nodes.

use tokio::sync::{Semaphore, SemaphorePermit, watch};

/// As many as kube-controller-manager has workers.
const CALLS_IN_FLIGHT: usize = 30;
/// Enough to keep the API server busy while the next batch is committed.
const LOW_WATER: usize = 2 * CALLS_IN_FLIGHT;

pub struct Pace {
    slots: Semaphore,
    /// The calls that are in flight or wait for a slot.
    backlog: watch::Sender<usize>,
}

/// The right to have one call to the API server in flight.
pub struct Slot<'a> {
    backlog: &'a watch::Sender<usize>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { slots: Semaphore::new(CALLS_IN_FLIGHT), backlog: watch::Sender::new(0) }
    }
}

impl Pace {
    /// Waits until the backlog is short. All who wait go on together.
    pub async fn low_water(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        self.backlog.subscribe().wait_for(|calls| *calls <= LOW_WATER).await.ok();
    }

    pub async fn slot(&self) -> Slot<'_> {
        self.backlog.send_if_modified(|calls| {
            *calls += 1;
            false
        });
        // Made first, so that a caller who stops waiting is counted out.
        let mut slot = Slot { backlog: &self.backlog, _permit: None };
        slot._permit = self.slots.acquire().await.ok();
        slot
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.backlog.send_if_modified(|calls| {
            *calls -= 1;
            *calls == LOW_WATER
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn calls_are_bounded_and_claims_wait_until_the_backlog_is_short() {
        let pace = Pace::default();
        let mut calls: Vec<_> = (0..=LOW_WATER).map(|_| Box::pin(pace.slot())).collect();
        let slots: Vec<_> = calls.iter_mut().filter_map(|call| call.now_or_never()).collect();
        assert_eq!(slots.len(), CALLS_IN_FLIGHT);
        let mut claim = Box::pin(pace.low_water());
        assert_eq!((&mut claim).now_or_never(), None);
        calls.pop();
        assert_eq!(claim.now_or_never(), Some(()));
    }
}
