//! One term of lb-sync: what it starts.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use cadastre_controller::{Findings, Key, Queue, Resource, Term};
use cadastre_crds::LoadBalancerPool;
use cadastre_ledger::Name;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;

use crate::{
    addresses::{self, PoolBody},
    flags::Settings,
    metrics::METRICS,
    objects::Service,
    seen::Seen,
    vips::{self, Backlog},
};

/// It bounds the writes to Services in flight, and the size of a batch for the ledger.
const ADDRESS_WORKERS: usize = 30;
/// Nothing depends on the annotation being prompt, so it should not crowd the API server.
const ANNOTATION_WORKERS: usize = 2;
/// They only wait for the allocator, and must not wait for each other when it is down.
const VETTING_WORKERS: usize = 256;

/// What both jobs work with.
pub struct Controller {
    pub term: Term,
    pub settings: Settings,
    pub services: Resource<Service>,
    pub pools: Resource<PoolBody>,
    pub seen: Seen,
    pub backlog: Backlog,
    pub vip_findings: Findings,
    pub annotation_queue: Queue<Key>,
    pub vetting_queue: Queue<IpAddr>,
    /// For each external IP that the ledger has been asked about, who else holds it there.
    pub vetted: Mutex<HashMap<IpAddr, Option<String>>>,
    pub address_queue: Queue<Key>,
    pub address_findings: Findings,
    /// The Services that lack an address.
    pub waiting: Mutex<BTreeSet<Key>>,
    pub pool_queue: Queue<Key>,
    /// Why the ledger would not take a pool.
    pub pool_refusals: tokio::sync::Mutex<HashMap<Name, String>>,
}

/// Works until the term ends.
pub async fn run(
    term: Term,
    settings: Settings,
    northbound: cadastre_ovsdb::Config,
) -> anyhow::Result<()> {
    let this = Arc::new(Controller {
        term: term.clone(),
        settings,
        services: Resource::of::<core::Service>(&term),
        pools: Resource::of::<LoadBalancerPool>(&term).optional(),
        seen: Seen::default(),
        backlog: Backlog::default(),
        vip_findings: Findings::new(&term, vips::reason::LASTING),
        annotation_queue: Queue::new("lb-sync-annotations"),
        vetting_queue: Queue::new("lb-sync-external-ips"),
        vetted: Mutex::default(),
        address_queue: Queue::new("lb-sync-addresses"),
        address_findings: Findings::new(&term, addresses::reason::LASTING),
        waiting: Mutex::default(),
        pool_queue: Queue::new("lb-sync-pools"),
        pool_refusals: tokio::sync::Mutex::default(),
    });
    METRICS.follow(Arc::downgrade(&this), term.service());
    this.watch().await;

    let (it, opened) = (this.clone(), this.clone());
    term.keep_record(
        this.carried(),
        move || it.clone().census(),
        move || opened.queue_addresses_and_pools(),
    );
    let it = this.clone();
    term.sweep(move || it.clone().sweep());
    term.spawn("the VIP writer", vips::run(this.clone(), northbound));

    let it = || this.clone();
    let never = tokio::select! {
        never = this.address_queue.run(ADDRESS_WORKERS, |key| it().reconcile_addresses(key)) => never,
        never = this.pool_queue.run(1, |key| it().reconcile_pool(key)) => never,
        never = this.annotation_queue.run(ANNOTATION_WORKERS, |key| it().annotate(key)) => never,
        never = this.vetting_queue.run(VETTING_WORKERS, |address| it().vet(address)) => never,
    };
    match never {}
}
