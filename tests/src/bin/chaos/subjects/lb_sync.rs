//! LoadBalancer Services come and go, and every Service has its VIPs in a real northbound database.

use anyhow::ensure;
use async_trait::async_trait;
use cadastre_tests::{
    Cluster, Program,
    ovn::{Ovn, SWITCH},
};
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    Subject,
    workload::{SERVICES, same, toggle},
};
use crate::objects::{list, name, text, texts};

const POOL: &str = "
apiVersion: cadastre.dev/v1
kind: LoadBalancerPool
metadata: {name: public}
spec: {addresses: [192.0.2.0/26, '2001:db8::/122'], reuseDelay: 0s}
";

pub struct LbSync(Ovn);

impl LbSync {
    pub async fn start(cluster: &Cluster) -> Self {
        cluster.apply(POOL).await;
        Self(Ovn::start_northbound(&[]).await)
    }
}

#[async_trait(?Send)]
impl Subject for LbSync {
    fn name(&self) -> &'static str {
        "lb-sync"
    }

    fn program(&self) -> Program {
        Program::binary(self.name())
            .flag("--ovn-nb-addr", self.0.address())
            .flag("--logical-switch", SWITCH)
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        let service = json!({
            "metadata": {"name": format!("public-{}", random.random_range(0..30))},
            "spec": {
                "type": "LoadBalancer",
                "loadBalancerClass": "cadastre.dev/ovn",
                "allocateLoadBalancerNodePorts": false,
                "ipFamilyPolicy": "RequireDualStack",
                "ports": [{"port": 80}],
            },
        });
        toggle(Api::<Service>::default_namespaced(cluster.client()), service).await.map(drop)
    }

    fn path(&self) -> Option<&'static str> {
        Some(SERVICES)
    }

    fn addresses(&self, service: &Value) -> Vec<String> {
        let ingress = service["status"]["loadBalancer"]["ingress"].as_array();
        ingress.into_iter().flatten().map(|it| text(&it["ip"])).collect()
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let mut wanted = Vec::new();
        for service in list(cluster, SERVICES).await? {
            let (name, spec, public) = (name(&service), &service["spec"], self.addresses(&service));
            ensure!(service["metadata"]["deletionTimestamp"].is_null(), "{name} is terminating");
            ensure!(spec["type"] != "LoadBalancer" || public.len() == 2, "{name} waits");
            for address in texts(&spec["clusterIPs"]).into_iter().chain(public) {
                let host = if address.contains(':') { format!("[{address}]") } else { address };
                let port = &spec["ports"][0]["port"];
                wanted.push(format!("cadastre/default/{name}/tcp@{SWITCH} {host}:{port}="));
            }
        }
        same(wanted.into_iter().collect(), self.0.vips().await.into_iter().collect())
    }
}
