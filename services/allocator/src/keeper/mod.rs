//! The one task that touches the store. It loads, then commits many requests at once or follows
//! the replica that does, and after any doubt loads again.

mod books;
mod desk;
mod feed;
mod sessions;

use std::{convert::Infallible, sync::Arc, time::Duration};

use cadastre_api::{Refusal, v1::Reason};
use cadastre_ledger::Time;
use cadastre_runtime::{Backoff, Condition, Service, lease::Election};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tracing::{error, info, warn};

pub use self::{
    books::{Books, Settings, random_id},
    desk::{Desk, Jobs},
    feed::{Feed, Recent},
    sessions::{Sessions, expired},
};
use crate::{
    metrics,
    store::{Commit, Kubernetes, Role, Store, StoreError},
};

/// The most requests in one commit.
const GROUP: usize = 1024;
/// How soon an idle allocator sees that rests have ended or that its store was replaced.
const TICK: Duration = Duration::from_secs(1);

pub struct Keeper {
    pub desk: Arc<Desk>,
    pub jobs: Jobs,
    pub ready: Condition,
    pub service: Service,
}

impl Keeper {
    /// Leads without an election: the store's lock allows only one process.
    pub async fn run_alone(mut self, mut store: impl Store) -> anyhow::Result<()> {
        let books = load(&self.desk, &mut store, Role::Writer).await?;
        self.lead(&mut store, Some(books), || true).await;
        Ok(())
    }

    /// Follows until it wins the Lease, and leads until it loses it.
    pub async fn run_elected(
        mut self,
        mut store: Kubernetes,
        election: &Election,
    ) -> anyhow::Result<()> {
        let (desk, service) = (self.desk.clone(), self.service.clone());
        // A store that needs a person stops start-up; one that is merely unreachable does not.
        let mut books = match self.refusing(load(&desk, &mut store, Role::Follower)).await {
            None => return Ok(()),
            Some(Err(unusable @ StoreError::Unusable(_))) => return Err(unusable.into()),
            Some(loaded) => loaded.ok(),
        };
        loop {
            let leadership = tokio::select! {
                () = self.follow(&mut store, books.take()) => return Ok(()),
                leadership = election.win() => leadership,
            };
            tokio::select! {
                () = self.lead(&mut store, None, leadership.checker()) => {}
                () = leadership.lost() => {}
            }
            self.publish(None).await;
            if futures::FutureExt::now_or_never(service.stopping()).is_some() {
                self.jobs.close();
                leadership.resign().await;
                return Ok(());
            }
        }
    }

    /// Runs `work` while refusing every job. `None` if the process is asked to stop first.
    async fn refusing<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(self.service.until_stopped(work));
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                Some(job) = self.jobs.recv() => drop(job(Err(self.desk.not_leading()))),
            }
        }
    }

    async fn publish(&self, books: Option<Books>) {
        let loaded = books.is_some();
        *self.desk.books.write().await = books;
        self.ready.set(loaded);
        self.desk.loaded.send_replace(loaded);
    }

    /// Publishes `books`, or else loads until that works. `None` if it should no longer try.
    async fn open(
        &mut self,
        store: &mut impl Store,
        role: Role,
        mut books: Option<Books>,
        allowed: &impl Fn() -> bool,
    ) -> Option<()> {
        let (desk, mut backoff) = (self.desk.clone(), Backoff::default());
        while books.is_none() {
            self.publish(None).await;
            allowed().then_some(())?;
            match self.refusing(load(&desk, store, role)).await? {
                Ok(loaded) => books = Some(loaded),
                Err(problem) => {
                    error!(%problem, "cannot load the ledger");
                    self.refusing(backoff.wait()).await?;
                }
            }
        }
        self.publish(books).await;
        Some(())
    }

    /// Returns when the process is asked to stop.
    async fn follow(&mut self, store: &mut Kubernetes, mut books: Option<Books>) {
        let desk = self.desk.clone();
        while self.open(store, Role::Follower, books.take(), &|| true).await.is_some() {
            let problem = tokio::select! {
                problem = self.refusing(keep_up(&desk, store)) => problem,
                never = keep_time(&desk) => match never {},
            };
            let Some(Err(problem)) = problem else { return };
            info!(%problem, "loading the ledger again");
        }
    }

    /// Returns when the process is asked to stop, between commits, or when it is no longer `allowed`.
    async fn lead(
        &mut self,
        store: &mut impl Store,
        mut books: Option<Books>,
        allowed: impl Fn() -> bool,
    ) {
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.open(store, Role::Writer, books.take(), &allowed).await.is_some() {
            let problem = loop {
                let mut group = Vec::new();
                let outcome = tokio::select! {
                    () = self.service.stopping() => return,
                    _ = self.jobs.recv_many(&mut group, GROUP) => {
                        if !allowed() {
                            return group.into_iter().for_each(|job| drop(job(Err(self.desk.not_leading()))));
                        }
                        match serve(&self.desk, store, group).await {
                            Ok(()) if self.jobs.is_empty() => make_room(&self.desk, store).await,
                            outcome => outcome,
                        }
                    }
                    _ = tick.tick() => tend(&self.desk, store).await,
                };
                if let Err(problem) = outcome {
                    break problem;
                }
            };
            metrics::STORE_FAILURES.with_label_values(&["write"]).inc();
            warn!(%problem, "loading the ledger again");
        }
    }
}

async fn load(desk: &Desk, store: &mut impl Store, role: Role) -> Result<Books, StoreError> {
    let began = Instant::now();
    let mut ledger = desk.settings.empty_ledger();
    let loaded = store.load(role, &mut ledger).await;
    let revision =
        loaded.inspect_err(|_| metrics::STORE_FAILURES.with_label_values(&["load"]).inc())?;
    let mut books = Books::new(ledger, revision, role == Role::Writer);
    if books.leading {
        desk.settings
            .prepare(&mut books.ledger)
            .map_err(|it| StoreError::Unusable(it.to_string()))?;
        commit(store, &mut books).await?;
    }
    let (claims, took) = (books.ledger.claim_count(), began.elapsed());
    info!(?role, epoch = books.epoch, revision, claims, ?took, "loaded the ledger");
    Ok(books)
}

/// Runs a group of jobs, commits once, and only then answers them.
async fn serve(
    desk: &Desk,
    store: &mut impl Store,
    group: Vec<desk::Job>,
) -> Result<(), StoreError> {
    let mut slot = desk.books.write().await;
    // Out of the slot until they are durable, so that a failed or abandoned commit shows nothing.
    let mut books = slot.take().ok_or(StoreError::Moved)?;
    books.ledger.advance(Time::now());
    let finishes: Vec<_> = group.into_iter().filter_map(|job| job(Ok(&mut books))).collect();
    let committed = commit(store, &mut books).await;
    let answer = match &committed {
        Ok(()) => Ok(slot.insert(books).header()),
        Err(problem) => Err(Refusal::new(Reason::OutcomeUnknown, problem.to_string())),
    };
    drop(slot);
    finishes.into_iter().for_each(|finish| finish(answer.clone()));
    committed
}

async fn commit(store: &mut impl Store, books: &mut Books) -> Result<(), StoreError> {
    let commit = Commit { revision: books.revision + 1, changes: books.ledger.take_changes() };
    if std::mem::take(&mut books.imported) {
        store.replace(commit.revision, &books.ledger).await?;
    } else if commit.changes.is_empty() {
        // A deposed allocator would otherwise repeat an answer that is no longer true.
        return store.verify().await;
    } else {
        let _timer = metrics::COMMIT_SECONDS.start_timer();
        store.commit(&commit, &books.ledger).await?;
    }
    books.revision = commit.revision;
    books.feed.publish(commit);
    Ok(())
}

async fn make_room(desk: &Desk, store: &mut impl Store) -> Result<(), StoreError> {
    let books = desk.books.read().await;
    store.make_room(&books.as_ref().ok_or(StoreError::Moved)?.ledger).await
}

async fn tend(desk: &Desk, store: &mut impl Store) -> Result<(), StoreError> {
    advance(desk).await;
    let books = desk.books.read().await;
    let ledger = &books.as_ref().ok_or(StoreError::Moved)?.ledger;
    match store.tend(ledger).await {
        // Nothing was promised to anyone, and the next write has to pass the fence anyway.
        Err(StoreError::Failed(cause)) => warn!(cause, "cannot check the store"),
        outcome => outcome?,
    }
    Ok(())
}

async fn advance(desk: &Desk) {
    if let Some(books) = desk.books.write().await.as_mut() {
        books.ledger.advance(Time::now());
    }
}

async fn keep_time(desk: &Desk) -> Infallible {
    loop {
        sleep(TICK).await;
        advance(desk).await;
    }
}

async fn keep_up(desk: &Desk, store: &mut Kubernetes) -> Result<Infallible, StoreError> {
    loop {
        let commits = store.follow().await?;
        let mut books = desk.books.write().await;
        let books = books.as_mut().ok_or(StoreError::Moved)?;
        for commit in commits {
            commit.changes.iter().for_each(|change| books.ledger.apply(change));
            books.revision = commit.revision;
            books.feed.publish(commit);
        }
    }
}
