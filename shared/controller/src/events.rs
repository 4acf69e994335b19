//! Telling users, through Kubernetes Events and the log.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use cadastre_runtime::{Backoff, Service, metrics};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::ObjectMeta};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::sync::mpsc;

use crate::{ApiError, Mode};

/// The API server's limit on a note, in bytes.
const NOTE_LIMIT: usize = 1024;
/// Room for one Event for each Node of the largest supported cluster.
const BACKLOG: usize = 5000;
/// How many Events are remembered, at least, in order not to repeat them.
const MEMORY: usize = 100_000;
const ATTEMPTS: usize = 6;

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter(
        "cadastre_events_total",
        "Events, by whether they reached the API server.",
        &["result"],
    )
});

/// Logs and publishes Events without ever making the caller wait. The same reason and note for the
/// same object are told once, so a reconcile can repeat them freely. In observe mode it only logs.
#[derive(Clone)]
pub struct Events {
    controller: String,
    instance: String,
    told: Arc<Mutex<Told>>,
    outbox: Option<mpsc::Sender<(u64, Event)>>,
}

/// Hashes of what has been told, in two generations so that the oldest can be dropped in one go.
#[derive(Default)]
struct Told {
    hasher: RandomState,
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl Told {
    fn id(&self, object: &ObjectReference, reason: &str, note: &str) -> u64 {
        self.hasher.hash_one((&object.uid, &object.namespace, &object.name, reason, note))
    }

    /// Remembers `id`, and says whether it is new.
    fn insert(&mut self, id: u64) -> bool {
        if self.recent.len() >= MEMORY {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id) && !self.older.contains(&id)
    }

    fn remove(&mut self, id: u64) {
        self.recent.remove(&id);
        self.older.remove(&id);
    }
}

impl Events {
    pub(crate) fn start(service: &Service, client: Client, mode: Mode) -> Self {
        let told = Arc::<Mutex<Told>>::default();
        let outbox = (mode == Mode::Enforce).then(|| {
            let (outbox, backlog) = mpsc::channel(BACKLOG);
            service.spawn_vital("the Event publisher", publish(client, backlog, told.clone()));
            outbox
        });
        let instance = std::env::var("POD_NAME").unwrap_or_else(|_| service.name().into());
        Self {
            controller: format!("cadastre.dev/{}", service.name()),
            instance: cut(&instance, 128).into(),
            told,
            outbox,
        }
    }

    /// Tells of something wrong. For a state that lasts, [`crate::Findings`] also keeps a gauge.
    pub fn warn(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.tell("Warning", object, reason, note);
    }

    /// Tells of something that went as it should.
    pub fn normal(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.tell("Normal", object, reason, note);
    }

    /// Lets the same thing be told again, should it happen again.
    pub fn forget(&self, object: &ObjectReference, reason: &str, note: &str) {
        let mut told = self.told.lock();
        let id = told.id(object, reason, note);
        told.remove(id);
    }

    fn tell(&self, kind: &str, object: &ObjectReference, reason: &str, note: &str) {
        let id = self.told.lock().id(object, reason, note);
        if !self.told.lock().insert(id) {
            return;
        }
        let (namespace, name) =
            (object.namespace.as_deref(), object.name.as_deref().unwrap_or_default());
        match kind {
            "Normal" => tracing::info!(kind = object.kind, namespace, name, reason, note),
            _ => tracing::warn!(kind = object.kind, namespace, name, reason, note),
        }
        let Some(outbox) = &self.outbox else { return };
        let event = Event {
            metadata: ObjectMeta {
                name: Some(event_name(name)),
                namespace: Some(namespace.unwrap_or("default").into()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            type_: Some(kind.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason.into()),
            note: Some(cut(note, NOTE_LIMIT).into()),
            regarding: Some(object.clone()),
            reporting_controller: Some(self.controller.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        if outbox.try_send((id, event)).is_err() {
            EVENTS.with_label_values(&["dropped"]).inc();
            self.told.lock().remove(id);
        }
    }
}

async fn publish(
    client: Client,
    mut backlog: mpsc::Receiver<(u64, Event)>,
    told: Arc<Mutex<Told>>,
) -> anyhow::Result<()> {
    while let Some((id, event)) = backlog.recv().await {
        let outcome = create(&client, &event).await;
        EVENTS.with_label_values(&[if outcome.is_ok() { "published" } else { "dropped" }]).inc();
        if let Err(error) = outcome {
            tracing::warn!(%error, reason = event.reason, "cannot publish an Event");
            if may_pass(&error) {
                told.lock().remove(id);
            }
        }
    }
    // Every sender is gone, so the controller is on its way out; that is no failure of this task.
    std::future::pending().await
}

async fn create(client: &Client, event: &Event) -> Result<(), ApiError> {
    let api = Api::<Event>::namespaced(
        client.clone(),
        event.metadata.namespace.as_deref().unwrap_or_default(),
    );
    let (mut backoff, mut attempts) = (Backoff::default(), 0);
    loop {
        attempts += 1;
        match api.create(&Default::default(), event).await.map_err(ApiError::from) {
            Err(error) if may_pass(&error) && attempts < ATTEMPTS => backoff.wait().await,
            // The name is ours alone, so a conflict is with an earlier attempt.
            Err(error) if !error.is_conflict() => return Err(error),
            _ => return Ok(()),
        }
    }
}

fn may_pass(error: &ApiError) -> bool {
    error.is_outcome_unknown() || error.code() == Some(429)
}

/// An Event's name must be a DNS subdomain, which the name of, say, an IPv6 IPAddress is not.
fn event_name(object: &str) -> String {
    let plain = object.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let stem = Some(cut(&plain, 200).trim_matches('-'))
        .filter(|stem| !stem.is_empty())
        .unwrap_or("object");
    format!("{stem}.{:016x}", rand::random::<u64>())
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_dns_subdomains_whatever_the_object_is_called() {
        for (object, stem) in [
            ("node-1", "node-1"),
            ("FD00:96::a", "fd00-96--a"),
            ("fd00::", "fd00"),
            ("::", "object"),
        ] {
            assert_eq!(event_name(object).split_once('.').unwrap().0, stem);
        }
        assert!(event_name(&"n".repeat(253)).len() <= 253);
    }

    #[test]
    fn notes_are_cut_between_characters() {
        assert_eq!(cut(&"€".repeat(400), NOTE_LIMIT).len(), 1023);
    }

    #[test]
    fn what_is_repeated_stays_remembered_while_memory_is_bounded() {
        let mut told = Told::default();
        assert!(told.insert(0));
        for id in 1..3 * MEMORY as u64 {
            assert!(told.insert(id));
            assert!(id % 1000 != 0 || !told.insert(0));
        }
        assert!(told.recent.len() + told.older.len() <= 2 * MEMORY);
    }
}
