//! The writes that add to the ledger, held to the caller's spaces and to the limit on what is outside
//! its delegation. Freeing needs no guard. A caller without a scope is held to nothing.

use std::{fmt::Display, sync::Arc};

use cadastre_api::{Refusal, v1::Reason};
use cadastre_ledger::{
    AddressSet, Adoption, Allocation, Claim, Error, Family, Ledger, Name, Pool, PoolKey,
};

use super::{
    limit::{Sizes, Tally},
    redact::refusal_for,
    scope::Scope,
};

/// For one batch.
pub struct Guard {
    scope: Option<Arc<Scope>>,
    limit: Sizes,
    /// Worked out for the first item that is outside the delegation.
    tally: Option<Tally>,
}

impl Guard {
    pub fn new(scope: Option<Arc<Scope>>, limit: Sizes) -> Self {
        Self { scope, limit, tally: None }
    }

    fn refusal(&self, error: Error) -> Refusal {
        refusal_for(self.scope.as_ref(), error)
    }

    /// Refuses a write that is out of scope. Gives the scope if the limit applies in `space`.
    fn limited(&self, space: &str, delegate: Option<&str>) -> Result<Option<Arc<Scope>>, Refusal> {
        let Some(scope) = &self.scope else { return Ok(None) };
        scope.check_space(space)?;
        if let Some(other) = delegate.filter(|it| !it.is_empty() && !scope.owns(it)) {
            let cluster = scope.cluster();
            let message = format!(
                "cluster {cluster} may delegate only to its own managers, not to {other:?}"
            );
            return Err(Refusal::new(Reason::Forbidden, message));
        }
        Ok((scope.membership.own_space != space).then(|| scope.clone()))
    }

    fn tally(&mut self, scope: &Scope, ledger: &Ledger) -> &mut Tally {
        self.tally.get_or_insert_with(|| Tally::new(scope, ledger))
    }

    /// Refuses `what` if it has taken the total from `before` to past the limit.
    fn check(&self, scope: &Scope, before: Sizes, what: impl Display) -> Result<(), Refusal> {
        let total = self.tally.as_ref().map(|it| it.total).unwrap_or_default();
        let is_past = |it: &Family| total.of(*it) > self.limit.of(*it).max(before.of(*it));
        let Some(family) = Family::ALL.into_iter().find(is_past) else { return Ok(()) };
        let message = format!(
            "{what} is not recorded: cluster {} would have {} {family} addresses outside what is \
             delegated to it, and the hub takes {}; use delegated addresses, or raise the allocator's \
             --max-outside-{}",
            scope.cluster(),
            total.of(family),
            self.limit.of(family),
            family.as_str().to_lowercase(),
        );
        Err(Refusal::new(Reason::OutsideLimit, message))
    }

    /// Refuses a pool that [`Guard::put_pool`] would refuse, and otherwise counts it as put.
    pub fn admit_pool(&mut self, ledger: &Ledger, pool: &Pool) -> Result<(), Refusal> {
        let limited = self.limited(&pool.key.space, None)?;
        ledger.check_pool(pool).map_err(|error| self.refusal(error))?;
        let was_counted = ledger.pool(&pool.key).is_some_and(|old| !old.delegated);
        let Some(scope) = limited.filter(|_| !pool.delegated || was_counted) else { return Ok(()) };
        let extent = if pool.delegated { AddressSet::default() } else { pool.extent() };
        let tally = self.tally(&scope, ledger);
        let (before, old) = (tally.total, tally.set_pool(&pool.key, extent));
        let checked = self.check(&scope, before, format_args!("pool {}", pool.key.name));
        if checked.is_err() {
            self.tally(&scope, ledger).set_pool(&pool.key, old);
        }
        checked
    }

    pub fn put_pool(&mut self, ledger: &mut Ledger, pool: Pool) -> Result<Arc<Pool>, Refusal> {
        if self.scope.is_some() {
            self.admit_pool(ledger, &pool)?;
        }
        ledger.put_pool(pool).map_err(|error| self.refusal(error))
    }

    pub fn adopt(
        &mut self,
        ledger: &mut Ledger,
        adoption: &Adoption,
        delegate: Option<&str>,
    ) -> Result<Arc<Claim>, Refusal> {
        let Adoption { key, space, blocks, .. } = adoption;
        let limited = self.limited(space, delegate)?;
        let is_outside = |it: &_| !ledger.is_delegated(space, *it, &key.manager);
        let beyond: AddressSet =
            blocks.iter().copied().filter(|it| limited.is_some() && is_outside(it)).collect();
        let (Some(scope), Some(first)) = (limited, beyond.ranges().first()) else {
            return ledger.adopt_for(adoption, delegate).map_err(|error| self.refusal(error));
        };
        let tally = self.tally(&scope, ledger);
        let before = tally.total;
        tally.add(space, &beyond);
        let more = if beyond.ranges().len() > 1 { ", with the rest of its claim," } else { "" };
        let adopted = self.check(&scope, before, format_args!("{first}{more}")).and_then(|()| {
            ledger.adopt_for(adoption, delegate).map_err(|error| self.refusal(error))
        });
        if adopted.is_err() {
            self.tally(&scope, ledger).remove(space, &beyond);
        }
        adopted
    }

    pub fn allocate(
        &mut self,
        ledger: &mut Ledger,
        allocation: &Allocation,
        delegate: Option<&str>,
    ) -> Result<Arc<Claim>, Refusal> {
        let Allocation { key, space, pools, .. } = allocation;
        let is_undelegated = |name: &&Name| {
            let pool = ledger.pool(&PoolKey::new(&**space, &*key.manager, &***name));
            pool.is_some_and(|pool| !pool.delegated)
        };
        // A pool counts whole, so drawing adds nothing. But it may date from before the limit.
        if let Some(scope) = self.limited(space, delegate)?
            && ledger.claim(key).is_none()
            && let Some(pool) = pools.iter().find(is_undelegated)
        {
            self.tally(&scope, ledger);
            self.check(&scope, Sizes::default(), format_args!("a new claim in pool {pool}"))?;
        }
        ledger.allocate_for(allocation, delegate).map_err(|error| self.refusal(error))
    }
}
