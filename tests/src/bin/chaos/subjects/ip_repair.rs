//! Services come and go, and lose their IPAddresses.

use async_trait::async_trait;
use cadastre_tests::{Cluster, Program};
use k8s_openapi::api::{core::v1::Service, networking::v1::IPAddress};
use kube::Api;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    Subject,
    workload::{SERVICES, same, toggle},
};
use crate::objects::{list, name, text, texts};

pub struct IpRepair;

#[async_trait(?Send)]
impl Subject for IpRepair {
    fn name(&self) -> &'static str {
        "ip-repair"
    }

    fn program(&self) -> Program {
        Program::binary(self.name()).arg("--orphan-grace-period=10s")
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        // In the band that the API server does not draw from, or it could make a duplicate itself.
        let n = random.random_range(10..40);
        let address = format!("10.96.0.{n}");
        if random.random_bool(0.3) {
            cluster.api::<IPAddress>().delete(&address, &Default::default()).await?;
            return Ok(());
        }
        let service = json!({
            "metadata": {"name": format!("plain-{n}")},
            "spec": {"clusterIP": address, "ports": [{"port": 80}]},
        });
        toggle(Api::<Service>::default_namespaced(cluster.client()), service).await.map(drop)
    }

    fn path(&self) -> Option<&'static str> {
        Some(SERVICES)
    }

    fn addresses(&self, service: &Value) -> Vec<String> {
        texts(&service["spec"]["clusterIPs"])
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let services = list(cluster, SERVICES).await?;
        let wanted = services.iter().flat_map(|service| {
            self.addresses(service)
                .into_iter()
                .map(|address| format!("{address} {}", name(service)))
        });
        let protected = list(cluster, "/apis/networking.k8s.io/v1/ipaddresses").await?;
        let parent =
            |it: &Value| format!("{} {}", name(it), text(&it["spec"]["parentRef"]["name"]));
        same(wanted.collect(), protected.iter().map(parent).collect())
    }
}
