//! Keeping a session with the allocator, and its pools declared.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cadastre_ledger::Claim;

use super::state::{Engine, LOW_WATER, PARENT_PATIENCE, REFUSED_POLL, Tag};
use crate::{
    Call, Controller, Delegations, Ending, Fact, Key, Object, Outcome, Reply, Settings, Step,
    audit::Use, confirm, session::Notice,
};

impl<C: Controller> Engine<C> {
    /// Says whether anything happened.
    pub(super) fn poll_session(&mut self) -> bool {
        if !self.is_intact {
            return false;
        }
        if self.offer_pools_at.take_if(|at| *at <= self.now).is_some() {
            self.cache.pools_are_stale = true;
        }
        self.declare_pools();
        let may_allocate = self.calls + self.backlog.len() <= LOW_WATER;
        if let Some(notice) = self.session.poll(self.now, may_allocate) {
            self.noticed(notice);
            return true;
        }
        let (cache, records, waiting) = (&self.cache, self.session.records(), &self.waiting);
        let use_of =
            |(key, it): (_, &Arc<_>)| Use::of(cache, records, key, it, waiting.contains(key));
        let uses = cache.owners().map(use_of);
        let Some(session) = self.session.current() else { return false };
        self.steps.push_back(match self.confirmer.poll(self.now, records, cache.changes, uses) {
            Some(confirm::Action::Confirm(it)) => Step::Call(session, Call::Confirm(it)),
            Some(confirm::Action::List) => Step::List(session),
            None => return false,
        });
        true
    }

    pub(super) fn declare_pools(&mut self) {
        self.pools.0 += u64::from(self.cache.refresh_pools());
        if self.session.current().is_some() && std::mem::take(&mut self.cache.pools_are_stale) {
            self.session.declare(self.cache.pools(), Tag::Pools(self.pools.0));
        }
    }

    pub(super) fn noticed(&mut self, notice: Notice<Tag>) {
        let session = self.session.current().unwrap_or_default();
        match notice {
            Notice::Call(call) => self.steps.push_back(Step::Call(session, call)),
            Notice::List => self.steps.push_back(Step::List(session)),
            Notice::LedgerLost => self.steps.push_back(Step::LedgerLost),
            Notice::Refused(claim, why) => self.steps.push_back(Step::NotAdopted(claim, why)),
            Notice::Open => {
                let list = self.first_list.take().unwrap_or_default();
                self.confirmer.opened(self.session.records(), list);
            }
            Notice::Declared(tags, has_changed) => {
                if let Some(Tag::Pools(version)) = tags.last() {
                    self.pools.1 = Some(*version);
                }
                let is_refused = !self.session.refused_pools().is_empty();
                self.offer_pools_at = is_refused.then_some(self.now + REFUSED_POLL);
                if has_changed {
                    self.steps.push_back(Step::PoolsChanged);
                    self.wake_waiting();
                }
            }
            Notice::Changed(old, new) => self.claim_changed(old, new),
            Notice::Written(Tag::Turn(key), result) => {
                if let Some(turn) = self.turns.get_mut(&key) {
                    turn.recorded(result, self.cache.carried(turn.report.owner.as_deref()));
                    self.resumable.push_back(key);
                }
            }
            Notice::Dropped(Tag::Turn(key)) => self.resumable.push_back(key),
            Notice::Written(..) | Notice::Dropped(_) => {}
        }
    }

    pub(super) fn claim_changed(&mut self, old: Option<Arc<Claim>>, new: Option<Arc<Claim>>) {
        let Some(claim) = old.as_ref().or(new.as_ref()) else { return };
        let key = Key::from(&claim.owner);
        let [had, has] =
            [&old, &new].map(|it| it.as_ref().map(|it| it.addresses()).unwrap_or_default());
        if !had.without(&has).is_empty() {
            self.has_freed = true;
        }
        if let Some(creates) = self.creates.as_mut().filter(|_| old.is_none() && self.is_open) {
            creates.first_claimed(&key, self.now);
        }
        self.steps.push_back(Step::HolderChanged(key, had.blocks().chain(has.blocks()).collect()));
    }

    pub(super) fn answered(&mut self, reply: Reply) {
        if matches!(reply, Reply::Loaded(..)) && self.delegated.lack.is_none() {
            self.keeps_delegated_until = self.now + PARENT_PATIENCE;
        }
        if let Reply::Loaded(.., delegations) | Reply::Confirmed { delegations, .. } = &reply {
            self.set_delegations(delegations);
        }
        let Reply::Confirmed { needs_list, .. } = reply else {
            return self.session.answered(reply);
        };
        self.confirmer.answered(self.now, needs_list);
        if !self.is_open && self.session.is_open() {
            self.creates.iter_mut().for_each(|creates| creates.took_over(self.now));
            self.set_open(true);
            self.steps.push_back(Step::SessionOpened);
            self.wake_all();
        }
    }

    pub(super) fn set_delegations(&mut self, delegations: &Delegations) {
        let Settings { manager, space, .. } = &self.cache.settings;
        let delegated = self.delegated.updated(
            delegations,
            manager,
            space,
            self.now < self.keeps_delegated_until,
        );
        if delegated.lack.is_none() {
            self.keeps_delegated_until = Duration::ZERO;
        }
        if delegated != self.delegated {
            let has_changed = delegated.lack.is_none();
            self.delegated = delegated.clone();
            self.steps.push_back(Step::Delegated(delegated));
            // Adoptions may have been refused for want of a parent.
            if has_changed {
                self.wake_all();
            }
        }
    }

    pub(super) fn listed(&mut self, list: Option<Vec<Object<C::Owner>>>) {
        let facts = list.map(|list| {
            let facts = list.iter().map(|owner| self.cache.fact(&owner.meta.key(), owner));
            facts.filter(|fact| !fact.blocks.is_empty()).collect::<Vec<_>>()
        });
        let adoptions = |facts: Vec<Fact>| facts.into_iter().map(|it| it.adoption).collect();
        match facts {
            facts if self.session.is_open() => {
                self.confirmer.listed(self.now, facts.map(adoptions))
            }
            Some(facts) => {
                self.first_list = Some(adoptions(facts.clone()));
                self.session.listed(facts);
            }
            None => self.close(Ending::Failed),
        }
    }

    pub(super) fn set_intact(&mut self, is_intact: bool) {
        self.is_intact = is_intact;
        if !is_intact && self.session.current().is_some() {
            self.close(Ending::Failed);
        }
        // A new list tells only how it differs from what the watch had shown. An owner that was read
        // live and has gone since would stay for good.
        self.turns.values_mut().for_each(|turn| turn.is_overtaken = true);
        let shown = std::mem::take(&mut self.overruled);
        shown.into_iter().for_each(|(key, owner)| self.watched(key, owner));
    }

    pub(super) fn close(&mut self, ending: Ending) {
        self.session.close(self.now, ending);
        self.confirmer.closed();
        (self.first_list, self.pools.1, self.cache.pools_are_stale) = (None, None, true);
        self.set_open(false);
        self.steps.retain(|step| !matches!(step, Step::Call(..) | Step::List(_)));
        self.steps.push_back(Step::SessionClosed);
        self.steps.extend(self.session.is_superseded().then_some(Step::Superseded));
    }

    /// What a turn has read or been promised holds only within one session.
    pub(super) fn set_open(&mut self, is_open: bool) {
        if std::mem::replace(&mut self.is_open, is_open) != is_open {
            let keys: BTreeSet<Key> = self.turns.keys().cloned().collect();
            self.turns.values_mut().for_each(|turn| turn.end(Outcome::Done));
            keys.into_iter().for_each(|key| self.queue.add(key, self.now));
        }
    }
}
