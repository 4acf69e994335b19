//! A session for a controller that makes its own plans instead of using the claims engine, and the
//! ledger's names for Kubernetes objects.

use cadastre_client::{SessionState, Snapshot};
use cadastre_ledger::{Adoption, Block, ClaimKey, Owner, PoolKey};

use crate::{Context, Key, Lean, Meta, Resource, context::Stop, meters::SessionMeters};

impl Context {
    /// Keeps [`Context::ledger`] open for as long as this replica leads, which ends if another process
    /// supersedes it.
    ///
    /// Each session starts from `snapshot`, which must use [`Resource::list`] and not a store. Then
    /// `on_open` should queue every object and the owner of every claim: so a reconcile that meets
    /// [`cadastre_client::Error::NoSession`] need not be retried.
    pub fn open_session<F>(
        &self,
        snapshot: impl Fn() -> F + Send + Sync + 'static,
        on_open: impl Fn() + Send + 'static,
    ) where
        F: Future<Output = anyhow::Result<Snapshot>> + Send,
    {
        let context = self.clone();
        self.spawn("the session", async move {
            context.ledger().run(snapshot).await;
            context.stop(Stop::Superseded);
            Ok(())
        });

        let (meters, mut states) =
            (SessionMeters::new(self.service().name()), self.ledger().state());
        self.spawn("the session's monitor", async move {
            let mut before = SessionState::default();
            loop {
                let now = states.borrow_and_update().clone();
                meters.open.set(now.open.into());
                meters.sessions.inc_by(now.sessions - before.sessions);
                meters.losses.inc_by(now.losses - before.losses);
                if now.sessions > before.sessions {
                    on_open();
                }
                before = now;
                states.changed().await?;
            }
        });
    }

    /// Resolves once [`Context::open_session`] has opened one. Until then the process is not ready, so
    /// this is only for a controller that can do nothing without the allocator.
    pub async fn first_session(&self) {
        let _waiting = self.service().health().condition("a session with the allocator");
        // The sender lives as long as `self`, so this cannot fail.
        self.ledger().state().wait_for(|state| state.sessions > 0).await.ok();
    }

    /// The key of this controller's claim for an object.
    pub fn claim_key(&self, owner: &Meta, purpose: &str) -> ClaimKey {
        ClaimKey::new(self.manager().clone(), owner.uid.as_str(), purpose)
    }

    /// The key of one of this controller's pools, in `--space`.
    pub fn pool_key(&self, name: &str) -> PoolKey {
        PoolKey::new(self.flags().space.as_str(), self.manager().clone(), name)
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
            (self.context.claim_key(meta, purpose), self.context.flags().space.as_str().into());
        Adoption { key, space, owner: self.owner(&meta.key()), blocks }
    }
}
