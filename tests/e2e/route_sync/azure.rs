//! The Azure provider while ARM behaves.

use std::time::{Duration, Instant};

use anyhow::ensure;
use cadastre_tests::{
    Service,
    arm::{Arm, Fault, SECRET, TOKEN_PREFIX, route, routes_of},
    eventually, free_address, node_with_addresses, numbered_node, stays,
};
use kube::ResourceExt;
use serde_json::Value;

use super::*;

pub const OFTEN: &str = "--route-reconciliation-period=300ms";
/// Spans several of [`OFTEN`].
pub const A_WHILE: Duration = Duration::from_secs(2);

/// A cluster and a stand-in, and no allocator: route-sync works alone.
pub struct Lab {
    pub cluster: Cluster,
    pub arm: Arm,
}

impl Lab {
    pub async fn start() -> Self {
        Self { cluster: Cluster::start().await, arm: Arm::start() }
    }

    pub fn spawn(&self, config: Value, flags: &[&str]) -> Service {
        let program =
            self.cluster.controller_program("route-sync", &format!("http://{}", free_address()));
        let program = program.args(["--provider=azure", DUAL_STACK, "--route-settle-time=0"]);
        Service::spawn(self.arm.point_with(program.arg("--leader-elect=false").args(flags), config))
    }

    pub async fn route_sync(&self, config: Value, flags: &[&str]) -> Service {
        let service = self.spawn(config, flags);
        service.ready().await;
        service
    }

    /// Creates a Node with the pod CIDR `10.244.<n>.0/24` and the address `10.0.0.<n>`.
    pub async fn join(&self, name: &str, n: u8) {
        let (cidr, address) = (format!("10.244.{n}.0/24"), format!("10.0.0.{n}"));
        self.cluster.create(&node_with_addresses(name, &[&cidr], &[&address])).await;
    }

    /// Waits until a Node from [`Lab::join`] is marked as routed, which it must then really be.
    pub async fn wait_until_routed(&self, name: &str, n: u8) {
        wait_for_condition(&self.cluster, name, ROUTED).await;
        assert_eq!(self.hop(&format!("10.244.{n}.0/24")), format!("10.0.0.{n}"));
    }

    /// The next hop that is in effect for a prefix, or nothing.
    pub fn hop(&self, prefix: &str) -> String {
        self.arm.next_hops().remove(prefix).unwrap_or_default()
    }

    pub async fn wait_for_hop(&self, prefix: &str, expected: &str) {
        eventually_eq(&format!("the next hop of {prefix}"), expected, async || self.hop(prefix))
            .await;
    }

    fn names(&self) -> Vec<String> {
        self.arm.routes().iter().map(|route| route["name"].as_str().unwrap().into()).collect()
    }

    /// Asserts that the table is read again and again, and that neither it nor the cluster is written.
    pub async fn assert_at_rest(&self) {
        self.cluster.assert_at_rest().await;
        let (puts, requests) = (self.arm.puts().len(), self.arm.requests().len());
        eventually("more passes", async || Ok(ensure!(self.arm.requests().len() >= requests + 3)))
            .await;
        assert_eq!(self.arm.puts().len(), puts);
    }
}

#[tokio::test]
async fn a_burst_of_nodes_takes_few_puts_and_a_lone_one_waits_for_no_tick() {
    let lab = Lab::start().await;
    let Lab { cluster, arm } = &lab;
    let replica =
        || lab.spawn(json!({}), &["--route-reconciliation-period=1h", "--leader-elect=true"]);
    let leader = replica();
    eventually("the table to be created", async || Ok(ensure!(arm.table().is_some()))).await;
    leader.ready().await;
    let standby = replica();
    standby.ready().await;

    // Writes as slow as ARM's let the count hold even on a machine that creates Nodes slowly.
    arm.set(|it| it.operation_time = Duration::from_secs(5));
    cluster.create_all((0..150).map(numbered_node)).await;
    eventually_eq("routed Nodes", 150, async || {
        cluster.list::<Node>().await.into_iter().map(brief).filter(|it| it == ROUTED).count()
    })
    .await;
    let puts = arm.puts();
    assert!(puts.len() - 1 <= 3, "{} PUTs", puts.len() - 1);
    assert!(puts[1..].iter().all(|put| put.headers.contains_key("if-match")));
    assert_eq!(arm.routes().len(), 300);
    assert_eq!(
        (lab.hop("10.244.149.0/24"), lab.hop("fd00:244:0:95::/64")),
        ("10.0.1.149".into(), "fd00::1:95".into())
    );
    leader.wait_for_metric("cadastre_routes_in_sync", &[], 300.0).await;
    assert_eq!(standby.metrics().await.get("cadastre_routes_in_sync", &[]), None);

    arm.set(|it| it.operation_time = Duration::from_millis(50));
    lab.join("lone", 200).await;
    lab.wait_until_routed("lone", 200).await;
    assert!(leader.terminate().await.success());
    lab.join("late", 201).await;
    lab.wait_until_routed("late", 201).await;
    assert_eq!(arm.puts().len(), puts.len() + 2);

    drop(standby);
    let _again = lab.route_sync(json!({}), &[OFTEN]).await;
    lab.assert_at_rest().await;
    assert_eq!(arm.puts().len(), puts.len() + 2);
}

#[tokio::test]
async fn a_table_is_taken_over_and_all_else_in_it_survives() {
    let lab = Lab::start().await;
    let Lab { cluster, arm } = &lab;
    let mut foreign = vec![
        route("default", "0.0.0.0/0", "Internet"),
        route("pods-via-firewall", "10.244.0.0/16", "10.0.9.9"),
        route("storage", "Storage", "Internet"),
        route("node-1-maintenance", "10.244.100.0/24", "10.0.9.9"),
        route("sunk____10244101024", "10.244.101.0/24", "None"),
        route("other-cluster____102450024", "10.245.0.0/24", "10.0.9.9"),
        route("on-premises", "10.244.50.0/24", "10.0.9.9"),
        route("on-premises____fd0024405064", "fd00:244:0:50::/64", "fd00::99"),
        route("node-10", "10.244.0.0/17", "10.0.0.10"),
    ];
    foreign[1]["properties"]["fromTheFuture"] = json!({"weight": 7});
    arm.edit_table(|table| {
        table["tags"] = json!({"Team": "net", "aks-managed": "yes"});
        table["properties"]["disableBgpRoutePropagation"] = json!(true);
        table["properties"]["fromTheFuture"] = json!([1]);
        routes_of(table).extend(foreign.clone());
    });
    let foreign = arm.routes();
    for (name, route_name, n) in
        [("node-1", "Node-1", 1), ("node-10", "NODE-10____1024410024", 10), ("node-2", "node-2", 2)]
    {
        lab.join(name, n).await;
        arm.add_route(route_name, &format!("10.244.{n}.0/24"), &format!("10.0.0.{n}"));
    }
    let mut unmanaged =
        node_with_addresses("on-premises", &["10.244.50.0/24", "fd00:244:0:50::/64"], &[]);
    unmanaged.labels_mut().insert("kubernetes.azure.com/managed".into(), "false".into());
    cluster.create(&unmanaged).await;
    let tags = json!({"tags": "team=net", "systemTags": "aks-"});

    arm.add_route("gone____102443024", "10.244.3.0/24", "10.0.0.3");
    let observer = lab.route_sync(tags.clone(), &["--mode=observe", OFTEN]).await;
    observer.wait_for_log("would remove the route gone____102443024").await;
    observer.wait_for_metric("cadastre_routes_out_of_sync", &[], 1.0).await;
    arm.remove_route("10.244.3.0/24");
    observer.wait_for_metric("cadastre_routes_out_of_sync", &[], 0.0).await;
    drop(observer);
    assert_eq!(cluster.writes(), []);

    let sync = lab.route_sync(tags, &[OFTEN, "--node-subnet=10.0.0.0/24"]).await;
    for name in ["node-1", "node-10", "node-2", "on-premises"] {
        wait_for_condition(cluster, name, ROUTED).await;
    }
    assert_eq!(arm.puts().len(), 0);

    set_addresses(cluster, "node-2", &["10.0.0.222"]).await;
    lab.wait_for_hop("10.244.2.0/24", "10.0.0.222").await;
    cluster.delete_node("node-1").await;
    lab.wait_for_hop("10.244.1.0/24", "").await;
    assert_eq!(lab.names()[foreign.len()..], ["NODE-10____1024410024", "node-2"]);

    // A second writer gets in just before each of three PUTs.
    for n in 1..=3 {
        let theirs = route(&format!("office-{n}"), &format!("192.168.{n}.0/24"), "10.0.9.9");
        arm.inject(Fault::race(move |table| routes_of(table).push(theirs.clone())));
    }
    let long = "a-node-with-a-name.".repeat(10) + "example";
    lab.join(&long, 4).await;
    lab.wait_until_routed(&long, 4).await;
    assert_eq!(arm.puts().iter().filter(|put| put.status == 412).count(), 3);
    assert!((1..=3).all(|n| lab.hop(&format!("192.168.{n}.0/24")) == "10.0.9.9"));
    assert_eq!(cluster.events(&long).await, []);

    // The twin waits for the prefix, and gets it in the write that takes it from the incumbent.
    cluster.create(&node_with_addresses("twin", &["10.244.10.0/24"], &["10.0.0.11"])).await;
    wait_for_condition(cluster, "twin", UNROUTED).await;
    assert!(cluster.wait_for_event("node-10", "RouteContested").await.contains("twin"));
    lab.wait_until_routed("node-10", 10).await;
    let puts = arm.puts().len();
    cluster.delete_node("node-10").await;
    wait_for_condition(cluster, "twin", ROUTED).await;
    assert_eq!((lab.hop("10.244.10.0/24"), arm.puts().len()), ("10.0.0.11".into(), puts + 1));
    assert!(lab.names().contains(&"twin____1024410024".into()));

    for (name, cidr, address, why) in [
        ("outside", "10.9.0.0/24", "10.0.0.20", "outside --cluster-cidr"),
        ("rogue", "10.244.21.0/24", "10.7.7.7", "outside --node-subnet"),
        ("shadowed", "10.244.100.0/24", "10.0.0.22", "node-1-maintenance"),
    ] {
        cluster.create(&node_with_addresses(name, &[cidr], &[address])).await;
        wait_for_condition(cluster, name, UNROUTED).await;
        assert!(cluster.wait_for_event(name, FAILED).await.contains(why), "{name}");
    }

    arm.remove_route("10.244.4.0/24");
    arm.add_route("gone____102443024", "10.244.3.0/24", "10.0.0.3");
    arm.edit_table(|table| {
        table["tags"] = json!({"Team": "other", "aks-managed": "yes", "stray": "1"})
    });
    lab.wait_for_hop("10.244.4.0/24", "10.0.0.4").await;
    lab.wait_for_hop("10.244.3.0/24", "").await;
    let expected = json!({"Team": "net", "aks-managed": "yes"});
    eventually_eq("the tags", expected, async || arm.table().unwrap()["tags"].take()).await;
    lab.assert_at_rest().await;
    let properties = arm.table().unwrap()["properties"].take();
    assert_eq!(
        (&properties["disableBgpRoutePropagation"], &properties["fromTheFuture"]),
        (&json!(true), &json!([1]))
    );
    assert_eq!(arm.routes()[..foreign.len()], foreign);
    assert!(!sync.log().contains(SECRET) && !sync.log().contains(TOKEN_PREFIX));

    // The settle time holds back the condition, and no write.
    sync.restart_with(&["--route-settle-time=1h"]);
    for (name, n) in [("first", 30), ("second", 31)] {
        lab.join(name, n).await;
        lab.wait_for_hop(&format!("10.244.{n}.0/24"), &format!("10.0.0.{n}")).await;
    }
    stays(A_WHILE, "no condition", async || {
        Ok(ensure!(condition(cluster, "first").await.is_empty()))
    })
    .await;
    sync.restart_with(&["--route-settle-time=2s"]);
    lab.join("third", 32).await;
    lab.wait_until_routed("third", 32).await;
    assert!(Instant::now() - arm.puts().last().unwrap().at >= Duration::from_secs(2));
}
