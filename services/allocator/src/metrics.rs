//! The allocator's counters and histograms.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, histogram};
pub use cadastre_server::{REFUSALS, REQUEST_SECONDS, REQUESTS};
use prometheus::{Histogram, IntCounter, IntCounterVec};

pub const NO_LABELS: &[&str] = &[];

pub static COMMIT_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    histogram("cadastre_store_commit_duration_seconds", "Time to make a commit durable.", &[])
        .with_label_values(NO_LABELS)
});

pub static STORE_FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "cadastre_store_failures_total",
        "Failed loads and compactions, and failed or fenced writes.",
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

/// Exports as 0 what may not happen for a long time.
pub fn register() {
    LazyLock::force(&COMMIT_SECONDS);
    LazyLock::force(&STORE_REPAIRS);
    LazyLock::force(&CLOCK_STEPS);
    for operation in ["load", "write", "compact"] {
        STORE_FAILURES.with_label_values(&[operation]);
    }
}
