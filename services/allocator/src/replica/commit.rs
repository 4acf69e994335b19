//! Changing the ledger: nothing is shown before it is durable, and a failure costs no good copy.

use std::time::Instant;

use cadastre_api::{
    Refusal,
    v1::{Header, Reason},
};
use tokio::sync::RwLockWriteGuard;

use super::{
    handle::{QueuedRequest, Replica},
    state::LedgerState,
};
use crate::{
    metrics,
    store::{Commit, Store, StoreError},
};

type Slot<'a> = RwLockWriteGuard<'a, Option<LedgerState>>;

/// The state while it has changes that the store may not. If it is dropped so, as when the commit
/// fails or the Lease is lost, it goes back to what it was and stops leading.
struct Uncommitted<'a> {
    slot: Slot<'a>,
    /// The copy that a load replaces, if it has more to tell than the one loaded.
    earlier: Option<Box<LedgerState>>,
    durable: bool,
}

impl Drop for Uncommitted<'_> {
    fn drop(&mut self) {
        let Some(state) = self.slot.as_mut().filter(|_| !self.durable) else { return };
        if let Some(replaced) = state.replaced.take().or(self.earlier.take()) {
            *state = *replaced;
            state.ledger.take_changes();
        }
        state.ledger.revert();
        state.end_epoch();
    }
}

/// Commits what has been changed in `slot`. If that is newly loaded, `earlier` is what it replaced.
pub async fn finish(
    replica: &Replica,
    store: &mut impl Store,
    slot: Slot<'_>,
    earlier: Option<Box<LedgerState>>,
) -> Result<Header, StoreError> {
    // A store that was wiped or rolled back is noticed by that copy, so the next try needs it too.
    let earlier = earlier.filter(|it| slot.as_ref().is_some_and(|loaded| it.is_lost_to(loaded)));
    let mut uncommitted = Uncommitted { slot, earlier, durable: false };
    let state = uncommitted.slot.as_mut().ok_or(StoreError::Moved)?;
    let began = replica.clock.now();
    let commit = Commit { revision: state.revision + 1, changes: state.ledger.take_changes() };
    if state.replaced.is_none() && commit.changes.is_empty() {
        // A deposed allocator would otherwise repeat an answer that is no longer true.
        store.verify().await?;
    } else {
        if state.replaced.is_some() {
            store.replace(commit.revision, &state.ledger).await?;
        } else {
            let _timer = metrics::COMMIT_SECONDS.start_timer();
            store.commit(&commit, &state.ledger).await?;
        }
        (state.replaced, state.term, state.revision) = (None, store.term(), commit.revision);
        state.watch_cache.publish(commit);
    }
    state.last_current = Some((began, Instant::now()));
    let header = state.header();
    uncommitted.durable = true;
    replica.store_checked();
    Ok(header)
}

/// Runs a group of requests, commits once, and only then answers them.
pub async fn serve(
    replica: &Replica,
    store: &mut impl Store,
    group: Vec<QueuedRequest>,
) -> Result<(), StoreError> {
    let mut slot = replica.state.write().await;
    let state = slot.as_mut().ok_or(StoreError::Moved)?;
    state.ledger.advance(replica.clock.now());
    let responders: Vec<_> = group.into_iter().filter_map(|request| request(Ok(state))).collect();
    let committed = finish(replica, store, slot, None).await;
    let unknown = |problem: &StoreError| Refusal::new(Reason::OutcomeUnknown, problem.to_string());
    let answer = committed.as_ref().cloned().map_err(unknown);
    responders.into_iter().for_each(|respond| respond(answer.clone()));
    committed.map(drop)
}
