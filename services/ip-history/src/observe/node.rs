//! A Node's addresses, and its blocks for Pods.

use cadastre_controller::Meta;
use cadastre_history::{Feed, Hold, Sighting, Use};
use cadastre_ledger::Block;
use k8s_openapi::api::core::v1::NodeAddress;
use serde::Deserialize;

use super::object::{Kind, addresses};

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Node {
    spec: Spec,
    status: Status,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<NodeAddress>,
}

impl Kind for Node {
    const FEED: Feed = Feed::Nodes;
    const NAME: &str = "Node";

    fn show(&self, _: &Meta, Sighting { holder, holds, .. }: &mut Sighting) {
        holder.node = holder.name.clone();
        for (name, used_as) in
            [("InternalIP", Use::NodeInternal), ("ExternalIP", Use::NodeExternal)]
        {
            let listed = self.status.addresses.iter().filter(|it| it.type_ == name);
            holds.extend(addresses(listed.map(|it| &it.address), used_as));
        }
        let blocks = self.spec.pod_cidrs.iter().filter_map(|it| Block::from_kubernetes(it).ok());
        holds.extend(blocks.map(|block| Hold::new(block, Use::PodCidr)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        super::object::{example, holds},
        *,
    };

    #[test]
    fn names_are_no_addresses_and_old_spellings_are_read_as_kubernetes_does() {
        let addresses = [
            ("Hostname", "10.9.9.9"),
            ("InternalIP", "192.168.001.5"),
            ("ExternalIP", "2001:DB8::1"),
            ("ExternalIP", ""),
        ];
        let addresses = addresses.map(|(kind, address)| json!({"type": kind, "address": address}));
        let node = example::<Node>(
            json!({"spec": {"podCIDRs": ["10.4.7.1/24"]}, "status": {"addresses": addresses}}),
        );
        assert_eq!(
            holds(&node),
            ["192.168.1.5 internalIP", "2001:db8::1 externalIP", "10.4.7.0/24 podCIDR"]
        );
        assert_eq!(node.holder.node, "a");
    }
}
