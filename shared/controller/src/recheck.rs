//! Comparing a cache with a new list, while its watch goes on.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use crate::{ApiError, Cache, Key, Lean, Resource};

/// How long the watch has to bring what a list has shown.
const GRACE: Duration = Duration::from_secs(5);
/// When every Node runs a copy, all of them together list about once in this time.
const FLEET_PACE: Duration = Duration::from_secs(2);

/// The keys that the watch has brought since a list began, while one is under way.
#[derive(Clone, Default)]
pub(crate) struct Touched(Arc<Mutex<Option<HashSet<Key>>>>);

impl Touched {
    pub fn add(&self, key: &Key) {
        if let Some(keys) = self.0.lock().as_mut() {
            keys.insert(key.clone());
        }
    }
}

pub(crate) struct Recheck<T> {
    pub resource: Resource<T>,
    pub cache: Arc<dyn Cache<T>>,
    pub touched: Touched,
    pub sweeps: watch::Receiver<()>,
    /// When the last list began that the cache agreed with.
    pub agreed: Instant,
}

impl<T: Lean> Recheck<T> {
    /// Lists at each sweep. Returns when the watch has missed something, with the time since when it may have.
    pub async fn until_missed(&mut self) -> Instant {
        loop {
            *self.touched.0.lock() = None;
            // The sender lives as long as the context.
            self.sweeps.changed().await.ok();
            if !self.has_turn() {
                continue;
            }
            let began = Instant::now();
            *self.touched.0.lock() = Some(HashSet::new());
            let mut differing = match self.differences().await {
                Ok(Some(differing)) => differing,
                Ok(None) => continue,
                Err(error) => {
                    tracing::warn!(%error, "cannot list {} for the sweep", self.resource.api.plural);
                    continue;
                }
            };
            if !self.are_explained(&mut differing) {
                sleep(GRACE).await;
                if !self.are_explained(&mut differing) {
                    *self.touched.0.lock() = None;
                    return self.agreed;
                }
            }
            self.agreed = began;
        }
    }

    async fn differences(&self) -> Result<Option<Vec<Key>>, ApiError> {
        let (mut unlisted, mut differing) =
            (HashSet::<Key>::from_iter(self.cache.keys()), Vec::new());
        let version = self.resource.pages(|page| {
            for listed in page {
                let key = listed.meta.key();
                unlisted.remove(&key);
                differing.extend((!self.cache.agrees(&listed)).then_some(key));
            }
        });
        Ok(version.await?.map(|_| differing.into_iter().chain(unlisted).collect()))
    }

    fn has_turn(&self) -> bool {
        let copies = if self.resource.on_every_node { self.cache.keys().len() } else { 1 };
        let period = self.resource.context.flags().sweep_period;
        copies <= 1 || FLEET_PACE.mul_f64(copies as f64 * rand::random::<f64>()) < period
    }

    /// Whether the watch has spoken of each, so that it was only ahead of the list or behind it.
    fn are_explained(&self, differing: &mut Vec<Key>) -> bool {
        let touched = self.touched.0.lock();
        differing.retain(|key| !touched.as_ref().is_some_and(|it| it.contains(key)));
        differing.is_empty()
    }
}
