//! Keeping a copy of a ledger that another replica writes.

use std::{convert::Infallible, time::Duration};

use tokio::time::sleep;

use super::{Beacon, Desk, Heartbeat};
use crate::store::{Kubernetes, StoreError};

/// How soon a follower takes in the leader's heartbeat.
const TICK: Duration = Duration::from_millis(200);

/// Applies the leader's commits, until the copy cannot be brought up to date that way.
pub async fn keep_up(desk: &Desk, store: &mut Kubernetes) -> Result<Infallible, StoreError> {
    if desk.position().await != Some(store.position()) {
        return Err(StoreError::Moved);
    }
    loop {
        let commits = store.follow().await?;
        desk.books.write().await.as_mut().ok_or(StoreError::Moved)?.apply(commits);
        desk.store_checked();
    }
}

/// Tells the copy the time, and what the leader says. Returns if the copy has to be loaded again.
pub async fn keep_time(desk: &Desk, beacon: &Beacon) {
    // A copy that lags a little under load may never have the revision of the latest heartbeat.
    let mut awaited = None;
    loop {
        let mut books = desk.books.write().await;
        let stepped_back = desk.clock.tick().is_some_and(|step| step.to < step.from);
        if let Some(books) = books.as_mut() {
            books.ledger.advance(desk.clock.now());
            let heard = [awaited.take(), beacon.read()];
            heard.iter().flatten().for_each(|heartbeat| books.hear(heartbeat));
            let is_ahead =
                |it: &Heartbeat| it.run == books.ledger.run() && it.revision > books.revision;
            awaited = heard.into_iter().flatten().find(is_ahead);
            if !desk.is_serving() {
                // Its watchers would otherwise take silence for calm.
                books.end_epoch();
            }
        }
        drop(books);
        if stepped_back {
            return;
        }
        sleep(TICK).await;
    }
}
