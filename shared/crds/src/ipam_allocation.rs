//! `IPAMAllocation`: one tenant's slice of an [`IPAMPool`](crate::IPAMPool).

// Clippy takes the columns of one type for a repetition.
#![allow(clippy::duplicated_attributes)]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AllocationType, CidrText, RangeText, cel::rule};

/// The addresses that the tenant holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "cadastre.dev",
    version = "v1",
    kind = "IPAMAllocation",
    plural = "ipamallocations",
    namespaced,
    category = "cadastre",
    doc = "One tenant's slice of the IPAMPool of the same name. pool-ipam writes it.",
    printcolumn(name = "Datacenter", type_ = "string", json_path = ".spec.dc"),
    printcolumn(name = "CIDR", type_ = "string", json_path = ".spec.cidr"),
    printcolumn(
        name = "Additional",
        type_ = "string",
        json_path = ".spec.additionalCidrs",
        priority = 1
    ),
    printcolumn(name = "Addresses", type_ = "string", json_path = ".spec.addresses"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "self.type != 'prefix' || has(self.cidr) && !has(self.addresses)",
        "type prefix needs cidr, and no addresses",
    ),
    rule(
        "self.type != 'range' || has(self.addresses) && !has(self.cidr)",
        "type range needs addresses, and no cidr",
    ),
    rule("self.type == 'prefix' || !has(self.additionalCidrs)", "additionalCidrs is for type prefix"),
]))]
#[serde(rename_all = "camelCase")]
pub struct IPAMAllocationSpec {
    /// Whether it is one prefix or some runs of addresses.
    pub r#type: AllocationType,
    /// The datacenter that the addresses are in.
    #[schemars(length(min = 1, max = 253))]
    pub dc: String,
    /// For type prefix: the prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cidr: Option<CidrText>,
    /// For type prefix: those that it has grown by, in the order in which they were granted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub additional_cidrs: Vec<CidrText>,
    /// For type range: runs written first-last, in the order in which they were granted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 4096))]
    pub addresses: Vec<RangeText>,
}
