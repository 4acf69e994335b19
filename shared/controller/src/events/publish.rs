//! Writing Events, and renewing those whose cause lasts.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cadastre_runtime::{Backoff, jitter, metrics};
use k8s_openapi::{
    api::events::v1::{Event, EventSeries},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, ResourceExt, api::Patch};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};

use crate::ApiError;

/// Half of the API server's default `--event-ttl`, which each write starts again.
pub const RENEW_AFTER: Duration = Duration::from_secs(1800);
const ATTEMPTS: usize = 6;

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter(
        "cadastre_events_total",
        "Events, by whether they reached the API server.",
        &["result"],
    )
});

pub fn count(result: &str) {
    EVENTS.with_label_values(&[result]).inc();
}

/// The Events whose cause lasts, by their hash, each with when it was last written.
pub type Lasting = Arc<Mutex<HashMap<u64, (Event, Instant)>>>;

pub struct Publisher {
    pub client: Client,
    pub lasting: Lasting,
}

impl Publisher {
    /// Publishes the `backlog`, and calls `untell` for an Event that is worth another try.
    pub async fn run(
        self,
        mut backlog: mpsc::Receiver<(u64, Event)>,
        untell: impl Fn(u64),
        round: Duration,
    ) -> anyhow::Result<()> {
        let publish = async {
            while let Some((id, event)) = backlog.recv().await {
                if self.create(&event).await.is_err_and(|error| may_pass(&error)) {
                    untell(id);
                }
            }
        };
        // If every sender goes, the controller is on its way out; that is no failure of this task.
        tokio::join!(publish, self.renew_all(round)).1
    }

    fn api(&self, event: &Event) -> Api<Event> {
        Api::namespaced(
            self.client.clone(),
            event.metadata.namespace.as_deref().unwrap_or_default(),
        )
    }

    async fn create(&self, event: &Event) -> Result<(), ApiError> {
        let (mut backoff, mut attempts) = (Backoff::default(), 0);
        let outcome = loop {
            attempts += 1;
            match self.api(event).create(&Default::default(), event).await.map_err(ApiError::from) {
                Err(error) if may_pass(&error) && attempts < ATTEMPTS => backoff.wait().await,
                // The name is ours alone, so a conflict is with an earlier attempt.
                Err(error) if !error.is_conflict() => break Err(error),
                _ => break Ok(()),
            }
        };
        count(if outcome.is_ok() { "published" } else { "dropped" });
        outcome.inspect_err(|error| {
            tracing::warn!(%error, reason = event.reason, "cannot publish an Event");
        })
    }

    async fn renew_all(&self, round: Duration) -> anyhow::Result<()> {
        loop {
            sleep(jitter(round)).await;
            let ids: Vec<u64> = self.lasting.lock().keys().copied().collect();
            for id in ids {
                let Some((event, written)) = self.lasting.lock().get(&id).cloned() else {
                    continue;
                };
                if let Some(renewed) = self.renew(event, written.elapsed() >= RENEW_AFTER).await {
                    self.lasting.lock().entry(id).and_modify(|it| *it = (renewed, Instant::now()));
                }
            }
        }
    }

    /// Writes an Event again if that `is_due` or it has gone, as with a shorter `--event-ttl`.
    async fn renew(&self, mut event: Event, is_due: bool) -> Option<Event> {
        let (api, name) = (self.api(&event), event.name_any());
        let count = event.series.as_ref().map_or(1, |series| series.count).saturating_add(1);
        let series = EventSeries { count, last_observed_time: MicroTime(jiff::Timestamp::now()) };
        let patch = Patch::Merge(json!({"series": series}));
        event.series = Some(series);
        let outcome = match is_due {
            true => api.patch_metadata(&name, &Default::default(), &patch).await,
            false => api.get_metadata(&name).await,
        };
        match outcome.map_err(ApiError::from) {
            Ok(_) => is_due.then_some(event),
            Err(error) if error.is_not_found() => self.create(&event).await.ok().map(|()| event),
            Err(error) => {
                tracing::warn!(%error, reason = event.reason, "cannot renew an Event");
                None
            }
        }
    }
}

fn may_pass(error: &ApiError) -> bool {
    error.is_outcome_unknown() || error.code() == Some(429)
}
