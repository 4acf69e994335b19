//! The state, and the one path by which it changes: writes, loads and followers all use `apply`.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Block, Change, Claim, Cluster, Ended, Mark, Name, Origin, Past, Record, Retention, Time, Tree,
    claims::Claims, history::History, space::Space,
};

/// The register of who holds which address.
#[derive(Debug, Default)]
pub struct Ledger {
    pub(crate) origin: Origin,
    pub(crate) clusters: BTreeMap<Name, Name>,
    pub(crate) spaces: BTreeMap<Name, Space>,
    pub(crate) claims: Claims,
    pub(crate) history: History,
    pub(crate) retention: Retention,
    pub(crate) now: Time,
    journal: Vec<Change>,
}

impl Ledger {
    /// A ledger with no records: [`Ledger::found`] it, or [`Ledger::apply`] stored ones.
    pub fn new(retention: Retention, now: Time) -> Self {
        Self { retention, now, ..Self::default() }
    }

    /// Gives a new ledger its identity and starts its history. Does nothing to one that has them.
    pub fn found(&mut self, id: impl Into<Name>) {
        if self.origin.id.is_empty() {
            self.write(Change::Put(Record::Origin(Origin {
                id: id.into(),
                known_since: self.now,
            })));
        }
    }

    /// Tells it the time, which ends rests that are over. This changes no record, and a clock that
    /// steps back is ignored until it has caught up.
    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        while let Some(past) = self.history.wake(self.now) {
            self.stop_resting(&past);
        }
    }

    /// Takes the changes that writes have made since the last call. They must become durable, in
    /// order and as a whole, before anything of them is shown.
    pub fn take_changes(&mut self) -> Vec<Change> {
        // Old history goes only with a write that happens anyway, so nothing is written at rest.
        if !self.journal.is_empty() {
            self.trim_history();
        }
        std::mem::take(&mut self.journal)
    }

    /// How many [`Ledger::records`] there are.
    pub fn record_count(&self) -> usize {
        let pools: usize = self.spaces.values().map(|space| space.pools.len()).sum();
        1 + self.clusters.len() + pools + self.claims.len() + self.history.entries().len()
    }

    /// Every record. Applying them to a new ledger, in any order, gives this one. Claims come by
    /// address, which is the quickest.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        std::iter::once(Record::Origin(self.origin.clone()))
            .chain(self.clusters().map(Record::Cluster))
            .chain(self.pools().cloned().map(Record::Pool))
            .chain(self.spaces.values().flat_map(Space::claims).cloned().map(Record::Claim))
            .chain(self.history.entries().cloned().map(Record::Past))
    }

    /// Applies a change that is already durable. It does not enter the journal.
    pub fn apply(&mut self, change: &Change) {
        self.remove(change.record());
        if let Change::Put(record) = change {
            self.insert(record);
        }
    }

    pub(crate) fn write(&mut self, change: Change) {
        self.apply(&change);
        self.journal.push(change);
    }

    /// Adds an entry to history.
    pub(crate) fn remember(&mut self, what: Ended) {
        let past = Past { sequence: self.history.next_sequence(), until: self.now, what };
        self.write(Change::Put(Record::Past(Arc::new(past))));
    }

    fn trim_history(&mut self) {
        let mut known_since = self.origin.known_since;
        while let Some(past) = self.history.expired(self.retention, self.now).cloned() {
            known_since = known_since.max(past.until);
            self.write(Change::Remove(Record::Past(past)));
        }
        if known_since > self.origin.known_since {
            self.write(Change::Put(Record::Origin(Origin { known_since, ..self.origin.clone() })));
        }
    }

    fn insert(&mut self, record: &Record) {
        match record {
            Record::Origin(origin) => self.origin = origin.clone(),
            Record::Cluster(Cluster { name, uid }) => {
                self.clusters.insert(name.clone(), uid.clone());
            }
            Record::Pool(pool) => self.edit_space(&pool.key.space, |it| it.add_pool(pool.clone())),
            Record::Claim(claim) => {
                self.edit_space(&claim.space, |space| space.add_claim(claim));
                self.claims.insert(claim.clone());
            }
            Record::Past(past) => {
                if let Some(claim) = self.history.insert(past, self.now) {
                    self.edit_rest(claim, Tree::add);
                }
            }
        }
    }

    /// Removes whatever has the key of `record`.
    fn remove(&mut self, record: &Record) {
        match record {
            Record::Origin(_) => {}
            Record::Cluster(cluster) => drop(self.clusters.remove(&cluster.name)),
            Record::Pool(pool) => self.edit_space(&pool.key.space, |it| it.remove_pool(&pool.key)),
            Record::Claim(claim) => {
                if let Some(old) = self.claims.take(&claim.key) {
                    self.edit_space(&old.space, |space| space.remove_claim(&old));
                }
            }
            Record::Past(past) => {
                if let Some(old) = self.history.remove(past.sequence) {
                    self.stop_resting(&old);
                }
            }
        }
    }

    fn stop_resting(&mut self, past: &Past) {
        if let Some(claim) = past.claim() {
            self.edit_rest(claim, Tree::remove);
        }
    }

    fn edit_rest(&mut self, claim: &Claim, edit: fn(&mut Tree, Block, Mark)) {
        self.edit_space(&claim.space, |space| {
            claim.blocks().for_each(|block| edit(&mut space.tree, block, Mark::Resting));
        });
    }

    /// A space exists while anything is in it.
    fn edit_space(&mut self, name: &Name, edit: impl FnOnce(&mut Space)) {
        let space = self.spaces.entry(name.clone()).or_default();
        edit(space);
        if space.is_empty() {
            self.spaces.remove(name);
        }
    }
}
