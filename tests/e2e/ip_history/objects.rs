//! What Pods, Nodes and Services hold.

use cadastre_history::Use;
use cadastre_tests::{cluster_ip_service, node_with_addresses, pod};
use kube::ResourceExt;
use serde_json::json;

use super::*;

#[tokio::test]
async fn pods_nodes_and_services_hold_their_addresses_and_nothing_is_written() {
    let cluster = Cluster::start().await;
    let history = IpHistory::start(&cluster, &["--cluster-name=prod"]).await;
    cluster.create(&node_with_addresses("node-1", &["10.244.0.0/24"], &["192.0.2.1"])).await;
    let service = cluster.create(&cluster_ip_service("web", &[])).await;
    let cluster_ip = service.spec.unwrap().cluster_ip.unwrap();

    let mut attached = pod("cart-1", "node-1");
    let networks = json!([{"name": "pods", "ips": ["10.244.0.5"], "default": true}, {"name": "net/storage", "ips": ["172.30.0.5"]}]);
    attached
        .annotations_mut()
        .insert("k8s.v1.cni.cncf.io/network-status".into(), networks.to_string());
    let uid = cluster.create(&attached).await.uid().unwrap();
    cluster.report_addresses("cart-1", &["10.244.0.5", "fd00::5"]).await;
    let mut agent = pod("agent", "node-1");
    agent.spec.as_mut().unwrap().host_network = Some(true);
    cluster.create(&agent).await;
    cluster.report_addresses("agent", &["192.0.2.1"]).await;
    cluster.run_pod("job", "node-1", &["10.244.0.6"]).await;

    let then = moment_of(&history, "10.244.0.6", "held job").await;
    for (address, used_as, network) in [
        ("10.244.0.5", Use::Pod, ""),
        ("fd00::5", Use::Pod, ""),
        ("172.30.0.5", Use::Pod, "net/storage"),
    ] {
        let answer = ask(&history, address, then).await;
        let [tenure] = &answer.holders[..] else { panic!("{answer:?}") };
        assert_eq!(
            (answer.state, tenure.used_as, &*tenure.network),
            (State::Held, used_as, network)
        );
        let holder =
            ["prod", "Pod", "default", "cart-1", &uid, "node-1", "Deployment/cart", "", ""];
        assert_eq!(tenure.holder.fields().map(|it| it.as_str()), holder);
    }
    for (address, expected) in [
        ("192.0.2.1", "held node-1"),
        (&cluster_ip, "held web"),
        ("10.244.0.99", "free"),
        ("8.8.8.8", "unmanaged"),
    ] {
        assert_eq!(gist(&ask(&history, address, then).await), expected);
    }

    // Its status still shows the address.
    cluster.report_pod("job", json!({"phase": "Failed"})).await;
    cluster.report_addresses("cart-1", &["10.244.0.7"]).await;
    moment_of(&history, "10.244.0.7", "held cart-1").await;
    for address in ["10.244.0.5", "10.244.0.6"] {
        moment_of(&history, address, "free").await;
    }

    cluster.create(&pod("quick", "node-1")).await;
    let running = Time::now();
    cluster
        .report_pod(
            "quick",
            json!({"phase": "Succeeded", "podIP": "10.244.0.8", "podIPs": [{"ip": "10.244.0.8"}]}),
        )
        .await;
    moment_of(&history, "10.244.0.8", "free").await;
    assert_eq!(gist(&ask(&history, "10.244.0.8", running).await), "uncertain quick");

    const DUPLICATES: &str = "cadastre_history_duplicate_addresses";
    cluster.run_pod("cart-2", "node-1", &["10.244.0.7"]).await;
    history.wait_for_metric(DUPLICATES, &[], 1.0).await;
    history.wait_for_log("Pod default/cart-2").await;
    moment_of(&history, "10.244.0.7", "uncertain cart-1 cart-2").await;
    cluster.delete_pod("cart-1", 0).await;
    history.wait_for_metric(DUPLICATES, &[], 0.0).await;

    assert_eq!(cluster.writes(), []);
}
