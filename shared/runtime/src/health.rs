//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use parking_lot::Mutex;

type Hook = dyn Fn() + Send + Sync;

/// What the probes and the metrics page report.
#[derive(Clone, Default)]
pub struct Health {
    conditions: Arc<Mutex<Vec<Weak<ConditionState>>>>,
    hooks: Arc<Mutex<Vec<Weak<Hook>>>>,
}

/// One thing that must be true for the process to be ready. Once dropped it no longer counts.
#[derive(Clone)]
#[must_use = "a dropped condition no longer counts"]
pub struct Condition(Arc<ConditionState>);

struct ConditionState {
    name: String,
    met: AtomicBool,
}

/// Keeps a [`Health::before_scrape`] hook installed until it is dropped.
#[must_use = "a dropped hook is no longer run"]
pub struct ScrapeHook {
    _hook: Arc<Hook>,
}

impl Condition {
    /// Says whether the condition is met now.
    pub fn set(&self, met: bool) {
        self.0.met.store(met, Ordering::Relaxed);
    }
}

impl Health {
    /// Adds a condition, not yet met. `/readyz` names those that it is waiting for.
    pub fn condition(&self, name: impl Into<String>) -> Condition {
        let state = Arc::new(ConditionState { name: name.into(), met: AtomicBool::new(false) });
        self.conditions.lock().push(Arc::downgrade(&state));
        Condition(state)
    }

    /// Runs `hook` before each scrape, for gauges that are cheaper to compute than to keep current.
    pub fn before_scrape(&self, hook: impl Fn() + Send + Sync + 'static) -> ScrapeHook {
        let hook: Arc<Hook> = Arc::new(hook);
        self.hooks.lock().push(Arc::downgrade(&hook));
        ScrapeHook { _hook: hook }
    }

    fn unmet(&self) -> Vec<String> {
        let conditions = living(&self.conditions);
        conditions
            .iter()
            .filter(|c| !c.met.load(Ordering::Relaxed))
            .map(|c| c.name.clone())
            .collect()
    }

    pub(crate) fn router(self) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

fn living<T: ?Sized>(list: &Mutex<Vec<Weak<T>>>) -> Vec<Arc<T>> {
    let mut list = list.lock();
    list.retain(|item| item.strong_count() > 0);
    list.iter().filter_map(Weak::upgrade).collect()
}

async fn readyz(State(health): State<Health>) -> (StatusCode, String) {
    match health.unmet().as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        unmet => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for: {}\n", unmet.join(", "))),
    }
}

async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    // One scrape at a time, so that none sees gauges that another's hook is refilling. A hook may wait for
    // I/O, so the next scrape must not block the thread that drives it.
    static SCRAPING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = SCRAPING.lock().await;
    living(&health.hooks).iter().for_each(|hook| hook());
    prometheus::TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map(|page| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_counts_until_it_is_met_or_dropped() {
        let health = Health::default();
        let (store, first_pass) = (health.condition("store"), health.condition("first pass"));
        assert_eq!(health.unmet(), ["store", "first pass"]);
        store.set(true);
        assert_eq!(health.unmet(), ["first pass"]);
        drop(first_pass);
        assert!(health.unmet().is_empty());
    }
}
