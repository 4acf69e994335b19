//! A NodeCIDRPool's turn: its finalizer and its status.

use std::{sync::Arc, time::Duration};

use cadastre_controller::{Key, Mode, Next};
use cadastre_ledger::Name;
use cadastre_pools::{Report, let_go, next_after, protect, publish, usage};

use crate::{
    apply::Error,
    catalog::{FLAGS_POOL, Source},
    controller::Controller,
    plan::status::{Tally, verdicts},
};

/// How often a pool that the allocator refused is offered again.
const REFUSED_POLL: Duration = Duration::from_secs(15);

impl Controller {
    /// The flags' range has a turn too, which only declares.
    pub async fn reconcile_pool(self: Arc<Self>, name: Name) -> anyhow::Result<Next> {
        self.declarations.retry_refused();
        match self.catch_up().await {
            // The next session queues everything, and conditions do not wait for it.
            Ok(()) | Err(Error::Ledger(cadastre_client::Error::NoSession)) => {}
            Err(error) => return Err(error.into()),
        }
        let refusal = self.declarations.refusal(&self.term.pool_key(&name));
        if refusal.is_some() {
            self.pool_queue.add_after(name.clone(), REFUSED_POLL);
        }
        let pool = self.seen.pools.get(&Key::cluster(name.as_str()));
        let Some(pool) = pool.filter(|_| self.term.mode() == Mode::Enforce) else {
            return Ok(Next::Done);
        };
        let misnamed = (name == FLAGS_POOL).then_some("this name stands for --cluster-cidr");
        if let Some(mistake) = pool.body.as_ref().err().map(String::as_str).or(misnamed) {
            self.term.events().warn(&self.pools.reference(&pool.meta), "InvalidSpec", mistake);
            return Ok(Next::Done);
        }
        // No older than `pool`, so that grants have stopped if that is terminating.
        let catalog = self.refresh_catalog();
        let Some(source) = catalog.source(&name) else { return Ok(Next::Done) };
        match protect(&self.term, &self.pools, &pool).await {
            Ok(false) => {}
            written => return next_after(written),
        }

        // There is usage only in a session, and only then are the claims exact.
        let usage = usage(&self.term).await?;
        let holders = self.holders(source);
        if usage.is_some() && holders == 0 && pool.meta.is_terminating() {
            return next_after(let_go(&self.pools, &pool).await);
        }
        let usage = usage.map(|mut all| all.remove(&self.term.pool_key(&name)).unwrap_or_default());
        let tally = Tally {
            holders,
            usage: usage.clone().unwrap_or_default(),
            refusal: refusal.map(|refusal| refusal.message),
        };
        let report = Report {
            verdicts: verdicts(&catalog, source, &tally),
            ranges: source.cidrs().map(Into::into).collect(),
            holders,
            usage: usage.map(|usage| usage.into_iter().map(|usage| (None, usage)).collect()),
        };
        next_after(publish(&self.pools, &pool, report).await)
    }

    /// It goes by addresses and not by labels, so relabelling a Node changes nothing.
    fn holders(&self, source: &Source) -> usize {
        let mut holders = self.seen.by_block.overlapping(source.cidrs());
        let claims = self.term.ledger().claims();
        let within = claims.iter().filter(|it| it.blocks().any(|block| source.overlaps(block)));
        holders.extend(within.map(|claim| Key::from(&claim.owner)));
        holders.len()
    }
}
