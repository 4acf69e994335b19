//! ip-history keeping up with a large cluster's Pods.
//!
//! They are written straight to etcd, since the API server cannot take that many writes on a small machine.
//! It still lists and watches them.

use std::time::{Duration, Instant};

use anyhow::ensure;
use cadastre_tests::{Cluster, IpHistory, PATIENCE, disk_dir, eventually, eventually_within};
use jiff::Timestamp;
use serde_json::json;
use tonic::transport::Channel;

use crate::{
    etcd,
    frame::{Bench, megabytes, row, time},
};

/// Each replacement is two changes.
const REPLACED_EACH_TICK: usize = 25;
const TICK: Duration = Duration::from_millis(100);

fn name(number: usize) -> String {
    format!("service-{}-7c9d8f6b5d-{number:06x}", number % 2000)
}

fn key(number: usize) -> String {
    format!("/registry/pods/default/{}", name(number))
}

/// A Pod of about 3 kB, with the address at `slot`.
fn pod(number: usize, slot: usize) -> (String, String) {
    let (now, ip) = (
        format!("{:.0}", Timestamp::now()),
        std::net::Ipv4Addr::from_bits(0x0a00_0000 + slot as u32),
    );
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let owner = format!("service-{}-7c9d8f6b5d", number % 2000);
    let variables = Vec::from_iter(
        (0..20).map(|it| json!({"name": format!("SETTING_{it}"), "value": "v".repeat(50)})),
    );
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name(number), "namespace": "default", "uid": format!("{:036x}", rand::random::<u128>()),
            "creationTimestamp": now, "labels": {"app": "service", "pod-template-hash": "7c9d8f6b5d"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": "1", "controller": true}],
        },
        "spec": {
            "nodeName": format!("node-pool-1-{:06}", slot / 32),
            "containers": [{"name": "main", "image": "registry.example.com/service:1", "env": variables}],
        },
        "status": {
            "phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "startTime": now,
            "conditions": conditions.map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now})),
        },
    });
    (key(number), pod.to_string())
}

pub async fn run(bench: &Bench) {
    let (cluster, dir, pods) = (Cluster::start().await, disk_dir(), bench.size(150_000));
    let etcd = Channel::from_shared(cluster.etcd_url().to_owned()).expect("a URL").connect_lazy();
    for some in Vec::from_iter(0..pods).chunks(100) {
        etcd::write(etcd.clone(), some.iter().map(|it| pod(*it, *it)), []).await;
    }
    let last = format!("/api/v1/namespaces/default/pods/{}?resourceVersion=0", name(pods - 1));
    eventually_within(PATIENCE * 5, "the API server's cache", async || {
        Ok(cluster.client().request_text(http::Request::get(&last).body(Vec::new())?).await?)
    })
    .await;

    let (began, file) = (Instant::now(), dir.path().join("history.db"));
    let history = IpHistory::start(&cluster, &[&format!("--database={}", file.display())]).await;
    row(format!("Listing and storing {pods} Pods"), time(began.elapsed().as_secs_f64()));

    let written = async || history.metric("cadastre_history_writes_total", &[]).await;
    let (before, cpu, began) = (written().await, history.cpu_seconds(), Instant::now());
    let (replaced, mut ticks) =
        (Vec::from_iter(0..bench.size(30_000)), tokio::time::interval(TICK));
    for some in replaced.chunks(REPLACED_EACH_TICK) {
        ticks.tick().await;
        // Addresses are scattered, as Pods are over Nodes.
        let slots = || some.iter().map(|it| it * 7919 % pods);
        etcd::write(etcd.clone(), slots().map(|it| pod(pods + it, it)), slots().map(key)).await;
    }
    let (changes, ended) = (2.0 * replaced.len() as f64, Instant::now());
    eventually("every change to be stored", async || {
        ensure!(written().await >= before + changes);
        Ok(())
    })
    .await;
    let seconds = (ended - began).as_secs_f64();
    row(
        format!("Pod changes a second, for {}", time(seconds)),
        format!("{:.0}", changes / seconds),
    );
    row("From the last change until it is stored", time(ended.elapsed().as_secs_f64()));
    row(
        "ip-history's share of a core",
        format!("{:.0}%", 100.0 * (history.cpu_seconds() - cpu) / seconds),
    );
    row("Its peak memory", megabytes(history.peak_memory()));
    history.terminate().await;
    let bytes = file.metadata().expect("the database").len() as usize;
    row("SQLite's file, for each tenure", format!("{} bytes", bytes / (pods + replaced.len())));
}
