//! route-sync's writes to an Azure route table, as Nodes join and node-ipam gives them pod CIDRs.
//! The stand-in for ARM answers in milliseconds, so the times are Cadastre's own share.

use std::time::{Duration, Instant};

use cadastre_tests::{Allocator, Cluster, Service, arm::Arm, eventually_eq};
use tokio::time::sleep;

use crate::{
    frame::{Bench, percentile, ratio, row, time},
    nodes::{CLUSTER_CIDR, kubelet_node},
};

const LONE_NODES: usize = 5;

/// When the first PUT that holds at least `routes` routes arrived.
async fn written(arm: &Arm, routes: usize) -> Instant {
    eventually_eq("the routes", true, async || arm.routes().len() >= routes).await;
    let holds_all =
        |body: &serde_json::Value| body["properties"]["routes"].get(routes - 1).is_some();
    arm.puts().into_iter().find(|put| holds_all(&put.body)).expect("a PUT").at
}

/// The PUTs for a burst of Nodes; the seconds that the API server took to create them, and until their
/// last PUT; and the median and worst seconds from creating one more Node to its PUT.
async fn measure(count: usize) -> [f64; 5] {
    let cluster = Cluster::builder().production_settings().start();
    let (cluster, allocator, arm) =
        (cluster.await, Allocator::start_on_disk(&[]).await, Arm::start());
    arm.edit_table(|_| {});
    arm.set(|it| it.route_limit = usize::MAX);
    let ipam = cluster.controller("node-ipam", &allocator.url(), &[CLUSTER_CIDR]);
    let flags = ["--provider=azure", CLUSTER_CIDR, "--route-limit=100000"];
    let program = cluster.controller_program("route-sync", &allocator.url()).args(flags);
    let routes = Service::spawn(arm.point(program));
    ipam.ready().await;
    // Only a leader has this gauge, and it is ready sooner as a standby.
    routes.wait_for_metric("cadastre_route_table_limit", &[], 100_000.0).await;

    let (nodes, began) = ((0..count).map(kubelet_node).collect::<Vec<_>>(), Instant::now());
    cluster.create_all(nodes).await;
    let created = began.elapsed();
    let burst = written(&arm, count * 2).await - began;
    let puts = arm.puts().len();

    let mut lone = Vec::new();
    for at in count..count + LONE_NODES {
        routes.wait_for_metric("cadastre_routes_in_sync", &[], (at * 2) as f64).await;
        // Otherwise it would be the tail of a burst.
        sleep(Duration::from_secs(1)).await;
        let began = Instant::now();
        cluster.create(&kubelet_node(at)).await;
        lone.push((written(&arm, at * 2 + 2).await - began).as_secs_f64());
    }
    let [median, worst] = [50.0, 100.0].map(|percent| percentile(lone.iter().copied(), percent));
    [puts as f64, created.as_secs_f64(), burst.as_secs_f64(), median, worst]
}

pub async fn run(bench: &Bench) {
    let sizes = [bench.size(15), bench.size(150)];
    let results = bench.alternate(sizes, measure).await;
    for (count, [puts, created, burst, median, worst]) in sizes.into_iter().zip(results) {
        row(format!("PUTs for {count} dual-stack Nodes"), puts);
        row(format!("Creating {count} Nodes"), time(created));
        row(format!("From the first of {count} Nodes to the last PUT"), time(burst));
        let lone = format!("{} (worst of {LONE_NODES}: {})", time(median), time(worst));
        row(format!("From a lone new Node to its PUT, beside {count}"), lone);
    }
    let [small, large] = [0, 1].map(|side| results[side][2] / sizes[side] as f64);
    row("Time for each Node, large over small", ratio(large, small));
}
