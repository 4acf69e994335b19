//! The loop that keeps a cache current: a list, then short watches with a check before each.
//!
//! An open watch proves nothing. After a restore of etcd, one that resumes from a version which has
//! been taken back is accepted, and hears nothing. So a watch is resumed only if it ran its whole
//! time and a list shows that the version has not gone back. Anything else means a new list.
//!
//! That is why this is not kube-runtime's watcher. In `make bench B=watch`, that one had not seen a new
//! Node 330 s after a restore, and node-ipam had served it in 47 ms.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cadastre_runtime::{Backoff, metrics};
use futures::StreamExt;
use kube::{api::WatchParams, core::Request};
use prometheus::IntCounterVec;
use tokio::time::{sleep, timeout_at};

use crate::{
    ApiError, Cache, Change, Heard, Lean, Resource, Store,
    encoding::Event,
    recheck::{Recheck, Touched},
    store::Filler,
    view::Witness,
};

/// How long each watch lasts. Its clean end shows that the connection was alive.
const WATCH_TIME: Duration = Duration::from_secs(20);
/// How far a watch's end may be from its time. The two clocks start at different moments.
const EARLY: Duration = Duration::from_secs(1);
const LATE: Duration = Duration::from_secs(10);
/// How often to look whether an optional kind has been installed.
const ABSENT_KIND_POLL: Duration = Duration::from_secs(5);

static ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("cadastre_watch_errors_total", "Lists and watches that failed.", &["kind"])
});

/// Why a store has to be listed again.
enum Break {
    /// The API server ended the watch early, or no longer has its version.
    Ended,
    Failed(ApiError),
    /// Nothing has come since that instant, though it should have.
    Silent(Instant),
    /// A list has shown a change that the watch did not bring, which may be as old as that instant.
    Missed(Instant),
    WentBack,
}

impl From<ApiError> for Break {
    fn from(error: ApiError) -> Self {
        if error.code() == Some(410) { Self::Ended } else { Self::Failed(error) }
    }
}

/// Versions are compared only to find a restore sooner. One that is no number shows nothing.
fn went_back(reached: &str, listed: &str) -> bool {
    listed.parse::<u128>().is_ok_and(|listed| reached.parse().is_ok_and(|it: u128| listed < it))
}

struct Follower<T> {
    resource: Resource<T>,
    cache: Arc<dyn Cache<T>>,
    witness: Witness,
    touched: Touched,
    /// The version that the store has reached, unless it has to be listed.
    version: Option<String>,
    /// When something last came from the API server.
    heard: Instant,
}

impl<T: Lean> Resource<T> {
    /// [`Resource::watch`], which resolves once the store has its first list.
    pub async fn sync(
        &self,
        store: &Store<T>,
        on_change: impl Fn(Change<T>) + Send + Sync + 'static,
    ) {
        self.watch(store, on_change);
        store.synced().await;
    }

    /// Keeps `store` current for as long as this replica leads.
    ///
    /// `on_change` is called after the store has changed, one change at a time, and may read any
    /// store. It does not hear of an object whose resourceVersion alone is new.
    pub fn watch(&self, store: &Store<T>, on_change: impl Fn(Change<T>) + Send + Sync + 'static) {
        self.context.spawn("a watch", self.follow(Arc::new(Filler::new(store, on_change))));
    }

    /// Tells `cache` of lists and changes until the future is dropped.
    pub fn follow(
        &self,
        cache: Arc<dyn Cache<T>>,
    ) -> impl Future<Output = anyhow::Result<()>> + use<T> {
        let witness = self.context.view().add();
        let recheck = Recheck {
            resource: self.clone(),
            cache: cache.clone(),
            touched: Touched::default(),
            sweeps: witness.refreshes(),
            agreed: Instant::now(),
        };
        let follower = Follower {
            resource: self.clone(),
            cache,
            touched: recheck.touched.clone(),
            witness,
            version: None,
            heard: Instant::now(),
        };
        follower.run(recheck)
    }
}

impl<T: Lean> Follower<T> {
    async fn run(mut self, mut recheck: Recheck<T>) -> anyhow::Result<()> {
        let (mut backoff, api) = (Backoff::default(), self.resource.api.clone());
        loop {
            let started = Instant::now();
            let outcome = self.follow(&mut recheck).await;
            self.set_connected(false);
            let Err(broken) = outcome else { continue };
            let problem = match &broken {
                Break::Ended => None,
                Break::Failed(error) => Some(error.to_string()),
                Break::Silent(_) => Some("the connection has gone silent".into()),
                Break::Missed(_) => Some("the watch has missed a change".into()),
                Break::WentBack => {
                    Some("their resourceVersion went back, as after a restore of etcd".into())
                }
            };
            if let Some(error) = problem {
                ERRORS.with_label_values(&[&api.kind]).inc();
                tracing::warn!(error, "cannot watch {}; will try again", api.plural);
            }
            match &broken {
                // A list would add to the load that is being shed.
                Break::Failed(error) if error.code() == Some(429) => {
                    sleep(error.retry_after()).await
                }
                Break::Silent(since) | Break::Missed(since) => self.start_again(Some(*since)),
                // A connection may have been dead for a while before it fails.
                Break::WentBack | Break::Failed(ApiError::NoAnswer(_)) => {
                    self.start_again(Some(self.heard));
                }
                _ => self.start_again(None),
            }
            if started.elapsed() > WATCH_TIME / 2 {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    fn start_again(&mut self, missed_since: Option<Instant>) {
        self.version = None;
        self.witness.broke(missed_since);
        self.cache.hear(Heard::Broke(missed_since));
    }

    fn set_connected(&self, connected: bool) {
        self.witness.set_connected(connected);
        self.cache.hear(Heard::Connected(connected));
    }

    /// Follows until something breaks, or for a while if the kind is not served.
    async fn follow(&mut self, recheck: &mut Recheck<T>) -> Result<(), Break> {
        match self.version {
            Some(_) => self.check().await?,
            None => {
                recheck.agreed = Instant::now();
                self.list().await?;
            }
        }
        let watches = async {
            loop {
                self.witness.checked();
                self.heard = Instant::now();
                let Some(version) = self.version.clone() else {
                    sleep(ABSENT_KIND_POLL).await;
                    return Ok(());
                };
                self.watch(&version).await?;
                self.set_connected(false);
                self.check().await?;
            }
        };
        tokio::select! {
            outcome = watches => outcome,
            since = recheck.until_missed() => Err(Break::Missed(since)),
        }
    }

    async fn check(&mut self) -> Result<(), Break> {
        let listed = self.resource.version().await?;
        match self.version.as_ref().is_some_and(|reached| went_back(reached, &listed)) {
            true => Err(Break::WentBack),
            false => Ok(()),
        }
    }

    async fn list(&mut self) -> Result<(), Break> {
        // Either the view is not intact, or the kind was not served: nothing is being held back.
        self.witness.set_connected(true);
        self.cache.hear(Heard::Listing);
        let listed = self.resource.pages(|page| self.cache.hear(Heard::Page(page))).await?;
        // A kind that is removed deletes its objects first, so a 404 proves nothing about any.
        if listed.is_some() || self.cache.keys().is_empty() {
            self.cache.hear(Heard::Listed);
        }
        self.version = listed;
        Ok(())
    }

    /// Watches for [`WATCH_TIME`].
    async fn watch(&mut self, version: &str) -> Result<(), Break> {
        let Resource { selection, metadata_only, encoding, context, .. } = &self.resource;
        let params = WatchParams {
            label_selector: selection.label_selector.clone(),
            field_selector: selection.field_selector.clone(),
            timeout: Some(WATCH_TIME.as_secs() as u32),
            ..WatchParams::default()
        };
        let watch = if *metadata_only { Request::watch_metadata } else { Request::watch };
        let watch = watch(&self.resource.request(""), &params, version).map_err(ApiError::from)?;
        let asked = Instant::now();
        let mut events = encoding.events(context.kube(), watch).await?;
        self.set_connected(true);
        let overdue = Instant::now() + WATCH_TIME + LATE;
        loop {
            let event = timeout_at(overdue.into(), events.next()).await;
            let (object, exists) =
                match event.map_err(|_| Break::Silent(self.heard))?.transpose()? {
                    None if asked.elapsed() + EARLY < WATCH_TIME => return Err(Break::Ended),
                    None => return Ok(()),
                    Some(Event::Put(object)) => (object, true),
                    Some(Event::Delete(object)) => (object, false),
                    Some(Event::Bookmark { version }) => {
                        (self.version, self.heard) = (Some(version), Instant::now());
                        continue;
                    }
                };
            (self.version, self.heard) =
                (Some(object.meta.resource_version.clone()), Instant::now());
            self.touched.add(&object.meta.key());
            self.cache.hear(if exists { Heard::Put(object) } else { Heard::Deleted(object) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lower_number_shows_a_restore() {
        for (reached, listed, expected) in [
            ("1200", "200", true),
            ("200", "1200", false),
            ("7", "7", false),
            ("b", "a", false),
            ("7", "", false),
        ] {
            assert_eq!(went_back(reached, listed), expected, "{reached} to {listed}");
        }
    }
}
