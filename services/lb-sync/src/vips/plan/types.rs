//! What goes into a Service's plan, and what comes out.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use cadastre_controller::{Finding, Key, Object};

use super::rows::Networks;
use crate::{
    objects::{Service, Slice},
    vips::{backlog::VipStatus, transaction::Edit},
};

pub mod reason {
    pub const NOT_HONOURED: &str = "NotHonoured";
    pub const ANNOTATION: &str = "AnnotationFailed";
    pub const BACKEND: &str = "BackendLeftOut";
    pub const CONFLICT: &str = "VIPConflict";
    pub const WITHHELD: &str = "AddressWithheld";
    pub const CONTESTED: &str = "AddressContested";
    pub const SOURCE_RANGES: &str = "SourceRangesNotEnforced";
    pub const SEVERAL_VPCS: &str = "SeveralVPCs";
    pub const NO_VPC: &str = "VPCNotFound";
    pub const NO_SWITCH: &str = "NoLogicalSwitch";
    pub const FAILED: &str = "ProgrammingFailed";
    /// Those that are findings.
    pub const LASTING: &[&str] = &[
        BACKEND,
        CONFLICT,
        WITHHELD,
        CONTESTED,
        SOURCE_RANGES,
        SEVERAL_VPCS,
        NO_VPC,
        NO_SWITCH,
        FAILED,
    ];
}

/// Who, other than a Service, has an external IP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExternalOwner {
    /// The ledger is being asked.
    Unknown,
    Clear,
    InCluster(String),
    InLedger(String),
}

/// All that bears on one Service, outside OVN.
#[derive(Clone, Default)]
pub struct Situation {
    pub service: Option<Arc<Object<Service>>>,
    pub slices: Vec<Arc<Object<Slice>>>,
    pub pod_vpcs: HashMap<Key, String>,
    pub networks: Arc<Networks>,
    /// The other Services that have any of its addresses.
    pub rivals: Vec<Arc<Object<Service>>>,
    pub external_owners: HashMap<IpAddr, ExternalOwner>,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// To be made all at once.
    pub edits: Vec<Edit>,
    pub status: VipStatus,
    pub findings: Vec<Finding>,
    /// What the Service asks for and does not get.
    pub caveat: Option<String>,
    /// Whether the edits leave nothing that should go.
    pub complete: bool,
}

impl Plan {
    pub(super) fn report(&mut self, reason: &'static str, note: String) {
        let finding = Finding::new(reason, note);
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}
