//! Changing the ledger: nothing is shown before it is durable, and a failure costs no good copy.

use std::time::Instant;

use cadastre_api::{
    Refusal,
    v1::{Header, Reason},
};
use tokio::sync::RwLockWriteGuard;

use super::{Books, Desk, desk::Job};
use crate::{
    metrics,
    store::{Commit, Store, StoreError},
};

type Slot<'a> = RwLockWriteGuard<'a, Option<Books>>;

/// The books while they have changes that the store may not. If it is dropped so, as when the commit
/// fails or the Lease is lost, they go back to what they were and stop leading.
struct Draft<'a> {
    slot: Slot<'a>,
    /// The copy that a load replaces, if it has more to tell than the one loaded.
    earlier: Option<Box<Books>>,
    durable: bool,
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let Some(books) = self.slot.as_mut().filter(|_| !self.durable) else { return };
        if let Some(replaced) = books.replaced.take().or(self.earlier.take()) {
            *books = *replaced;
            books.ledger.take_changes();
        }
        books.ledger.revert();
        books.end_epoch();
    }
}

/// Commits what has been changed in `slot`. If those are newly loaded books, it had `earlier` ones.
pub async fn finish(
    desk: &Desk,
    store: &mut impl Store,
    slot: Slot<'_>,
    earlier: Option<Box<Books>>,
) -> Result<Header, StoreError> {
    // A store that was wiped or rolled back is noticed by that copy, so the next try needs it too.
    let earlier = earlier.filter(|it| slot.as_ref().is_some_and(|loaded| it.is_lost_to(loaded)));
    let mut draft = Draft { slot, earlier, durable: false };
    let books = draft.slot.as_mut().ok_or(StoreError::Moved)?;
    let began = desk.clock.now();
    let commit = Commit { revision: books.revision + 1, changes: books.ledger.take_changes() };
    if books.replaced.is_none() && commit.changes.is_empty() {
        // A deposed allocator would otherwise repeat an answer that is no longer true.
        store.verify().await?;
    } else {
        if books.replaced.is_some() {
            store.replace(commit.revision, &books.ledger).await?;
        } else {
            let _timer = metrics::COMMIT_SECONDS.start_timer();
            store.commit(&commit, &books.ledger).await?;
        }
        (books.replaced, books.term, books.revision) = (None, store.term(), commit.revision);
        books.feed.publish(commit);
    }
    books.kept = Some((began, Instant::now()));
    let header = books.header();
    draft.durable = true;
    desk.store_checked();
    Ok(header)
}

/// Runs a group of jobs, commits once, and only then answers them.
pub async fn serve(desk: &Desk, store: &mut impl Store, group: Vec<Job>) -> Result<(), StoreError> {
    let mut slot = desk.books.write().await;
    let books = slot.as_mut().ok_or(StoreError::Moved)?;
    books.ledger.advance(desk.clock.now());
    let finishes: Vec<_> = group.into_iter().filter_map(|job| job(Ok(books))).collect();
    let committed = finish(desk, store, slot, None).await;
    let unknown = |problem: &StoreError| Refusal::new(Reason::OutcomeUnknown, problem.to_string());
    let answer = committed.as_ref().cloned().map_err(unknown);
    finishes.into_iter().for_each(|finish| finish(answer.clone()));
    committed.map(drop)
}
