//! One term of pool-ipam: what it starts, and one allocation's turn.

use std::sync::Arc;

use cadastre_controller::{Key, Mode, Next, Queue, Resource, Term};
use cadastre_crds::DATACENTER_LABEL;
use cadastre_ledger::ClaimKey;
use cadastre_pools::Declarations;

use crate::{
    allocation::Slice,
    catalog::IpamPool,
    doubts::Doubts,
    flags::{PoolApi, Settings, Tenants},
    line::{Head, Line},
    observe::Seen,
    plan::plan,
    report::Reports,
    tenant::Tenant,
};

/// It bounds the writes in flight and the size of a batch.
const WORKERS: usize = 30;

/// What [`crate::observe`], [`crate::apply`] and [`crate::report`] work with.
pub struct Controller {
    pub term: Term,
    pub settings: Settings,
    pub tenants: Resource<Tenant>,
    pub pools: Resource<IpamPool>,
    pub allocations: Resource<Slice>,
    pub seen: Seen,
    pub doubts: Doubts,
    pub declarations: Declarations,
    pub reports: Reports,
    /// By namespace and pool.
    pub queue: Queue<Key>,
    /// By name.
    pub pool_queue: Queue<String>,
    /// By namespace.
    pub tenant_queue: Queue<String>,
}

/// Works until the term ends.
pub async fn run(term: Term, settings: Settings) -> anyhow::Result<()> {
    let tenants = Resource::new(&term, settings.tenants.resource());
    let this = Arc::new(Controller {
        tenants: match settings.tenants {
            Tenants::Namespaces => tenants.labels(DATACENTER_LABEL),
            Tenants::Kubermatic => tenants,
        },
        pools: Resource::new(&term, settings.pool_api.resource("IPAMPool")),
        allocations: Resource::new(&term, settings.pool_api.resource("IPAMAllocation")),
        seen: Seen::default(),
        doubts: Doubts::new(settings.write_grace),
        declarations: Declarations::default(),
        reports: Reports::new(&term),
        queue: Queue::new("pool-ipam"),
        pool_queue: Queue::new("pool-ipam-pool"),
        tenant_queue: Queue::new("pool-ipam-tenant"),
        term: term.clone(),
        settings,
    });
    let seen = &this.seen;

    let it = this.clone();
    this.tenants.watch(&seen.tenants, move |change| it.tenant_changed(change));
    let it = this.clone();
    this.pools.watch(&seen.pools, move |change| it.pool_changed(change));
    let it = this.clone();
    this.allocations.watch(&seen.allocations, move |change| it.allocation_changed(change));
    let listing = term.service().health().condition("the tenants, IPAMPools and IPAMAllocations");
    tokio::join!(seen.tenants.synced(), seen.pools.synced(), seen.allocations.synced());
    drop(listing);

    let (it, opened) = (this.clone(), this.clone());
    term.keep_record(
        this.carried(),
        move || it.clone().census(),
        move || opened.queue_everything(),
    );
    let it = this.clone();
    term.sweep(move || it.clone().sweep());
    let it = this.clone();
    term.ready_after(async move {
        tokio::join!(it.term.first_session(), it.queue.first_pass());
    });

    let line = Line::default();
    tokio::select! {
        never = this.queue.run(WORKERS, |key| this.clone().reconcile(key, line.join())) => match never {},
        never = this.pool_queue.run(1, |name| this.clone().report_pool(name)) => match never {},
        never = this.tenant_queue.run(WORKERS, |it| this.clone().report_tenant(it)) => match never {},
    }
}

impl Controller {
    /// An allocation's claim goes by its namespace and name, and by no UID: it must outlive the object
    /// in order to bring it back, and be the same under either pool API.
    pub fn claim_key(&self, key: &Key) -> ClaimKey {
        let manager = self.term.ledger().manager().clone();
        ClaimKey::new(manager, format!("namespace/{}", key.namespace), key.name.as_str())
    }

    /// Whether pools get a finalizer and a status. Kubermatic's have no room for either.
    pub fn tends_pools(&self) -> bool {
        self.settings.pool_api == PoolApi::Cadastre && self.term.mode() == Mode::Enforce
    }

    async fn reconcile(
        self: Arc<Self>,
        key: Key,
        place: impl Future<Output = Head>,
    ) -> anyhow::Result<Next> {
        let mut head = Some(place.await);
        let mut situation = self.observe(&key);
        let mut decided = plan(&self.settings, &situation);
        // Only a first grant keeps the others waiting, and it reads nothing.
        if situation.allocation.is_some() || situation.claim.is_some() {
            head = None;
        }
        if self.seen.take_suspicion(&key) || decided.needs_proof() {
            head = None;
            situation = self.observe_live(&key).await?;
            decided = plan(&self.settings, &situation);
        }
        let outcome = self.apply(&situation, decided.steps, head).await;
        decided.findings.extend(outcome.finding);
        if outcome.is_conclusive || !decided.findings.is_empty() {
            self.record(&situation, decided.findings);
        }
        outcome.next
    }
}
