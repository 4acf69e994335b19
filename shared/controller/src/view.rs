//! How far a leader's watches can be trusted.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

/// A view that has not been checked against the API server for this long is stale.
const STALE_AFTER: Duration = Duration::from_secs(45);

/// The state of all of a leader's watches.
pub(crate) struct View {
    watches: Mutex<Vec<Arc<Mutex<State>>>>,
    /// Whether every watch has listed, and has missed nothing since.
    intact: watch::Sender<bool>,
    /// Since when a watch that has broken may have missed changes, until the allocator is told.
    missed_since: Mutex<Option<Instant>>,
    /// Asks for every store to be compared with a new list.
    refresh: watch::Sender<()>,
}

struct State {
    is_intact: bool,
    checked: Instant,
    /// Since when no connection has been open, if none is.
    paused: Option<Instant>,
}

/// One watch's part in the view.
pub(crate) struct Witness {
    view: Arc<View>,
    state: Arc<Mutex<State>>,
}

impl Default for View {
    fn default() -> Self {
        let (watches, missed_since, refresh) = Default::default();
        Self { watches, intact: watch::Sender::new(true), missed_since, refresh }
    }
}

impl View {
    /// Adds a watch that has yet to list.
    pub fn add(self: &Arc<Self>) -> Witness {
        let state = State { is_intact: false, checked: Instant::now(), paused: None };
        let state = Arc::new(Mutex::new(state));
        self.watches.lock().push(state.clone());
        self.review();
        Witness { view: self.clone(), state }
    }

    fn review(&self) {
        let watches = self.watches.lock();
        let is_intact = watches.iter().all(|state| state.lock().is_intact);
        self.intact.send_if_modified(|was| std::mem::replace(was, is_intact) != is_intact);
    }

    pub fn intact(&self) -> watch::Receiver<bool> {
        self.intact.subscribe()
    }

    pub fn is_fresh(&self) -> bool {
        self.watches.lock().iter().all(|state| state.lock().checked.elapsed() < STALE_AFTER)
    }

    /// For how long changes may have been missed, if they may have been since the last call.
    pub fn behind(&self) -> Duration {
        let watches = self.watches.lock();
        let paused = watches.iter().filter_map(|state| state.lock().paused);
        paused
            .chain(self.missed_since.lock().take())
            .min()
            .map_or(Duration::ZERO, |it| it.elapsed())
    }

    pub fn refresh(&self) {
        self.refresh.send_replace(());
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.view.watches.lock().retain(|state| !Arc::ptr_eq(state, &self.state));
    }
}

impl Witness {
    /// The store was just found to be what the API server has.
    pub fn checked(&self) {
        let mut state = self.state.lock();
        (state.is_intact, state.checked) = (true, Instant::now());
        drop(state);
        self.view.review();
    }

    /// Says whether events can arrive now.
    pub fn set_connected(&self, connected: bool) {
        let paused = &mut self.state.lock().paused;
        *paused = if connected { None } else { paused.or(Some(Instant::now())) };
    }

    /// The store may have missed changes, and with `unnoticed` since well before now.
    pub fn broke(&self, unnoticed: Option<Instant>) {
        let mut state = self.state.lock();
        (state.is_intact, state.paused) = (false, None);
        drop(state);
        let mut missed = self.view.missed_since.lock();
        *missed = missed.iter().copied().chain(unnoticed).min();
        drop(missed);
        self.view.review();
    }

    pub fn refreshes(&self) -> watch::Receiver<()> {
        self.view.refresh.subscribe()
    }
}
