//! What the ARM client exports.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, gauge, histogram};
use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec};

pub(crate) static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "cadastre_azure_requests_total",
        "Requests to ARM, by HTTP status, or `error` if there was no answer.",
        &["operation", "code"],
    )
});

pub(crate) static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram(
        "cadastre_azure_request_duration_seconds",
        "Time that one request to ARM took.",
        &["operation"],
    )
});

pub(crate) static REMAINING: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge(
        "cadastre_azure_quota_remaining",
        "Requests left in the subscription's quota, as ARM last reported.",
        &["quota"],
    )
});

pub(crate) static LOGIN_FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("cadastre_azure_login_failures_total", "Failed attempts to get a token.", &[])
});
