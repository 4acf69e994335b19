//! Keeping a small copy of every object of one kind.
//!
//! kube's own watcher and reflector are not used: they buffer each whole object, fail a list on one
//! that cannot be decoded, and do not report what a new list shows to have been deleted.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use cadastre_runtime::{Backoff, metrics};
use futures::StreamExt;
use kube::{api::WatchParams, core::Request};
use parking_lot::RwLock;
use prometheus::IntCounterVec;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{ApiError, Key, Lean, Object, Resource, encoding::Event};

/// The API server sends a bookmark about once a minute, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(90);
/// How often to look whether an optional kind has been installed.
const ABSENT_KIND_POLL: Duration = Duration::from_secs(5);

static ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("cadastre_watch_errors_total", "Lists and watches that failed.", &["kind"])
});

/// The objects that a watch has seen. It may lag: before anything is freed, confirm with [`Resource::get`].
pub struct Store<T>(Arc<Shared<T>>);

struct Shared<T> {
    objects: RwLock<BTreeMap<Key, Arc<Object<T>>>>,
    synced: watch::Sender<bool>,
}

/// An object appeared, changed or went. If both sides are present their UIDs may still differ.
pub struct Change<'a, T> {
    /// Where it happened.
    pub key: &'a Key,
    /// What the store held before.
    pub old: Option<&'a Object<T>>,
    /// What it holds now.
    pub new: Option<&'a Object<T>>,
}

impl<'a, T> Change<'a, T> {
    /// The old body and the new, as far as they exist and could be decoded.
    pub fn bodies(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        [self.old, self.new].into_iter().flatten().filter_map(|object| object.body.as_ref().ok())
    }
}

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(Arc::new(Shared { objects: RwLock::default(), synced: watch::Sender::new(false) }))
    }
}

impl<T: Lean> Store<T> {
    /// The object last seen under `key`.
    pub fn get(&self, key: &Key) -> Option<Arc<Object<T>>> {
        self.0.objects.read().get(key).cloned()
    }

    /// Every object, in order of key.
    pub fn all(&self) -> Vec<Arc<Object<T>>> {
        self.0.objects.read().values().cloned().collect()
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<Key> {
        self.0.objects.read().keys().cloned().collect()
    }

    /// The objects of one namespace, in order of name.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Object<T>>> {
        let objects = self.0.objects.read();
        let within = objects
            .range(Key::new(namespace, "")..)
            .take_while(|(key, _)| key.namespace == namespace);
        within.map(|(_, object)| object.clone()).collect()
    }

    /// Resolves once the first list is in the store and the callback has heard all of it.
    pub async fn synced(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        self.0.synced.subscribe().wait_for(|synced| *synced).await.ok();
    }

    fn set(&self, key: Key, new: Option<Object<T>>, on_change: &impl Fn(Change<T>)) {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => self.0.objects.write().insert(key.clone(), new.clone()),
            None => self.0.objects.write().remove(&key),
        };
        announce(&key, old.as_deref(), new.as_deref(), on_change);
    }

    fn replace(&self, objects: Vec<Object<T>>, on_change: &impl Fn(Change<T>)) {
        let new: BTreeMap<_, _> =
            objects.into_iter().map(|object| (object.meta.key(), Arc::new(object))).collect();
        let mut old = std::mem::replace(&mut *self.0.objects.write(), new.clone());
        for (key, object) in &new {
            announce(key, old.remove(key).as_deref(), Some(object), on_change);
        }
        for (key, object) in &old {
            announce(key, Some(object), None, on_change);
        }
        self.0.synced.send_replace(true);
    }
}

fn announce<T: Lean>(
    key: &Key,
    old: Option<&Object<T>>,
    new: Option<&Object<T>>,
    on_change: &impl Fn(Change<T>),
) {
    if old.zip(new).map_or(old.or(new).is_some(), |(old, new)| old.differs_from(new)) {
        on_change(Change { key, old, new });
    }
}

impl<T: Lean> Resource<T> {
    /// Keeps `store` current for the rest of the term.
    ///
    /// `on_change` is called after the store has changed, one change at a time, and may read any
    /// store. It does not hear of an object whose resourceVersion alone is new.
    pub fn watch(&self, store: &Store<T>, on_change: impl Fn(Change<T>) + Send + Sync + 'static) {
        let (resource, store) = (self.clone(), store.clone());
        self.term.spawn("a watch", async move {
            let mut backoff = Backoff::default();
            let mut version = None;
            loop {
                let started = Instant::now();
                if let Err(error) = resource.follow(&mut version, &store, &on_change).await {
                    // After a broken connection the watch resumes. After a refusal its version may
                    // be too old, or from before a restore, and only a new list is safe.
                    if error.code().is_some_and(|code| code != 429) {
                        version = None;
                    }
                    if error.code() != Some(410) {
                        ERRORS.with_label_values(&[&resource.api.kind]).inc();
                        tracing::warn!(%error, "cannot watch {}; will try again", resource.api.plural);
                    }
                }
                if started.elapsed() > Duration::from_secs(10) {
                    backoff.reset();
                }
                backoff.wait().await;
            }
        });
    }

    /// Lists if there is no `version` to resume from, then watches until the stream ends.
    async fn follow(
        &self,
        version: &mut Option<String>,
        store: &Store<T>,
        on_change: &impl Fn(Change<T>),
    ) -> Result<(), ApiError> {
        let version = loop {
            if let Some(version) = version {
                break version;
            }
            let (objects, listed) = self.snapshot().await?.unzip();
            // A kind that is removed deletes its objects first, so a 404 proves nothing about any.
            if objects.is_some() || store.keys().is_empty() {
                store.replace(objects.unwrap_or_default(), on_change);
            }
            *version = listed;
            if version.is_none() {
                sleep(ABSENT_KIND_POLL).await;
            }
        };
        let params = WatchParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            ..WatchParams::default()
        };
        let watch = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        let watch = watch(&self.request(""), &params, version)?;
        let mut events = self.encoding.events(self.term.kube(), watch).await?;
        while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
            let (object, exists) = match event? {
                Event::Put(object) => (object, true),
                Event::Delete(object) => (object, false),
                Event::Bookmark { version: reached } => {
                    *version = reached;
                    continue;
                }
            };
            version.clone_from(&object.meta.resource_version);
            store.set(object.meta.key(), exists.then_some(object), on_change);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::Meta;

    fn object(name: &str, uid: &str, body: u8) -> Object<u8> {
        Object {
            meta: Meta { name: name.into(), uid: uid.into(), ..Meta::default() },
            body: Ok(body),
        }
    }

    #[test]
    fn a_new_list_announces_exactly_what_the_watch_missed() {
        let store = Store::default();
        let before = ["same", "edited", "reborn", "gone"].map(|name| object(name, "1", 1));
        store.replace(before.into(), &|_| {});

        let heard = RefCell::new(Vec::new());
        let after = vec![
            object("same", "1", 1),
            object("edited", "1", 2),
            object("reborn", "2", 1),
            object("new", "1", 1),
        ];
        store.replace(after, &|change| {
            heard.borrow_mut().push(format!(
                "{} {} {}",
                change.key,
                change.old.is_some(),
                change.new.is_some()
            ));
        });
        assert_eq!(
            heard.take(),
            ["edited true true", "new false true", "reborn true true", "gone true false"]
        );
        assert!(store.get(&Key::cluster("gone")).is_none());
    }
}
