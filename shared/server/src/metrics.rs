//! The metrics of calls and connections.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, histogram};
use prometheus::{HistogramVec, IntCounterVec};

pub static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("cadastre_grpc_requests_total", "Calls to the gRPC API.", &["method", "code"])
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
