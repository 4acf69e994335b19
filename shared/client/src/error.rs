use cadastre_api::{Refusal, v1::Reason};
use tonic::{Code, Status};

/// Why a call did not give its answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The allocator said no. Nothing changed.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// No allocator took the call. Nothing changed.
    #[error("cannot reach the allocator: {0}")]
    Unreachable(String),
    /// The call was sent and no answer came. A write may or may not have happened.
    #[error("the allocator did not answer: {0}")]
    Unanswered(String),
    /// The [`Session`](crate::Session) is not open at the moment.
    #[error("there is no session with the allocator")]
    NoSession,
    /// The settings, or the allocator's answer, make no sense.
    #[error("{0}")]
    Malformed(String),
}

impl Error {
    /// The refusal, if the allocator said no.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// The reason, if the allocator said no.
    pub fn reason(&self) -> Option<Reason> {
        self.refusal().map(|refusal| refusal.reason)
    }
}

/// An error with its causes, leaving out those that only repeat it.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static), mut text: String) -> String {
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal.reason {
            Reason::OutcomeUnknown => Self::Unanswered(refusal.message),
            _ => Self::Refused(refusal.into()),
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if let Some(refusal) = Refusal::from_status(&status) {
            return refusal.into();
        }
        let text = chain(&status, status.message().into());
        let mut causes =
            std::iter::successors(std::error::Error::source(&status), |it| it.source());
        if causes.any(|cause| cause.is::<tonic::ConnectError>()) {
            Self::Unreachable(text)
        } else if status.code() == Code::OutOfRange {
            // This is how tonic refuses a message past the size limit.
            Refusal::new(Reason::Invalid, text).into()
        } else if status.code() == Code::Unimplemented {
            Refusal::new(Reason::Unspecified, "the allocator is too old for this call").into()
        } else {
            Self::Unanswered(text)
        }
    }
}

impl From<cadastre_ledger::Error> for Error {
    fn from(error: cadastre_ledger::Error) -> Self {
        Self::Malformed(format!("the allocator's answer is malformed: {error}"))
    }
}
