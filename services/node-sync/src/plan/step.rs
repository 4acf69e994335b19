//! What a plan is made of.

use std::{collections::BTreeMap, fmt};

use cadastre_azure::ResourceId;
use cadastre_controller::{ApiError, Finding};
use k8s_openapi::api::core::v1::{NodeAddress, Taint};

/// The reasons of Events.
pub mod reason {
    pub const SYNCED: &str = "Synced";
    pub const DELETING: &str = "DeletingNode";
    pub const INITIALIZATION_FAILED: &str = "NodeInitializationFailed";
    pub const REFRESH_FAILED: &str = "NodeAddressRefreshFailed";
    pub const CHECK_FAILED: &str = "VMCheckFailed";
    pub const NOT_FOUND: &str = "VMNotFound";
    pub const DEFERRED: &str = "NodeDeletionDeferred";
    pub const DELETION_FAILED: &str = "DeletingNodeFailed";

    pub const OF_DESCRIPTION: &[&str] = &[INITIALIZATION_FAILED, REFRESH_FAILED];
    pub const OF_LIFECYCLE: &[&str] = &[CHECK_FAILED, NOT_FOUND, DEFERRED, DELETION_FAILED];
}

/// A write to the Node.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    SetAddresses(Vec<NodeAddress>),
    /// One patch, so that the Node is never schedulable without its labels.
    Initialise {
        /// `None` if the Node has one, which cannot be changed.
        provider_id: Option<String>,
        labels: BTreeMap<&'static str, String>,
        taints: Vec<Taint>,
    },
    SetTaints(Vec<Taint>),
    /// Delete the Node, if the cap allows and a second look finds this VM gone too.
    Retire(ResourceId),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetAddresses(addresses) => {
                let all: Vec<_> =
                    addresses.iter().map(|a| format!("{}={}", a.type_, a.address)).collect();
                write!(f, "set the addresses to {}", all.join(", "))
            }
            Self::Initialise { provider_id, labels, .. } => {
                let id = provider_id.as_deref().unwrap_or("its own providerID");
                write!(f, "initialise it with {id} and the labels {labels:?}")
            }
            Self::SetTaints(taints) => {
                let keys: Vec<_> = taints.iter().map(|taint| &taint.key).collect();
                write!(f, "set the taints to {keys:?}")
            }
            Self::Retire(vm) => write!(f, "delete it, as the VM {vm} is missing"),
        }
    }
}

/// The steps to take in order, or why there can be none.
pub type Plan = Result<Vec<Step>, Finding>;

/// Why a plan was not carried through.
pub enum Stop {
    /// The Node has changed since it was read, and the store is about to show how.
    Raced,
    /// The API server refused a write, or did not answer.
    Failed(&'static str, ApiError),
    /// It cannot be done for now.
    Blocked(Finding),
}

impl Stop {
    pub fn of(reason: &'static str, error: ApiError) -> Self {
        if error.is_conflict() || error.is_not_found() {
            Self::Raced
        } else {
            Self::Failed(reason, error)
        }
    }
}
