//! Pods, and what a kubelet would say of them.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::Cluster;

/// A Pod of the Deployment `cart` in the namespace `default`, on `node`.
pub fn pod(name: &str, node: &str) -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-5d9f", "uid": "1", "controller": true});
    let pod = json!({
        "metadata": {"name": name, "namespace": "default", "labels": {"pod-template-hash": "5d9f"}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": "cart"}]},
    });
    serde_json::from_value(pod).expect("a Pod")
}

impl Cluster {
    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client())
    }

    /// Changes the status of a Pod in `default`.
    pub async fn report_pod(&self, name: &str, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.pods()
            .patch_status(name, &PatchParams::default(), &patch)
            .await
            .expect("a Pod's status");
    }

    /// Reports that it runs with these addresses.
    pub async fn report_addresses(&self, name: &str, addresses: &[&str]) {
        let all = Vec::from_iter(addresses.iter().map(|it| json!({"ip": it})));
        self.report_pod(name, json!({"phase": "Running", "podIP": addresses[0], "podIPs": all}))
            .await;
    }

    /// Creates a [`pod`], and reports that it runs with these addresses.
    pub async fn run_pod(&self, name: &str, node: &str, addresses: &[&str]) {
        self.create(&pod(name, node)).await;
        self.report_addresses(name, addresses).await;
    }

    /// Deletes a Pod in `default`. With any grace it stays, terminating, since there is no kubelet.
    pub async fn delete_pod(&self, name: &str, grace_seconds: u32) {
        self.pods()
            .delete(name, &DeleteParams::default().grace_period(grace_seconds))
            .await
            .expect("a Pod's deletion");
    }
}
