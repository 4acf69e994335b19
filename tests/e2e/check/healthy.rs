//! Clusters that are well, or that cannot be seen whole, and their ledgers.

use std::cell::Cell;

use cadastre_tests::{Allocator, eventually, eventually_eq, free_address, node, node_with_cidrs};
use k8s_openapi::api::core::v1::Service;
use kube::Api;

use super::*;

/// Nodes and Services come and go, each living for a few rounds.
async fn churn(cluster: &Cluster, round: usize) {
    let services = Api::<Service>::namespaced(cluster.client(), "default");
    let name = |round| format!("churn-{round}");
    let service = serde_json::from_value(service(&name(round), json!({}))).unwrap();
    let (node, params) = (node(&name(round)), Default::default());
    tokio::join!(cluster.create(&node), services.create(&params, &service)).1.unwrap();
    if let Some(old) = round.checked_sub(10) {
        cluster.delete_node(&name(old)).await;
        services.delete(&name(old), &Default::default()).await.unwrap();
    }
}

#[tokio::test]
async fn a_churning_cluster_stays_clean_until_its_ledger_falls_behind() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    cluster.install_crds().await;
    let ipam = cluster.controller("node-ipam", &allocator.url(), &["--cluster-cidr=10.244.0.0/14"]);
    let repair = cluster.controller("ip-repair", &allocator.url(), &[]);
    tokio::join!(ipam.ready(), repair.ready());
    // More than one page of them.
    cluster.create_all((0..520).map(|at| node(&format!("node-{at}")))).await;
    cluster.wait_for_all_pod_cidrs().await;
    let with_ledger = || check(&cluster).flag("--allocator", allocator.url());

    let (done, rounds) = (Cell::new(false), Cell::new(0));
    let churning = async {
        while !done.get() {
            churn(&cluster, rounds.replace(rounds.get() + 1)).await;
        }
    };
    let checking = async {
        for _ in 0..3 {
            let clean = report(with_ledger(), 0).await;
            assert_eq!((&clean["findings"], &clean["notChecked"]), (&json!([]), &json!([])));
            assert_eq!(clean["clusters"][0]["ledgerName"], "kubernetes");
            assert_eq!(clean["clusters"][0]["rollback"]["verdict"], "safe");
            assert!(clean["clusters"][0]["read"]["nodes"].as_u64().unwrap() >= 520);
        }
        done.set(true);
    };
    tokio::join!(churning, checking);
    let room = 1024 - 520 - rounds.get().min(10);
    eventually("the headroom", async || {
        let text = with_ledger().run().await.success();
        Ok(anyhow::ensure!(text.contains(&format!("room for {room} more Nodes")), "{text}"))
    })
    .await;

    // With its controllers gone, the ledger misses what happens.
    ipam.kill();
    repair.kill();
    cluster.create(&node_with_cidrs("unrecorded", &["10.247.255.0/24"])).await;
    cluster.apply_json(service("new", json!({}))).await;
    cluster.delete_node("node-7").await;
    let block = cluster.pod_cidrs("node-8").await.remove(0);
    allocator.cli(&["reserve", "office", &block, "--yes"]).await.success();
    let expected = set(&[
        "LedgerClaimMissing unrecorded",
        "LedgerClaimMissing new",
        "LedgerClaimStale node-7",
        "LedgerConflict node-8",
    ]);
    assert_eq!(briefly(&report(with_ledger().arg("--confirm-after=0s"), 1).await), expected);
    let dump =
        cluster.kubectl(&["get", "namespaces,nodes,services", "-Ao", "json"]).await.success();
    let of_dump = allocator.cli_program().args(["check", "-f", "-"]).stdin(dump);
    assert_eq!(briefly(&report(of_dump, 1).await), expected);

    // Without an allocator, or with one that is down, the cluster itself is still well.
    assert_eq!(report(check(&cluster), 0).await["clusters"][0]["ledgerName"], Value::Null);
    allocator.kill();
    let gaps = report(with_ledger(), 0).await["notChecked"].to_string();
    assert!(gaps.contains("the ledger could not be read"), "{gaps}");
}

const READER: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - {apiGroups: [''], resources: [nodes], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ipaddresses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: default}]
";

/// A kubeconfig with a context for each of `(name, cluster, URL)`.
fn kubeconfig(contexts: &[(&str, &Cluster, &str)]) -> Value {
    let each = |entry: fn(&str, &Cluster, &str) -> Value| -> Vec<Value> {
        contexts.iter().map(|(name, cluster, url)| entry(name, cluster, url)).collect()
    };
    json!({
        "contexts": each(|name, _, _| json!({"name": name, "context": {"cluster": name, "user": name}})),
        "users": each(|name, it, _| json!({"name": name, "user": {"token": it.token()}})),
        "clusters": each(|name, it, url| {
            let authority = it.dir().join("serving.crt");
            json!({"name": name, "cluster": {"server": url, "certificate-authority": authority}})
        }),
    })
}

#[tokio::test]
async fn clusters_are_compared_and_what_cannot_be_seen_is_not_checked() {
    let old = ["--emulated-version=1.32", "--service-cluster-ip-range=10.97.0.0/16"];
    let (east, west) =
        tokio::join!(Cluster::start(), Cluster::builder().apiserver_flags(&old).start());
    east.create(&node_with_cidrs("e", &["10.244.0.0/24"])).await;
    west.create(&node_with_cidrs("w", &["10.244.0.0/25"])).await;

    let before_ip_addresses = report(check(&west), 0).await;
    assert_eq!(unread(&before_ip_addresses), set(&["ipaddresses.networking.k8s.io"]));

    let (path, nowhere) = (east.dir().join("fleet"), format!("https://{}", free_address()));
    let fleet = kubeconfig(&[
        ("east", &east, east.url()),
        ("west", &west, west.url()),
        ("alias", &east, east.url()),
        ("down", &east, &nowhere),
    ]);
    std::fs::write(&path, fleet.to_string()).unwrap();
    let of_fleet = || plugin().arg("check").flag("--kubeconfig", &path);
    let two = report(of_fleet().args(["--context=east", "--context=west"]), 1).await;
    assert_eq!(briefly(&two), set(&["NetworkOverlap e"]));
    let message = "the pod CIDR of Node e overlaps the pod CIDR of Node w in west at 10.244.0.0/25";
    assert_eq!(two["findings"][0]["message"], message);
    let all = report(of_fleet().arg("--all-contexts"), 2).await;
    assert_eq!(all["findings"], two["findings"]);
    assert!(all["notChecked"].to_string().contains("the same cluster as east"));
    assert!(entries(&all["clusters"]).all(|it| it["error"].is_string() == (it["name"] == "down")));

    // The IPAddress of a Service that may not be read is no orphan.
    east.apply(READER).await;
    let token = east.kubectl(&["create", "token", "reader"]).await.success();
    let reader = east.kubeconfig_for(east.url(), token.trim());
    let as_reader = || plugin().arg("check").flag("--kubeconfig", &reader);
    eventually_eq("RBAC to take effect", Some(0), async || as_reader().run().await.code).await;
    let hidden = ["configmaps", "pods", "services", "servicecidrs.networking.k8s.io"];
    assert_eq!(unread(&report(as_reader(), 0).await), set(&hidden));
    let text = as_reader().run().await.success();
    assert!(text.contains("services could not be listed: RBAC forbids it"), "{text}");
    assert!(!text.contains("ledger"), "{text}");
    assert!(text.ends_with("No findings in what could be checked.\n"), "{text}");

    east.kubectl(&["delete", "clusterrolebinding", "reader"]).await.success();
    eventually_eq("nothing to be readable", Some(2), async || as_reader().run().await.code).await;

    // What is gone by the second read was a race.
    east.create(&node("joining")).await;
    let lists = async || {
        let text = east.kubectl(&["get", "--raw=/metrics"]).await.success();
        let wanted = ["apiserver_request_total{", "resource=\"services\"", "verb=\"LIST\""];
        let lines = text.lines().filter(|line| wanted.iter().all(|part| line.contains(part)));
        lines.collect::<String>()
    };
    let before = lists().await;
    let serve_it = async {
        eventually("the first read", async || Ok(anyhow::ensure!(lists().await != before))).await;
        east.apply_json(json!(node_with_cidrs("joining", &["10.244.1.0/24"]))).await;
    };
    tokio::join!(report(check(&east).arg("--confirm-after=15s"), 0), serve_it);
}
