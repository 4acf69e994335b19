//! Up to when one feed has heard all that happened.

use std::time::Duration;

use cadastre_ledger::Time;

use crate::window::Window;

/// How long a healthy watch is allowed for bringing a change.
pub(crate) const WATCH_LAG: Duration = Duration::from_millis(250);
/// A feed that has been held up is taken to catch up this many times faster than time passes.
const CATCH_UP: i64 = 4;
const LONGEST_CATCH_UP: i64 = 10_000;

#[derive(Default)]
pub(crate) struct Vouch {
    /// From the first list until the time before which nothing is still to be heard.
    pub window: Option<Window>,
    /// When the list began that is under way.
    listing: Option<Time>,
    /// Whether it has listed, and lost nothing since.
    is_whole: bool,
    is_connected: bool,
    /// When what has piled up will have been heard.
    caught_up: Time,
}

impl Vouch {
    pub fn resumed(window: Option<Window>) -> Self {
        Self { window, ..Self::default() }
    }

    /// The earliest that what is heard `now` can have happened.
    pub fn until(&self, now: Time) -> Time {
        self.window.map_or(now, |it| it.until.min(now))
    }

    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn listing(&mut self, now: Time) {
        (self.listing, self.is_whole, self.is_connected) = (Some(now), false, false);
    }

    /// Gives the gap that the list ends.
    pub fn listed(&mut self, now: Time) -> Option<Window> {
        let gap = self.window.map(|_| Window { from: self.until(now), until: now });
        let from = self.window.map_or(now, |it| it.from.min(now));
        self.window = Some(Window { from, until: self.listing.take().unwrap_or(now) });
        self.is_whole = true;
        gap
    }

    pub fn set_connected(&mut self, connected: bool, now: Time) {
        self.is_connected = connected;
        self.hold_up(now);
    }

    /// Changes may have piled up, and are about to be heard late.
    pub fn hold_up(&mut self, now: Time) {
        let behind = (now - WATCH_LAG).0.saturating_sub(self.until(now).0);
        self.caught_up = Time(now.0 + (behind / CATCH_UP).min(LONGEST_CATCH_UP));
    }

    /// Takes back its word for the time from `since`.
    pub fn doubt(&mut self, since: Time) {
        if let Some(window) = &mut self.window {
            window.until = window.until.min(since - WATCH_LAG);
        }
    }

    pub fn broke(&mut self) {
        self.is_whole = false;
    }

    pub fn tick(&mut self, now: Time) {
        let is_current = self.is_whole && self.is_connected && now >= self.caught_up;
        if let Some(window) = self.window.as_mut().filter(|_| is_current) {
            window.until = window.until.max(now - WATCH_LAG);
        }
    }
}
