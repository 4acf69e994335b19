//! The allocator's metrics. They name pools and managers, and never a claim or an address.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use cadastre_runtime::{
    ScrapeHook, Service,
    metrics::{counter, float_gauge, gauge, histogram},
};
use prometheus::{GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec};
use tokio::{runtime::Handle, task::block_in_place, time::timeout};

use crate::{
    keeper::{Books, Desk},
    tls::Credentials,
};

/// A scrape waits this long for a commit, and then shows the figures of the one before.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(2);
const NO_LABELS: &[&str] = &[];

pub static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("cadastre_grpc_requests_total", "Calls to the allocator.", &["method", "code"])
});

pub static REQUEST_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram(
        "cadastre_grpc_request_duration_seconds",
        "Time to answer a call or to open a stream.",
        &["method"],
    )
});

pub static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("cadastre_refusals_total", "Refused connections, calls and items.", &["reason"])
});

pub static COMMIT_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    histogram("cadastre_store_commit_duration_seconds", "Time to make a commit durable.", &[])
        .with_label_values(NO_LABELS)
});

pub static STORE_FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "cadastre_store_failures_total",
        "Failed loads, and failed or fenced writes.",
        &["operation"],
    )
});

pub static STORE_REPAIRS: LazyLock<IntCounter> = LazyLock::new(|| {
    counter(
        "cadastre_store_repairs_total",
        "Times that a damaged store was written again from memory.",
        &[],
    )
    .with_label_values(NO_LABELS)
});

pub static CLOCK_STEPS: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("cadastre_clock_steps_total", "Steps of the clock that lasted, and were followed.", &[])
        .with_label_values(NO_LABELS)
});

struct Gauges {
    exported: GaugeVec,
    unkept: IntGaugeVec,
    leader: IntGaugeVec,
    revision: IntGaugeVec,
    claims: IntGaugeVec,
    history: IntGaugeVec,
    conflicts: IntGaugeVec,
    sessions: IntGaugeVec,
    pool_size: GaugeVec,
    pool_addresses: GaugeVec,
}

/// Computes the gauges for each scrape, so that a deleted pool's series go with it.
pub fn export(service: &Service, desk: Arc<Desk>, credentials: Option<Credentials>) -> ScrapeHook {
    let gauges = Arc::new(Gauges {
        exported: float_gauge(
            "cadastre_last_export_timestamp_seconds",
            "When an export of this ledger was last saved; 0 if none is known.",
            &[],
        ),
        unkept: gauge(
            "cadastre_record_gap",
            "1 while lookups of some of a controller's addresses answer unknown, else 0.",
            &["manager"],
        ),
        leader: gauge(
            "cadastre_allocator_leader",
            "1 while this replica takes writes, else 0.",
            &[],
        ),
        revision: gauge("cadastre_ledger_revision", "The last commit that this replica has.", &[]),
        claims: gauge("cadastre_claims", "Claims in the ledger.", &[]),
        history: gauge("cadastre_history_entries", "Entries in the ledger's history.", &[]),
        conflicts: gauge("cadastre_conflicts", "Conflicts in a space.", &["space"]),
        sessions: gauge(
            "cadastre_sessions",
            "1 for each controller with a session.",
            &["manager", "mode"],
        ),
        pool_size: float_gauge(
            "cadastre_pool_size_addresses",
            "A pool's ranges less its exclusions.",
            &["space", "manager", "pool", "type", "family"],
        ),
        pool_addresses: float_gauge(
            "cadastre_pool_addresses",
            "A pool's addresses that are used, reserved, resting or free.",
            &["space", "manager", "pool", "type", "family", "state"],
        ),
    });
    let expiry = gauge(
        "cadastre_certificate_expiry_timestamp_seconds",
        "When a certificate in use expires.",
        &["certificate"],
    );
    LazyLock::force(&COMMIT_SECONDS);
    LazyLock::force(&STORE_REPAIRS);
    LazyLock::force(&CLOCK_STEPS);
    for operation in ["load", "write"] {
        STORE_FAILURES.with_label_values(&[operation]);
    }
    service.health().before_scrape(move || {
        for (certificate, at) in credentials.iter().flat_map(|it| it.current().expiry) {
            expiry.with_label_values(&[certificate]).set(at);
        }
        let set = gauges.clone();
        let read = desk.read(false, move |books| {
            set.set(books);
            Ok(())
        });
        let outcome = block_in_place(|| Handle::current().block_on(timeout(SCRAPE_PATIENCE, read)));
        if matches!(outcome, Ok(Err(_))) {
            gauges.leader.with_label_values(NO_LABELS).set(0);
            gauges.sessions.reset();
            gauges.unkept.reset();
        }
    })
}

impl Gauges {
    fn set(&self, books: &Books) {
        let ledger = &books.ledger;
        self.leader.with_label_values(NO_LABELS).set(books.leading.into());
        self.revision.with_label_values(NO_LABELS).set(books.revision as i64);
        self.claims.with_label_values(NO_LABELS).set(ledger.claim_count() as i64);
        self.history.with_label_values(NO_LABELS).set(ledger.history_len() as i64);

        self.exported.with_label_values(NO_LABELS).set(books.exported.0 as f64 / 1000.0);

        self.unkept.reset();
        for manager in ledger.controllers().map(|it| it.manager.as_str()) {
            let unkept =
                ledger.away_since(manager).is_some() || ledger.unrecorded(manager).is_some();
            self.unkept.with_label_values(&[manager]).set(unkept.into());
        }

        self.sessions.reset();
        for (manager, observe) in books.sessions.iter() {
            self.sessions
                .with_label_values(&[manager.as_str(), if observe { "observe" } else { "enforce" }])
                .set(1);
        }

        let mut conflicts: BTreeMap<_, i64> =
            ledger.spaces().map(|(name, _)| (name.clone(), 0)).collect();
        ledger.conflicts().into_iter().for_each(|it| *conflicts.entry(it.space).or_default() += 1);
        self.conflicts.reset();
        conflicts
            .iter()
            .for_each(|(space, count)| self.conflicts.with_label_values(&[space]).set(*count));

        self.pool_size.reset();
        self.pool_addresses.reset();
        // People reserve networks by the thousand, and nothing fills those. A Service CIDR does fill.
        for pool in ledger.pools().filter(|it| !it.reserved || ledger.is_pinned(&it.key.manager)) {
            let (key, kind) = (&pool.key, if pool.reserved { "reserved" } else { "drawing" });
            for usage in ledger.usage(key) {
                let labels = [&key.space, &key.manager, &key.name, kind, usage.family.as_str()];
                self.pool_size.with_label_values(&labels).set(usage.size.as_f64());
                let states = [
                    ("used", usage.used),
                    ("reserved", usage.reserved),
                    ("resting", usage.resting),
                    ("free", usage.free),
                ];
                for (state, count) in states {
                    self.pool_addresses
                        .with_label_values(&[&labels[..], &[state]].concat())
                        .set(count.as_f64());
                }
            }
        }
    }
}
