//! A controller's line to the ledger. It keeps safety rule 3, adopt before granting, so that no
//! controller has to.

mod audit;
mod confirm;
mod mirror;
mod session;

use std::sync::Arc;

use cadastre_api::Refusal;
use cadastre_ledger::{Adoption, Allocation, Block, Claim, ClaimKey, Name, Owner, Pool, PoolKey};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

pub use self::audit::{Cache, Owners, Use};
use self::mirror::Mirror;
use crate::{Client, Error, Held, Release};

/// Who a controller is.
#[derive(Clone, Debug)]
pub struct Identity {
    /// `<cluster name>/<service>`.
    pub manager: Name,
    /// The UID of the cluster's `kube-system` namespace.
    pub cluster_uid: Name,
    /// Whether it only mirrors: it never allocates, and gives way to an enforcing controller.
    pub observe: bool,
}

/// All that a controller can see, from a consistent list.
#[derive(Clone, Debug, Default)]
pub struct Census {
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

/// Makes a controller's ledger writes, for one term of leadership. Clones share everything.
///
/// [`Registrar::run`] must be running. Concurrent writes share a batch. Without a session they fail
/// at once with [`Error::NoSession`], so nothing waits for an allocator that is down.
#[derive(Clone)]
pub struct Registrar(Arc<Shared>);

struct Shared {
    client: Client,
    identity: Identity,
    holder: String,
    inner: Mutex<Inner>,
    work: Notify,
    state: watch::Sender<SessionState>,
}

#[derive(Default)]
struct Inner {
    phase: Phase,
    queue: Queue,
    mirror: Mirror,
    /// Since when changes may have been missed, until an allocator has heard of it.
    missed_since: Option<std::time::Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Closed,
    /// The census is being taken or adopted.
    Opening,
    Open,
}

type Waiting<Ask, Answer> = Vec<(Ask, oneshot::Sender<Result<Answer, Error>>)>;

/// The writes that wait for the next round, in the order in which a round sends them.
#[derive(Default)]
struct Queue {
    pools: Waiting<Vec<Pool>, Vec<(PoolKey, Refusal)>>,
    adoptions: Waiting<Adoption, Held>,
    releases: Waiting<Release, Option<Held>>,
    allocations: Waiting<Allocation, Held>,
}

impl Registrar {
    /// One that has no session yet.
    pub fn new(client: Client, identity: Identity) -> Self {
        Self(Arc::new(Shared {
            client: client.consistent(),
            identity,
            holder: format!("{:016x}", rand::random::<u64>()),
            inner: Mutex::default(),
            work: Notify::new(),
            state: watch::Sender::default(),
        }))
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
        self.submit(Phase::Opening, pools, |queue| &mut queue.pools).await
    }

    /// Records that an owner is using blocks. It reaches the ledger before any allocation that is
    /// asked for later, or else a later census does.
    pub async fn adopt(&self, adoption: Adoption) -> Result<Held, Error> {
        self.submit(Phase::Opening, adoption, |queue| &mut queue.adoptions).await
    }

    /// Makes a claim hold what is wanted. The claim is adopted again in every later session until
    /// it is released, so a grant that is still on its way to an object survives a lost ledger.
    pub async fn allocate(&self, allocation: Allocation) -> Result<Held, Error> {
        self.submit(Phase::Open, allocation, |queue| &mut queue.allocations).await
    }

    /// Frees the named blocks of a claim, or all of it if there are none, and returns what is left.
    pub async fn release(&self, key: ClaimKey, blocks: Vec<Block>) -> Result<Option<Held>, Error> {
        self.submit(Phase::Open, Release { key, blocks }, |queue| &mut queue.releases).await
    }

    /// One of the manager's claims. This and the next three read a local copy, which is exact while
    /// a session is open, as of the last one otherwise, and empty before the first.
    pub fn claim(&self, key: &ClaimKey) -> Option<Arc<Claim>> {
        self.0.inner.lock().mirror.claim(key).cloned()
    }

    /// The manager's claims whose owners have this kind, namespace and name, whatever their UID.
    pub fn claims_of(&self, owner: &Owner) -> Vec<Arc<Claim>> {
        self.0.inner.lock().mirror.claims_of(owner)
    }

    /// All of the manager's claims.
    pub fn claims(&self) -> Vec<Arc<Claim>> {
        self.0.inner.lock().mirror.claims().cloned().collect()
    }

    /// The manager's pools, as the ledger has them.
    pub fn pools(&self) -> Vec<Pool> {
        self.0.inner.lock().mirror.pools.values().cloned().collect()
    }

    /// Queues a write. While a session opens, facts are queued too (`from`) though their callers do
    /// not wait: the census may have just missed them, and they must land before the first grant.
    async fn submit<Ask, Answer>(
        &self,
        from: Phase,
        ask: Ask,
        line: fn(&mut Queue) -> &mut Waiting<Ask, Answer>,
    ) -> Result<Answer, Error> {
        let (reply, answer) = oneshot::channel();
        let phase = {
            let mut inner = self.0.inner.lock();
            if inner.phase == Phase::Open || inner.phase == from {
                line(&mut inner.queue).push((ask, reply));
                self.0.work.notify_one();
            }
            inner.phase
        };
        if phase != Phase::Open {
            return Err(Error::NoSession);
        }
        answer.await.unwrap_or(Err(Error::NoSession))
    }
}
