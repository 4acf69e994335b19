//! What every resource provider shares: the origin, the settings and paging.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Reply, Request};

/// How the stand-in behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a write takes. Meanwhile the table is `Updating`, and refuses other writes as busy.
    pub operation_time: Duration,
    /// The `Retry-After`, in seconds, on accepted writes and on operations that still run.
    pub poll_after: Option<u64>,
    /// The most routes that a table takes.
    pub route_limit: usize,
    /// The most items on one page of a list.
    pub page_size: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let operation_time = Duration::from_millis(50);
        Self { operation_time, poll_after: None, route_limit: 400, page_size: 100 }
    }
}

#[derive(Default)]
pub(super) struct Endpoint {
    pub url: String,
    pub settings: Settings,
}

impl Endpoint {
    /// The page of `items` that `request` asks for.
    pub fn page<T>(
        &self,
        request: &Request,
        items: impl IntoIterator<Item = T>,
        show: impl Fn(T) -> Value,
    ) -> Reply {
        let skip = request.query.get("$skiptoken").and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut items = items.into_iter().skip(skip);
        let page: Vec<_> = items.by_ref().take(self.settings.page_size).map(show).collect();
        let mut query = request.query.clone();
        query.insert("$skiptoken".into(), (skip + page.len()).to_string());
        let mut body = json!({"value": page});
        if items.next().is_some() {
            let link = reqwest::Url::parse_with_params(&(self.url.clone() + &request.path), query);
            body["nextLink"] = json!(link.expect("a URL").as_str());
        }
        Reply::new(200, body)
    }

    /// Tells the client when to poll, if the settings say so.
    pub fn with_poll_after(&self, reply: Reply) -> Reply {
        match self.settings.poll_after {
            Some(seconds) => reply.header("Retry-After", seconds),
            None => reply,
        }
    }
}
