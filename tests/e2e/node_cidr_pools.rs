//! NodeCIDRPools, against a real API server and allocator.

use std::fs;

use anyhow::ensure;
use cadastre_client::Writer;
use cadastre_crds::NodeCIDRPool;
use cadastre_ledger::{Block, Pool, PoolKey};
use cadastre_tests::{eventually, eventually_eq, node, workspace};
use serde_json::{Value, json};

use crate::node_ipam::Lab;

const MASK: &str = "cadastre.dev/node-cidr-mask-size-ipv4";
const ZONE: &str = "topology.kubernetes.io/zone";

impl Lab {
    /// Applies a pool and waits for its conditions, given by their reasons.
    async fn apply_pool(&self, name: &str, spec: Value, reasons: &str) {
        let pool = json!({
            "apiVersion": "cadastre.dev/v1", "kind": "NodeCIDRPool", "metadata": {"name": name}, "spec": spec,
        });
        self.cluster.apply_json(pool).await;
        self.wait_for_pool(name, reasons).await;
    }

    async fn wait_for_pool(&self, name: &str, reasons: &str) {
        eventually(&format!("pool {name} to be {reasons}"), async || {
            let pool = self.cluster.api::<NodeCIDRPool>().get(name).await?;
            let conditions = pool.status.unwrap_or_default().conditions;
            let current =
                conditions.iter().filter(|it| it.observed_generation == pool.metadata.generation);
            let seen: Vec<_> = current.map(|it| it.reason.as_str()).collect();
            ensure!(seen.join(" ") == reasons, "it is {conditions:?}");
            Ok(())
        })
        .await;
    }

    async fn create_labelled(&self, name: &str, labels: Value) {
        let mut node = node(name);
        node.metadata.labels = serde_json::from_value(labels).unwrap();
        self.cluster.create(&node).await;
    }

    async fn join_labelled(&self, name: &str, labels: Value) -> Vec<String> {
        self.create_labelled(name, labels).await;
        self.cluster.wait_for_pod_cidrs(name).await
    }
}

fn ipv4(cidrs: &[&str]) -> Value {
    json!({"ipv4": {"cidrs": cidrs, "maskSize": 24}})
}

#[tokio::test]
async fn an_exhausted_cluster_recovers_by_one_more_pool_which_outlives_its_last_node() {
    let lab = Lab::start().await;
    let ipam = lab.node_ipam(&["--cluster-cidr=10.244.0.0/24", "--sweep-period=1s"]).await;
    let cluster = &lab.cluster;
    assert_eq!(lab.join("first").await, ["10.244.0.0/24"]);
    cluster.create(&node("a")).await;
    cluster.wait_for_event("a", "CIDRNotAvailable").await;

    // Even the CRD comes after node-ipam has started.
    cluster.install_crds().await;
    lab.apply_pool("more", ipv4(&["10.250.0.0/24"]), "Serving NotCovered NoRoom").await;
    assert_eq!(cluster.wait_for_pod_cidrs("a").await, ["10.250.0.0/24"]);
    cluster.create(&node("b")).await;
    let note = cluster.wait_for_event("b", "CIDRNotAvailable").await;
    assert!(note.contains("in pool more; ") && note.ends_with("in pool cluster-cidr"), "{note}");
    let mut grown = ipv4(&["10.250.0.0/24", "10.251.0.0/22"]);
    lab.apply_pool("more", grown.clone(), "Serving NotCovered").await;
    assert_eq!(cluster.wait_for_pod_cidrs("b").await, ["10.251.0.0/24"]);
    eventually_eq("the columns", "more True 10.250.0.0/24,10.251.0.0/22 512 768", async || {
        let row = cluster.kubectl(&["get", "nodecidrpools", "--no-headers"]).await.success();
        row.split_whitespace().take(5).collect::<Vec<_>>().join(" ")
    })
    .await;

    grown["drain"] = true.into();
    lab.apply_pool("more", grown, "Draining NotCovered").await;
    cluster.create(&node("c")).await;
    assert!(!cluster.wait_for_event("c", "CIDRNotAvailable").await.contains("more"));
    cluster.assert_at_rest().await;
    assert_eq!(ipam.metric("cadastre_findings", &[]).await, 1.0);

    cluster.kubectl(&["delete", "nodecidrpool", "more", "--wait=false"]).await.success();
    cluster.delete_node("a").await;
    let pools = cluster.api::<NodeCIDRPool>();
    eventually_eq("one holder", 1, async || {
        pools.get("more").await.unwrap().status.unwrap().holders
    })
    .await;
    lab.wait_for_pool("more", "Terminating NotCovered").await;
    cluster.delete_node("b").await;
    eventually_eq("the pool to go", true, async || pools.get_opt("more").await.unwrap().is_none())
        .await;
    lab.wait_for_claims(&["first 10.244.0.0/24"]).await;
    eventually_eq("the ledger's pools", 1, async || {
        lab.allocator.client().pools(&Default::default(), false).await.unwrap().len()
    })
    .await;
}

#[tokio::test]
async fn pools_alone_serve_nodes_by_selector_priority_and_label() {
    let lab = Lab::start().await;
    let cluster = &lab.cluster;
    cluster.install_crds().await;
    let ipam = lab.node_ipam(&["--leader-elect=false"]).await;
    let example = fs::read_to_string(workspace().join("docs/examples/nodecidrpool.yaml")).unwrap();
    cluster.apply(&example).await;
    lab.wait_for_pool("zone-b", "Serving").await;
    cluster.create(&node("plain")).await;
    assert!(
        cluster.wait_for_event("plain", "CIDRNotAvailable").await.contains("selects this Node")
    );

    // Only IPv6 is full after one Node. The next takes nothing from this pool, not even IPv4.
    let mut dual = ipv4(&["10.1.0.0/16"]);
    dual["ipv6"] = json!({"cidrs": ["fd01::/64"], "maskSize": 64});
    lab.apply_pool("dual", dual, "Serving NoRoom").await;
    assert_eq!(cluster.wait_for_pod_cidrs("plain").await, ["10.1.0.0/24", "fd01::/64"]);
    let mut spare = ipv4(&["10.1.0.0/22"]);
    (spare["priority"], spare["reuseDelay"]) = ((-1).into(), "0s".into());
    lab.apply_pool("spare", spare, "Serving SharedAddresses").await;
    assert_eq!(lab.join("second").await, ["10.1.1.0/24"]);

    assert_eq!(lab.join_labelled("b1", json!({ZONE: "b"})).await, ["10.245.1.0/24"]);
    assert_eq!(lab.join_labelled("b2", json!({ZONE: "b", MASK: "22"})).await, ["10.245.4.0/22"]);
    lab.create_labelled("b3", json!({ZONE: "b", MASK: "28"})).await;
    assert!(cluster.wait_for_event("b3", "CIDRNotAvailable").await.contains("allows 22 to 26"));
    cluster.kubectl(&["label", "node", "b3", "--overwrite", &format!("{MASK}=26")]).await.success();
    assert_eq!(cluster.wait_for_pod_cidrs("b3").await, ["10.245.2.0/26"]);

    // A relabelled Node keeps its block and still frees it. The block then rests.
    cluster.kubectl(&["label", "node", "b1", "--overwrite", &format!("{ZONE}=c")]).await.success();
    ipam.restart();
    for name in ["b1", "b2", "b3"] {
        cluster.delete_node(name).await;
    }
    lab.wait_for_claims(&["plain 10.1.0.0/24 fd01::/64", "second 10.1.1.0/24"]).await;
    assert_eq!(lab.join_labelled("b4", json!({ZONE: "b"})).await, ["10.245.3.0/24"]);

    // Pools that cannot serve say why, and are passed over.
    let mut backwards = ipv4(&["10.2.0.0/16"]);
    backwards["exclusions"] = json!(["10.2.0.9-10.2.0.1"]);
    lab.apply_pool("backwards", backwards, "InvalidSpec").await;
    let key = PoolKey::new("default", "admin", "theirs");
    let theirs = Pool::drawing(key.clone(), ["10.3.0.0/24".parse::<Block>().unwrap()]);
    let (admin, ledger) =
        (Writer { manager: "admin".into(), ..Writer::default() }, lab.allocator.client());
    ledger.put_pools(&admin, &[theirs]).await.unwrap().all().unwrap();
    lab.apply_pool("contested", ipv4(&["10.3.0.0/16"]), "Refused").await;
    assert_eq!(lab.join("third").await, ["10.1.2.0/24"]);
    ledger.delete_pools(&admin, &[key]).await.unwrap();
    lab.wait_for_pool("contested", "Serving").await;
    assert_eq!(lab.join("fourth").await, ["10.3.0.0/24"]);
    ipam.wait_for_metric("cadastre_findings", &[], 0.0).await;
}
