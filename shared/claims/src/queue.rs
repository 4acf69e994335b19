//! The keys that need a look, and when.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    hash::Hash,
    time::Duration,
};

/// A failing key is tried again soon at first, and then at least twice a minute, for ever.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// How long to wait after this many failures in a row before the last.
pub(crate) fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_RETRY)
}

/// A work queue that is handed the time. A key waits at most once and never has two turns at a time;
/// if it is added during its turn, it gets another.
pub struct WorkQueue<K> {
    /// In the order in which they became due. A key may since have had its turn by way of the other.
    ready: VecDeque<K>,
    urgent: VecDeque<K>,
    /// When each key that is due, running or not, became so.
    due: HashMap<K, Duration>,
    running: HashSet<K>,
    failures: HashMap<K, u32>,
    /// At most one timer a key. The number tells apart timers for the same moment.
    timers: BTreeMap<(Duration, u64), K>,
    timer_of: HashMap<K, (Duration, u64)>,
    timers_made: u64,
    adds: u64,
}

impl<K> Default for WorkQueue<K> {
    fn default() -> Self {
        let (ready, urgent, due, running, failures, timers, timer_of) = Default::default();
        Self { ready, urgent, due, running, failures, timers, timer_of, timers_made: 0, adds: 0 }
    }
}

impl<K: Clone + Eq + Hash> WorkQueue<K> {
    /// Gives `key` a turn as soon as there is room, even if it is backing off.
    pub fn add(&mut self, key: K, now: Duration) {
        if !self.due.contains_key(&key) {
            self.ready.push_back(key.clone());
            self.due.insert(key, now);
            self.adds += 1;
        }
    }

    /// Gives `key` a turn before the others, whether or not there is room.
    pub fn add_urgent(&mut self, key: K, now: Duration) {
        self.urgent.push_back(key.clone());
        self.add(key, now);
    }

    /// Gives `key` a turn `at` that time, unless it has a timer for sooner.
    pub fn add_at(&mut self, key: K, at: Duration) {
        self.timers_made += 1;
        let timer = (at, self.timers_made);
        if self.timer_of.get(&key).is_none_or(|set| timer < *set) {
            self.clear_timer(&key);
            self.timer_of.insert(key.clone(), timer);
            self.timers.insert(timer, key);
        }
    }

    /// Takes back any turn that `key` is due or has a timer for.
    pub fn remove(&mut self, key: &K) {
        self.due.remove(key);
        self.clear_timer(key);
    }

    /// Takes back the timer of `key`.
    pub fn clear_timer(&mut self, key: &K) {
        if let Some(timer) = self.timer_of.remove(key) {
            self.timers.remove(&timer);
        }
    }

    /// When the next timer is up.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first_key_value().map(|((at, _), _)| *at)
    }

    /// Starts the next turn, unless `limit` are running, and says how long its key has waited.
    pub fn start(&mut self, now: Duration, limit: usize) -> Option<(K, Duration)> {
        while let Some(timer) = self.timers.first_entry().filter(|it| it.key().0 <= now) {
            let key = timer.remove();
            self.timer_of.remove(&key);
            self.add(key, now);
        }
        loop {
            let has_room = self.running.len() < limit;
            let key = self.urgent.pop_front().or_else(|| self.ready.pop_front_if(|_| has_room))?;
            if !self.running.contains(&key)
                && let Some(since) = self.due.remove(&key)
            {
                self.running.insert(key.clone());
                return Some((key, now.saturating_sub(since)));
            }
        }
    }

    /// Ends a turn. If it `failed`, this says how long its key should back off.
    pub fn finish(&mut self, key: &K, failed: bool) -> Option<Duration> {
        self.running.remove(key);
        if self.due.contains_key(key) {
            self.ready.push_back(key.clone());
        }
        if !failed {
            self.failures.remove(key);
            return None;
        }
        let failures = self.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        Some(backoff(*failures - 1))
    }

    /// The keys that wait for a turn, in no order.
    pub fn due(&self) -> impl ExactSizeIterator<Item = &K> {
        self.due.keys()
    }

    /// How many turns are under way.
    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// How many keys have become due since the last call.
    pub fn take_adds(&mut self) -> u64 {
        std::mem::take(&mut self.adds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    #[test]
    fn an_urgent_key_goes_first_and_once() {
        let mut queue = WorkQueue::default();
        ["a", "b", "c"].into_iter().for_each(|key| queue.add(key, NOW));
        assert_eq!([queue.start(NOW, 1), queue.start(NOW, 1)], [Some(("a", NOW)), None]);
        queue.add_urgent("c", NOW);
        assert_eq!(queue.start(NOW, 1), Some(("c", NOW)));
        queue.finish(&"c", false);
        assert_eq!([queue.start(NOW, 9), queue.start(NOW, 9)], [Some(("b", NOW)), None]);
    }

    #[test]
    fn failures_back_off_further_until_a_success() {
        let mut queue = WorkQueue::default();
        let delays = [true, true, false, true].map(|failed| queue.finish(&"a", failed));
        assert_eq!(delays, [Some(FIRST_RETRY), Some(FIRST_RETRY * 2), None, Some(FIRST_RETRY)]);
        assert_eq!(backoff(u32::MAX), LONGEST_RETRY);
    }
}
