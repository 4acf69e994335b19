//! Telling users, through Kubernetes Events and the log.

mod publish;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_runtime::Service;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Client, api::ObjectMeta};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use self::publish::{Lasting, Publisher, RENEW_AFTER};
use crate::{ControllerFlags, Mode};

/// The API server's limit on a note, in bytes.
const NOTE_LIMIT: usize = 1024;
/// Room for one Event for each Node of the largest supported cluster.
const BACKLOG: usize = 5000;
/// How many Events are remembered, at least, in order not to repeat them.
const MEMORY: usize = 100_000;
/// The longest time between two looks at the Events whose cause lasts.
const LONGEST_ROUND: Duration = Duration::from_secs(600);

/// Logs and publishes Events without ever making the caller wait. The same reason and note for the
/// same object are told once in half an hour, so a reconcile can repeat them freely. In observe mode
/// it only logs.
#[derive(Clone)]
pub struct Events {
    controller: String,
    instance: String,
    told: Arc<Mutex<Told>>,
    lasting: Lasting,
    outbox: Option<mpsc::Sender<(u64, Event)>>,
}

/// When what was told, by its hash, in two generations so that the oldest can be dropped in one go.
#[derive(Default)]
struct Told {
    hasher: RandomState,
    recent: HashMap<u64, Instant>,
    older: HashMap<u64, Instant>,
}

impl Told {
    fn id(&self, object: &ObjectReference, reason: &str, note: &str) -> u64 {
        self.hasher.hash_one((&object.uid, &object.namespace, &object.name, reason, note))
    }

    /// Remembers `id`, and says whether it is to be told `now`.
    fn insert(&mut self, id: u64, now: Instant) -> bool {
        if self.recent.len() >= MEMORY {
            self.older = std::mem::take(&mut self.recent);
        }
        let told = self.recent.get(&id).or(self.older.get(&id)).copied();
        let told = told.filter(|told| now - *told < RENEW_AFTER);
        self.recent.insert(id, told.unwrap_or(now));
        told.is_none()
    }

    fn remove(&mut self, id: u64) {
        self.recent.remove(&id);
        self.older.remove(&id);
    }
}

impl Events {
    pub(crate) fn start(service: &Service, client: Client, flags: &ControllerFlags) -> Self {
        let (told, lasting) = <(Arc<Mutex<Told>>, Lasting)>::default();
        let outbox = (flags.mode.unwrap_or_default() == Mode::Enforce).then(|| {
            let ((outbox, backlog), told) = (mpsc::channel(BACKLOG), told.clone());
            let publisher = Publisher { client, lasting: lasting.clone() };
            let untell = move |id| told.lock().remove(id);
            let round = flags.sweep_period.min(LONGEST_ROUND);
            service.spawn_vital("the Event publisher", publisher.run(backlog, untell, round));
            outbox
        });
        let instance = std::env::var("POD_NAME").unwrap_or_else(|_| service.name().into());
        Self {
            controller: format!("cadastre.dev/{}", service.name()),
            instance: cut(&instance, 128).into(),
            told,
            lasting,
            outbox,
        }
    }

    /// Tells of something wrong. For a state that lasts, [`crate::Findings`] also keeps a gauge, and
    /// keeps the Event from expiring.
    pub fn warn(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.tell("Warning", object, reason, note, false);
    }

    /// Tells of something wrong, and keeps its Event there until [`Events::forget`].
    pub(crate) fn keep_warning(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.tell("Warning", object, reason, note, true);
    }

    /// Tells of something that went as it should.
    pub fn normal(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.tell("Normal", object, reason, note, false);
    }

    /// Lets the same thing be told again, should it happen again.
    pub fn forget(&self, object: &ObjectReference, reason: &str, note: &str) {
        let id = self.told.lock().id(object, reason, note);
        self.told.lock().remove(id);
        self.lasting.lock().remove(&id);
    }

    fn tell(&self, kind: &str, object: &ObjectReference, reason: &str, note: &str, lasts: bool) {
        let id = self.told.lock().id(object, reason, note);
        if self.lasting.lock().contains_key(&id) || !self.told.lock().insert(id, Instant::now()) {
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
        if lasts {
            self.lasting.lock().insert(id, (event.clone(), Instant::now()));
        }
        if outbox.try_send((id, event)).is_err() {
            publish::count("dropped");
            self.told.lock().remove(id);
        }
    }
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
        let (mut told, now) = (Told::default(), Instant::now());
        assert!(told.insert(0, now));
        for id in 1..3 * MEMORY as u64 {
            assert!(told.insert(id, now));
            assert!(id % 1000 != 0 || !told.insert(0, now));
        }
        assert!(told.recent.len() + told.older.len() <= 2 * MEMORY);
        assert!(told.insert(0, now + RENEW_AFTER), "it is told again before its Event expires");
    }
}
