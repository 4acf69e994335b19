//! Keeping a small copy of every object of one kind.
//!
//! kube's own watcher and reflector are not used: they buffer each whole object, fail a list on one
//! that cannot be decoded, and do not report what a new list shows to have been deleted.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::{Cache, Heard, Key, Lean, Object};

/// The objects that a watch has seen. It may lag: before anything is freed, confirm with [`crate::Resource::get`].
pub struct Store<T>(Arc<Shared<T>>);

struct Shared<T> {
    objects: RwLock<BTreeMap<Key, Arc<Object<T>>>>,
    synced: watch::Sender<bool>,
    tap: OnceLock<Tap<T>>,
}

type Tap<T> = Box<dyn Fn(&Key, Option<&Arc<Object<T>>>) + Send + Sync>;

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
    /// What `read` gives for the old body and for the new, where there is none the default.
    pub fn both<V: Default>(&self, read: impl Fn(&T) -> V) -> [V; 2] {
        [self.old, self.new]
            .map(|it| Some(read(it?.body.as_ref().ok()?)))
            .map(Option::unwrap_or_default)
    }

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
        let (objects, synced, tap) = Default::default();
        Self(Arc::new(Shared { objects, synced, tap }))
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

    /// Has `tap` hear of every version of every object, before the callback does.
    pub(crate) fn tap(&self, tap: impl Fn(&Key, Option<&Arc<Object<T>>>) + Send + Sync + 'static) {
        assert!(self.0.tap.set(Box::new(tap)).is_ok(), "a store has one claims engine");
    }

    pub(crate) fn set(&self, key: Key, new: Option<Object<T>>, on_change: &impl Fn(Change<T>)) {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => self.0.objects.write().insert(key.clone(), new.clone()),
            None => self.0.objects.write().remove(&key),
        };
        self.announce(&key, old.as_deref(), new.as_ref(), on_change);
    }

    pub(crate) fn replace(&self, objects: Vec<Object<T>>, on_change: &impl Fn(Change<T>)) {
        let new: BTreeMap<_, _> =
            objects.into_iter().map(|object| (object.meta.key(), Arc::new(object))).collect();
        let mut old = std::mem::replace(&mut *self.0.objects.write(), new.clone());
        for (key, object) in &new {
            self.announce(key, old.remove(key).as_deref(), Some(object), on_change);
        }
        for (key, object) in &old {
            self.announce(key, Some(object), None, on_change);
        }
        self.0.synced.send_replace(true);
    }

    fn announce(
        &self,
        key: &Key,
        old: Option<&Object<T>>,
        new: Option<&Arc<Object<T>>>,
        on_change: &impl Fn(Change<T>),
    ) {
        self.0.tap.get().inspect(|tap| tap(key, new));
        let new = new.map(Arc::as_ref);
        if old.zip(new).map_or(old.or(new).is_some(), |(old, new)| old.differs_from(new)) {
            on_change(Change { key, old, new });
        }
    }
}

/// Fills a store from a watch. A list shows there only once it is whole.
pub(crate) struct Filler<T, F> {
    store: Store<T>,
    on_change: F,
    listed: Mutex<Vec<Object<T>>>,
}

impl<T, F> Filler<T, F> {
    pub fn new(store: &Store<T>, on_change: F) -> Self {
        Self { store: store.clone(), on_change, listed: Mutex::default() }
    }
}

impl<T: Lean, F: Fn(Change<T>) + Send + Sync + 'static> Cache<T> for Filler<T, F> {
    fn hear(&self, heard: Heard<T>) {
        let Self { store, on_change, listed } = self;
        match heard {
            Heard::Listing => listed.lock().clear(),
            Heard::Page(page) => listed.lock().extend(page),
            Heard::Listed => store.replace(std::mem::take(&mut listed.lock()), on_change),
            Heard::Put(object) => store.set(object.meta.key(), Some(object), on_change),
            Heard::Deleted(object) => store.set(object.meta.key(), None, on_change),
            Heard::Connected(_) | Heard::Broke(_) => {}
        }
    }

    fn keys(&self) -> Vec<Key> {
        self.store.keys()
    }

    fn agrees(&self, listed: &Object<T>) -> bool {
        // The reason why a body cannot be read may differ between a list and a watch.
        self.store.get(&listed.meta.key()).is_some_and(|it| {
            it.meta == listed.meta && it.body.as_ref().ok() == listed.body.as_ref().ok()
        })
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
