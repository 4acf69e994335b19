//! The work queue.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    convert::Infallible,
    fmt::Display,
    hash::Hash,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use cadastre_runtime::Backoff;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::meters::Meters;

mod meters;

/// A failing key is tried again soon at first, and then at least twice a minute, for ever.
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(30));

/// What a reconcile that did not fail asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Nothing, until the key is added again.
    Done,
    /// Another turn after this long, unless the key is added sooner.
    After(Duration),
    /// Another turn after the key's backoff: for a lost race, which is not worth a warning.
    Retry,
}

/// Keys that need a look. A key waits at most once and is never reconciled twice at a time; if it is
/// added during its turn, it gets another.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    name: &'static str,
    state: Mutex<State<K>>,
    wake: Notify,
    first_pass_done: watch::Sender<bool>,
    meters: Meters,
}

struct State<K> {
    /// Keys that are due and not running, oldest first.
    ready: VecDeque<K>,
    /// When each key that is due, running or not, became so.
    due: HashMap<K, Instant>,
    running: HashSet<K>,
    backoffs: HashMap<K, Backoff>,
    /// At most one timer a key. The number tells apart timers for the same instant.
    timers: BTreeMap<(Instant, u64), K>,
    timer_of: HashMap<K, (Instant, u64)>,
    timers_made: u64,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash + Display + Send + Sync + 'static> Queue<K> {
    /// An empty queue. `name` is the `controller` label of its metrics.
    pub fn new(name: &'static str) -> Self {
        let state = State {
            ready: VecDeque::new(),
            due: HashMap::new(),
            running: HashSet::new(),
            backoffs: HashMap::new(),
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            timers_made: 0,
        };
        Self(Arc::new(Shared {
            name,
            state: Mutex::new(state),
            wake: Notify::new(),
            first_pass_done: watch::Sender::new(false),
            meters: Meters::new(name),
        }))
    }

    /// Gives `key` a turn as soon as there is room, even if it is backing off.
    pub fn add(&self, key: K) {
        self.add_all([key]);
    }

    /// [`Queue::add`] for each key.
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) {
        for key in keys {
            self.0.state.lock().add(key, &self.0.meters);
        }
        self.0.wake.notify_one();
    }

    /// Gives `key` a turn after `delay`, unless it has one sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.0.state.lock().set_timer(key, delay);
        self.0.wake.notify_one();
    }

    /// Resolves once each key that was waiting when [`Queue::run`] began has had a turn, failed or not.
    pub fn first_pass(&self) -> impl Future<Output = ()> + Send + use<K> {
        let queue = self.clone();
        // The sender lives as long as `queue`, so this cannot fail.
        async move { drop(queue.0.first_pass_done.subscribe().wait_for(|done| *done).await) }
    }

    /// Reconciles keys, `concurrency` at a time, until this future is dropped. An error or a panic
    /// is logged and counted, and costs only its own key a backoff.
    pub async fn run<F>(&self, concurrency: usize, reconcile: impl Fn(K) -> F) -> Infallible
    where
        F: Future<Output = anyhow::Result<Next>> + Send + 'static,
    {
        let Shared { state, meters, wake, first_pass_done, .. } = &*self.0;
        let _running = meters.running(concurrency);
        let mut first_pass: HashSet<K> = state.lock().due.keys().cloned().collect();
        let mut turns = JoinSet::new();
        loop {
            if first_pass.is_empty() {
                first_pass_done.send_if_modified(|done| !std::mem::replace(done, true));
            }
            let next_timer = state.lock().fire_timers(meters);
            while turns.len() < concurrency {
                let Some(key) = state.lock().start_next(meters) else { break };
                let turn = AssertUnwindSafe(reconcile(key.clone())).catch_unwind();
                turns.spawn(async move { (key, Instant::now(), turn.await.ok()) });
            }
            meters.active.set(turns.len() as i64);
            tokio::select! {
                Some(Ok((key, started, outcome))) = turns.join_next() => {
                    first_pass.remove(&key);
                    self.finish(key, started, outcome);
                }
                () = wake.notified() => {}
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
            }
        }
    }

    /// `outcome` is `None` after a panic.
    fn finish(&self, key: K, started: Instant, outcome: Option<anyhow::Result<Next>>) {
        let Shared { name, state, meters, .. } = &*self.0;
        let outcome = outcome.unwrap_or_else(|| {
            meters.panics.inc();
            Err(anyhow::anyhow!("it panicked"))
        });
        meters.record(&outcome, started.elapsed());
        let next = outcome.unwrap_or_else(|error| {
            tracing::warn!(queue = name, %key, error = format!("{error:#}"), "reconcile failed; will try again");
            Next::Retry
        });
        state.lock().finish(key, next, meters);
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, key: K, meters: &Meters) {
        if self.due.contains_key(&key) {
            return;
        }
        if !self.running.contains(&key) {
            self.ready.push_back(key.clone());
        }
        self.due.insert(key, Instant::now());
        meters.adds.inc();
        meters.depth.set(self.due.len() as i64);
    }

    fn set_timer(&mut self, key: K, delay: Duration) {
        self.timers_made += 1;
        let timer = (Instant::now() + delay, self.timers_made);
        if self.timer_of.get(&key).is_none_or(|set| timer < *set) {
            self.clear_timer(&key);
            self.timer_of.insert(key.clone(), timer);
            self.timers.insert(timer, key);
        }
    }

    fn clear_timer(&mut self, key: &K) {
        if let Some(timer) = self.timer_of.remove(key) {
            self.timers.remove(&timer);
        }
    }

    /// Adds the keys whose time has come, and says when the next one's will.
    fn fire_timers(&mut self, meters: &Meters) -> Option<Instant> {
        loop {
            let (&(at, _), key) = self.timers.first_key_value()?;
            if at > Instant::now() {
                return Some(at);
            }
            let key = key.clone();
            self.clear_timer(&key);
            self.add(key, meters);
        }
    }

    fn start_next(&mut self, meters: &Meters) -> Option<K> {
        let key = self.ready.pop_front()?;
        if let Some(since) = self.due.remove(&key) {
            meters.waited.observe(since.elapsed().as_secs_f64());
        }
        meters.depth.set(self.due.len() as i64);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, next: Next, meters: &Meters) {
        self.running.remove(&key);
        if self.due.contains_key(&key) {
            self.ready.push_back(key.clone());
        }
        if next != Next::Retry {
            self.backoffs.remove(&key);
        }
        match next {
            Next::Done => {}
            Next::After(delay) => self.set_timer(key, delay),
            Next::Retry => {
                meters.retries.inc();
                let delay = self.backoffs.entry(key.clone()).or_insert(RETRY).next_delay();
                self.set_timer(key, delay);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use tokio::sync::{Semaphore, mpsc};

    use super::*;

    #[tokio::test]
    async fn a_key_waits_once_runs_alone_and_runs_again_if_added_meanwhile() {
        let queue = Queue::new("test-once");
        let (started, mut starts) = mpsc::unbounded_channel();
        let gate = Arc::new(Semaphore::new(0));
        queue.add_all(["a", "a", "b", "c"]);
        let run = queue.run(2, |key| {
            started.send(key).unwrap();
            gate.clone().acquire_owned().map(|permit| {
                permit.map(|permit| permit.forget()).map(|()| Next::Done).map_err(Into::into)
            })
        });
        let story = async {
            assert_eq!([starts.recv().await, starts.recv().await], [Some("a"), Some("b")]);
            queue.add_all(["a", "a"]);
            tokio::task::yield_now().await;
            assert!(starts.is_empty(), "two run at a time");
            gate.add_permits(100);
            assert_eq!([starts.recv().await, starts.recv().await], [Some("c"), Some("a")]);
            queue.first_pass().await;
            queue.add("last");
            assert_eq!(starts.recv().await, Some("last"));
        };
        tokio::select! { never = run => match never {}, () = story => {} }
    }

    #[tokio::test]
    async fn a_key_comes_back_after_a_panic_an_error_and_a_delay() {
        let queue = Queue::new("test-retry");
        let (turns, done) = (AtomicUsize::new(0), Notify::new());
        queue.add("a");
        let run = queue.run(1, |_| {
            let turn = turns.fetch_add(1, SeqCst);
            if turn == 3 {
                done.notify_one();
            }
            async move {
                match turn {
                    0 => panic!("on purpose"),
                    1 => anyhow::bail!("on purpose"),
                    2 => Ok(Next::After(Duration::from_millis(1))),
                    _ => Ok(Next::Done),
                }
            }
        });
        tokio::select! { never = run => match never {}, () = done.notified() => {} }
        assert_eq!((queue.0.meters.panics.get(), queue.0.meters.retries.get()), (1, 2));
        assert!(queue.0.state.lock().backoffs.is_empty());
    }
}
