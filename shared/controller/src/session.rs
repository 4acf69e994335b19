//! A controller's session with the allocator, and the ledger's names for Kubernetes objects.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Context;
use cadastre_client::{
    Cache, Census, Client, Config, DEFAULT_ALLOCATOR, Owners, Replicas, Tls, TlsPem, Use,
};
use cadastre_ledger::{Adoption, Block, ClaimKey, Owner, PoolKey};
use cadastre_runtime::metrics;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use prometheus::{IntCounterVec, IntGaugeVec};

use crate::{
    ApiError, ControllerFlags, Key, Lean, Meta, Object, Resource, Store, Term, term::Ending,
};

struct Families {
    open: IntGaugeVec,
    sessions: IntCounterVec,
    losses: IntCounterVec,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| Families {
    open: metrics::gauge(
        "cadastre_session_open",
        "On the leader: 1 while it has a session with the allocator.",
        &["controller"],
    ),
    sessions: metrics::counter(
        "cadastre_sessions_total",
        "Sessions opened with the allocator.",
        &["controller"],
    ),
    losses: metrics::counter(
        "cadastre_ledger_losses_total",
        "Times that the ledger was found lost or rolled back.",
        &["controller"],
    ),
});

/// A client of the allocator that the flags name. It connects on first use.
pub(crate) fn client(flags: &ControllerFlags, kube: &kube::Client) -> anyhow::Result<Client> {
    let replicas = match (&flags.allocator, &flags.namespace) {
        (Some(listed), _) => listed.clone(),
        (None, Some(namespace)) => {
            let leases = Api::namespaced(kube.clone(), namespace);
            Replicas::Discovered(Arc::new(move || Box::pin(leader_address(leases.clone()))))
        }
        (None, None) => Replicas::parse(DEFAULT_ALLOCATOR)?,
    };
    if let Some(dir) = &flags.tls_dir {
        TlsPem::read(dir).context("cannot use --tls-dir")?;
    }
    Ok(Client::new(Config { tls: flags.tls_dir.clone().map(Tls::Dir), ..Config::new(replicas) }))
}

async fn leader_address(leases: Api<Lease>) -> anyhow::Result<String> {
    let lease = leases
        .get(cadastre_api::LEASE)
        .await
        .map_err(ApiError::from)
        .context("cannot read the allocator's Lease")?;
    lease
        .annotations()
        .get(cadastre_api::LEASE_ADDRESS)
        .cloned()
        .context("no allocator leads at the moment")
}

/// Takes the gauge away when the term ends: a standby is not missing a session.
struct OpenGauge(&'static str);

impl Drop for OpenGauge {
    fn drop(&mut self) {
        FAMILIES.open.remove_label_values(&[self.0]).ok();
    }
}

/// How a controller's owners are read, so that its claims can be checked against them.
pub struct Carried<T> {
    /// The owners.
    pub store: Store<T>,
    /// What they have in common.
    pub owners: Owners,
    /// What one of them carries.
    pub read: Reader<T>,
}

type Reader<T> = Box<dyn Fn(&Object<T>) -> Use + Send + Sync>;

struct Watched<T>(Term, Carried<T>);

impl<T: Lean> Cache for Watched<T> {
    fn owners(&self) -> Owners {
        self.1.owners.clone()
    }

    fn uses(&self) -> Vec<Use> {
        self.1.store.all().iter().map(|object| (self.1.read)(object)).collect()
    }

    fn changes(&self) -> u64 {
        self.1.store.changes()
    }

    fn behind(&self) -> Duration {
        self.0.behind()
    }

    fn intact(&self) -> tokio::sync::watch::Receiver<bool> {
        self.0.view().intact()
    }
}

impl Term {
    /// [`Term::open_session`], for a controller whose record is to be trusted only as far as it is
    /// seen to agree with what its owners have `carried`. It has no session while a watch is broken.
    pub fn keep_record<T: Lean, F>(
        &self,
        carried: Carried<T>,
        census: impl Fn() -> F + Send + Sync + 'static,
        on_open: impl Fn() + Send + 'static,
    ) where
        F: Future<Output = anyhow::Result<Census>> + Send,
    {
        self.start_session(Some(Box::new(Watched(self.clone(), carried))), census, on_open);
    }

    /// Keeps a session open for the rest of the term, which ends if another process supersedes it.
    ///
    /// Each session starts from `census`, which must use [`Resource::list`] and not a store. Then
    /// `on_open` should queue every object and the owner of every claim: so a reconcile that meets
    /// [`cadastre_client::Error::NoSession`] need not be retried.
    pub fn open_session<F>(
        &self,
        census: impl Fn() -> F + Send + Sync + 'static,
        on_open: impl Fn() + Send + 'static,
    ) where
        F: Future<Output = anyhow::Result<Census>> + Send,
    {
        self.start_session(None, census, on_open);
    }

    fn start_session<F>(
        &self,
        cache: Option<Box<dyn Cache>>,
        census: impl Fn() -> F + Send + Sync + 'static,
        on_open: impl Fn() + Send + 'static,
    ) where
        F: Future<Output = anyhow::Result<Census>> + Send,
    {
        let term = self.clone();
        self.spawn("the session", async move {
            term.ledger().run_with(census, cache.as_deref()).await;
            term.end(Ending::Superseded);
            Ok(())
        });

        let (controller, mut states) = (self.service().name(), self.ledger().state());
        self.spawn("the session's monitor", async move {
            let _open = OpenGauge(controller);
            let mut before = cadastre_client::SessionState::default();
            loop {
                let now = states.borrow_and_update().clone();
                FAMILIES.open.with_label_values(&[controller]).set(now.open.into());
                FAMILIES
                    .sessions
                    .with_label_values(&[controller])
                    .inc_by(now.sessions - before.sessions);
                FAMILIES.losses.with_label_values(&[controller]).inc_by(now.losses - before.losses);
                if now.sessions > before.sessions {
                    on_open();
                }
                before = now;
                states.changed().await?;
            }
        });
    }

    /// Resolves once a session has been opened in this term. Until then the process is not ready, so
    /// this is only for a controller that can do nothing without the allocator.
    pub async fn first_session(&self) {
        let _waiting = self.service().health().condition("a session with the allocator");
        // The sender lives as long as `self`, so this cannot fail.
        self.ledger().state().wait_for(|state| state.sessions > 0).await.ok();
    }

    /// The key of this controller's claim for an object.
    pub fn claim_key(&self, owner: &Meta, purpose: &str) -> ClaimKey {
        ClaimKey::new(self.ledger().manager().clone(), owner.uid.as_str(), purpose)
    }

    /// The key of one of this controller's pools, in `--space`.
    pub fn pool_key(&self, name: &str) -> PoolKey {
        PoolKey::new(self.flags().space.as_str(), self.ledger().manager().clone(), name)
    }
}

impl<T: Lean> Resource<T> {
    /// What the ledger calls the object at `key`.
    pub fn owner(&self, key: &Key) -> Owner {
        Owner::new(self.api.kind.as_str(), key.namespace.as_str(), key.name.as_str())
    }

    /// The fact that an object uses `blocks`, in `--space`.
    pub fn adoption(&self, meta: &Meta, purpose: &str, blocks: Vec<Block>) -> Adoption {
        let (key, space) =
            (self.term.claim_key(meta, purpose), self.term.flags().space.as_str().into());
        Adoption { key, space, owner: self.owner(&meta.key()), blocks }
    }
}

impl From<&Owner> for Key {
    fn from(owner: &Owner) -> Self {
        Self::new(owner.namespace.as_str(), owner.name.as_str())
    }
}
