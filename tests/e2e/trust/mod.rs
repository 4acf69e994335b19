//! Never stale and Ready, and never a confident wrong answer.

mod certificates;
mod clocks;
mod copies;
mod history;
mod views;

use anyhow::ensure;
use cadastre_tests::{Allocator, Cluster, eventually, eventually_eq, node};
use jiff::Timestamp;
use serde_json::Value;

const QUICK_LEASE: &[&str] = &[
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
];
const PODS: &str = "--cluster-cidr=10.244.0.0/16";
const ALONE: &str = "--leader-elect=false";

/// Runs a command of the plugin, given as one line.
async fn run(allocator: &Allocator, line: &str) -> String {
    allocator.cli(&line.split(' ').collect::<Vec<_>>()).await.success()
}

async fn whois(allocator: &Allocator, address: &str, at: Option<Timestamp>) -> Value {
    let at = at.map(|at| format!("--at={at}"));
    allocator.cli_program().args(["whois", address, "--output=json"]).args(at).run().await.json()
}

/// The state, with the holder or the reason: `held a`, `unknown restored`, `free`.
fn gist(answer: &Value) -> String {
    let detail = match answer["state"].as_str() {
        Some("held") => &answer["paths"][0]["claims"][0]["owner"]["name"],
        _ => &answer["reason"],
    };
    let words = [&answer["state"], detail].into_iter().filter_map(Value::as_str);
    words.collect::<Vec<_>>().join(" ")
}

async fn said(allocator: &Allocator, address: &str, at: Timestamp) -> String {
    gist(&whois(allocator, address, Some(at)).await)
}

async fn wait_until_said(allocator: &Allocator, address: &str, expected: &str) {
    eventually(&format!("{address} to be {expected}"), async || {
        let answer = allocator.cli(&["whois", address, "--output=json"]).await;
        let answer = gist(&serde_json::from_str(&answer.stdout)?);
        Ok(ensure!(answer == expected, "it is {answer}"))
    })
    .await;
}

async fn wait_until_past(time: Timestamp) {
    eventually_eq("time to pass", true, async || Timestamp::now() > time).await;
}

/// A moment that lies clear between what was done before and what is done next.
async fn moment() -> Timestamp {
    let margin = jiff::SignedDuration::from_millis(5);
    let moment = Timestamp::now() + margin;
    wait_until_past(moment + margin).await;
    moment
}

async fn join(cluster: &Cluster, name: &str) -> String {
    cluster.create(&node(name)).await;
    cluster.wait_for_pod_cidrs(name).await.remove(0)
}

/// A leader, and a follower that has heard from it, in the namespace `default`.
async fn pair(cluster: &Cluster, followers_kubeconfig: &std::path::Path) -> (Allocator, Allocator) {
    let leader = Allocator::replica(&cluster.kubeconfig(), "default", QUICK_LEASE);
    leader.wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;
    run(&leader, "pools create own 10.9.0.0/16").await;
    let follower = Allocator::replica(followers_kubeconfig, "default", QUICK_LEASE);
    // Until then it sends the plugin on to the leader.
    follower.ready().await;
    wait_until_said(&follower, "10.9.0.1", "free").await;
    (leader, follower)
}
