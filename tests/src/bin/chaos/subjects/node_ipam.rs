//! Nodes come and go under a few names, so that names and blocks are both used again.

use async_trait::async_trait;
use cadastre_tests::{Cluster, Program, node};
use k8s_openapi::api::core::v1::Node;
use rand::{RngExt, rngs::StdRng};
use serde_json::Value;

use super::Subject;
use crate::objects::{list, texts};

const NODES: &str = "/api/v1/nodes";

pub struct NodeIpam;

#[async_trait(?Send)]
impl Subject for NodeIpam {
    fn name(&self) -> &'static str {
        "node-ipam"
    }

    fn program(&self) -> Program {
        Program::binary(self.name())
            .args(["--cluster-cidr=10.244.0.0/16,fd00:244::/56", "--reuse-delay=0s"])
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        let (nodes, name) = (cluster.api::<Node>(), format!("node-{}", random.random_range(0..60)));
        if nodes.create(&Default::default(), &node(&name)).await.is_err() {
            nodes.delete(&name, &Default::default()).await?;
        }
        Ok(())
    }

    fn path(&self) -> Option<&'static str> {
        Some(NODES)
    }

    fn addresses(&self, node: &Value) -> Vec<String> {
        texts(&node["spec"]["podCIDRs"])
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let nodes = list(cluster, NODES).await?;
        let waiting = nodes.iter().find(|node| self.addresses(node).len() != 2);
        waiting.map_or(Ok(()), |node| Err(anyhow::anyhow!("{} waits", self.owner(node))))
    }
}
