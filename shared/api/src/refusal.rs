//! Refusals, and their two forms on the wire: an item's `Error` and a call's status.

use std::{collections::HashMap, sync::Arc};

use cadastre_claims::RefusalKind;
use cadastre_ledger::{Claim, Error, PoolKey};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::v1::{self, Reason};

const DOMAIN: &str = "cadastre.dev";
const PREFIX: &str = "REASON_";
const LEADER: &str = "leader";

/// Why the allocator did not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// For programs.
    pub reason: Reason,
    /// For people.
    pub message: String,
    /// The pools that are full, missing or in the way.
    pub pools: Vec<PoolKey>,
    /// Some of the claims that hold the address.
    pub holders: Vec<Arc<Claim>>,
    /// With `NotLeader`, the leader's address if it is known.
    pub leader: Option<String>,
}

impl Refusal {
    /// One with no details.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), pools: vec![], holders: vec![], leader: None }
    }

    /// Its reason, as in `POOL_EXHAUSTED`.
    pub fn reason_name(&self) -> &'static str {
        &self.reason.as_str_name()[PREFIX.len()..]
    }

    /// The gRPC code that goes with its reason.
    pub fn code(&self) -> Code {
        use Reason::*;
        match self.reason {
            Unspecified => Code::Unknown,
            Invalid => Code::InvalidArgument,
            PoolNotFound | ClusterNotFound => Code::NotFound,
            AddressHeld => Code::AlreadyExists,
            PoolExhausted | Overloaded | WatchTooSlow | OutsideLimit => Code::ResourceExhausted,
            OutsidePools | CursorExpired => Code::OutOfRange,
            SessionExpired | SessionSuperseded | BatchAborted => Code::Aborted,
            NotLeader | OutcomeUnknown => Code::Unavailable,
            Forbidden => Code::PermissionDenied,
            PoolReserved | PoolOverlap | AddressReserved | CannotGrow | WrongSpace
            | WrongCluster | SessionRequired | ObserveOnly | NotEmpty | NothingDelegated
            | ClusterAlive | CannotSign => Code::FailedPrecondition,
        }
    }

    /// The refusal in a status, if the allocator wrote one and it is not the transport's.
    pub fn from_status(status: &Status) -> Option<Self> {
        let mut info = status.get_details_error_info().filter(|info| info.domain == DOMAIN)?;
        let reason = Reason::from_str_name(&format!("{PREFIX}{}", info.reason)).unwrap_or_default();
        Some(Self { leader: info.metadata.remove(LEADER), ..Self::new(reason, status.message()) })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let (reason, pools, holders) = match error {
            Error::Invalid(_) => (Reason::Invalid, vec![], vec![]),
            Error::PoolNotFound { pool } => (Reason::PoolNotFound, vec![*pool], vec![]),
            Error::PoolReserved { pool } => (Reason::PoolReserved, vec![*pool], vec![]),
            Error::PoolOverlap { other, .. } => (Reason::PoolOverlap, vec![*other], vec![]),
            Error::Exhausted { pools, .. } => (Reason::PoolExhausted, pools, vec![]),
            Error::NothingDelegated { pool, .. } => (Reason::NothingDelegated, vec![*pool], vec![]),
            Error::Held { holders, .. } => (Reason::AddressHeld, vec![], holders),
            Error::Reserved { pools, .. } => (Reason::AddressReserved, pools, vec![]),
            Error::OutsidePools { pools, .. } => (Reason::OutsidePools, pools, vec![]),
            Error::CannotGrow { cause, .. } => {
                let Self { pools, holders, .. } = (*cause).into();
                (Reason::CannotGrow, pools, holders)
            }
            Error::WrongSpace { claim } => (Reason::WrongSpace, vec![], vec![claim]),
            Error::WrongCluster { .. } => (Reason::WrongCluster, vec![], vec![]),
        };
        Self { reason, message, pools, holders, leader: None }
    }
}

impl From<Refusal> for cadastre_claims::Refusal {
    fn from(Refusal { reason, message, .. }: Refusal) -> Self {
        use Reason::*;
        let kind = match reason {
            PoolExhausted | AddressHeld | AddressReserved | OutsidePools | NothingDelegated => {
                RefusalKind::NoRoom
            }
            CannotGrow => RefusalKind::CannotGrow,
            _ => RefusalKind::Other,
        };
        Self { kind, message }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let (code, reason) = (refusal.code(), refusal.reason_name());
        let metadata: HashMap<_, _> =
            refusal.leader.map(|it| (LEADER.into(), it)).into_iter().collect();
        let details = ErrorDetails::with_error_info(reason, DOMAIN, metadata);
        Self::with_error_details(code, refusal.message, details)
    }
}

impl From<Refusal> for v1::Error {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: refusal.code().into(),
            reason: refusal.reason.into(),
            pools: refusal.pools.iter().map(Into::into).collect(),
            holders: refusal.holders.iter().map(|claim| claim.as_ref().into()).collect(),
            message: refusal.message,
        }
    }
}

impl From<v1::Error> for Refusal {
    fn from(error: v1::Error) -> Self {
        Self {
            reason: error.reason(),
            message: error.message,
            pools: error.pools.into_iter().map(Into::into).collect(),
            holders: error.holders.into_iter().flat_map(Claim::try_from).map(Arc::new).collect(),
            leader: None,
        }
    }
}
