//! The life of a session: open it, adopt, serve writes in batches, and on any doubt start again.
//! This is safety rule 3.

mod records;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use cadastre_ledger::{Allocation, Claim, ClaimKey, Pool, PoolKey};

pub use self::records::Records;
use self::writes::{Batch, Writes};
use crate::{Call, Ending, Fact, Held, Opened, Refusal, Release, Reply};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One manager's sessions with the allocator, one after another. Each write carries a tag `T`, which
/// comes back with its result. One call is in flight at a time.
pub struct Session<T, R = Refusal> {
    observe: bool,
    phase: Phase,
    number: u64,
    began: Duration,
    pause: Duration,
    /// The newest state of the ledger that was acknowledged to us.
    acknowledged: Opened,
    records: Records,
    /// The records from before a session that has yet to adopt them. Some claims may be on their way
    /// to an object.
    earlier: Option<Records>,
    pools: Vec<Pool>,
    refused: BTreeMap<PoolKey, R>,
    writes: Writes<T>,
    sent: Option<Sent<T>>,
    notices: VecDeque<Notice<T, R>>,
}

enum Phase {
    Closed { until: Duration },
    Opening,
    Loading { is_loaded: bool, in_use: Option<Vec<Fact>> },
    Adopting { is_declared: bool, facts: VecDeque<Vec<Fact>> },
    Open,
    Superseded,
}

/// The call that is in flight.
enum Sent<T> {
    Question,
    Pools { delete: Vec<PoolKey>, put: Vec<PoolKey>, tags: Vec<T> },
    Claims(Vec<(ClaimKey, Option<T>)>),
}

/// What a [`Session`] has to tell.
#[derive(Debug)]
pub enum Notice<T, R = Refusal> {
    /// Send this, and hand back the reply.
    Call(Call),
    /// All earlier sessions are fenced: list what is in use, consistently, for [`Session::listed`].
    List,
    /// Commits that were acknowledged are gone.
    LedgerLost,
    /// All is adopted, and writes are taken.
    Open,
    /// The pools have been declared for these, and whether that changed a pool or a refusal.
    Declared(Vec<T>, bool),
    /// A claim has changed from the first to the second.
    Changed(Option<Arc<Claim>>, Option<Arc<Claim>>),
    /// The result of a write.
    Written(T, Result<Option<Held>, R>),
    /// The allocator refused to record what a session started from.
    Refused(ClaimKey, R),
    /// The session ended before this write was answered.
    Dropped(T),
}

impl<T, R: PartialEq> Session<T, R> {
    /// One that has yet to open. An observer has no grants of its own, and is never superseded.
    pub fn new(observe: bool) -> Self {
        Self {
            observe,
            phase: Phase::Closed { until: Duration::ZERO },
            number: 0,
            began: Duration::ZERO,
            pause: FIRST_PAUSE,
            acknowledged: Opened::default(),
            records: Records::default(),
            earlier: None,
            pools: Vec::new(),
            refused: BTreeMap::new(),
            writes: Writes::default(),
            sent: None,
            notices: VecDeque::new(),
        }
    }

    /// Whether writes are taken.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Whether another process has taken over for good.
    pub fn is_superseded(&self) -> bool {
        matches!(self.phase, Phase::Superseded)
    }

    /// Which session is open or opening, if any is. What is meant for another must not be handed in.
    pub fn current(&self) -> Option<u64> {
        (!matches!(self.phase, Phase::Closed { .. } | Phase::Superseded)).then_some(self.number)
    }

    /// When to poll again, so that it opens another.
    pub fn reopens_at(&self) -> Option<Duration> {
        if let Phase::Closed { until } = self.phase { Some(until) } else { None }
    }

    /// The manager's pools and claims. Until a session is open, they are as the last one left them.
    pub fn records(&self) -> &Records {
        self.earlier.as_ref().unwrap_or(&self.records)
    }

    /// The pools that the ledger does not have as they were last declared, and why.
    pub fn refused_pools(&self) -> &BTreeMap<PoolKey, R> {
        &self.refused
    }

    /// Makes `pools` all of the manager's pools, in this session and every later one.
    pub fn declare(&mut self, pools: Vec<Pool>, tag: T) {
        self.pools = pools;
        self.writes.declare(tag);
    }

    /// Whether a declaration waits for its call.
    pub fn has_unsent_pools(&self) -> bool {
        self.writes.has_declaration()
    }

    /// Records that an owner is using blocks, before any allocation that is asked for later.
    pub fn adopt(&mut self, adoption: Fact, tag: T) {
        self.writes.adopt(adoption, tag);
    }

    /// Frees blocks.
    pub fn release(&mut self, release: Release, tag: T) {
        self.writes.release(release, tag);
    }

    /// Makes a claim hold what is wanted. Within a batch, the lowest `rank` is served first.
    pub fn allocate(&mut self, allocation: Allocation, rank: i64, tag: T) {
        self.writes.allocate(allocation, rank, tag);
    }

    /// Drops the unsent releases and allocations that nobody waits for.
    pub fn retain(&mut self, is_awaited: impl Fn(&T) -> bool) {
        self.writes.retain(is_awaited);
    }

    /// Takes the next notice, without starting a call.
    pub fn notice(&mut self) -> Option<Notice<T, R>> {
        self.notices.pop_front()
    }

    /// Takes the next notice, and starts a call if it is time for one.
    pub fn poll(&mut self, now: Duration, may_allocate: bool) -> Option<Notice<T, R>> {
        while self.notices.is_empty() && self.sent.is_none() {
            match &mut self.phase {
                Phase::Closed { until } if *until <= now => {
                    (self.phase, self.began) = (Phase::Opening, now);
                    self.number += 1;
                    self.send(Sent::Question, Call::Open);
                }
                Phase::Loading { is_loaded: true, in_use: Some(in_use) } => {
                    let earlier = self.earlier.iter().filter(|_| !self.observe);
                    let earlier =
                        earlier.flat_map(Records::claims).flat_map(|it| Fact::restoring(it));
                    let facts = [earlier.collect(), std::mem::take(in_use)].into();
                    self.phase = Phase::Adopting { is_declared: false, facts };
                }
                Phase::Adopting { is_declared: is_declared @ false, .. } => {
                    *is_declared = true;
                    self.send_pools(Vec::new());
                }
                Phase::Adopting { facts, .. } => match facts.pop_front() {
                    Some(facts) => self.adopt_missing(facts),
                    None => {
                        (self.phase, self.earlier) = (Phase::Open, None);
                        self.notices.push_back(Notice::Open);
                    }
                },
                Phase::Open => {
                    let batch = self.writes.next_batch(may_allocate)?;
                    self.send_batch(batch);
                }
                _ => break,
            }
        }
        self.notice()
    }

    /// Takes in all that is in use, from the list that [`Notice::List`] asked for.
    pub fn listed(&mut self, list: Vec<Fact>) {
        if let Phase::Loading { in_use, .. } = &mut self.phase {
            *in_use = Some(list);
        }
    }

    /// Takes in the reply to the call that is in flight.
    pub fn answered(&mut self, reply: Reply<R>) {
        match (self.sent.take(), reply) {
            (Some(Sent::Question), Reply::Opened(opened)) => self.opened(opened),
            (Some(Sent::Question), Reply::Loaded(claims, pools, _)) => {
                let old = self.records.replace(claims, pools);
                self.earlier.get_or_insert(old);
                if let Phase::Loading { is_loaded, .. } = &mut self.phase {
                    *is_loaded = true;
                }
            }
            (Some(Sent::Pools { delete, put, tags }), Reply::Declared(revision, results)) => {
                self.acknowledged.revision = self.acknowledged.revision.max(revision);
                self.declared(&delete, put.into_iter().zip(results), tags);
            }
            (Some(Sent::Claims(items)), Reply::Written(revision, results)) => {
                self.acknowledged.revision = self.acknowledged.revision.max(revision);
                items.into_iter().zip(results).for_each(|(item, it)| self.written(item, it));
            }
            (sent, _) => self.sent = sent,
        }
    }

    /// Ends the session. The next one fences any write of this one that is still on its way.
    pub fn close(&mut self, now: Duration, ending: Ending) {
        // The client paces its own search for a leader.
        let is_new = ending == Ending::NoLeader || now.saturating_sub(self.began) > LONGEST_PAUSE;
        self.pause = if is_new { FIRST_PAUSE } else { LONGEST_PAUSE.min(self.pause * 2) };
        self.phase = match ending {
            Ending::Superseded if !self.observe => Phase::Superseded,
            _ => Phase::Closed { until: now + self.pause },
        };
        let mut tags = match self.sent.take() {
            Some(Sent::Pools { tags, .. }) => tags,
            Some(Sent::Claims(items)) => items.into_iter().filter_map(|(_, tag)| tag).collect(),
            _ => Vec::new(),
        };
        tags.extend(std::mem::take(&mut self.writes).into_tags());
        self.notices.retain(|it| !matches!(it, Notice::Call(_) | Notice::List | Notice::Open));
        self.notices.extend(tags.into_iter().map(Notice::Dropped));
    }

    fn send(&mut self, sent: Sent<T>, call: Call) {
        self.sent = Some(sent);
        self.notices.push_back(Notice::Call(call));
    }

    fn opened(&mut self, opened: Opened) {
        let Opened { ledger_id, epoch, revision, .. } = &self.acknowledged;
        let is_replaced = !ledger_id.is_empty() && *ledger_id != opened.ledger_id;
        if is_replaced || *epoch != opened.epoch && opened.loaded_revision < *revision {
            self.notices.push_back(Notice::LedgerLost);
        }
        self.acknowledged = opened;
        self.phase = Phase::Loading { is_loaded: false, in_use: None };
        self.notices.push_back(Notice::List);
        self.send(Sent::Question, Call::Load);
    }

    fn adopt_missing(&mut self, mut facts: Vec<Fact>) {
        facts.retain(|fact| !self.records.has(fact));
        // A claim is in one space, so an owner that is now seen in another takes its claim along.
        let has_moved =
            |it: &&Fact| self.records.claim(&it.key).is_some_and(|old| old.space != it.space);
        let moved: Vec<ClaimKey> =
            facts.iter().filter(has_moved).map(|it| it.key.clone()).collect();
        let untagged = |key: &ClaimKey| (key.clone(), None);
        if !moved.is_empty() {
            let sent = Sent::Claims(moved.iter().map(untagged).collect());
            let releases = moved.into_iter().map(|key| Release { key, blocks: Vec::new() });
            self.send(sent, Call::Release(releases.collect()));
            if let Phase::Adopting { facts: rest, .. } = &mut self.phase {
                rest.push_front(facts);
            }
        } else if !facts.is_empty() {
            let sent = Sent::Claims(facts.iter().map(|it| untagged(&it.key)).collect());
            self.send(sent, Call::Adopt(facts));
        }
    }

    fn send_batch(&mut self, batch: Batch<T>) {
        fn split<I, T>(items: Vec<(I, T)>, key: fn(&I) -> &ClaimKey) -> (Sent<T>, Vec<I>) {
            let (sent, items) =
                items.into_iter().map(|(it, tag)| ((key(&it).clone(), Some(tag)), it)).unzip();
            (Sent::Claims(sent), items)
        }
        match batch {
            Batch::Declare(tags) => self.send_pools(tags),
            Batch::Adopt(items) => {
                let (sent, items) = split(items, |it| &it.key);
                self.send(sent, Call::Adopt(items));
            }
            Batch::Release(items) => {
                let (sent, items) = split(items, |it| &it.key);
                self.send(sent, Call::Release(items));
            }
            Batch::Allocate(items) => {
                let (sent, items) = split(items, |it| &it.key);
                self.send(sent, Call::Allocate(items));
            }
        }
    }

    /// Only differences are sent.
    fn send_pools(&mut self, tags: Vec<T>) {
        let known = &self.records.pools;
        let wanted: BTreeSet<&PoolKey> = self.pools.iter().map(|pool| &pool.key).collect();
        let delete: Vec<_> = known.keys().filter(|key| !wanted.contains(key)).cloned().collect();
        let differs = |pool: &&Pool| !known.get(&pool.key).is_some_and(|old| old.same_as(pool));
        let put: Vec<Pool> = self.pools.iter().filter(differs).cloned().collect();
        if delete.is_empty() && put.is_empty() {
            return self.declared(&[], [], tags);
        }
        let keys = put.iter().map(|pool| pool.key.clone()).collect();
        self.send(
            Sent::Pools { delete: delete.clone(), put: keys, tags },
            Call::Declare { delete, put },
        );
    }

    fn declared(
        &mut self,
        deleted: &[PoolKey],
        put: impl IntoIterator<Item = (PoolKey, Result<Pool, R>)>,
        tags: Vec<T>,
    ) {
        let (mut has_changed, mut refused) = (!deleted.is_empty(), BTreeMap::new());
        deleted.iter().for_each(|key| drop(self.records.pools.remove(key)));
        for (key, result) in put {
            has_changed |= result.is_ok();
            match result {
                Ok(pool) => drop(self.records.pools.insert(key, pool)),
                Err(refusal) => drop(refused.insert(key, refusal)),
            }
        }
        has_changed |= refused != self.refused;
        self.refused = refused;
        self.notices.push_back(Notice::Declared(tags, has_changed));
    }

    fn written(&mut self, (key, tag): (ClaimKey, Option<T>), result: Result<Option<Held>, R>) {
        if let Ok(left) = &result {
            let new = left.as_ref().map(|held| held.claim.clone());
            let old = self.records.set(&key, new.clone());
            if old != new {
                self.notices.push_back(Notice::Changed(old, new));
            }
        }
        match (tag, result) {
            (Some(tag), result) => self.notices.push_back(Notice::Written(tag, result)),
            (None, Ok(_)) => {}
            (None, Err(refusal)) => {
                // It must not be tried again and again.
                if let Phase::Adopting { facts, .. } = &mut self.phase {
                    facts.iter_mut().take(1).for_each(|facts| facts.retain(|it| it.key != key));
                }
                self.notices.push_back(Notice::Refused(key, refusal));
            }
        }
    }
}
