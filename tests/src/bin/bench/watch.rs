//! Why controllers have a watch loop and a protobuf decoder of their own, beside kube-runtime's.

use std::time::{Duration, Instant};

use cadastre_tests::{Allocator, Cluster, node};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};

use crate::{
    frame::{Bench, megabytes, ratio, row, time},
    nodes::{CLUSTER_CIDR, kubelet_node},
};

/// Longer than one of kube-runtime's watches lasts.
const PATIENCE: Duration = Duration::from_secs(330);

pub async fn run(bench: &Bench) {
    let (cluster, count) =
        (Cluster::builder().production_settings().start().await, bench.size(5000));
    cluster.create_all((0..count).map(kubelet_node)).await;
    let list = async |media_type| {
        let request = http::Request::get("/api/v1/nodes").header("accept", media_type);
        let request = request.body(Vec::new().into()).expect("a request");
        let before = cluster.apiserver().cpu_seconds();
        let response = cluster.client().send(request).await.expect("a list");
        let bytes = response.into_body().collect_bytes().await.expect("a list").len();
        [cluster.apiserver().cpu_seconds() - before, bytes as f64]
    };
    let media_types = ["application/vnd.kubernetes.protobuf", "application/json"];
    let [protobuf, json] = bench.alternate(media_types, list).await;
    for (name, [cpu, bytes]) in [("protobuf", protobuf), ("JSON", json)] {
        let result = format!("{} of the API server's CPU, {}", time(cpu), megabytes(bytes));
        row(format!("A list of {count} Nodes as {name}"), result);
    }
    row("JSON's CPU beside protobuf's", ratio(json[0], protobuf[0]));
    drop(cluster);
    after_a_restore().await;
}

/// How soon each sees a Node that is made after etcd has gone back by 1,000 revisions.
async fn after_a_restore() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let ipam = cluster.controller("node-ipam", &allocator.url(), &[CLUSTER_CIDR]);
    ipam.ready().await;
    let snapshot = cluster.snapshot_etcd().await;
    cluster.advance_etcd(1000).await;
    cluster.create(&node("before")).await;
    let nodes = watcher(cluster.api::<Node>(), watcher::Config::default()).default_backoff();
    let mut nodes = nodes.applied_objects().boxed();
    nodes.next().await;
    cluster.restore_etcd(&snapshot, &[]).await;
    cluster.create(&node("after")).await;

    let began = Instant::now();
    let ours = async {
        cluster.wait_for_pod_cidrs("after").await;
        began.elapsed()
    };
    let theirs = tokio::time::timeout(PATIENCE, async {
        while !nodes.next().await.is_some_and(|it| it.is_ok_and(|it| it.name_any() == "after")) {}
        began.elapsed()
    });
    let (ours, theirs) = tokio::join!(ours, theirs);
    row("After a restore of etcd, node-ipam serves a new Node in", time(ours.as_secs_f64()));
    let theirs = theirs.map_or(format!("not within {PATIENCE:?}"), |it| time(it.as_secs_f64()));
    row("kube-runtime's watcher sees it in", theirs);
}
