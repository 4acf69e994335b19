//! What `check` found. These types are its JSON output: fields may be added, and never changed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::catalog::{Reason, Severity, Timing};
use crate::survey::Id;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub clusters: Vec<ClusterReport>,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReport {
    pub name: String,
    /// Why nothing of it could be read.
    pub error: Option<String>,
    /// How many objects of each resource were read.
    pub read: BTreeMap<String, usize>,
    pub ranges: Vec<RangeReport>,
    /// Its name in the ledger, if it was compared with one.
    pub ledger_name: Option<String>,
    pub rollback: Rollback,
}

#[derive(Debug, Serialize)]
pub struct RangeReport {
    pub role: Role,
    pub cidrs: Vec<String>,
    pub source: String,
    /// For how many more Nodes or Services, as text since IPv6 outgrows JSON's numbers.
    pub room: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Pods,
    Services,
}

/// Whether kube-controller-manager's allocator could serve this cluster.
#[derive(Debug, Default, Serialize)]
pub struct Rollback {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Safe,
    Unsafe,
    #[default]
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub reason: Reason,
    pub severity: Severity,
    pub cluster: String,
    pub message: String,
    pub addresses: Vec<String>,
    pub objects: Vec<ObjectRef>,
    pub harm: &'static str,
    pub fix: &'static str,
    /// False if it may be a race, and there was no second read to tell.
    pub confirmed: bool,
}

impl Finding {
    pub fn new(
        reason: Reason,
        cluster: &str,
        message: String,
        addresses: Vec<String>,
        objects: Vec<ObjectRef>,
    ) -> Self {
        let entry = reason.entry();
        let (severity, harm, fix) = (entry.severity, entry.harm, entry.fix);
        let (cluster, confirmed) = (cluster.into(), entry.timing == Timing::Certain);
        Self { reason, severity, cluster, message, addresses, objects, harm, fix, confirmed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl From<&Id> for ObjectRef {
    fn from(id: &Id) -> Self {
        let (namespace, name, uid) = (&id.namespace, &id.name, &id.uid);
        let [namespace, name, uid] = [namespace, name, uid].map(ToString::to_string);
        Self { kind: id.kind.name().into(), namespace, name, uid }
    }
}

#[derive(Debug, Serialize)]
pub struct NotChecked {
    pub cluster: String,
    /// The findings that could have been missed.
    pub reasons: Vec<Reason>,
    /// The resource that could not be read, if that is the cause.
    pub resource: Option<String>,
    pub message: String,
}
