//! The engine: it takes in events, gives owners their turns, and paces their calls.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use cadastre_ledger::{AddressSet, Adoption, Block, Claim, Pool, PoolKey};

use crate::{
    ApiFailure, Call, Controller, Delegated, Delegations, Ending, Event, Fact, Finding, Key,
    Object, Outcome, Refusal, Reply, Role, Settings, Step, WorkQueue,
    audit::Use,
    cache::Cache,
    confirm::{self, Confirmer},
    creates::Creates,
    queue::backoff,
    session::{Notice, Session},
    turn::{Action, Facts, Turn},
};

/// The most ordinary turns at a time. It bounds the size of a batch of grants.
pub const MAX_TURNS: usize = 300;
/// The most calls to the API server at a time: as many as kube-controller-manager has workers.
const MAX_CALLS: usize = 30;
/// A commit can cost the API server more than a write to an owner. So allocations gather until the
/// backlog of calls is down to this, which keeps the API server busy during the next commit.
const LOW_WATER: usize = 2 * MAX_CALLS;
/// How long the watch has to show a write of ours before the owner is read instead.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);
/// How often a pool that the allocator refused is offered again.
const REFUSED_POLL: Duration = Duration::from_secs(15);

/// The reason of an [`Engine::obstacle`]: the allocator does not take the pool.
pub const REFUSED: &str = "Refused";
/// The other: the pool is a delegated one, and has no addresses.
pub const NOTHING_DELEGATED: &str = "NothingDelegated";

/// Who waits for a write to the ledger.
enum Tag {
    Turn(Key),
    /// The declaration of this version of the controller's pools.
    Pools(u64),
    Nobody,
}

/// Why a key has no turn before its timer.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    /// The cache does not show our last write yet.
    Watch,
    /// Its grant was withdrawn, which must not repeat hotly.
    Backoff,
}

/// Who counts as holding addresses from a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holders {
    /// Those that carry or have claimed any of these.
    Within(AddressSet),
    /// Those that have this name, in any namespace.
    Named(String),
}

impl Holders {
    /// Whether the owner at `key`, with these blocks, is one.
    pub fn include(&self, key: &Key, mut blocks: impl Iterator<Item = Block>) -> bool {
        match self {
            Self::Within(extent) => blocks.any(|block| extent.overlaps(block)),
            Self::Named(name) => key.name == *name,
        }
    }
}

/// One controller's claims, for as long as it leads. Times count from any fixed moment, monotonically.
///
/// Hand it each [`Event`], and then [`poll`](Engine::poll) until there is no [`Step`] left. Poll again
/// no later than [`Engine::next_at`].
pub struct Engine<C: Controller> {
    cache: Cache<C>,
    session: Session<Tag>,
    confirmer: Confirmer,
    creates: Option<Creates>,
    queue: WorkQueue<Key>,
    turns: HashMap<Key, Box<Turn<C>>>,
    /// The turns that can go on, and those that wait for room to call the API server.
    resumable: VecDeque<Key>,
    backlog: VecDeque<Key>,
    calls: usize,
    /// The owners that lack addresses.
    waiting: BTreeSet<Key>,
    /// Whether the event in hand has made room for them.
    has_freed: bool,
    /// Those about which the cache may be wrong.
    suspects: HashSet<Key>,
    /// What the watch last showed of each owner about which a live read has known better.
    overruled: BTreeMap<Key, Option<Arc<Object<C::Owner>>>>,
    holds: HashMap<Key, Hold>,
    /// How many grants in a row each has had withdrawn.
    withdrawals: HashMap<Key, u32>,
    is_intact: bool,
    /// Whether a session has adopted, and has told the allocator so.
    is_open: bool,
    /// The list that the session is adopting.
    first_list: Option<Vec<Adoption>>,
    /// The version of the controller's pools, and the last that this session has declared.
    pools: (u64, Option<u64>),
    offer_pools_at: Option<Duration>,
    delegated: Delegated,
    now: Duration,
    steps: VecDeque<Step<C>>,
}

impl<C: Controller> Engine<C> {
    /// One that has seen nothing. Tell it of every owner, and then that it is [`Event::Intact`].
    pub fn new(controller: Arc<C>, settings: Settings) -> Self {
        let creates = match settings.role {
            Role::Creator { write_grace } if !settings.observe => Some(Creates::new(write_grace)),
            _ => None,
        };
        Self {
            session: Session::new(settings.observe),
            cache: Cache::new(controller, settings),
            confirmer: Confirmer::default(),
            creates,
            queue: WorkQueue::default(),
            turns: HashMap::new(),
            resumable: VecDeque::new(),
            backlog: VecDeque::new(),
            calls: 0,
            waiting: BTreeSet::new(),
            has_freed: false,
            suspects: HashSet::new(),
            overruled: BTreeMap::new(),
            holds: HashMap::new(),
            withdrawals: HashMap::new(),
            is_intact: false,
            is_open: false,
            first_list: None,
            pools: (0, None),
            offer_pools_at: None,
            delegated: Delegated::default(),
            now: Duration::ZERO,
            steps: VecDeque::new(),
        }
    }

    /// Takes in an event.
    pub fn handle(&mut self, now: Duration, event: Event<C>) {
        self.now = now;
        let session = self.session.current();
        match event {
            Event::Owner(key, owner) => self.watched(key, owner),
            Event::InUse(old, new) => self.cache.set_in_use(&old, &new),
            Event::Requeue(key) if self.matters(&key) => self.wake(key),
            Event::RequeueWaiting => self.wake_waiting(),
            Event::RequeueAll => self.wake_all(),
            Event::Intact(is_intact) if is_intact != self.is_intact => self.set_intact(is_intact),
            Event::Behind(behind) => self.confirmer.set_behind(now, behind),
            Event::Answered(of, reply) if Some(of) == session => self.answered(reply),
            Event::SessionEnded(of, ending) if Some(of) == session => self.close(ending),
            Event::Listed(of, list) if Some(of) == session => self.listed(list),
            Event::Swept(claims, owners) => self.swept(&claims, &owners),
            Event::Read(key, result) => self.read(key, result),
            Event::Written(key, result) => self.written(key, result),
            Event::Requeue(_)
            | Event::Intact(_)
            | Event::Answered(..)
            | Event::SessionEnded(..)
            | Event::Listed(..) => {}
        }
        while let Some(notice) = self.session.notice() {
            self.noticed(notice);
        }
        if std::mem::take(&mut self.has_freed) {
            self.wake_waiting();
        }
    }

    /// The next thing to do now.
    pub fn poll(&mut self, now: Duration) -> Option<Step<C>> {
        self.now = now;
        if self.steps.is_empty() {
            // A list leaves room for a step of each owner.
            self.steps.shrink_to(MAX_TURNS);
        }
        while self.steps.is_empty() {
            let has_room = self.calls < MAX_CALLS;
            if let Some(key) =
                self.backlog.pop_front_if(|_| has_room).or_else(|| self.resumable.pop_front())
            {
                self.advance(key);
            } else if let Some((key, waited)) = self.queue.start(now, MAX_TURNS) {
                self.begin(key, waited);
            } else if !self.poll_session() {
                break;
            }
        }
        self.steps.pop_front()
    }

    /// When there may be a step though nothing has happened.
    pub fn next_at(&self) -> Option<Duration> {
        let session = [self.session.reopens_at(), self.confirmer.next_at(), self.offer_pools_at];
        session
            .into_iter()
            .filter(|_| self.is_intact)
            .chain([self.queue.next_timer()])
            .flatten()
            .min()
    }

    /// Its work queue, for metrics.
    pub fn queue(&mut self) -> &mut WorkQueue<Key> {
        &mut self.queue
    }

    /// Whether it has a session in which it grants and releases.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether this session has put the pools before the ledger as the controller has them now.
    pub fn has_declared_pools(&self) -> bool {
        self.pools.1 == Some(self.pools.0)
            && *self.cache.controller.pools() == *self.cache.own_pools()
    }

    /// The pools that the ledger does not have as they were declared, and why.
    pub fn refused_pools(&self) -> &BTreeMap<PoolKey, Refusal> {
        self.session.refused_pools()
    }

    /// Why one of its pools hands out nothing, if that is up to the ledger.
    pub fn obstacle(&self, key: &PoolKey) -> Option<Finding> {
        let pool = self.cache.own_pools().iter().find(|it| it.key == *key);
        if let Some(refusal) = self.refused_pools().get(key) {
            let is_given =
                |pool: &Pool| !pool.extent().intersection(&self.delegated.addresses).is_empty();
            let hint = pool.filter(|it| !it.delegated && is_given(it)).map(|_| {
                format!("; it is delegated to {}, so make the pool a delegated one", key.manager)
            });
            return Some(Finding::new(REFUSED, format!("{refusal}{}", hint.unwrap_or_default())));
        }
        let pool = pool.filter(|it| it.delegated)?;
        let is_outside = || pool.extent_given(&self.delegated.addresses).is_empty();
        let outside = || {
            format!(
                "nothing that is delegated to {} is in the ranges of pool {}",
                key.manager, key.name
            )
        };
        let note = self.delegated.lack.clone().or_else(|| is_outside().then(outside))?;
        Some(Finding::new(NOTHING_DELEGATED, note))
    }

    /// The first [`Engine::obstacle`], if it has pools to draw from and each has one.
    pub fn obstacle_to_all(&self) -> Option<Finding> {
        let drawing = self.cache.own_pools().iter().filter(|pool| !pool.reserved);
        drawing.map(|pool| self.obstacle(&pool.key)).collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// The addresses of a pool that are passed over, as something in the cluster uses them.
    pub fn passed_over(&self, pool: &PoolKey) -> AddressSet {
        let pool = self.cache.own_pools().iter().find(|it| it.key == *pool);
        pool.map(|pool| self.cache.in_use_within(pool)).unwrap_or_default()
    }

    /// The manager's claims: exact while a session is open.
    pub fn claims(&self) -> Vec<Arc<Claim>> {
        self.session.records().claims().cloned().collect()
    }

    /// How many owners carry, or have claimed, addresses from a pool.
    pub fn count(&self, holders: &Holders) -> usize {
        let mut keys: BTreeSet<Key> = match holders {
            Holders::Within(all) => {
                self.cache.carrying(all.blocks()).into_iter().cloned().collect()
            }
            Holders::Named(name) => {
                self.cache.owners().filter(|it| it.0.name == *name).map(|it| it.0.clone()).collect()
            }
        };
        let claims = self.session.records().claims().map(|it| (Key::from(&it.owner), it));
        keys.extend(claims.filter(|(key, it)| holders.include(key, it.blocks())).map(|it| it.0));
        keys.len()
    }
}

/// Whom an event concerns.
impl<C: Controller> Engine<C> {
    fn claims_of(&self, key: &Key) -> &[Arc<Claim>] {
        self.session.records().claims_of(&self.cache.settings.owner(key))
    }

    fn matters(&self, key: &Key) -> bool {
        let may_be_created = matches!(self.cache.settings.role, Role::Creator { .. });
        self.cache.owner(key).map_or(may_be_created, |it| self.cache.controller.concerns(it))
            || !self.claims_of(key).is_empty()
    }

    fn is_recorded(&self, key: &Key, owner: &Object<C::Owner>) -> bool {
        let fact = self.cache.fact(key, owner);
        fact.blocks.is_empty() || self.session.records().has(&fact)
    }

    fn wake(&mut self, key: Key) {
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

    fn wake_waiting(&mut self) {
        self.waiting.clone().into_iter().for_each(|key| self.wake(key));
    }

    fn wake_all(&mut self) {
        let mut keys = self.waiting.clone();
        let concerned = self.cache.owners().filter(|(_, it)| self.cache.controller.concerns(it));
        keys.extend(concerned.map(|(key, _)| key.clone()));
        keys.extend(self.session.records().claims().map(|claim| Key::from(&claim.owner)));
        keys.into_iter().for_each(|key| self.wake(key));
    }

    fn set_intact(&mut self, is_intact: bool) {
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

    fn watched(&mut self, key: Key, owner: Option<Arc<Object<C::Owner>>>) {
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
    fn set_owner(&mut self, key: &Key, new: Option<Arc<Object<C::Owner>>>) -> bool {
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
    fn swept(&mut self, claims: &[Arc<Claim>], owners: &[Object<C::Owner>]) {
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

/// Turns.
impl<C: Controller> Engine<C> {
    fn begin(&mut self, key: Key, waited: Duration) {
        self.queue.clear_timer(&key);
        let must_read = (self.holds.remove(&key) == Some(Hold::Watch)) | self.suspects.remove(&key);
        let owner = self.cache.owner(&key).cloned();
        let mut turn = Turn::new(key.clone(), owner, must_read, self.now, waited);
        turn.is_waiting = self.waiting.contains(&key);
        self.turns.insert(key.clone(), Box::new(turn));
        self.advance(key);
    }

    fn advance(&mut self, key: Key) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        let create_may_land = self.creates.as_ref().and_then(|it| it.may_land(&key, self.now));
        let (cache, session, is_open) = (&self.cache, &self.session, self.is_open);
        let facts = Facts { cache, session, is_open, create_may_land };
        // Safety rule 11.
        let action = catch_unwind(AssertUnwindSafe(|| turn.decide(&facts))).unwrap_or_else(|_| {
            turn.end(Outcome::Panicked);
            Action::Finish
        });
        if turn.is_waiting != self.waiting.contains(&key) {
            self.cache.changes += 1;
            if !self.waiting.remove(&key) {
                self.waiting.insert(key.clone());
            }
        }
        if let Action::Read | Action::Fence(_) | Action::Write(_) | Action::Publish(..) = action {
            // It is planned again when there is room, as the watches move on meanwhile.
            if self.calls >= MAX_CALLS {
                return self.backlog.push_back(key);
            }
            self.calls += 1;
        }
        turn.take(&action, || self.session.records().claims_of(&self.cache.settings.owner(&key)));
        let owner = turn.report.owner.clone();
        match action {
            Action::Adopt(adoption) => self.session.adopt(adoption, Tag::Turn(key)),
            Action::Release(release) => self.session.release(release, Tag::Turn(key)),
            Action::Allocate(mut allocations) => {
                self.cache.set_asking(&key, allocations.first().map_or(&[], |it| &it.pools));
                // One that is queued is brought up to date before it is sent.
                if !self.session.has_unsent_pools() {
                    self.declare_pools();
                }
                let wisher = owner.filter(|_| self.cache.names_an_address(&key));
                let rank = wisher.map_or(i64::MAX, |it| it.meta.creation_timestamp.as_second());
                let request = allocations.pop();
                allocations.into_iter().for_each(|it| self.session.allocate(it, rank, Tag::Nobody));
                if let Some(request) = request {
                    self.session.allocate(request, rank, Tag::Turn(key));
                }
            }
            Action::Read => self.steps.push_back(Step::Read(key)),
            Action::Fence(release) => {
                self.steps.extend(owner.map(|owner| Step::Fence(key, owner, release.blocks)));
            }
            Action::Write(write) | Action::Publish(write, _) => {
                self.steps.push_back(Step::Write(key, owner, write));
            }
            Action::Finish => self.finish(key),
        }
    }

    fn read(
        &mut self,
        key: Key,
        result: Result<(Option<Object<C::Owner>>, C::Related), ApiFailure>,
    ) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        self.calls -= 1;
        let result = result.map(|(owner, related)| (owner.map(Arc::new), related));
        let is_newest = self.is_intact && !turn.is_overtaken && !turn.is_over();
        let newest = result.as_ref().ok().filter(|_| is_newest).map(|(owner, _)| owner.clone());
        turn.read(result);
        // The watch may have missed it for good.
        if let Some(owner) = newest {
            let shown = self.cache.owner(&key).cloned();
            if self.set_owner(&key, owner) {
                self.overruled.entry(key.clone()).or_insert(shown);
            }
        }
        self.resumable.push_back(key);
    }

    fn written(&mut self, key: Key, result: Result<(), ApiFailure>) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        self.calls -= 1;
        if let (Some(creates), None, Err(ApiFailure::Unknown(_))) =
            (&mut self.creates, &turn.report.owner, &result)
        {
            creates.unanswered(&key, self.now);
        }
        turn.written(result, &self.cache.settings.kind);
        self.resumable.push_back(key);
    }

    fn finish(&mut self, key: Key) {
        let Some(turn) = self.turns.remove(&key) else { return };
        let is_unseen = turn.has_written && !turn.is_overtaken;
        if turn.still_must_read() {
            self.suspects.insert(key.clone());
        }
        if self.is_open && !turn.has_asked {
            self.cache.set_asking(&key, &[]);
        }
        let report = turn.into_report(self.now);
        let mut hold = is_unseen.then_some((Hold::Watch, WATCH_PATIENCE));
        if !report.withdrawn.is_empty() {
            let withdrawals = self.withdrawals.entry(key.clone()).or_default();
            hold = Some((Hold::Backoff, backoff(*withdrawals)));
            *withdrawals = withdrawals.saturating_add(1);
        } else if !self.waiting.contains(&key) {
            self.withdrawals.remove(&key);
        }
        let (failed, recheck) = match report.outcome {
            Outcome::Done => (false, None),
            Outcome::Waiting(delay) => (false, Some(delay)),
            _ => (true, None),
        };
        let delay = self.queue.finish(&key, failed).or(recheck);
        if let Some((hold, delay)) = hold {
            self.queue.remove(&key);
            self.queue.add_at(key.clone(), self.now + delay);
            self.holds.insert(key, hold);
        } else if let Some(delay) = delay {
            self.queue.add_at(key, self.now + delay);
        }
        self.steps.push_back(Step::Report(report));
    }
}

/// The session.
impl<C: Controller> Engine<C> {
    /// Says whether anything happened.
    fn poll_session(&mut self) -> bool {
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

    fn declare_pools(&mut self) {
        self.pools.0 += u64::from(self.cache.refresh_pools());
        if self.session.current().is_some() && std::mem::take(&mut self.cache.pools_are_stale) {
            self.session.declare(self.cache.pools(), Tag::Pools(self.pools.0));
        }
    }

    fn noticed(&mut self, notice: Notice<Tag>) {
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

    fn claim_changed(&mut self, old: Option<Arc<Claim>>, new: Option<Arc<Claim>>) {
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

    fn answered(&mut self, reply: Reply) {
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

    fn set_delegations(&mut self, delegations: &Delegations) {
        let Settings { manager, space, .. } = &self.cache.settings;
        let delegated = self.delegated.updated(delegations, manager, space);
        if delegated != self.delegated {
            let has_changed = !delegated.addresses.is_empty();
            self.delegated = delegated.clone();
            self.steps.push_back(Step::Delegated(delegated));
            // Adoptions may have been refused for want of a parent.
            if has_changed {
                self.wake_all();
            }
        }
    }

    fn listed(&mut self, list: Option<Vec<Object<C::Owner>>>) {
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

    fn close(&mut self, ending: Ending) {
        self.session.close(self.now, ending);
        self.confirmer.closed();
        (self.first_list, self.pools.1, self.cache.pools_are_stale) = (None, None, true);
        self.set_open(false);
        self.steps.retain(|step| !matches!(step, Step::Call(..) | Step::List(_)));
        self.steps.push_back(Step::SessionClosed);
        self.steps.extend(self.session.is_superseded().then_some(Step::Superseded));
    }

    /// What a turn has read or been promised holds only within one session.
    fn set_open(&mut self, is_open: bool) {
        if std::mem::replace(&mut self.is_open, is_open) != is_open {
            let keys: BTreeSet<Key> = self.turns.keys().cloned().collect();
            self.turns.values_mut().for_each(|turn| turn.end(Outcome::Done));
            keys.into_iter().for_each(|key| self.queue.add(key, self.now));
        }
    }
}
