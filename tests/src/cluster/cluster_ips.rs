//! Services' ClusterIPs, and the IPAddresses and ServiceCIDRs behind them.

use anyhow::{Context, ensure};
use k8s_openapi::api::{
    core::v1::Service,
    networking::v1::{IPAddress, ServiceCIDR},
};
use kube::ResourceExt;
use serde_json::{from_value, json};

use super::Cluster;
use crate::eventually;

/// A Service in `default` that asks for `cluster_ips`, or for any one address if there are none.
pub fn cluster_ip_service(name: &str, cluster_ips: &[&str]) -> Service {
    let policy = if cluster_ips.len() > 1 { "RequireDualStack" } else { "SingleStack" };
    let spec = json!({
        "clusterIP": cluster_ips.first(),
        "clusterIPs": cluster_ips,
        "ipFamilyPolicy": policy,
        "ports": [{"port": 80}],
    });
    from_value(json!({"metadata": {"namespace": "default", "name": name}, "spec": spec}))
        .expect("a Service")
}

/// Why ip-repair wrote to an IPAddress, if it did.
pub fn repair_reason(record: &IPAddress) -> Option<&str> {
    record.annotations().get("cadastre.dev/repaired").map(String::as_str)
}

impl Cluster {
    /// Creates a ServiceCIDR. A cluster without the built-in repair loop starts with none.
    pub async fn create_service_cidr(&self, name: &str, cidrs: &[&str]) {
        let object = json!({"metadata": {"name": name}, "spec": {"cidrs": cidrs}});
        self.create::<ServiceCIDR>(&from_value(object).expect("a ServiceCIDR")).await;
    }

    /// The IPAddress of `address`, if there is one.
    pub async fn ip_address(&self, address: &str) -> Option<IPAddress> {
        self.api().get_opt(address).await.expect("an answer about an IPAddress")
    }

    /// Deletes an IPAddress, which must exist.
    pub async fn delete_ip_address(&self, address: &str) {
        let deleted = self.api::<IPAddress>().delete(address, &Default::default()).await;
        deleted.unwrap_or_else(|error| panic!("cannot delete IPAddress {address}: {error}"));
    }

    /// Waits until the IPAddress of `address` names `service` and bears ip-repair's mark.
    pub async fn wait_for_repair(&self, address: &str, service: &str) -> IPAddress {
        eventually(&format!("ip-repair to give {address} to {service}"), async || {
            let record = self.ip_address(address).await.context("it has no IPAddress")?;
            let parent = serde_json::to_value(&record.spec)?["parentRef"].take();
            ensure!(parent["resource"] == "services" && parent["name"] == service, "{parent}");
            ensure!(repair_reason(&record).is_some(), "it has no annotation");
            Ok(record)
        })
        .await
    }
}
