//! Nodes come and go under a few names, so that names and blocks are both used again.

use anyhow::ensure;
use async_trait::async_trait;
use cadastre_tests::{Cluster, Program};
use k8s_openapi::api::core::v1::Node;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    Subject,
    workload::{CLUSTER_CIDR, NODES, toggle},
};
use crate::objects::{list, name, texts};

pub struct NodeIpam;

#[async_trait(?Send)]
impl Subject for NodeIpam {
    fn name(&self) -> &'static str {
        "node-ipam"
    }

    fn program(&self) -> Program {
        Program::binary(self.name()).args([CLUSTER_CIDR, "--reuse-delay=0s"])
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        let n = random.random_range(1..60);
        let addresses = [format!("192.168.0.{n}"), format!("fd00:168::{n}")]
            .map(|address| json!({"type": "InternalIP", "address": address}));
        let node =
            json!({"metadata": {"name": format!("node-{n}")}, "status": {"addresses": addresses}});
        toggle(cluster.api::<Node>(), node).await.map(drop)
    }

    fn path(&self) -> Option<&'static str> {
        Some(NODES)
    }

    fn addresses(&self, node: &Value) -> Vec<String> {
        texts(&node["spec"]["podCIDRs"])
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        for node in list(cluster, NODES).await? {
            ensure!(self.addresses(&node).len() == 2, "{} waits", name(&node));
        }
        Ok(())
    }
}
