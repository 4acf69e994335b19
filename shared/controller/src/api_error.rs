//! Errors from the API server.

use std::time::Duration;

use cadastre_runtime::kubernetes::describe;
use kube::core::Status;

/// Why a call to Kubernetes failed.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server answered with an error.
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Status(Box<Status>),
    /// There was no answer, or none that could be read.
    #[error("{0}")]
    NoAnswer(String),
    /// The request was never sent.
    #[error("not sent: {0}")]
    NotSent(String),
}

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            _ => None,
        }
    }

    /// A precondition failed, or the name to be created is taken.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The API server itself says that the named object does not exist. A 404 from a proxy, or for a
    /// kind that is not served, is not that.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status(status)
            if status.reason == "NotFound" && status.details.as_ref().is_some_and(|details| !details.name.is_empty()))
    }

    /// How long the API server has asked to be left alone. The client obeys that by itself when it
    /// comes as a header, which it cannot in the middle of a watch.
    pub(crate) fn retry_after(&self) -> Duration {
        let Self::Status(status) = self else { return Duration::ZERO };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Duration::from_secs(seconds.into()).min(Duration::from_secs(600))
    }

    /// Whether a write that failed so may have landed, or may land yet.
    pub fn is_outcome_unknown(&self) -> bool {
        matches!(self, Self::NoAnswer(_)) || self.code().is_some_and(|code| code >= 500)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            error => Self::NoAnswer(describe(&error)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::NotSent(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::NoAnswer(format!("cannot read the API server's answer: {error}"))
    }
}
