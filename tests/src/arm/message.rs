//! Requests and answers, apart from how they travel.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

/// A request that the stand-in has answered.
#[derive(Clone, Debug)]
pub struct Request {
    /// When it arrived.
    pub at: Instant,
    /// Such as `PUT`.
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Decoded.
    pub query: BTreeMap<String, String>,
    /// By name, in lower case.
    pub headers: BTreeMap<String, String>,
    /// JSON, a form as an object, or null.
    pub body: Value,
    /// The status of the answer.
    pub status: u16,
}

/// An answer.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(super) status: u16,
    pub(super) body: Value,
    pub(super) delay: Duration,
    pub(super) headers: Vec<(String, String)>,
}

impl Reply {
    /// With a JSON body, or none for null.
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, body, delay: Duration::ZERO, headers: Vec::new() }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub(super) fn error(status: u16, code: &str, message: impl AsRef<str>) -> Self {
        Self::new(status, json!({"error": {"code": code, "message": message.as_ref()}}))
    }

    pub(super) fn detail(mut self, code: &str, message: &str) -> Self {
        self.body["error"]["details"] = json!([{"code": code, "message": message}]);
        self
    }

    pub(super) fn not_found(resource: &str) -> Self {
        Self::error(404, "ResourceNotFound", format!("The Resource '{resource}' was not found."))
    }

    pub(super) fn throttled(seconds: u64) -> Self {
        Self::error(429, "SubscriptionRequestsThrottled", "Too many requests.")
            .header("Retry-After", seconds)
    }

    pub(super) fn unsupported() -> Self {
        Self::error(400, "InvalidResourceType", "The stand-in does not serve this call.")
    }

    pub(super) fn busy() -> Self {
        Self::error(429, "RetryableError", "A retryable error occurred.")
            .detail("RetryableErrorDueToAnotherOperation", "Another operation is in progress.")
    }
}
