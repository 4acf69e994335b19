//! What has ended. Three things are read from it: the past, resting space, and who gets what back.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use crate::{Claim, Ended, Past, Time};

/// How much history a ledger keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Entries older than this go, once their blocks have rested.
    pub age: Duration,
    /// The oldest entries go when there are more than this.
    pub entries: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(7 * 24 * 3600), entries: 100_000 }
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    entries: BTreeMap<u64, Arc<Past>>,
    /// The entries whose blocks are marked as resting, by when that ends.
    resting: BTreeSet<(Time, u64)>,
    /// The latest departure for each hash of a [`namesake`].
    departures: HashMap<u64, u64>,
}

/// What a claim shares with the one that it succeeds: everything but the UID and the blocks.
fn namesake(claim: &Claim) -> impl Hash + Eq {
    (&claim.space, &claim.key.manager, &claim.key.purpose, &claim.owner)
}

fn namesake_hash(claim: &Claim) -> u64 {
    let mut hasher = DefaultHasher::new();
    namesake(claim).hash(&mut hasher);
    hasher.finish()
}

impl Past {
    pub(crate) fn claim(&self) -> Option<&Claim> {
        match &self.what {
            Ended::Claim { claim, .. } => Some(claim),
            Ended::Pool(_) => None,
        }
    }
}

impl History {
    /// Adds an entry, and returns the claim whose blocks now rest, if any.
    pub fn insert<'a>(&mut self, past: &'a Arc<Past>, now: Time) -> Option<&'a Claim> {
        self.entries.insert(past.sequence, past.clone());
        let Ended::Claim { claim, departed, rests_until } = &past.what else { return None };
        if *departed && !claim.owner.name.is_empty() {
            let latest = self.departures.entry(namesake_hash(claim)).or_default();
            *latest = past.sequence.max(*latest);
        }
        let rests = *rests_until > now.max(past.until);
        (rests && self.resting.insert((*rests_until, past.sequence))).then_some(claim)
    }

    /// Removes an entry, and returns it if its blocks were still resting.
    pub fn remove(&mut self, sequence: u64) -> Option<Arc<Past>> {
        let past = self.entries.remove(&sequence)?;
        let Ended::Claim { claim, rests_until, .. } = &past.what else { return None };
        let hash = namesake_hash(claim);
        if self.departures.get(&hash) == Some(&sequence) {
            self.departures.remove(&hash);
        }
        self.resting.remove(&(*rests_until, sequence)).then_some(past)
    }

    /// Ends one rest that is over.
    pub fn wake(&mut self, now: Time) -> Option<Arc<Past>> {
        self.resting.first().filter(|(until, _)| *until <= now)?;
        let (_, sequence) = self.resting.pop_first()?;
        self.entries.get(&sequence).cloned()
    }

    /// The oldest entry, if it is due to go.
    pub fn expired(&self, retention: Retention, now: Time) -> Option<&Arc<Past>> {
        let oldest = self.entries.values().next()?;
        let rests = matches!(oldest.what, Ended::Claim { rests_until, .. } if rests_until > now);
        let stale = oldest.until < now - retention.age && !rests;
        (stale || self.entries.len() > retention.entries).then_some(oldest)
    }

    pub fn next_sequence(&self) -> u64 {
        self.entries.keys().next_back().map_or(0, |last| last + 1)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Arc<Past>> {
        self.entries.values()
    }

    /// What rests, and until when.
    pub fn resting(&self) -> impl Iterator<Item = (Time, &Claim)> {
        self.resting.iter().filter_map(|(until, it)| Some((*until, self.entries.get(it)?.claim()?)))
    }

    /// What the last departed owner with this claim's kind, namespace and name held.
    pub fn predecessor(&self, claim: &Claim) -> Option<&Claim> {
        let past = self.entries.get(self.departures.get(&namesake_hash(claim))?)?;
        past.claim().filter(|departed| namesake(departed) == namesake(claim))
    }
}
