//! A run of failed passes: how long to wait, and whether Nodes should hear of it.

use std::time::{Duration, Instant};

use cadastre_runtime::Backoff;

use crate::provider::TransientError;

/// How long an error may go on and still count as transient.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Retries {
    since: Option<Instant>,
    transient: Backoff,
    persistent: Backoff,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            since: None,
            transient: Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
            persistent: Backoff::new(Duration::from_millis(500), Duration::from_secs(60)),
        }
    }
}

impl Retries {
    /// Whether the Nodes that wait for a route should be told of `error`.
    pub fn concerns_nodes(&self, error: &anyhow::Error, now: Instant) -> bool {
        let lasted = now - self.since.unwrap_or(now);
        !error.is::<TransientError>() || lasted + asked(error) >= PATIENCE
    }

    /// Counts a failed pass, and says how long to wait.
    pub fn count(&mut self, error: &anyhow::Error, now: Instant) -> Duration {
        self.since.get_or_insert(now);
        let backoff = if self.concerns_nodes(error, now) {
            &mut self.persistent
        } else {
            &mut self.transient
        };
        // The client keeps a longer pause by itself, and meanwhile new Nodes should be told.
        backoff.next_delay().max(asked(error).min(PATIENCE))
    }
}

fn asked(error: &anyhow::Error) -> Duration {
    error.downcast_ref::<TransientError>().and_then(|it| it.wait).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transient_error_concerns_nodes_once_it_lasts() {
        let transient = |wait| TransientError { message: "busy".into(), wait }.into();
        let (mut retries, start, seconds) =
            (Retries::default(), Instant::now(), Duration::from_secs);
        assert!(retries.concerns_nodes(&anyhow::anyhow!("denied"), start));
        assert!(retries.concerns_nodes(&transient(Some(seconds(600))), start));
        assert_eq!(retries.count(&transient(Some(seconds(7))), start), seconds(7));
        assert!(!retries.concerns_nodes(&transient(None), start + seconds(29)));
        assert!(retries.concerns_nodes(&transient(None), start + seconds(30)));
        let delays: Vec<_> =
            (0..20).map(|_| retries.count(&transient(None), start + seconds(30))).collect();
        assert!(delays[19] >= seconds(45), "{delays:?}");
    }
}
