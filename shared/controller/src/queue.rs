//! A work queue whose turns are tasks.

use std::{
    collections::HashSet, convert::Infallible, fmt::Display, hash::Hash, panic::AssertUnwindSafe,
    sync::Arc, time::Duration,
};

use cadastre_claims::WorkQueue;
use cadastre_runtime::jitter;
use futures::{FutureExt, future::OptionFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::meters::{QueueMeters, TurnResult};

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
    keys: Mutex<WorkQueue<K>>,
    started: Instant,
    wake: Notify,
    first_pass_done: watch::Sender<bool>,
    meters: QueueMeters,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash + Display + Send + Sync + 'static> Queue<K> {
    /// An empty queue. `name` is the `controller` label of its metrics.
    pub fn new(name: &'static str) -> Self {
        Self(Arc::new(Shared {
            keys: Mutex::default(),
            started: Instant::now(),
            wake: Notify::new(),
            first_pass_done: watch::Sender::new(false),
            meters: QueueMeters::new(name),
        }))
    }

    /// Gives `key` a turn as soon as there is room, even if it is backing off.
    pub fn add(&self, key: K) {
        self.add_all([key]);
    }

    /// [`Queue::add`] for each key.
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) {
        for key in keys {
            self.0.keys.lock().add(key, self.0.started.elapsed());
        }
        self.0.wake.notify_one();
    }

    /// Gives `key` a turn after `delay`, unless it has one sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.0.keys.lock().add_at(key, self.0.started.elapsed() + delay);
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
        let Shared { keys, started, meters, wake, first_pass_done } = &*self.0;
        let _running = meters.running(concurrency);
        let mut first_pass: HashSet<K> = keys.lock().due().cloned().collect();
        let mut turns = JoinSet::new();
        loop {
            if first_pass.is_empty() {
                first_pass_done.send_if_modified(|done| !std::mem::replace(done, true));
            }
            let start = || keys.lock().start(started.elapsed(), concurrency);
            while let Some((key, waited)) = start() {
                let turn = AssertUnwindSafe(reconcile(key.clone())).catch_unwind();
                turns.spawn(async move { (key, waited, Instant::now(), turn.await.ok()) });
            }
            meters.follow(&mut keys.lock());
            let timer = keys.lock().next_timer().map(|at| sleep_until(*started + at));
            tokio::select! {
                Some(Ok((key, waited, began, outcome))) = turns.join_next() => {
                    first_pass.remove(&key);
                    meters.record(self.finish(key, outcome), waited, began.elapsed());
                }
                () = wake.notified() => {}
                Some(()) = OptionFuture::from(timer) => {}
            }
        }
    }

    /// `outcome` is `None` after a panic.
    fn finish(&self, key: K, outcome: Option<anyhow::Result<Next>>) -> TurnResult {
        let failed = |result, error: String| {
            tracing::warn!(queue = self.0.meters.name, %key, error, "reconcile failed; will try again");
            (result, Next::Retry)
        };
        let (result, next) = match outcome {
            Some(Ok(Next::Done)) => (TurnResult::Success, Next::Done),
            Some(Ok(Next::Retry)) => (TurnResult::Requeue, Next::Retry),
            Some(Ok(after)) => (TurnResult::RequeueAfter, after),
            Some(Err(error)) => failed(TurnResult::Error, format!("{error:#}")),
            None => failed(TurnResult::Panic, "it panicked".into()),
        };
        let backoff = self.0.keys.lock().finish(&key, next == Next::Retry).map(jitter);
        if let Some(delay) = if let Next::After(delay) = next { Some(delay) } else { backoff } {
            self.add_after(key, delay);
        }
        result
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
    }
}
