//! When to make a pass: soon after a lone change, and once for a burst of them.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout},
};

/// One Node that joins is created, given pod CIDRs and given addresses. More than that is a burst.
const LONE: u32 = 4;
/// A burst is over after this many debounces without a change.
const LULL: u32 = 4;
/// No change waits for more than this many.
const LONGEST: u32 = 20;

#[derive(Default)]
pub struct Wake {
    changes: Mutex<Option<Changes>>,
    notify: Notify,
}

#[derive(Clone, Copy)]
struct Changes {
    first: Instant,
    last: Instant,
    count: u32,
}

impl Wake {
    /// Says that something has changed.
    pub fn poke(&self) {
        let now = Instant::now();
        let mut changes = self.changes.lock();
        let changes = changes.get_or_insert(Changes { first: now, last: now, count: 0 });
        (changes.last, changes.count) = (now, changes.count.saturating_add(1));
        self.notify.notify_one();
    }

    /// Waits until changes have come and then paused, or for `period` if none comes.
    pub async fn next(&self, period: Duration, debounce: Duration) {
        let changed = async {
            while self.changes.lock().is_none() {
                self.notify.notified().await;
            }
        };
        timeout(period, changed).await.ok();
        while let Some(due) = self.due(debounce) {
            sleep_until(due).await;
        }
    }

    /// Forgets the changes so far, which the caller is about to look at.
    pub fn clear(&self) {
        *self.changes.lock() = None;
    }

    fn due(&self, debounce: Duration) -> Option<Instant> {
        let Changes { first, last, count } = (*self.changes.lock())?;
        let pause = if count <= LONE { debounce } else { debounce * LULL };
        Some((last + pause).min(first + debounce * LONGEST)).filter(|due| *due > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_change_waits_least_and_an_endless_burst_not_for_ever() {
        let (debounce, now) = (Duration::from_secs(100), Instant::now());
        for (count, lasted, expected) in [(1, 0, 1), (4, 1, 2), (5, 1, 5), (900, 19, 20)] {
            let changes = Changes { first: now, last: now + debounce * lasted, count };
            let wake = Wake { changes: Mutex::new(Some(changes)), ..Wake::default() };
            assert_eq!(wake.due(debounce), Some(now + debounce * expected), "{count} changes");
        }
    }
}
