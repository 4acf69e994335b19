//! ip-history's own metrics.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, gauge, histogram};
use prometheus::{Histogram, IntCounter, IntGauge, IntGaugeVec};

const NO_LABELS: &[&str] = &[];

pub static OPEN: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge("cadastre_history_open_tenures", "Tenures that have not ended, on the leader.", &["feed"])
});

pub static RECORDED_UNTIL: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge(
        "cadastre_history_recorded_until_timestamp_seconds",
        "Up to when each feed is stored, on the leader; 0 if it has never been listed.",
        &["feed"],
    )
});

pub static DUPLICATES: LazyLock<IntGauge> = LazyLock::new(|| {
    gauge(
        "cadastre_history_duplicate_addresses",
        "Addresses that several running Pods have on one network.",
        &[],
    )
    .with_label_values(NO_LABELS)
});

pub static FAILING: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge(
        "cadastre_history_database_failing",
        "1 while the database cannot be read, or written, else 0.",
        &["operation"],
    )
});

pub static WRITTEN: LazyLock<IntCounter> = LazyLock::new(|| {
    counter(
        "cadastre_history_writes_total",
        "Starts, changes and ends of tenures that have been stored.",
        &[],
    )
    .with_label_values(NO_LABELS)
});

pub static TRIMMED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter(
        "cadastre_history_trimmed_total",
        "Tenures deleted for being older than the retention.",
        &[],
    )
    .with_label_values(NO_LABELS)
});

pub static COMMIT_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    histogram("cadastre_history_commit_duration_seconds", "Time to store what has been heard.", &[])
        .with_label_values(NO_LABELS)
});

/// Makes each series start at zero.
pub fn register() {
    DUPLICATES.set(0);
    for operation in ["read", "write"] {
        FAILING.with_label_values(&[operation]).set(0);
    }
    LazyLock::force(&WRITTEN);
    LazyLock::force(&TRIMMED);
    LazyLock::force(&COMMIT_SECONDS);
}
