//! The Nodes of the other subjects are routed in the stand-in for Azure, whose table also drifts.

use std::rc::Rc;

use async_trait::async_trait;
use cadastre_tests::{Cluster, Program, arm::Arm};
use rand::{RngExt, rngs::StdRng, seq::IteratorRandom};

use super::{
    Subject,
    node_sync::internal_ips,
    workload::{CLUSTER_CIDR, NODES, same},
};
use crate::objects::{list, texts};

pub struct RouteSync(pub Rc<Arm>);

#[async_trait(?Send)]
impl Subject for RouteSync {
    fn name(&self) -> &'static str {
        "route-sync"
    }

    fn program(&self) -> Program {
        self.0.point(Program::binary(self.name())).args([
            "--provider=azure",
            CLUSTER_CIDR,
            "--route-settle-time=0s",
            "--route-reconciliation-period=3s",
        ])
    }

    async fn churn(&self, _: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        if random.random_bool(0.05)
            && let Some(prefix) = self.0.next_hops().into_keys().choose(random)
        {
            self.0.remove_route(&prefix);
        }
        Ok(())
    }

    fn path(&self) -> Option<&'static str> {
        None
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let nodes = list(cluster, NODES).await?;
        let wanted = nodes
            .iter()
            .flat_map(|node| texts(&node["spec"]["podCIDRs"]).into_iter().zip(internal_ips(node)));
        let route = |(prefix, next_hop)| format!("{prefix} via {next_hop}");
        same(wanted.map(route).collect(), self.0.next_hops().into_iter().map(route).collect())
    }
}
