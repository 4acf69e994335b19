//! ip-repair's own metrics. Findings, the queues and the session have theirs in the shared kit.

use std::sync::LazyLock;

use cadastre_runtime::metrics::counter;
use prometheus::{IntCounter, IntCounterVec};

use crate::{plan::reason, throttle::Cause};

const CAUSES: [(Cause, &str); 4] = [
    (Cause::DeletionLimit, "deletion_limit"),
    (Cause::Finalizer, "finalizer"),
    (Cause::Repeated, "repeated"),
    (Cause::Spelling, "spelling"),
];

pub struct Metrics {
    pub repairs: IntCounterVec,
    pub withdrawn: IntCounter,
    delayed: IntCounterVec,
}

/// Every series starts at zero, so that `increase` sees the first repair.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let repairs =
        counter("cadastre_ip_repairs_total", "Repairs of IPAddresses, by reason.", &["reason"]);
    for reason in reason::OF_RECORDS.iter().chain([&reason::MISSING]) {
        repairs.with_label_values(&[reason]);
    }
    let delayed = counter(
        "cadastre_ip_repairs_delayed_total",
        "Times that a repair had to wait, by cause.",
        &["cause"],
    );
    for (_, label) in CAUSES {
        delayed.with_label_values(&[label]);
    }
    let withdrawn = counter(
        "cadastre_ip_repairs_withdrawn_total",
        "IPAddresses that were created and taken back, as their Service let go of the address.",
        &[],
    );
    Metrics { repairs, delayed, withdrawn: withdrawn.with_label_values::<&str>(&[]) }
});

impl Metrics {
    pub fn count_delay(&self, cause: Cause) {
        if let Some((_, label)) = CAUSES.iter().find(|(known, _)| *known == cause) {
            self.delayed.with_label_values(&[label]).inc();
        }
    }
}
