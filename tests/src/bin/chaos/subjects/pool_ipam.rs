//! Tenants come and go, on two pools that overlap.

use async_trait::async_trait;
use cadastre_crds::IPAMAllocation;
use cadastre_tests::{Cluster, Program};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    Subject,
    workload::{same, toggle},
};
use crate::objects::{list, name, text, texts};

const ALLOCATIONS: &str = "/apis/cadastre.dev/v1/ipamallocations";
const POOLS: &str = "
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata: {name: ranges}
spec: {datacenters: {east: {type: range, poolCidr: 100.64.0.0/20, allocationRange: 5}}}
---
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata: {name: prefixes}
spec: {datacenters: {east: {type: prefix, poolCidr: 100.64.0.0/20, allocationPrefix: 28}}}
";

pub struct PoolIpam;

impl PoolIpam {
    pub async fn start(cluster: &Cluster) -> Self {
        cluster.apply(POOLS).await;
        Self
    }
}

/// What kube-controller-manager does for a Namespace that is terminating.
async fn finish_deleting(cluster: &Cluster, name: &str) -> anyhow::Result<()> {
    let allocations = Api::<IPAMAllocation>::namespaced(cluster.client(), name);
    allocations.delete_collection(&Default::default(), &Default::default()).await?;
    let namespaces = cluster.api::<Namespace>();
    let emptied = Namespace { spec: None, ..namespaces.get(name).await? };
    let _: Namespace =
        namespaces.replace_subresource("finalize", name, &Default::default(), &emptied).await?;
    Ok(())
}

#[async_trait(?Send)]
impl Subject for PoolIpam {
    fn name(&self) -> &'static str {
        "pool-ipam"
    }

    /// Twice as long as any fault holds a request, and short enough for the run to settle.
    fn program(&self) -> Program {
        Program::binary(self.name()).arg("--write-grace=15s")
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        let name = format!("tenant-{}", random.random_range(0..30));
        let tenant =
            json!({"metadata": {"name": name, "labels": {"cadastre.dev/datacenter": "east"}}});
        if toggle(cluster.api::<Namespace>(), tenant).await? {
            finish_deleting(cluster, &name).await?;
        }
        Ok(())
    }

    fn path(&self) -> Option<&'static str> {
        Some(ALLOCATIONS)
    }

    fn addresses(&self, allocation: &Value) -> Vec<String> {
        let spec = &allocation["spec"];
        spec["cidr"].as_str().map_or_else(|| texts(&spec["addresses"]), |cidr| vec![cidr.into()])
    }

    fn owner(&self, object: &Value) -> String {
        format!(
            "namespace/{}",
            object["metadata"]["namespace"].as_str().map_or(name(object), Into::into)
        )
    }

    fn waiting_path(&self) -> Option<&'static str> {
        Some("/api/v1/namespaces")
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let tenants =
            list(cluster, "/api/v1/namespaces?labelSelector=cadastre.dev/datacenter").await?;
        for tenant in tenants.iter().filter(|tenant| tenant["status"]["phase"] == "Terminating") {
            finish_deleting(cluster, &name(tenant)).await?;
        }
        let wanted = tenants
            .iter()
            .flat_map(|it| ["ranges", "prefixes"].map(|pool| format!("{}/{pool}", name(it))));
        let place = |it: &Value| format!("{}/{}", text(&it["metadata"]["namespace"]), name(it));
        same(wanted.collect(), list(cluster, ALLOCATIONS).await?.iter().map(place).collect())
    }
}
