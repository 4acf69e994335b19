//! Whom an event concerns.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use cadastre_ledger::Claim;

use super::state::{Engine, Hold};
use crate::{Controller, Key, Object, Role, Step};

impl<C: Controller> Engine<C> {
    pub(super) fn claims_of(&self, key: &Key) -> &[Arc<Claim>] {
        self.session.records().claims_of(&self.cache.settings.owner(key))
    }

    pub(super) fn matters(&self, key: &Key) -> bool {
        let may_be_created = matches!(self.cache.settings.role, Role::Creator { .. });
        self.cache.owner(key).map_or(may_be_created, |it| self.cache.controller.concerns(it))
            || !self.claims_of(key).is_empty()
    }

    pub(super) fn is_recorded(&self, key: &Key, owner: &Object<C::Owner>) -> bool {
        let fact = self.cache.fact(key, owner);
        fact.blocks.is_empty() || self.session.records().has(&fact)
    }

    pub(super) fn wake(&mut self, key: Key) {
        // Facts reach the ledger before grants, and named wishes before those that would take any.
        if self.is_open && self.cache.owner(&key).is_some_and(|it| !self.is_recorded(&key, it)) {
            self.holds.remove(&key);
            self.queue.add_urgent(key, self.now);
        } else if !self.holds.contains_key(&key) {
            match self.cache.names_an_address(&key) {
                true => self.queue.add_urgent(key, self.now),
                false => self.queue.add(key, self.now),
            }
        }
    }

    pub(super) fn wake_waiting(&mut self) {
        self.waiting.clone().into_iter().for_each(|key| self.wake(key));
    }

    pub(super) fn wake_all(&mut self) {
        let mut keys = self.waiting.clone();
        let concerned = self.cache.owners().filter(|(_, it)| self.cache.controller.concerns(it));
        keys.extend(concerned.map(|(key, _)| key.clone()));
        keys.extend(self.session.records().claims().map(|claim| Key::from(&claim.owner)));
        keys.into_iter().for_each(|key| self.wake(key));
    }

    pub(super) fn watched(&mut self, key: Key, owner: Option<Arc<Object<C::Owner>>>) {
        let mattered = self.matters(&key);
        self.overruled.remove(&key);
        self.suspects.remove(&key);
        let mut is_due = self.set_owner(&key, owner) && (mattered || self.matters(&key));
        if let Some(turn) = self.turns.get_mut(&key) {
            (turn.is_overtaken, is_due) = (true, true);
        } else if self.holds.get(&key) == Some(&Hold::Watch) {
            self.holds.remove(&key);
            is_due = true;
        }
        if is_due {
            self.wake(key);
        }
    }

    /// Says whether more than its version has changed.
    pub(super) fn set_owner(&mut self, key: &Key, new: Option<Arc<Object<C::Owner>>>) -> bool {
        let Some(old) = self.cache.set(key, new.clone()) else { return false };
        let (mut blocks, carried) =
            (self.cache.carried(old.as_deref()), self.cache.carried(new.as_deref()));
        if let Some((old, new)) = old.zip(new).filter(|(old, new)| old.meta.uid == new.meta.uid) {
            if blocks == carried {
                return true;
            } else if blocks.is_empty() && old.body.is_ok() {
                let is_claimed = self.is_recorded(key, &new);
                let is_claimed = Some(is_claimed).filter(|is_claimed| *is_claimed || self.is_open);
                self.steps.push_back(Step::Filled(new, is_claimed));
            }
        }
        blocks.extend(carried);
        // A duplicate begins and ends for all who have it.
        let rivals = self.cache.carrying(blocks.iter().copied()).into_iter();
        let rivals: Vec<Key> = rivals.filter(|it| *it != key).cloned().collect();
        rivals.into_iter().for_each(|rival| self.wake(rival));
        // Only a creator's owners count towards a pool by their names.
        if !blocks.is_empty() || matches!(self.cache.settings.role, Role::Creator { .. }) {
            self.steps.push_back(Step::HolderChanged(key.clone(), blocks));
        }
        true
    }

    /// Safety rule 6: the differences get a turn with a live read, and nothing is released here.
    pub(super) fn swept(&mut self, claims: &[Arc<Claim>], owners: &[Object<C::Owner>]) {
        self.creates.iter_mut().for_each(|creates| creates.prune(self.now));
        let mut unmatched: HashMap<_, _> = claims.iter().map(|it| (&it.key, it)).collect();
        let mut keys = BTreeSet::new();
        for owner in owners {
            let key = owner.meta.key();
            let fact = self.cache.fact(&key, owner);
            let claimed = unmatched.remove(&fact.key).map(|it| it.addresses()).unwrap_or_default();
            let is_missed = self.cache.owner(&key).is_none_or(|it| it.differs_from(owner));
            if is_missed && self.cache.controller.concerns(owner)
                || self.is_open && claimed != fact.blocks.iter().copied().collect()
            {
                keys.insert(key);
            }
        }
        keys.extend(unmatched.values().filter(|_| self.is_open).map(|it| Key::from(&it.owner)));
        self.suspects.extend(keys.iter().cloned());
        keys.into_iter().for_each(|key| self.wake(key));
        self.wake_waiting();
    }
}
