//! Following a long-running operation to its end.

use std::time::Duration;

use cadastre_runtime::Backoff;
use reqwest::Url;

use crate::{
    Error, Kind,
    client::{Client, Reply},
    quota::retry_after,
};

const LONGEST_OPERATION: Duration = Duration::from_secs(600);

/// The three ways in which ARM shows progress, in its order of preference.
#[derive(Clone, Copy)]
enum Monitor {
    Operation,
    Location,
    Resource,
}

impl Monitor {
    /// `None` while the work goes on.
    fn outcome(self, reply: &Reply) -> Option<Result<(), Error>> {
        let state = match self {
            _ if reply.status == 202 => return None,
            Self::Operation => reply.body["status"].as_str(),
            Self::Resource => reply.body["properties"]["provisioningState"].as_str(),
            Self::Location => Some("Succeeded"),
        };
        let Some(state) = state else {
            return Some(Err(Error::malformed("it does not say how the operation stands")));
        };
        let kind = match state.to_lowercase().as_str() {
            "succeeded" => return Some(Ok(())),
            "failed" => Kind::Failed,
            "canceled" => Kind::Busy,
            _ => return None,
        };
        Some(Err(Error::described(kind, format!("ARM's operation ended as {state}"), &reply.body)))
    }
}

impl Client {
    /// Waits for the end of the write to `resource` that was answered with `accepted`.
    pub(crate) async fn finish(&self, resource: &Url, accepted: Reply) -> Result<(), Error> {
        let header = |name| accepted.headers.get(name).and_then(|value| value.to_str().ok());
        let (monitor, url) = match (header("azure-asyncoperation"), header("location")) {
            (Some(link), _) => (Monitor::Operation, self.link(link)?),
            (None, Some(link)) => (Monitor::Location, self.link(link)?),
            (None, None) => match Monitor::Resource.outcome(&accepted) {
                Some(outcome) => return outcome,
                None => (Monitor::Resource, resource.clone()),
            },
        };
        let polling = self.poll(monitor, &url, retry_after(&accepted.headers));
        tokio::time::timeout(LONGEST_OPERATION, polling).await.unwrap_or_else(|_| {
            Err(Error::new(Kind::Unavailable, "ARM's operation has not ended after 10 minutes"))
        })
    }

    async fn poll(
        &self,
        monitor: Monitor,
        url: &Url,
        mut pause: Option<Duration>,
    ) -> Result<(), Error> {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        loop {
            let own = backoff.next_delay();
            tokio::time::sleep(pause.map_or(own, |asked| asked.max(own))).await;
            pause = match self.get("get_operation", url).await {
                Ok(reply) => match monitor.outcome(&reply) {
                    Some(outcome) => return outcome,
                    None => retry_after(&reply.headers),
                },
                Err(error) if matches!(error.kind, Kind::Throttled | Kind::Unavailable) => {
                    error.retry_after
                }
                Err(error) => return Err(error),
            };
        }
    }
}
