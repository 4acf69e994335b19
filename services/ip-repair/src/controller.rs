//! One term of ip-repair: what it starts, an address's turn and a Service's.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cadastre_controller::{Finding, Findings, Key, Mode, Next, Queue, Resource, Term};
use k8s_openapi::api::{core::v1 as core, networking::v1 as networking};
use parking_lot::Mutex;

use crate::{
    flags::Limits,
    metrics::METRICS,
    objects::{IpAddress, Service, ServiceCidr, addresses_of},
    observe::Seen,
    pace::{Cause, Pace},
    plan::{Plan, Situation, findings::findings, plan, reason},
};

/// The only key of the pool queue: pools are declared all together.
pub const POOLS: &str = "pools";
/// For each queue. It bounds the calls in flight and the size of a batch for the ledger.
const WORKERS: usize = 32;

/// What the other modules work with.
pub struct Controller {
    pub term: Term,
    pub services: Resource<Service>,
    /// IPAddresses are called records here, to tell them from the addresses that they are named for.
    pub records: Resource<IpAddress>,
    pub cidrs: Resource<ServiceCidr>,
    pub seen: Seen,
    pub pace: Mutex<Pace>,
    /// Keyed by address, so that one turn decides for the IPAddress and all Services that want it.
    pub repair_queue: Queue<IpAddr>,
    pub finding_queue: Queue<Key>,
    /// The ledger has queues of its own, so that an allocator that hangs holds up nothing else.
    pub claim_queue: Queue<Key>,
    pub pool_queue: Queue<&'static str>,
    /// Services about whose claims a sweep found that the store may be wrong.
    pub doubted_claims: Mutex<HashSet<Key>>,
    /// Addresses with a confirmed fault that remains, and what to tell which Service of it.
    pub unrepaired: Mutex<HashMap<IpAddr, Option<(Key, Finding)>>>,
    pub record_findings: Findings,
    service_findings: Findings,
}

/// Works until the term ends.
pub async fn run(term: Term, limits: Limits) -> anyhow::Result<()> {
    LazyLock::force(&METRICS);
    let this = Arc::new(Controller {
        services: Resource::of::<core::Service>(&term),
        records: Resource::of::<networking::IPAddress>(&term),
        cidrs: Resource::of::<networking::ServiceCIDR>(&term),
        seen: Seen::new(),
        pace: Mutex::new(Pace::new(limits)),
        repair_queue: Queue::new("ip-repair"),
        finding_queue: Queue::new("ip-repair-findings"),
        claim_queue: Queue::new("ip-repair-claims"),
        pool_queue: Queue::new("ip-repair-pools"),
        doubted_claims: Mutex::default(),
        unrepaired: Mutex::default(),
        record_findings: Findings::new(&term, reason::OF_RECORDS),
        service_findings: Findings::new(&term, reason::OF_SERVICES),
        term: term.clone(),
    });
    this.watch().await;
    let waiting = term.service().health().condition("a ServiceCIDR");
    this.seen.any_range().await;
    drop(waiting);

    this.open_session();
    let it = this.clone();
    term.sweep(move || it.clone().sweep());
    let passes = (this.repair_queue.first_pass(), this.finding_queue.first_pass());
    term.ready_after(async move {
        tokio::join!(passes.0, passes.1);
    });
    let never = tokio::select! {
        never = this.repair_queue.run(WORKERS, |address| this.clone().repair(address)) => never,
        never = this.finding_queue.run(WORKERS, |key| this.clone().inspect(key)) => never,
        never = this.claim_queue.run(WORKERS, |key| this.clone().mirror_claims(key)) => never,
        never = this.pool_queue.run(1, |_| this.clone().mirror_pools()) => never,
    };
    match never {}
}

impl Controller {
    /// An address's turn. The stores decide whether to look; only a live read decides what to write.
    async fn repair(self: Arc<Self>, address: IpAddr) -> anyhow::Result<Next> {
        // The API server is about to make its default range again, and that queues everything.
        if self.seen.ranges.read().is_empty() {
            return Ok(Next::Done);
        }
        if !self.seen.doubted.lock().contains_key(&address) {
            let guess = plan(&self.seen.recall(address));
            let delay = self.pace.lock().delay(address, &guess, Instant::now());
            let confirmed = self.unrepaired.lock().contains_key(&address);
            let needs_no_read = delay.is_some_and(|(cause, _)| confirmed || cause == Cause::Grace);
            if guess.steps.is_empty() || needs_no_read {
                return Ok(self.put_off(address, &guess, delay));
            }
        }

        let plan = plan(&self.read(address).await?);
        self.seen.doubted.lock().remove(&address);
        let (delay, begun) = {
            let (mut pace, now) = (self.pace.lock(), Instant::now());
            let delay = pace.delay(address, &plan, now);
            let begins = delay.is_none() && !plan.steps.is_empty();
            let begun = Some(now).filter(|_| begins && self.term.mode() == Mode::Enforce);
            (delay, begun.inspect(|now| pace.begin(&plan, *now)))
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
        let Some(service) = self.seen.services.get(&key) else {
            self.service_findings.clear(&key);
            return Ok(Next::Done);
        };
        let mut found = findings(&service, |address| self.seen.recall(address));
        if found.iter().any(|finding| finding.reason == reason::OUT_OF_RANGE) {
            // A new Service can be seen before the new ServiceCIDR that it drew from.
            let ranges = self.read_ranges().await?;
            found = findings(&service, |address| Situation {
                in_range: ranges.is_empty() || ranges.admit(address),
                ..self.seen.recall(address)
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
