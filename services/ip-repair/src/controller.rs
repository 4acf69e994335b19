//! What ip-repair starts when it leads, an address's turn and a Service's.

use std::{
    collections::HashMap,
    future::ready,
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cadastre_claims::Role;
use cadastre_controller::{
    Claims, Context, Driver, Finding, Findings, Key, Mode, Next, Queue, Resource,
};
use k8s_openapi::api::{core::v1 as core, networking::v1 as networking};
use parking_lot::Mutex;

use crate::{
    cache::Cache,
    flags::Limits,
    metrics::METRICS,
    mirror::Mirror,
    objects::{IpAddress, Service, ServiceCidr, addresses_of},
    plan::{Plan, Situation, findings::findings, plan, reason},
    throttle::{Cause, Throttle},
};

/// The only key of the pool queue: pools are declared all together.
pub const POOLS: &str = "pools";
/// For each queue. It bounds the calls in flight.
const WORKERS: usize = 32;

/// What the other modules work with.
pub struct Controller {
    pub context: Context,
    pub services: Resource<Service>,
    /// IPAddresses are called records here, to tell them from the addresses that they are named for.
    pub records: Resource<IpAddress>,
    pub cidrs: Resource<ServiceCidr>,
    pub cache: Cache,
    pub throttle: Mutex<Throttle>,
    /// Keyed by address, so that one turn decides for the IPAddress and all Services that want it.
    pub repair_queue: Queue<IpAddr>,
    pub finding_queue: Queue<Key>,
    pub claims: Claims<Mirror>,
    pub pool_queue: Queue<&'static str>,
    /// Addresses with a confirmed fault that remains, and what to tell which Service of it.
    pub unrepaired: Mutex<HashMap<IpAddr, Option<(Key, Finding)>>>,
    pub record_findings: Findings,
    service_findings: Findings,
}

/// Works for as long as this replica leads.
pub async fn run(context: Context, limits: Limits) -> anyhow::Result<()> {
    LazyLock::force(&METRICS);
    let (services, cache) = (Resource::of::<core::Service>(&context), Cache::new());
    let (mirror, role) =
        (Arc::new(Mirror::default()), Role::Mirror { purpose: "cluster-ip", unpooled: false });
    let (driver, claims) =
        Driver::new("ip-repair-claims", role, mirror.clone(), &services, &cache.services);
    let this = Arc::new(Controller {
        services,
        records: Resource::of::<networking::IPAddress>(&context),
        cidrs: Resource::of::<networking::ServiceCIDR>(&context),
        cache,
        throttle: Mutex::new(Throttle::new(limits)),
        repair_queue: Queue::new("ip-repair"),
        finding_queue: Queue::new("ip-repair-findings"),
        claims,
        pool_queue: Queue::new("ip-repair-pools"),
        unrepaired: Mutex::default(),
        record_findings: Findings::new(&context, reason::OF_RECORDS),
        service_findings: Findings::new(&context, reason::OF_SERVICES),
        context: context.clone(),
    });
    this.watch().await;
    let waiting = context.service().health().condition("a ServiceCIDR");
    this.cache.any_range().await;
    drop(waiting);

    let declare = || {
        mirror.set_pools(&context, &this.cache.cidrs.all());
        this.claims.requeue_waiting();
        Next::Done
    };
    declare();
    let it = this.clone();
    context.sweep(move || it.clone().sweep());
    let passes = (this.repair_queue.first_pass(), this.finding_queue.first_pass());
    context.ready_after(async move {
        tokio::join!(passes.0, passes.1);
    });
    let never = tokio::select! {
        never = this.repair_queue.run(WORKERS, |address| this.clone().repair(address)) => never,
        never = this.finding_queue.run(WORKERS, |key| this.clone().inspect(key)) => never,
        never = driver.run(()) => never,
        never = this.pool_queue.run(1, |_| ready(Ok(declare()))) => never,
    };
    match never {}
}

impl Controller {
    /// An address's turn. The stores decide whether to look; only a live read decides what to write.
    async fn repair(self: Arc<Self>, address: IpAddr) -> anyhow::Result<Next> {
        // The API server is about to make its default range again, and that queues everything.
        if self.cache.ranges.read().is_empty() {
            return Ok(Next::Done);
        }
        if !self.cache.unprotected.lock().contains_key(&address) {
            let guess = plan(&self.cache.recall(address));
            let delay = self.throttle.lock().delay(address, &guess, Instant::now());
            let confirmed = self.unrepaired.lock().contains_key(&address);
            let needs_no_read = delay.is_some_and(|(cause, _)| confirmed || cause == Cause::Grace);
            if guess.steps.is_empty() || needs_no_read {
                return Ok(self.put_off(address, &guess, delay));
            }
        }

        let plan = plan(&self.read(address).await?);
        self.cache.unprotected.lock().remove(&address);
        let (delay, begun) = {
            let (mut throttle, now) = (self.throttle.lock(), Instant::now());
            let delay = throttle.delay(address, &plan, now);
            let begins = delay.is_none() && !plan.steps.is_empty();
            let begun = Some(now).filter(|_| begins && self.context.mode() == Mode::Enforce);
            (delay, begun.inspect(|now| throttle.begin(&plan, *now)))
        };
        match begun {
            Some(begun) => self.apply(address, &plan, begun).await,
            None => Ok(self.put_off(address, &plan, delay)),
        }
    }

    /// Ends a turn that writes nothing, and reports what remains wrong.
    fn put_off(&self, address: IpAddr, plan: &Plan, delay: Option<(Cause, Duration)>) -> Next {
        let Some((cause, wait)) = delay else {
            self.report(address, plan, "not repaired, as --mode is observe");
            return Next::Done;
        };
        let why = match cause {
            Cause::Grace => {
                self.report(address, &Plan::default(), "");
                return Next::After(wait);
            }
            Cause::Finalizer => "the repair waits for a finalizer on that IPAddress",
            Cause::DeletionLimit => "the repair waits for --max-deletions-per-minute",
            Cause::Repeated => "the repair waits, as another program keeps undoing it",
            Cause::Spelling => "the repair waits, as the ClusterIP has an unusual spelling",
        };
        METRICS.count_delay(cause);
        self.report(address, plan, why);
        Next::After(wait)
    }

    /// A Service's turn, which only reports.
    async fn inspect(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let Some(service) = self.cache.services.get(&key) else {
            self.service_findings.clear(&key);
            return Ok(Next::Done);
        };
        let mut found = findings(&service, |address| self.cache.recall(address));
        if found.iter().any(|finding| finding.reason == reason::OUT_OF_RANGE) {
            // A new Service can be seen before the new ServiceCIDR that it drew from.
            let ranges = self.read_ranges().await?;
            found = findings(&service, |address| Situation {
                in_range: ranges.is_empty() || ranges.admit(address),
                ..self.cache.recall(address)
            });
        }
        let unrepaired = self.unrepaired.lock();
        let faults = addresses_of(&service).filter_map(|address| unrepaired.get(&address)?.clone());
        found.extend(faults.filter(|(of, _)| *of == key).map(|(_, finding)| finding));
        drop(unrepaired);
        self.service_findings.set(self.services.reference(&service.meta), found);
        Ok(Next::Done)
    }
}
