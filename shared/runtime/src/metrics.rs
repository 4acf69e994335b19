//! Metrics in the process's one registry, which `/metrics` serves.
//!
//! Each function registers a family, so call it once, from a `LazyLock` or a constructor. They panic
//! on a malformed or repeated name, which is a mistake in the program and not in its input.

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, core::Collector,
};

/// A family of counters.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(name, IntCounterVec::new(Opts::new(name, help), labels))
}

/// A family of whole-number gauges.
pub fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(name, IntGaugeVec::new(Opts::new(name, help), labels))
}

/// A family of gauges for ratios and for counts beyond 64 bits.
pub fn float_gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    register(name, GaugeVec::new(Opts::new(name, help), labels))
}

/// A family of histograms of seconds, from half a millisecond to a minute.
pub fn histogram(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    let buckets = vec![
        0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
        60.0,
    ];
    register(name, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels))
}

fn register<C: Collector + Clone + 'static>(name: &str, family: prometheus::Result<C>) -> C {
    family
        .and_then(|family| prometheus::register(Box::new(family.clone())).map(|()| family))
        .unwrap_or_else(|error| panic!("cannot register the metric {name}: {error}"))
}
