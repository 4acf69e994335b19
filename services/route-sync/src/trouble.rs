//! A run of failed passes: how long to wait, and whether Nodes should hear of it.

use std::time::{Duration, Instant};

use cadastre_runtime::Backoff;

use crate::provider::Passing;

/// How long an error may go on and still count as passing.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Trouble {
    since: Option<Instant>,
    passing: Backoff,
    lasting: Backoff,
}

impl Default for Trouble {
    fn default() -> Self {
        Self {
            since: None,
            passing: Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
            lasting: Backoff::new(Duration::from_millis(500), Duration::from_secs(60)),
        }
    }
}

impl Trouble {
    /// Whether the Nodes that wait for a route should be told of `error`.
    pub fn concerns_nodes(&self, error: &anyhow::Error, now: Instant) -> bool {
        let lasted = now - self.since.unwrap_or(now);
        !error.is::<Passing>() || lasted + asked(error) >= PATIENCE
    }

    /// Counts a failed pass, and says how long to wait.
    pub fn count(&mut self, error: &anyhow::Error, now: Instant) -> Duration {
        self.since.get_or_insert(now);
        let backoff =
            if self.concerns_nodes(error, now) { &mut self.lasting } else { &mut self.passing };
        // The client keeps a longer pause by itself, and meanwhile new Nodes should be told.
        backoff.next_delay().max(asked(error).min(PATIENCE))
    }
}

fn asked(error: &anyhow::Error) -> Duration {
    error.downcast_ref::<Passing>().and_then(|it| it.wait).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_error_concerns_nodes_once_it_lasts() {
        let passing = |wait| Passing { message: "busy".into(), wait }.into();
        let (mut trouble, start, seconds) =
            (Trouble::default(), Instant::now(), Duration::from_secs);
        assert!(trouble.concerns_nodes(&anyhow::anyhow!("denied"), start));
        assert!(trouble.concerns_nodes(&passing(Some(seconds(600))), start));
        assert_eq!(trouble.count(&passing(Some(seconds(7))), start), seconds(7));
        assert!(!trouble.concerns_nodes(&passing(None), start + seconds(29)));
        assert!(trouble.concerns_nodes(&passing(None), start + seconds(30)));
        let delays: Vec<_> =
            (0..20).map(|_| trouble.count(&passing(None), start + seconds(30))).collect();
        assert!(delays[19] >= seconds(45), "{delays:?}");
    }
}
