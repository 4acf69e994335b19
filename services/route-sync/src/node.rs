//! All that route-sync keeps of a Node.

use std::net::IpAddr;

use cadastre_ledger::{AddressError, Block};
use serde::Deserialize;

/// The type of the condition that route-sync writes.
pub const CONDITION: &str = "NetworkUnavailable";
/// Its reason while it is False.
pub const ROUTED: &str = "RouteCreated";
/// Its reason while it is True.
pub const UNROUTED: &str = "NoRouteCreated";

/// A Node.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Wire")]
pub struct Node {
    /// Its pod CIDRs.
    pub blocks: Vec<Block>,
    /// Its InternalIPs, in its own order.
    pub addresses: Vec<IpAddr>,
    /// Whether it is labelled `kubernetes.azure.com/managed=false`.
    pub unmanaged: bool,
    /// Its `NetworkUnavailable`, if it has one.
    pub condition: Option<Condition>,
}

/// A Node condition, less its times.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Node {
    /// Whether we, or Kubernetes' route controller before us, last found it routed.
    pub fn is_marked_routed(&self) -> bool {
        self.condition.as_ref().is_some_and(|it| it.status == "False" && it.reason == ROUTED)
    }

    /// Whether it has been told that its routes cannot be made.
    pub fn is_marked_unrouted(&self) -> bool {
        self.condition.as_ref().is_some_and(|it| it.status == "True" && it.reason == UNROUTED)
    }

    /// Whether the two need the same routes.
    pub fn routes_like(&self, other: &Self) -> bool {
        (&self.blocks, &self.addresses, self.unmanaged)
            == (&other.blocks, &other.addresses, other.unmanaged)
    }
}

/// One address as Kubernetes reads it, or `None` for any other text.
pub fn address(text: &str) -> Option<IpAddr> {
    Block::from_kubernetes(text).ok().filter(|block| block.is_address()).map(Block::first)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireMetadata {
    labels: WireLabels,
}

#[derive(Default, Deserialize)]
struct WireLabels {
    #[serde(default, rename = "kubernetes.azure.com/managed")]
    managed: String,
}

#[derive(Default, Deserialize)]
struct WireSpec {
    #[serde(default, rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    addresses: Vec<WireAddress>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAddress {
    r#type: String,
    address: String,
}

impl TryFrom<Wire> for Node {
    type Error = AddressError;

    fn try_from(Wire { metadata, spec, status }: Wire) -> Result<Self, AddressError> {
        let blocks = spec.pod_cidrs.iter().map(|cidr| Block::from_kubernetes(cidr));
        let internal = status.addresses.iter().filter(|it| it.r#type == "InternalIP");
        Ok(Self {
            blocks: blocks.collect::<Result<_, _>>()?,
            // The API server does not check these.
            addresses: internal.filter_map(|it| address(&it.address)).collect(),
            unmanaged: metadata.labels.managed.eq_ignore_ascii_case("false"),
            condition: status.conditions.into_iter().find(|it| it.r#type == CONDITION),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn addresses_are_read_as_kubernetes_reads_them() {
        let node: Node = serde_json::from_value(json!({
            "metadata": {"labels": {"kubernetes.azure.com/managed": "False"}},
            "spec": {"podCIDRs": ["10.244.001.7/24", "FD00:244::/64"]},
            "status": {"addresses": [
                {"type": "ExternalIP", "address": "203.0.113.1"},
                {"type": "InternalIP", "address": "not an address"},
                {"type": "InternalIP", "address": "10.0.0.0/8"},
                {"type": "InternalIP", "address": "::ffff:10.0.0.4"},
                {"type": "InternalIP", "address": "2001:DB8:0::4"},
            ]},
        }))
        .unwrap();
        assert_eq!(format!("{:?}", node.blocks), "[10.244.1.0/24, fd00:244::/64]");
        assert_eq!(format!("{:?}", node.addresses), "[10.0.0.4, 2001:db8::4]");
        assert!(node.unmanaged);
    }
}
