//! Waiting for conditions.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// How long the lab waits for anything. Only a failing test spends it, so it suits a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Repeats `check` until it succeeds. After [`PATIENCE`], panics with its last error.
///
/// ```text
/// eventually("the Node to go", async || Ok(ensure!(nodes.get_opt("a").await?.is_none()))).await;
/// ```
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    eventually_within(PATIENCE, what, check).await
}

/// [`eventually`], with a limit of the caller's.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> anyhow::Result<T>,
) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = SHORTEST_PAUSE;
    let mut last = anyhow::anyhow!("the first check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
    panic!("waited {limit:?} for {what}: {last:#}");
}

/// Waits until `read` gives `expected`. After [`PATIENCE`], panics with the last value.
pub async fn eventually_eq<T, E>(what: &str, expected: E, mut read: impl AsyncFnMut() -> T)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    eventually(what, async || {
        let value = read().await;
        anyhow::ensure!(value == expected, "expected {expected:?}, last saw {value:?}");
        Ok(())
    })
    .await;
}

/// Panics if `check` fails at any time during `period`: for showing that something does not happen.
pub async fn stays(
    period: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> anyhow::Result<()>,
) {
    let deadline = Instant::now() + period;
    loop {
        let last_round = Instant::now() >= deadline;
        if let Err(error) = check().await {
            panic!("expected {what} for {period:?}: {error:#}");
        }
        if last_round {
            return;
        }
        sleep(LONGEST_PAUSE.min(period / 4)).await;
    }
}
