//! Pools as Kubernetes objects: more pod space for Nodes, and a slice for each tenant.

use cadastre_tests::node;

use crate::stage::Stage;

/// The command that applies one of the examples.
fn apply(example: &str) -> String {
    format!("kubectl apply -f docs/examples/{example}.yaml")
}

pub async fn play_nodes(stage: &mut Stage) {
    stage.chapter("More pod space, with no restart");

    stage.say("A NodeCIDRPool adds a range for the Nodes of zone b.");
    stage.show(&apply("nodecidrpool"), &["zone-b"]).await;
    stage.show("kubectl wait --for=condition=Ready nodecidrpool/zone-b", &["met"]).await;

    stage.say("A Node joins in that zone, with a label that asks for a /22.");
    let mut large = node("large-1");
    let labels =
        [("topology.kubernetes.io/zone", "b"), ("cadastre.dev/node-cidr-mask-size-ipv4", "22")];
    large.metadata.labels = Some(labels.map(|(key, value)| (key.into(), value.into())).into());
    stage.cluster.create(&large).await;
    let columns = "-o custom-columns=NAME:.metadata.name,CIDRS:.spec.podCIDRs";
    stage.show(&format!("kubectl get node large-1 {columns}"), &["10.245.4.0/22"]).await;
    stage.show("kubectl get nodecidrpools", &["10.245.0.0/16", "1024"]).await;

    stage.suggest("kubectl describe nodecidrpool zone-b");
}

pub async fn play_tenants(stage: &mut Stage) {
    stage.chapter("A slice of the datacenter for each tenant");
    stage.controller("pool-ipam", &[]).await;

    stage.say(
        "One IPAMPool covers two datacenters, and a label puts each Namespace in one of them.",
    );
    stage.show(&apply("ipampool"), &["metallb"]).await;
    let slices = ["192.0.2.2-192.0.2.17", "198.51.100.32/28"];
    stage.show("kubectl get ipamallocations -A", &slices).await;
    stage.show("kubectl cadastre whois 198.51.100.40", &["oslo", "search/metallb"]).await;

    stage.say("An allocation that is deleted by mistake comes back with the same addresses.");
    stage.show("kubectl delete ipamallocation metallb -n shop", &["deleted"]).await;
    stage.show("kubectl get ipamallocations -n shop", &slices[..1]).await;
    stage.show("kubectl get ipampools", &["True", "32"]).await;

    stage.suggest(
        "kubectl label namespace default cadastre.dev/datacenter=oslo && kubectl get ipamallocations -A",
    );
}
