//! All that node-sync keeps of a Node.

use std::{collections::BTreeMap, net::IpAddr};

use cadastre_azure::ResourceId;
use cadastre_ledger::Block;
use k8s_openapi::api::core::v1::{NodeAddress, Taint};
use serde::Deserialize;

pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
pub const PROVIDED_IP: &str = "alpha.kubernetes.io/provided-node-ip";
pub const INTERNAL_IP: &str = "InternalIP";
pub const EXTERNAL_IP: &str = "ExternalIP";
const MANAGED: &str = "kubernetes.azure.com/managed";
const RESOURCE_GROUP: &str = "kubernetes.azure.com/resource-group";

/// A Node.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node {
    pub origin: Origin,
    /// The kubelet's `--node-ip`, as written.
    pub provided_ip: Option<String>,
    pub taints: Vec<Taint>,
    pub addresses: Vec<NodeAddress>,
    pub ready: bool,
}

/// What a Node runs on.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The VM in its providerID.
    Vm(ResourceId),
    /// It waits to be initialised, and has no providerID. A label may name its resource group.
    Unknown { group: Option<String> },
    /// It is unmanaged, another provider's or nobody's.
    Foreign,
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn taints_without(&self, key: &str) -> Vec<Taint> {
        self.taints.iter().filter(|taint| taint.key != key).cloned().collect()
    }

    pub fn awaits_initialisation(&self) -> bool {
        self.origin != Origin::Foreign && self.has_taint(UNINITIALIZED)
    }

    /// Its InternalIPs, in order of address. An ExternalIP may be shared through NAT, so it is no claim.
    pub fn blocks(&self) -> Vec<Block> {
        let internal = self.addresses.iter().filter(|entry| entry.type_ == INTERNAL_IP);
        let mut blocks: Vec<Block> =
            internal.filter_map(|entry| parse_ip(&entry.address)).map(Block::from).collect();
        blocks.sort();
        blocks.dedup();
        blocks
    }
}

/// Reads one address as Kubernetes does.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    Block::from_kubernetes(text).ok().filter(|_| !text.contains('/')).map(Block::first)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireMetadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    addresses: Vec<NodeAddress>,
    conditions: Vec<WireCondition>,
}

#[derive(Deserialize)]
struct WireCondition {
    r#type: String,
    status: String,
}

impl From<WireNode> for Node {
    fn from(WireNode { mut metadata, spec, status }: WireNode) -> Self {
        let mut label = |key| metadata.labels.remove(key).filter(|value| !value.is_empty());
        let origin = if label(MANAGED).is_some_and(|value| value.eq_ignore_ascii_case("false")) {
            Origin::Foreign
        } else if spec.provider_id.is_empty() && spec.taints.iter().any(|t| t.key == UNINITIALIZED)
        {
            Origin::Unknown { group: label(RESOURCE_GROUP) }
        } else {
            ResourceId::from_provider_id(&spec.provider_id).map_or(Origin::Foreign, Origin::Vm)
        };
        Self {
            origin,
            provided_ip: metadata.annotations.remove(PROVIDED_IP),
            taints: spec.taints,
            addresses: status.addresses,
            ready: status.conditions.iter().any(|c| c.r#type == "Ready" && c.status == "True"),
        }
    }
}
