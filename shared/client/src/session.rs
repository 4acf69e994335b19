//! A session behind async calls, for a program that makes its own plans. Controllers whose owners are
//! Kubernetes objects use the claims engine, which has the same session within it.

use std::{sync::Arc, time::Duration};

use cadastre_claims::{Ending, Notice};
use cadastre_ledger::{Adoption, Allocation, Block, Claim, ClaimKey, Name, Owner, Pool, PoolKey};
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, sleep_until},
};
use tracing::{error, info, warn};

use crate::{Client, Error, Held, Identity, Refusal, Release, SessionCalls};

/// All that a controller can see, from a consistent list.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Every pool of its manager. Any other is deleted.
    pub pools: Vec<Pool>,
    /// Every address in use.
    pub in_use: Vec<Adoption>,
}

/// How the session stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SessionState {
    /// Whether writes are taken.
    pub open: bool,
    /// How many have been opened. When it rises, reconcile everything again.
    pub sessions: u64,
    /// How often the ledger was found lost or rolled back.
    pub losses: u64,
    /// Why there is none.
    pub problem: Option<Error>,
}

/// Another process has opened a session for this manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("another process has taken over this controller's session with the allocator")]
pub struct Superseded;

/// Makes a controller's ledger writes, for as long as it leads, and keeps safety rule 3: adopt before
/// granting. Clones share everything.
///
/// [`Session::run`] must be running. Concurrent writes share a batch. Without a session they fail at
/// once with [`Error::NoSession`], so nothing waits for an allocator that is down.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    client: Client,
    identity: Identity,
    started: Instant,
    inner: Mutex<Inner>,
    work: Notify,
    state: watch::Sender<SessionState>,
}

struct Inner {
    session: cadastre_claims::Session<Caller, Refusal>,
    /// Whether pools have been declared since the snapshot was asked for, which makes it the older.
    has_newer_pools: bool,
}

/// Who waits for a write.
enum Caller {
    Pools(oneshot::Sender<Vec<(PoolKey, Refusal)>>),
    Claim(oneshot::Sender<Result<Option<Held>, Refusal>>),
    Nobody,
}

/// Ends the session when [`Session::run`] is dropped.
struct Closer<'a>(&'a Shared);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

impl Session {
    /// One that has yet to open.
    pub fn new(client: Client, identity: Identity) -> Self {
        let session = cadastre_claims::Session::new(identity.observe);
        Self(Arc::new(Shared {
            client: client.consistent(),
            identity,
            started: Instant::now(),
            inner: Mutex::new(Inner { session, has_newer_pools: false }),
            work: Notify::new(),
            state: watch::Sender::default(),
        }))
    }

    /// Keeps a session open until another process supersedes it. An observer is never superseded:
    /// it waits for its turn. Dropping the future ends the session.
    ///
    /// `snapshot` is called once for each session, after it has fenced the ones before. It must list
    /// consistently, not from a cache, and must not wait for this session.
    pub async fn run<F>(&self, snapshot: impl Fn() -> F) -> Superseded
    where
        F: Future<Output = anyhow::Result<Snapshot>>,
    {
        let shared = &*self.0;
        let _closer = Closer(shared);
        let mut calls = SessionCalls::new(&shared.client, &shared.identity, None);
        let mut listing = None;
        loop {
            if shared.poll(&mut calls) {
                listing = Some(Box::pin(snapshot()));
            }
            let reopens_at = shared.inner.lock().session.reopens_at();
            let reopening = reopens_at.map(|at| sleep_until(shared.started + at));
            let outcome = tokio::select! {
                reply = calls.reply() => reply.map(|it| shared.inner.lock().session.answered(it)),
                Some(snapshot) = OptionFuture::from(listing.as_mut()) => {
                    listing = None;
                    shared.listed(snapshot)
                }
                Some(()) = OptionFuture::from(reopening) => Ok(()),
                () = shared.work.notified() => Ok(()),
            };
            if let Err(problem) = outcome {
                let is_superseded = Ending::from(&problem) == Ending::Superseded;
                calls.hang_up();
                listing = None;
                shared.close(Some(problem));
                if is_superseded && !shared.identity.observe {
                    return Superseded;
                }
            }
        }
    }

    /// The manager that it writes as.
    pub fn manager(&self) -> &Name {
        &self.0.identity.manager
    }

    /// The client, for reads. They are consistent.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// Follows the session.
    pub fn state(&self) -> watch::Receiver<SessionState> {
        self.0.state.subscribe()
    }

    /// Makes `pools` all of the manager's pools, and returns those that were refused. A refused
    /// edit leaves that pool as it was. Only differences are sent.
    pub async fn declare_pools(&self, pools: Vec<Pool>) -> Result<Vec<(PoolKey, Refusal)>, Error> {
        let (caller, answer) = oneshot::channel();
        self.submit(true, answer, |inner| {
            inner.session.declare(pools, Caller::Pools(caller));
            inner.has_newer_pools = true;
        })
        .await
    }

    /// Records that an owner is using blocks. It reaches the ledger before any allocation that is
    /// asked for later, or else a later snapshot does.
    pub async fn adopt(&self, adoption: Adoption) -> Result<Held, Error> {
        held(self.write(true, |session, caller| session.adopt(adoption.into(), caller)).await?)
    }

    /// Makes a claim hold what is wanted. The claim is adopted again in every later session until
    /// it is released, so a grant that is still on its way to an object survives a lost ledger.
    pub async fn allocate(&self, allocation: Allocation) -> Result<Held, Error> {
        held(self.write(false, |session, caller| session.allocate(allocation, 0, caller)).await?)
    }

    /// Frees the named blocks of a claim, or all of it if there are none, and returns what is left.
    pub async fn release(&self, key: ClaimKey, blocks: Vec<Block>) -> Result<Option<Held>, Error> {
        self.write(false, |session, caller| session.release(Release { key, blocks }, caller)).await
    }

    /// One of the manager's claims. This and the next three read a local copy, which is exact while
    /// a session is open, as of the last one otherwise, and empty before the first.
    pub fn claim(&self, key: &ClaimKey) -> Option<Arc<Claim>> {
        self.0.inner.lock().session.records().claim(key).cloned()
    }

    /// The manager's claims whose owners have this kind, namespace and name, whatever their UID.
    pub fn claims_of(&self, owner: &Owner) -> Vec<Arc<Claim>> {
        self.0.inner.lock().session.records().claims_of(owner).to_vec()
    }

    /// All of the manager's claims.
    pub fn claims(&self) -> Vec<Arc<Claim>> {
        self.0.inner.lock().session.records().claims().cloned().collect()
    }

    /// The manager's pools, as the ledger has them.
    pub fn pools(&self) -> Vec<Pool> {
        self.0.inner.lock().session.records().pools().cloned().collect()
    }

    async fn write(
        &self,
        is_fact: bool,
        ask: impl FnOnce(&mut cadastre_claims::Session<Caller, Refusal>, Caller),
    ) -> Result<Option<Held>, Error> {
        let (caller, answer) = oneshot::channel();
        let ask = |inner: &mut Inner| ask(&mut inner.session, Caller::Claim(caller));
        Ok(self.submit(is_fact, answer, ask).await??)
    }

    /// Queues a write. While a session opens, facts are queued too though their callers do not wait:
    /// the snapshot may have just missed them, and they must land before the first grant.
    async fn submit<T>(
        &self,
        is_fact: bool,
        answer: oneshot::Receiver<T>,
        ask: impl FnOnce(&mut Inner),
    ) -> Result<T, Error> {
        let is_open = {
            let inner = &mut *self.0.inner.lock();
            if inner.session.is_open() || is_fact && inner.session.current().is_some() {
                ask(inner);
                self.0.work.notify_one();
            }
            inner.session.is_open()
        };
        if !is_open {
            return Err(Error::NoSession);
        }
        answer.await.map_err(|_| Error::NoSession)
    }
}

fn held(left: Option<Held>) -> Result<Held, Error> {
    Ok(cadastre_api::required(left, "a result")?)
}

impl Shared {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Passes on all that the session has to tell, and says whether it needs a snapshot.
    fn poll(&self, calls: &mut SessionCalls<Refusal>) -> bool {
        let (inner, mut needs_snapshot) = (&mut *self.inner.lock(), false);
        // A caller that has stopped waiting may since have decided otherwise.
        inner.session.retain(|caller| !matches!(caller, Caller::Claim(it) if it.is_closed()));
        while let Some(notice) = inner.session.poll(self.now(), true) {
            match notice {
                Notice::Call(call) => calls.start(call),
                Notice::List => (needs_snapshot, inner.has_newer_pools) = (true, false),
                Notice::LedgerLost => {
                    error!("the ledger was lost or rolled back; restoring this manager's part");
                    self.state.send_modify(|state| state.losses += 1);
                }
                Notice::Open => {
                    info!(manager = %self.identity.manager, "opened a session with the allocator");
                    self.state.send_modify(|it| {
                        (it.open, it.sessions, it.problem) = (true, it.sessions + 1, None)
                    });
                }
                Notice::Declared(callers, _) => {
                    let refused = inner.session.refused_pools();
                    for caller in callers {
                        if let Caller::Pools(caller) = caller {
                            caller.send(refused.clone().into_iter().collect()).ok();
                        }
                    }
                }
                Notice::Written(Caller::Claim(caller), result) => drop(caller.send(result)),
                Notice::Refused(claim, refusal) => {
                    warn!(uid = %claim.uid, %refusal, "the allocator refused an adoption")
                }
                Notice::Written(..) | Notice::Changed(..) | Notice::Dropped(_) => {}
            }
        }
        needs_snapshot
    }

    fn listed(&self, snapshot: anyhow::Result<Snapshot>) -> Result<(), Error> {
        let unlisted = |error| Error::Malformed(format!("cannot list what is in use: {error:#}"));
        let (Snapshot { pools, in_use }, inner) =
            (snapshot.map_err(unlisted)?, &mut *self.inner.lock());
        if !inner.has_newer_pools {
            inner.session.declare(pools, Caller::Nobody);
        }
        inner.session.listed(in_use.into_iter().map(Into::into).collect());
        Ok(())
    }

    fn close(&self, problem: Option<Error>) {
        let session = &mut self.inner.lock().session;
        // Whoever runs it again after it was superseded has won the Lease again.
        let ending = problem.as_ref().map(Ending::from).filter(|it| *it != Ending::Superseded);
        session.close(self.now(), ending.unwrap_or(Ending::Failed));
        while session.notice().is_some() {}
        self.state.send_if_modified(|state| {
            let changed = state.open || state.problem != problem;
            if let Some(problem) = problem.as_ref().filter(|_| changed) {
                warn!(%problem, "no session with the allocator; new grants wait");
            }
            (state.open, state.problem) = (false, problem);
            changed
        });
    }
}
