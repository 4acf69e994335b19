//! Our ranges: `--cluster-cidr`, and the pools that node-ipam has declared in the ledger.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cadastre_client::{Error, Filter, WatchRequest};
use cadastre_controller::Context;
use cadastre_ledger::{AddressSet, Block, Change, Range, Record};
use cadastre_runtime::Backoff;
use futures::TryStreamExt;
use tokio::{sync::watch, time::timeout};

use crate::{metrics::METRICS, wake::Wake};

/// How long the first pass waits for the pools, so as not to report their Nodes for nothing.
const FIRST_ANSWER: Duration = Duration::from_secs(2);

/// Follows the ranges for as long as this replica leads. While the allocator is away they stay as they were.
pub async fn follow(
    context: &Context,
    fixed: Vec<Block>,
    wake: Arc<Wake>,
) -> watch::Receiver<AddressSet> {
    let (ranges, mut current) = watch::channel(fixed.iter().copied().collect());
    let follower = Follower { context: context.clone(), fixed, ranges, wake };
    context.spawn("the watch of node pools", async move {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
        let mut warned = false;
        loop {
            let outcome = follower.watch().await;
            if METRICS.pools_known.get() == 1 {
                METRICS.pools_known.set(0);
                backoff.reset();
                warned = false;
            }
            if let Err(error) = outcome
                && !std::mem::replace(&mut warned, true)
            {
                tracing::warn!(%error, "cannot watch node pools; routing goes on with the ranges known");
            }
            backoff.wait().await;
        }
    });
    timeout(FIRST_ANSWER, current.changed()).await.ok();
    current
}

struct Follower {
    context: Context,
    fixed: Vec<Block>,
    ranges: watch::Sender<AddressSet>,
    wake: Arc<Wake>,
}

impl Follower {
    /// Pools are few, so each watch starts from all of them and not from a cursor.
    async fn watch(&self) -> Result<(), Error> {
        let flags = self.context.flags();
        let manager = format!("{}/node-ipam", flags.cluster_name);
        let request = WatchRequest {
            filter: Some(Filter { space: flags.space.clone(), manager }),
            initial: true,
            pools_only: true,
            ..WatchRequest::default()
        };
        let mut events = self.context.allocator().watch(request).await?;
        let mut pools = BTreeMap::new();
        while let Some(event) = events.try_next().await? {
            for change in &event.changes {
                let Record::Pool(pool) = change.record() else { continue };
                match change {
                    Change::Put(_) if !pool.reserved => {
                        pools.insert(pool.key.clone(), pool.addresses())
                    }
                    _ => pools.remove(&pool.key),
                };
            }
            if event.cursor.is_some() {
                let pooled = pools.values().flat_map(AddressSet::ranges).copied();
                let ranges: AddressSet =
                    pooled.chain(self.fixed.iter().copied().map(Range::from)).collect();
                if self.ranges.send_replace(ranges.clone()) != ranges {
                    tracing::info!(ranges = ?ranges.ranges(), "the ranges to route have changed");
                    self.wake.poke();
                }
                METRICS.pools_known.set(1);
            }
        }
        Ok(())
    }
}
