//! What the ARM client exports.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, gauge, histogram};
use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec};

pub(crate) static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Requests to ARM, by HTTP status, or `error` if there was no answer.";
    counter("cadastre_azure_requests_total", help, &["operation", "code"])
});

pub(crate) static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    let help = "Time that one request to ARM took.";
    histogram("cadastre_azure_request_duration_seconds", help, &["operation"])
});

pub(crate) static REMAINING: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "Requests left in the subscription's quota, as ARM last reported.";
    gauge("cadastre_azure_quota_remaining", help, &["quota"])
});

pub(crate) static LOGIN_FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("cadastre_azure_login_failures_total", "Failed attempts to get a token.", &[])
});
