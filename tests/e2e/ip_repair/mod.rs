//! ip-repair against a real API server, with the built-in loop off and beside it.

mod alone;
mod beside;
mod ledger;
mod races;
mod restraint;

use std::time::Duration;

use anyhow::ensure;
use cadastre_tests::{Allocator, Cluster, Service, cluster_ip_service, eventually, eventually_eq};
use k8s_openapi::api::{
    core::v1::{self as core, Event},
    networking::v1::IPAddress,
};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
const FAMILY: &str = "ipaddress.kubernetes.io/ip-family";
const API_SERVER: &str = "ipallocator.k8s.io";
const MISSING: &str = "ClusterIPNotAllocated";
const ORPHAN: &str = "IPAddressNotAllocated";
const WRONG_REFERENCE: &str = "IPAddressWrongReference";
const DUPLICATE: &str = "ClusterIPAlreadyAllocated";
const DELAYED: &str = "cadastre_ip_repairs_delayed_total";
const A_WHILE: Duration = Duration::from_secs(2);

struct Lab {
    repair: Service,
    allocator: Allocator,
    cluster: Cluster,
}

impl Lab {
    /// Without an election, so that a restarted process need not wait out its own Lease.
    async fn start(cluster: Cluster, flags: &[&str]) -> Self {
        let allocator = Allocator::start().await;
        let flags = [&["--leader-elect=false"], flags].concat();
        let repair = cluster.controller("ip-repair", &allocator.url(), &flags);
        repair.ready().await;
        Self { repair, allocator, cluster }
    }

    async fn create_service(&self, name: &str, cluster_ips: &[&str]) {
        self.cluster.create(&cluster_ip_service(name, cluster_ips)).await;
    }

    fn services(&self) -> Api<core::Service> {
        Api::default_namespaced(self.cluster.client())
    }

    async fn patch_service(&self, name: &str, patch: Value) {
        self.services().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    async fn delete_service(&self, name: &str) {
        self.services().delete(name, &Default::default()).await.unwrap();
    }

    async fn patch_record(&self, address: &str, metadata: Value) {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.cluster.api::<IPAddress>().patch(address, &Default::default(), &patch).await.unwrap();
    }

    async fn wait_until_deleted(&self, address: &str) {
        eventually_eq(address, None, async || self.cluster.ip_address(address).await).await;
    }

    /// ip-repair's own Events. The API server raises some with the same reasons.
    async fn events(&self) -> Vec<Event> {
        let mut events = self.cluster.list::<Event>().await;
        events.retain(|it| it.reporting_component.as_deref() == Some("cadastre.dev/ip-repair"));
        events
    }

    /// Waits for ip-repair's Warning with `reason` about `name`, whose message contains `text`.
    async fn wait_for_warning(&self, name: &str, reason: &str, text: &str) {
        eventually(&format!("{reason} about {name}, saying {text:?}"), async || {
            let mut events = self.events().await;
            events.retain(|event| event.involved_object.name.as_deref() == Some(name));
            let told: Vec<_> = events
                .into_iter()
                .map(|it| [it.type_, it.reason, it.message].map(Option::unwrap))
                .collect();
            let fits = |it: &[String; 3]| it[..2] == ["Warning", reason] && it[2].contains(text);
            ensure!(told.iter().any(fits), "saw only {told:?}");
            Ok(())
        })
        .await;
    }

    async fn wait_for_findings(&self, reason: &str, count: u8) {
        self.repair.wait_for_metric("cadastre_findings", &[("reason", reason)], count.into()).await;
    }

    /// ip-repair's attempts to write to the IPAddress of `address`.
    fn verbs_on(&self, address: &str) -> Vec<String> {
        let writes = self.cluster.writes().into_iter();
        let own = writes.filter(|write| write.resource == "ipaddresses" && write.name == address);
        own.map(|write| write.verb).collect()
    }

    fn assert_no_service_was_written(&self) {
        let mut writes = self.cluster.writes();
        writes.retain(|write| write.resource != "ipaddresses" && write.resource != "events");
        assert_eq!(writes, []);
    }
}

/// A cluster with the built-in loop off. Its ServiceCIDR covers half of what the API server accepts.
async fn cluster_without_builtin_loop() -> Cluster {
    let cluster = Cluster::builder().without_builtin_ip_repair().start().await;
    cluster.create_service_cidr("main", &["10.96.0.0/17", "fd00:96::/112"]).await;
    cluster
}

/// An IPAddress whose parent is `resource/name` in `default`.
fn record(address: &str, parent: &str, manager: &str) -> IPAddress {
    let (resource, name) = parent.split_once('/').unwrap();
    let family = if address.contains(':') { "IPv6" } else { "IPv4" };
    serde_json::from_value(json!({
        "metadata": {"name": address, "labels": {MANAGED_BY: manager, FAMILY: family}},
        "spec": {"parentRef": {"resource": resource, "namespace": "default", "name": name}},
    }))
    .unwrap()
}

fn to_external_name() -> Value {
    json!({"spec": {"type": "ExternalName", "externalName": "example.com"}})
}

fn to_cluster_ip(address: Option<&str>) -> Value {
    json!({"spec": {"type": "ClusterIP", "externalName": null, "clusterIP": address}})
}

fn to_stacks(policy: &str) -> Value {
    json!({"spec": {"ipFamilyPolicy": policy}})
}
