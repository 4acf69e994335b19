//! The pools of a controller that does not use the claims engine.

use std::{collections::BTreeMap, sync::Arc};

use cadastre_client::{Error, Filter, Refusal, Session};
use cadastre_controller::Context;
use cadastre_ledger::{Pool, PoolKey, Usage};
use parking_lot::Mutex;

/// What a controller last declared, and what the allocator refused of it.
#[derive(Default)]
pub struct Declarations {
    sent: Mutex<Sent>,
    /// One declaration at a time, so that an older one never lands after a newer.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Sent {
    session: u64,
    pools: Arc<[Pool]>,
    refused: BTreeMap<PoolKey, Refusal>,
}

impl Declarations {
    /// Makes `wanted()` the manager's pools, unless this session has been given that very `Arc`. Says
    /// whether the pools or the refusals changed, in which case there may be new room.
    pub async fn sync(
        &self,
        ledger: &Session,
        wanted: impl Fn() -> Arc<[Pool]>,
    ) -> Result<bool, Error> {
        let _turn = self.turn.lock().await;
        let (session, pools) = (ledger.state().borrow().sessions, wanted());
        let is_sent = |sent: &Sent| sent.session == session && Arc::ptr_eq(&sent.pools, &pools);
        if is_sent(&self.sent.lock()) {
            return Ok(false);
        }
        let refused = ledger.declare_pools(pools.to_vec()).await?.into_iter().collect();
        let mut sent = self.sent.lock();
        let changed = sent.pools != pools || sent.refused != refused;
        *sent = Sent { session, pools, refused };
        Ok(changed)
    }

    /// Why the ledger does not have this pool as it was last declared.
    pub fn refusal(&self, pool: &PoolKey) -> Option<Refusal> {
        self.sent.lock().refused.get(pool).cloned()
    }

    /// Makes the next [`Declarations::sync`] offer refused pools again: what was in their way may
    /// have gone.
    pub fn retry_refused(&self) {
        let mut sent = self.sent.lock();
        if !sent.refused.is_empty() {
            sent.session = 0;
        }
    }
}

/// The usage of this controller's pools in the ledger, or `None` while it has no session.
pub async fn usage(context: &Context) -> anyhow::Result<Option<BTreeMap<PoolKey, Vec<Usage>>>> {
    let ledger = context.ledger();
    if !ledger.state().borrow().open {
        return Ok(None);
    }
    let own = Filter { manager: ledger.manager().to_string(), ..Filter::default() };
    let pools = ledger.client().pools(&own, true).await?;
    Ok(Some(pools.into_iter().map(|status| (status.pool.key, status.usage)).collect()))
}
