//! A hub and two more clusters, from their first Node to the retirement of one.

use std::collections::BTreeSet;

use cadastre_tests::{Cluster, Service, eventually_eq, node, node_with_cidrs};

use super::{member::Member, *};

const POOL: &str = "
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata: {name: pods}
spec:
  delegateTo: node-ipam
  datacenters:
    oslo: {type: prefix, poolCidr: 10.8.0.0/20, allocationPrefix: 23, growth: {atPercent: 80, maxPrefixes: 2}}
";

struct Joined {
    ipam: Service,
    repair: Service,
    member: Member,
}

impl Joined {
    async fn start(hub: &Hub, name: &str) -> Self {
        let cluster = Cluster::builder().without_builtin_ip_repair().start().await;
        cluster.create_service_cidr("kubernetes", &["10.96.0.0/16", "fd00:96::/112"]).await;
        let member = Member::install(cluster, &hub.add(name).await).await;
        Self { ipam: member.run("node-ipam").await, repair: member.run("ip-repair").await, member }
    }

    async fn add_node(&self, name: &str) -> Vec<String> {
        self.member.cluster.create(&node(name)).await;
        self.member.cluster.wait_for_pod_cidrs(name).await
    }
}

async fn add_tenant(cluster: &Cluster, hub: &Hub, name: &str, slice: &str) {
    let metadata = json!({"name": name, "labels": {"cadastre.dev/datacenter": SPACE}});
    cluster
        .apply_json(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await;
    eventually_eq("its slice", slice, async || {
        hub.cluster(name).await["delegated"][0]["block"].clone()
    })
    .await;
}

async fn whois(hub: &Hub, address: &str) -> Value {
    hub.cli(&["whois", address, "--space", SPACE, "-o", "json"]).await.json()
}

/// Waits until the hub gives the pool, the cluster and the Node at an address.
async fn wait_for_path(hub: &Hub, address: &str, cluster: &str, node: &str) {
    let expected = json!(["held", "pods", format!("{cluster}/node-ipam"), node]);
    eventually_eq("the path", expected, async || {
        let answer = whois(hub, address).await;
        let (pools, claims) = (&answer["paths"][0]["pools"], &answer["paths"][0]["claims"]);
        json!([
            answer["state"],
            pools[0]["name"],
            claims[0]["delegate"],
            claims[1]["owner"]["name"]
        ])
    })
    .await;
}

async fn assert_whole(hub: &Hub) {
    wait_for_path(hub, "10.8.4.9", "shop", "shop-3").await;
    wait_for_path(hub, "10.8.2.9", "bank", "bank-1").await;
    eventually_eq(
        "each cluster's own 10.96.0.1",
        json!(["cluster.bank", "cluster.shop"]),
        async || {
            let answer = hub.cli(&["whois", "10.96.0.1", "-o", "json"]).await.json();
            let paths = answer["paths"].as_array().unwrap().iter();
            Value::from_iter(
                paths.filter(|it| it["claims"][0].is_object()).map(|it| it["space"].clone()),
            )
        },
    )
    .await;
    assert_eq!(hub.cli(&["conflicts", "-o", "json"]).await.json()["items"], json!([]));
}

#[tokio::test]
async fn two_clusters_join_grow_outlast_the_hubs_ledger_and_one_retires() {
    // So low a limit that a cluster cannot restore its Nodes until its slice is back.
    let hub = Hub::start(&["--cluster-silence=2s", "--max-outside-ipv4=24"]).await;
    let (home, shop, bank) =
        tokio::join!(Cluster::start(), Joined::start(&hub, "shop"), Joined::start(&hub, "bank"));
    home.install_crds().await;
    home.apply(POOL).await;
    let subject = Subject::client("kubernetes/pool-ipam", "cadastre:managers");
    let tls = format!("--tls-dir={}", issue(&hub.authority, &subject, hub.dir.path()).display());
    let flags = [&tls, "--write-grace=1s", "--leader-elect=false"];
    let pools = home.controller("pool-ipam", &hub.allocator.url(), &flags);

    shop.member.cluster.wait_for_event("cadastre-node-ipam", "NothingDelegated").await;
    assert!(!shop.ipam.is_ready().await);
    add_tenant(&home, &hub, "shop", "10.8.0.0/23").await;
    add_tenant(&home, &hub, "bank", "10.8.2.0/23").await;
    assert_eq!(bank.add_node("bank-1").await, ["10.8.2.0/24"]);
    assert_eq!(shop.add_node("shop-1").await, ["10.8.0.0/24"]);
    assert_eq!(shop.add_node("shop-2").await, ["10.8.1.0/24"]);
    assert_eq!(shop.add_node("shop-3").await, ["10.8.4.0/24"], "from the slice that it grew by");
    assert_whole(&hub).await;

    // While the hub is away, repairs go on and only grants wait.
    hub.allocator.kill();
    pools.kill();
    let cluster = &shop.member.cluster;
    cluster.create(&node("shop-4")).await;
    cluster.wait_for_repair("10.96.0.1", "kubernetes").await;
    cluster.delete_ip_address("10.96.0.1").await;
    cluster.wait_for_repair("10.96.0.1", "kubernetes").await;
    assert!(cluster.pod_cidrs("shop-4").await.is_empty());

    // It comes back empty, and the children arrive before their parents.
    hub.lose_ledger().await;
    let labels = [("manager", "shop/node-ipam")];
    hub.allocator.wait_for_metric("cadastre_outside_limit_reached", &labels, 1.0).await;
    pools.restart();
    let cidrs = cluster.wait_for_all_pod_cidrs().await;
    assert_eq!(cidrs["shop-4"], ["10.8.5.0/24"]);
    assert_eq!(BTreeSet::from_iter(cidrs.values()).len(), 4);
    assert_whole(&hub).await;
    let listed = hub.cluster("shop").await;
    assert_eq!(
        [&listed["certificate"]["state"], &listed["outside"]],
        [&json!("valid"), &json!([])]
    );

    // One cluster's mistake is told to both sides, and costs the others nothing.
    let cluster = &bank.member.cluster;
    cluster.create(&node_with_cidrs("greedy", &["10.0.0.0/8"])).await;
    cluster.wait_for_event("greedy", "CIDROutOfRange").await;
    let refusal = cluster.wait_for_event("greedy", "CIDRAssignmentFailed").await;
    assert!(refusal.contains("--max-outside-ipv4"), "{refusal}");
    assert_eq!(hub.cluster("bank").await["refused"][0]["manager"], "bank/node-ipam");
    hub.allocator
        .wait_for_metric("cadastre_record_gap", &[("manager", "bank/node-ipam")], 1.0)
        .await;
    assert_eq!(whois(&hub, "10.8.9.9").await["state"], "free");
    add_tenant(&home, &hub, "docs", "10.8.6.0/23").await;

    assert!(hub.cli(&["clusters", "retire", "bank", "--yes"]).await.failure().contains("is alive"));
    cluster.delete_node("greedy").await;
    wait_for_path(&hub, "10.8.2.9", "bank", "bank-1").await;
    hub.allocator
        .wait_for_metric("cadastre_record_gap", &[("manager", "bank/node-ipam")], 0.0)
        .await;
    let before = jiff::Timestamp::now();
    eventually("node-ipam to vouch for that moment", async || {
        let listed = hub.cluster("bank").await;
        let heard: jiff::Timestamp =
            serde_json::from_value(listed["controllers"][1]["lastContact"].clone())?;
        Ok(ensure!(heard > before + Duration::from_secs(1)))
    })
    .await;
    bank.ipam.kill();
    bank.repair.kill();
    assert!(hub.retire("bank").await.contains("IPAMAllocation bank/pods"));
    assert!(hub.client(bank.member.mounted("node-ipam").await).status().await.is_err());
    let past =
        hub.cli(&["whois", "10.8.2.9", "--at", &before.to_string(), "-o", "json"]).await.success();
    assert!(past.contains("bank-1"), "{past}");
    // No controller here would finish deleting a Namespace.
    home.kubectl(&["label", "namespace", "bank", "cadastre.dev/datacenter-"]).await.success();
    home.kubectl(&["delete", "ipamallocations", "-n", "bank", "--all"]).await.success();
    eventually_eq("the slice to be freed", json!([]), async || {
        hub.cluster("bank").await["delegated"].take()
    })
    .await;
    add_tenant(&home, &hub, "mail", "10.8.2.0/23").await;
    assert!(shop.ipam.is_running() && shop.repair.is_ready().await);
}
