//! The one task that touches the store. It loads, then commits many requests at once or follows
//! the replica that does, and after any doubt loads again. It keeps its copy until it has another.

mod books;
mod clock;
mod commit;
mod desk;
mod feed;
mod follow;
mod heartbeat;
mod sessions;

use std::{sync::Arc, time::Duration};

use cadastre_runtime::{Backoff, Service, lease::Election};
use futures::FutureExt;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tracing::{error, info, warn};

pub use self::{
    books::{Books, Settings, random_id},
    desk::{Desk, Jobs, Staleness},
    feed::{Feed, Recent},
    heartbeat::{Beacon, Heartbeat},
    sessions::{Sessions, expired},
};
use crate::{
    metrics,
    store::{Kubernetes, Position, Role, Store, StoreError},
};

/// The most requests in one commit.
const GROUP: usize = 1024;
/// How soon an idle allocator sees that rests have ended or that its store was replaced.
const TICK: Duration = Duration::from_secs(1);
/// How long a leader that is stopping spends on leaving a sound store and a last heartbeat.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Keeper {
    pub desk: Arc<Desk>,
    pub jobs: Jobs,
    pub beacon: Beacon,
    pub service: Service,
}

/// Why a replica has stopped leading.
#[derive(PartialEq, Eq)]
enum Ending {
    Stopping,
    Deposed,
    /// It can neither load the store nor mend it. Another replica may have a better copy.
    Unable,
}

impl Keeper {
    /// Leads without an election: the store's lock allows only one process.
    pub async fn run_alone(mut self, mut store: impl Store) -> anyhow::Result<()> {
        take_over(&self.desk, &mut store, &self.beacon).await?;
        let mut backoff = Backoff::default();
        while self.lead(&mut store, || true).await != Ending::Stopping {
            if self.refusing(backoff.wait()).await.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Follows until it wins the Lease, and leads until it loses it.
    pub async fn run_elected(
        mut self,
        mut store: Kubernetes,
        election: &Election,
    ) -> anyhow::Result<()> {
        let desk = self.desk.clone();
        // A store that needs a person stops start-up; one that is merely unreachable does not.
        match self.refusing(copy(&desk, &mut store)).await {
            None => return Ok(()),
            Some(Err(problem)) if problem.needs_a_person() => return Err(problem.into()),
            Some(_) => {}
        }
        let mut pause = Duration::ZERO;
        loop {
            let leadership = tokio::select! {
                () = self.follow(&mut store) => return Ok(()),
                leadership = sleep(pause).then(|()| election.win()) => leadership,
            };
            let ending = tokio::select! {
                ending = self.lead(&mut store, leadership.checker()) => ending,
                () = leadership.lost() => Ending::Deposed,
            };
            desk.step_down().await;
            store.step_down();
            pause = Duration::ZERO;
            match ending {
                Ending::Deposed => {}
                Ending::Stopping => {
                    self.jobs.close();
                    leadership.resign().await;
                    return Ok(());
                }
                Ending::Unable => {
                    leadership.resign().await;
                    pause = desk.settings.limits.unknown_after;
                }
            }
        }
    }

    /// Runs `work` while refusing every job. `None` if the process is asked to stop first.
    async fn refusing<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        refusing(&self.desk, &mut self.jobs, &self.service, work).await
    }

    /// Returns when the process is asked to stop.
    async fn follow(&mut self, store: &mut Kubernetes) {
        let Self { desk, jobs, beacon, service } = self;
        let follow = async {
            loop {
                tokio::select! {
                    Err(problem) = follow::keep_up(desk, store) => info!(%problem, "loading the ledger again"),
                    () = follow::keep_time(desk, beacon) => {}
                }
                let reload = async {
                    let mut backoff = Backoff::default();
                    while let Err(problem) = copy(desk, store).await {
                        error!(%problem, "cannot load the ledger");
                        backoff.wait().await;
                    }
                };
                let mut reload = std::pin::pin!(reload);
                while tokio::select! {
                    () = &mut reload => false,
                    () = follow::keep_time(desk, beacon) => true,
                } {}
            }
        };
        refusing(desk, jobs, service, follow).await;
    }

    /// Loads the ledger, unless it already leads, and serves it. It ends only between commits.
    async fn lead(&mut self, store: &mut impl Store, allowed: impl Fn() -> bool) -> Ending {
        let Self { desk, jobs, beacon, service } = self;
        let (mut tick, mut backoff) = (interval(TICK), Backoff::default());
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            while !desk.is_leading().await {
                if !allowed() {
                    return Ending::Deposed;
                }
                let attempt = take_over(desk, store, beacon);
                match refusing(desk, jobs, service, attempt).await {
                    None => return Ending::Stopping,
                    Some(Ok(())) => backoff.reset(),
                    Some(Err(problem)) => {
                        error!(%problem, "cannot load the ledger");
                        if problem.needs_a_person() {
                            return Ending::Unable;
                        }
                        refusing(desk, jobs, service, backoff.wait()).await;
                    }
                }
            }
            let mut group = Vec::new();
            let outcome = tokio::select! {
                () = service.stopping() => {
                    timeout(FAREWELL, farewell(desk, store, beacon)).await.ok();
                    return Ending::Stopping;
                }
                _ = jobs.recv_many(&mut group, GROUP) => {
                    if !allowed() {
                        group.into_iter().for_each(|job| drop(job(Err(desk.not_leading()))));
                        return Ending::Deposed;
                    }
                    match commit::serve(desk, store, group).await {
                        Ok(()) if jobs.is_empty() => make_room(desk, store).await,
                        outcome => outcome,
                    }
                }
                _ = tick.tick() => tend(desk, store, beacon).await,
            };
            if let Err(problem) = outcome {
                metrics::STORE_FAILURES.with_label_values(&["write"]).inc();
                warn!(%problem, "loading the ledger again");
                desk.step_down().await;
            }
        }
    }
}

async fn refusing<T>(
    desk: &Desk,
    jobs: &mut Jobs,
    service: &Service,
    work: impl Future<Output = T>,
) -> Option<T> {
    let mut work = std::pin::pin!(service.until_stopped(work));
    loop {
        tokio::select! {
            outcome = &mut work => return outcome,
            Some(job) = jobs.recv() => drop(job(Err(desk.not_leading()))),
        }
    }
}

async fn load(desk: &Desk, store: &mut impl Store, role: Role) -> Result<Books, StoreError> {
    let (began, mut ledger) = (Instant::now(), desk.empty_ledger());
    let loaded = store.load(role, &mut ledger).await;
    match &loaded {
        Err(problem) if !problem.needs_a_person() => {}
        outcome => desk.set_store_unusable(outcome.is_err()),
    }
    let revision =
        loaded.inspect_err(|_| metrics::STORE_FAILURES.with_label_values(&["load"]).inc())?;
    let books = Books::new(ledger, Position { term: store.term(), revision }, false);
    let (claims, took) = (books.ledger.claim_count(), began.elapsed());
    info!(?role, epoch = books.epoch, revision, claims, ?took, "loaded the ledger");
    Ok(books)
}

/// Loads the ledger as a follower.
async fn copy(desk: &Desk, store: &mut impl Store) -> Result<(), StoreError> {
    let mut books = load(desk, store, Role::Follower).await?;
    let mut slot = desk.books.write().await;
    if books.revision == 0 && slot.as_ref().is_some_and(|old| old.revision > 0) {
        return Err(StoreError::Failed(
            "it is empty, and no leader has started a new ledger".into(),
        ));
    }
    slot.iter().filter_map(Books::heartbeat).for_each(|heartbeat| books.hear(&heartbeat));
    let _old = slot.replace(books);
    drop(slot);
    desk.store_checked();
    Ok(())
}

/// Loads the ledger as its writer, having first mended a damaged store from this replica's copy.
async fn take_over(desk: &Desk, store: &mut impl Store, beacon: &Beacon) -> Result<(), StoreError> {
    let mut books = match load(desk, store, Role::Writer).await {
        Err(damage @ StoreError::Damaged(_)) => {
            let Some(position) = desk.position().await else { return Err(damage) };
            let Some(missed) = store.missed_since(position).await? else { return Err(damage) };
            desk.books.write().await.as_mut().ok_or(StoreError::Moved)?.apply(missed);
            let slot = desk.books.read().await;
            let copy = slot.as_ref().ok_or(StoreError::Moved)?;
            // Another leader may have mended it meanwhile, and gone on.
            if beacon.read().is_some_and(|it| it.is_of(&copy.ledger) && it.revision > copy.revision)
            {
                return Err(damage);
            }
            error!(%damage, "writing the ledger again from memory");
            store.replace(copy.revision, &copy.ledger).await?;
            metrics::STORE_REPAIRS.inc();
            drop(slot);
            load(desk, store, Role::Writer).await?
        }
        loaded => loaded?,
    };
    books.ledger.advance(desk.clock.now());
    let mut slot = desk.books.write().await;
    books.resume(beacon.read(), slot.as_ref().filter(|earlier| earlier.revision > 0));
    let prepared = desk.settings.prepare(&mut books.ledger);
    prepared.map_err(|problem| StoreError::Unusable(problem.to_string()))?;
    let earlier = slot.replace(Books { leading: true, ..books });
    commit::finish(desk, store, slot, earlier.map(Box::new)).await.map(drop)
}

async fn make_room(desk: &Desk, store: &mut impl Store) -> Result<(), StoreError> {
    let books = desk.books.read().await;
    store.make_room(&books.as_ref().ok_or(StoreError::Moved)?.ledger).await
}

/// What a leader does once a second.
async fn tend(desk: &Desk, store: &mut impl Store, beacon: &Beacon) -> Result<(), StoreError> {
    let (step, now) = (desk.clock.tick(), desk.clock.now());
    let has_absences = desk.books.read().await.iter().any(|it| !it.absences(now).is_empty());
    if step.is_some() || has_absences {
        let mut slot = desk.books.write().await;
        let books = slot.as_mut().ok_or(StoreError::Moved)?;
        step.into_iter().for_each(|step| books.ledger.step(step));
        books.ledger.advance(now);
        books.note_absences();
        commit::finish(desk, store, slot, None).await?;
    }
    let slot = desk.books.read().await;
    let tended = store.tend(&slot.as_ref().ok_or(StoreError::Moved)?.ledger).await;
    drop(slot);
    let mut slot = desk.books.write().await;
    let books = slot.as_mut().ok_or(StoreError::Moved)?;
    books.ledger.advance(desk.clock.now());
    match tended {
        Ok(()) => {
            books.kept = Some((now, std::time::Instant::now()));
            books.heartbeat().into_iter().for_each(|heartbeat| beacon.publish(heartbeat));
            desk.store_checked();
        }
        // Nothing was promised to anyone, and the next write has to pass the fence anyway.
        Err(StoreError::Failed(cause)) => warn!(cause, "cannot check the store"),
        Err(problem) => return Err(problem),
    }
    Ok(())
}

/// This copy is about to go, and may be the last good one.
async fn farewell(desk: &Desk, store: &mut impl Store, beacon: &Beacon) -> Result<(), StoreError> {
    tend(desk, store, beacon).await?;
    let books = desk.books.read().await;
    store.scrub(&books.as_ref().ok_or(StoreError::Moved)?.ledger).await
}
