//! The controllers in the campaign, each with the objects that keep it busy.

mod ip_repair;
mod lb_sync;
mod node_ipam;
mod node_sync;
mod pool_ipam;
mod route_sync;

use std::{collections::BTreeSet, fmt::Debug, rc::Rc};

use anyhow::ensure;
use async_trait::async_trait;
use cadastre_tests::{Cluster, Program, arm::Arm};
use kube::{Api, Resource, ResourceExt};
use rand::rngs::StdRng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

const CLUSTER_CIDR: &str = "--cluster-cidr=10.244.0.0/16,fd00:244::/56";
const NODES: &str = "/api/v1/nodes";
const SERVICES: &str = "/api/v1/services";

#[async_trait(?Send)]
pub trait Subject {
    fn name(&self) -> &'static str;

    /// Its command line, less what the rig adds.
    fn program(&self) -> Program {
        Program::binary(self.name())
    }

    /// Makes one change. It may fail, as the API server comes and goes.
    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()>;

    /// The API path of the objects whose addresses it claims, unless it claims none.
    fn path(&self) -> Option<&'static str>;

    /// Those addresses, of one object.
    fn addresses(&self, _object: &Value) -> Vec<String> {
        Vec::new()
    }

    /// The owner's UID in the claim for one object.
    fn owner(&self, object: &Value) -> String {
        crate::objects::text(&object["metadata"]["uid"])
    }

    /// The API path of objects that get claims before there is anything at `path` to carry them.
    fn waiting_path(&self) -> Option<&'static str> {
        None
    }

    /// Fails while it has work left.
    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()>;
}

pub async fn all(cluster: &Cluster) -> Vec<Box<dyn Subject>> {
    cluster.install_crds().await;
    let arm = Rc::new(Arm::start());
    vec![
        Box::new(node_ipam::NodeIpam),
        Box::new(ip_repair::IpRepair),
        Box::new(pool_ipam::PoolIpam::start(cluster).await),
        Box::new(lb_sync::LbSync::start(cluster).await),
        Box::new(route_sync::RouteSync(arm.clone())),
        Box::new(node_sync::NodeSync::new(arm)),
    ]
}

/// Creates an object, or deletes its namesake. Says whether it deleted.
async fn toggle<K>(api: Api<K>, object: Value) -> anyhow::Result<bool>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let object: K = serde_json::from_value(object).expect("a valid object");
    if api.create(&Default::default(), &object).await.is_ok() {
        return Ok(false);
    }
    api.delete(&object.name_any(), &Default::default()).await?;
    Ok(true)
}

/// Fails, naming the differences, unless `found` is what is `wanted` and that is something.
fn same(wanted: BTreeSet<String>, found: BTreeSet<String>) -> anyhow::Result<()> {
    let (missing, stale): (Vec<_>, Vec<_>) =
        (wanted.difference(&found).collect(), found.difference(&wanted).collect());
    ensure!(wanted == found && !wanted.is_empty(), "missing {missing:?}, stale {stale:?}");
    Ok(())
}
