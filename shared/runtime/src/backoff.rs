//! Waiting longer after each failure.
//!
//! The schedule is `backon`'s. The jitter is ours, because theirs adds up to 100% and so would
//! pass the longest delay.

use std::{fmt::Display, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};

/// Enough to take a millisecond past a month.
const MAX_DOUBLINGS: usize = 32;

/// Delays that double from a first to a longest, each with [`jitter`].
#[derive(Clone, Debug)]
pub struct Backoff {
    // Not its iterator, which can be neither cloned nor made in a constant.
    schedule: ExponentialBuilder,
    failures: usize,
}

impl Default for Backoff {
    /// Suits reconnecting to a server: from 100 ms to 5 s.
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(5))
    }
}

impl Backoff {
    /// A backoff that has seen no failure yet.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        let schedule = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        Self { schedule: schedule.without_max_times(), failures: 0 }
    }

    /// Counts a failure and says how long to wait.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.schedule.build().nth(self.failures).expect("an endless schedule");
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        jitter(delay)
    }

    /// Counts a failure and waits.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    /// Forgets the failures so far.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Takes up to a quarter off `delay`, so that replicas do not act in step.
pub fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(rand::random_range(0.75..=1.0))
}

/// Tries until it succeeds, logging "cannot `what`" for each failure.
pub async fn retry<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    mut attempt: impl FnMut() -> F,
) -> T {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "cannot {what}; will try again")
            }
        }
        backoff.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_start_again_after_a_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        for full in [4, 8, 16].into_iter().chain([20; 100]).map(Duration::from_secs) {
            assert!((full * 3 / 4..=full).contains(&backoff.next_delay()));
        }
        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_secs(4));
    }
}
