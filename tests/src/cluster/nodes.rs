//! Nodes, which need no kubelet to exist.

use std::collections::BTreeMap;

use anyhow::ensure;
use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeSpec, NodeStatus};
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};

use super::Cluster;
use crate::eventually;

/// A Node that waits for its pod CIDRs.
pub fn node(name: &str) -> Node {
    Node {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        ..Node::default()
    }
}

/// A Node that already has pod CIDRs, spelled as given.
pub fn node_with_cidrs(name: &str, cidrs: &[&str]) -> Node {
    let cidrs: Vec<String> = cidrs.iter().map(|cidr| cidr.to_string()).collect();
    let spec = NodeSpec {
        pod_cidr: cidrs.first().cloned(),
        pod_cidrs: Some(cidrs),
        ..NodeSpec::default()
    };
    Node { spec: Some(spec), ..node(name) }
}

/// A Node that has pod CIDRs and InternalIPs.
pub fn node_with_addresses(name: &str, cidrs: &[&str], addresses: &[&str]) -> Node {
    let internal =
        |address: &&str| NodeAddress { type_: "InternalIP".into(), address: address.to_string() };
    let status = NodeStatus {
        addresses: Some(addresses.iter().map(internal).collect()),
        ..NodeStatus::default()
    };
    Node { status: Some(status), ..node_with_cidrs(name, cidrs) }
}

/// One of up to 256 dual-stack Nodes with pod CIDRs in `10.244.0.0/16` and `fd00:244::/48`.
pub fn numbered_node(n: u8) -> Node {
    let cidrs = [format!("10.244.{n}.0/24"), format!("fd00:244:0:{n:x}::/64")];
    let addresses = [format!("10.0.1.{n}"), format!("fd00::1:{n:x}")];
    node_with_addresses(
        &format!("node-{n}"),
        &[&cidrs[0], &cidrs[1]],
        &[&addresses[0], &addresses[1]],
    )
}

fn pod_cidrs(node: Node) -> Vec<String> {
    node.spec.and_then(|spec| spec.pod_cidrs).unwrap_or_default()
}

impl Cluster {
    /// A Node's pod CIDRs: none while it waits.
    pub async fn pod_cidrs(&self, name: &str) -> Vec<String> {
        pod_cidrs(
            self.api()
                .get(name)
                .await
                .unwrap_or_else(|error| panic!("cannot read Node {name}: {error}")),
        )
    }

    /// Waits until a Node has pod CIDRs, and gives them.
    pub async fn wait_for_pod_cidrs(&self, name: &str) -> Vec<String> {
        eventually(&format!("Node {name} to get pod CIDRs"), async || {
            let cidrs = pod_cidrs(self.api().get(name).await?);
            ensure!(!cidrs.is_empty(), "it has none");
            Ok(cidrs)
        })
        .await
    }

    /// Waits until every Node has pod CIDRs, and gives them by the Node's name.
    pub async fn wait_for_all_pod_cidrs(&self) -> BTreeMap<String, Vec<String>> {
        eventually("every Node to get pod CIDRs", async || {
            let nodes = self.list::<Node>().await.into_iter();
            let cidrs: BTreeMap<_, _> =
                nodes.map(|node| (node.name_any(), pod_cidrs(node))).collect();
            let waiting: Vec<_> =
                cidrs.iter().filter(|(_, cidrs)| cidrs.is_empty()).map(|(name, _)| name).collect();
            ensure!(waiting.is_empty(), "{} wait, among them {}", waiting.len(), waiting[0]);
            Ok(cidrs)
        })
        .await
    }

    /// Deletes a Node. One with a finalizer stays, terminating.
    pub async fn delete_node(&self, name: &str) {
        let deleted = self.api::<Node>().delete(name, &DeleteParams::default()).await;
        deleted.unwrap_or_else(|error| panic!("cannot delete Node {name}: {error}"));
    }
}
