//! The steps of docs/recovery.md.

use cadastre_ledger::Claim;
use cadastre_tests::{Cluster, eventually_eq, node, scratch_dir};
use k8s_openapi::api::core::v1::Node;

use super::{replicas::roles, *};

async fn holders(allocator: &Allocator) -> Vec<String> {
    let claims = allocator.client().claims(&Filter::default()).await.unwrap();
    let holder = |it: &Claim| format!("{} {}", it.owner.name, it.holdings[0].block);
    let mut holders: Vec<_> = claims.iter().map(|status| holder(&status.claim)).collect();
    holders.sort();
    holders
}

#[tokio::test]
async fn a_damaged_store_is_put_aside_and_an_older_backup_restored() {
    let cluster = Cluster::start().await;
    let allocator = Allocator::replica(&cluster.kubeconfig(), "default", &[]);
    let flags = ["--cluster-cidr=10.244.0.0/16", "--reuse-delay=0s"];
    let ipam = cluster.controller("node-ipam", &allocator.url(), &flags);
    let join = async |name| {
        cluster.create(&node(name)).await;
        cluster.wait_for_pod_cidrs(name).await
    };
    join("stays").await;
    join("leaves").await;
    allocator.cli(&["reserve", "lan", "10.244.3.0/24"]).await.success();
    let backup = cluster.dir().join("ledger.jsonl");
    allocator.cli(&["export", backup.to_str().unwrap()]).await.success();
    join("since").await;
    cluster.delete_node("leaves").await;

    ipam.terminate().await;
    allocator.terminate().await;
    let damage = ["patch", "configmap", "cadastre-ledger", "-p", r#"{"data": {"crc32": "0"}}"#];
    cluster.kubectl(&damage).await.success();
    allocator.restart();
    assert!(!allocator.exited().await.success());
    assert!(allocator.log().contains(r#"see "A damaged store" in docs/recovery.md"#));

    cluster.kubectl(&["delete", "configmaps", "-l", "cadastre.dev/ledger"]).await.success();
    allocator.restart();
    roles(&[&allocator]).await;
    allocator.cli(&["import", backup.to_str().unwrap(), "--replace"]).await.success();
    assert_eq!(holders(&allocator).await, ["leaves 10.244.1.0/24", "stays 10.244.0.0/24"]);
    ipam.restart();
    let caught_up = ["since 10.244.2.0/24", "stays 10.244.0.0/24"];
    eventually_eq("the ledger to catch up", caught_up, async || holders(&allocator).await).await;
    assert_eq!(join("next").await, ["10.244.1.0/24"]);
    assert_eq!(join("past-the-reservation").await, ["10.244.4.0/24"]);
    assert_eq!(allocator.client().conflicts(&Filter::default()).await.unwrap(), []);
}

#[tokio::test]
async fn a_backup_moves_between_stores_and_into_a_new_cluster_and_renumbers_nothing() {
    let (old, new, embedded) = tokio::join!(Cluster::start(), Cluster::start(), Allocator::start());
    let range = "--cluster-cidr=10.244.0.0/16,fd00:244::/56";
    let ipam = old.controller("node-ipam", &embedded.url(), &[range]);
    for name in ["c", "a", "d", "b"] {
        old.create(&node(name)).await;
        old.wait_for_pod_cidrs(name).await;
    }
    let numbering = old.wait_for_all_pod_cidrs().await;
    ipam.terminate().await;
    let dir = scratch_dir();
    let backup = dir.path().join("ledger.jsonl");
    embedded.cli(&["export", backup.to_str().unwrap()]).await.success();

    // Every UID is new: the cluster's, and those of the Nodes, which register again without CIDRs.
    let replica = Allocator::replica(&new.kubeconfig(), "default", &[]);
    roles(&[&replica]).await;
    replica.cli(&["import", backup.to_str().unwrap()]).await.success();
    assert_eq!(replica.contents().await, embedded.contents().await);
    new.create_all(["a-newcomer", "a", "b", "c", "d"].map(node)).await;
    let kubeconfig = format!("--kubeconfig={}", new.kubeconfig().display());
    let ipam = cadastre_tests::Service::spawn(cadastre_tests::Program::binary("node-ipam").args([
        &kubeconfig,
        "--namespace=default",
        range,
    ]));
    ipam.wait_for_log("rebind").await;
    assert_eq!(new.pod_cidrs("a").await, [""; 0]);

    replica.cli(&["rebind", &kubeconfig]).await.success();
    let mut renumbering = new.wait_for_all_pod_cidrs().await;
    assert_eq!(renumbering.remove("a-newcomer").unwrap()[0], "10.244.4.0/24");
    assert_eq!(renumbering, numbering);
    let mut uids: Vec<_> =
        new.list::<Node>().await.into_iter().map(|node| node.metadata.uid.unwrap()).collect();
    uids.sort();
    let owners = async || {
        let claims = replica.client().claims(&Filter::default()).await.unwrap();
        claims.iter().map(|status| status.claim.key.uid.to_string()).collect::<Vec<_>>()
    };
    eventually_eq("the old cluster's claims to go", uids, owners).await;

    // And back to the embedded store, over the ledger that is there.
    let export = replica.client().export().await.unwrap();
    assert_eq!(reason(embedded.client().import(&export, false).await), Some(Reason::NotEmpty));
    embedded.client().import(&export, true).await.unwrap();
    embedded.restart();
    assert_eq!(embedded.contents().await, replica.contents().await);
}
