//! node-ipam: Nodes get pod CIDRs, and the ledger remembers who had which.

use cadastre_tests::node;
use jiff::Timestamp;

use crate::stage::Stage;

pub const CLUSTER_CIDR: &str = "--cluster-cidr=10.244.0.0/16,fd00:244::/56";
const GET_NODES: &str =
    "kubectl get nodes -o custom-columns=NAME:.metadata.name,CIDRS:.spec.podCIDRs";

pub async fn play(stage: &mut Stage) {
    stage.chapter("Nodes get pod CIDRs");
    stage.controller("node-ipam", &[CLUSTER_CIDR]).await;

    stage.say("Four Nodes join, and each gets a block of each family.");
    for name in ["worker-1", "worker-2", "worker-3", "worker-4"] {
        stage.cluster.create(&node(name)).await;
        stage.cluster.wait_for_pod_cidrs(name).await;
    }
    stage
        .show(GET_NODES, &["10.244.0.0/24 fd00:244::/64", "10.244.3.0/24 fd00:244:0:3::/64"])
        .await;

    stage.say("Who has 10.244.1.7?");
    stage.show("kubectl cadastre whois 10.244.1.7", &["10.244.1.0/24", "worker-2"]).await;

    stage.say("A Node leaves. Its block rests before it is used again, and the ledger remembers the holder.");
    let before = Timestamp::now();
    stage.show("kubectl delete node worker-4", &["deleted"]).await;
    stage.show("kubectl cadastre whois 10.244.3.9", &["resting"]).await;
    stage.show(&format!("kubectl cadastre whois 10.244.3.9 --at {before:.3}"), &["worker-4"]).await;

    stage.suggest(
        r#"echo '{apiVersion: v1, kind: Node, metadata: {name: mine}}' | kubectl create -f -"#,
    );
    stage.suggest("kubectl cadastre claims");
    stage.suggest("kubectl cadastre whois fd00:244:0:2::1 -o yaml");
    stage.suggest("kubectl cadastre watch");
}
