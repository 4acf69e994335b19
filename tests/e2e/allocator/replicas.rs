//! Several allocators on the Kubernetes store, and the recovery steps in the docs.

use cadastre_api::{Refusal, v1};
use cadastre_tests::{Cluster, eventually, eventually_eq, node, scratch_dir};
use k8s_openapi::api::core::v1::Node;

use super::*;

const QUICK_LEASE: &[&str] = &[
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
];

/// The one of `replicas` that leads, and another.
async fn roles<'a>(replicas: &[&'a Allocator]) -> (&'a Allocator, &'a Allocator) {
    eventually("a leader", async || {
        for (at, replica) in replicas.iter().enumerate() {
            if replica.metric("cadastre_allocator_leader", &[]).await == 1.0 {
                return Ok((*replica, replicas[(at + 1) % replicas.len()]));
            }
        }
        anyhow::bail!("there is none")
    })
    .await
}

/// Asks again after an answer was lost, as a plain client does.
async fn insist(client: &Client, uid: &str) -> String {
    eventually("a grant", async || Ok(grant(client, &writer("m"), uid).await?)).await
}

#[tokio::test]
async fn followers_read_and_refer_and_take_over_from_a_leader_that_stops_dies_or_hangs() {
    let cluster = Cluster::start().await;
    let all = [(); 3].map(|()| Allocator::replica(&cluster.kubeconfig(), "default", QUICK_LEASE));
    let (leader, follower) = roles(&all.each_ref()).await;
    follower.client().put_pools(&writer("m"), &[pool("10.0.0.0/16")]).await.unwrap().one().unwrap();
    let ask =
        v1::AllocateRequest { writer: Some(writer("m")), items: vec![(&one_address("a")).into()] };
    let refusal =
        Refusal::from_status(&stub(follower).await.allocate(ask).await.unwrap_err()).unwrap();
    assert_eq!(
        (refusal.reason, refusal.leader),
        (Reason::NotLeader, Some(leader.address().to_string()))
    );

    let before = cluster.writes().len();
    let batch = leader.client().allocate(&writer("m"), &addresses(256)).await.unwrap();
    assert_eq!(cluster.writes().len() - before, 1, "a batch is one write");
    let revision = async || follower.client().status().await.unwrap().header.map(|it| it.revision);
    eventually_eq("the follower to catch up", Some(batch.header.revision), revision).await;
    assert_eq!(claim_count(&follower.client()).await, 256);
    cluster.assert_at_rest().await;

    let client = Client::plain(&all.each_ref().map(Allocator::url).join(",")).unwrap();
    assert!(leader.terminate().await.success());
    assert_eq!(insist(&client, "after-stop").await, "10.0.1.0");
    leader.restart();
    let (leader, _) = roles(&all.each_ref()).await;
    leader.kill();
    assert_eq!(insist(&client, "after-kill").await, "10.0.1.1");
    leader.restart();

    // What a deposed leader remembers is no longer true, and it must not repeat it.
    let (leader, _) = roles(&all.each_ref()).await;
    let mut deposed = stub(leader).await;
    leader.pause();
    assert_eq!(insist(&client, "after-pause").await, "10.0.1.2");
    client.release(&writer("m"), &[all_of("after-stop")]).await.unwrap();
    leader.resume();
    let ask = v1::AllocateRequest {
        writer: Some(writer("m")),
        items: vec![(&one_address("after-stop")).into()],
    };
    assert!(deposed.allocate(ask).await.is_err());
    assert_eq!(claim_count(&client.consistent()).await, 258);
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
    std::fs::write(&backup, embedded.cli(&["export"]).await.success()).unwrap();

    // Every UID is new: the cluster's, and those of the Nodes, which register again without CIDRs.
    let replica = Allocator::replica(&new.kubeconfig(), "default", &[]);
    roles(&[&replica]).await;
    replica.cli(&["import", backup.to_str().unwrap()]).await.success();
    assert_eq!(
        replica.client().export().await.unwrap().records,
        embedded.client().export().await.unwrap().records
    );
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
    assert_eq!(embedded.client().export().await.unwrap().records, export.records);
}
