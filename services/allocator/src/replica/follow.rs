//! Keeping a copy of a ledger that another replica writes.

use std::{convert::Infallible, time::Duration};

use tokio::time::sleep;

use super::{
    handle::Replica,
    heartbeat::{Heartbeat, HeartbeatLocation},
};
use crate::store::{SharedStore, StoreError};

/// How soon a follower takes in the leader's heartbeat.
const TICK: Duration = Duration::from_millis(200);

/// Applies the leader's commits, until the copy cannot be brought up to date that way.
pub async fn keep_up(
    replica: &Replica,
    store: &mut impl SharedStore,
) -> Result<Infallible, StoreError> {
    if replica.position().await != Some(store.position()) {
        return Err(StoreError::Moved);
    }
    loop {
        let commits = store.follow().await?;
        replica.state.write().await.as_mut().ok_or(StoreError::Moved)?.apply(commits);
        replica.store_checked();
    }
}

/// Tells the copy the time, and what the leader says. Returns if the copy has to be loaded again.
pub async fn keep_time(replica: &Replica, heartbeats: &HeartbeatLocation) {
    // A copy that lags a little under load may never have the revision of the latest heartbeat.
    let mut awaited = None;
    loop {
        let mut state = replica.state.write().await;
        let stepped_back = replica.clock.tick().is_some_and(|step| step.to < step.from);
        if let Some(state) = state.as_mut() {
            state.ledger.advance(replica.clock.now());
            let heard = [awaited.take(), heartbeats.read()];
            heard.iter().flatten().for_each(|heartbeat| state.observe_heartbeat(heartbeat));
            let is_ahead =
                |it: &Heartbeat| it.run == state.ledger.run() && it.revision > state.revision;
            awaited = heard.into_iter().flatten().find(is_ahead);
            if !replica.is_serving() {
                // Its watchers would otherwise take silence for calm.
                state.end_epoch();
            }
        }
        drop(state);
        if stepped_back {
            return;
        }
        sleep(TICK).await;
    }
}
