//! One allocator on PostgreSQL as the hub of a fleet. The clusters are simulated: each has a slice
//! delegated to it, a connection and a session, confirms every second, and keeps adding Nodes.

use std::time::Duration;

use cadastre_api::v1::{self, allocator_service_client::AllocatorServiceClient};
use cadastre_client::{Client, Writer};
use cadastre_ledger::{
    Allocation, ClaimKey, Family, Owner, Pool, PoolKey, Range, Want, parse_list,
};
use cadastre_tests::{Allocator, PATIENCE, Postgres};
use futures::{StreamExt, future::join_all, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    frame::{Bench, megabytes, percentile, row, time},
    tree::allocation,
};

/// A /18 has 1,024 /28s, which leaves room for the Nodes that come while grants are timed.
const NODES: usize = 1000;
const SLICE: u8 = 18;
const NODE_BLOCK: u8 = 28;
const GRANTS_A_CLUSTER: u32 = 10;
/// How often each cluster adds a Node.
const GRANT_PERIOD: Duration = Duration::from_secs(2);
const CONFIRM_PERIOD: Duration = Duration::from_secs(1);
const HUB: &str = "hub";

fn manager(cluster: usize) -> String {
    format!("cluster-{cluster}/node-ipam")
}

fn writer(manager: &str) -> Writer {
    Writer { manager: manager.into(), ..Writer::default() }
}

/// A new owner, which wants a prefix from its manager's pool.
fn prefix(manager: &str, kind: &str, length: u8) -> Allocation {
    let Allocation { key, owner, space, pools, .. } = allocation();
    Allocation {
        key: ClaimKey::new(manager, key.uid, "pod-cidr"),
        owner: Owner::new(kind, "", owner.name),
        wants: vec![Want::Prefix(Family::V4, length)],
        space,
        pools,
    }
}

async fn fill(client: &Client, clusters: usize) {
    let key = |manager: &str| PoolKey::new("default", manager, "pool");
    let all = Pool::drawing(key(HUB), parse_list::<Range>("10.0.0.0/8").expect("a range"));
    client.put_pools(&writer(HUB), &[all]).await.and_then(|it| it.all()).expect("a pool");
    let join = async |cluster| {
        let (manager, slice) = (manager(cluster), [prefix(HUB, "Cluster", SLICE)]);
        let delegated = client.allocate_for(&writer(HUB), &slice, Some(&manager)).await;
        delegated.and_then(|it| it.all()).expect("a slice");
        let (writer, pool) = (writer(&manager), Pool::delegated(key(&manager)));
        client.put_pools(&writer, &[pool]).await.and_then(|it| it.all()).expect("a pool");
        let nodes: Vec<_> = (0..NODES).map(|_| prefix(&manager, "Node", NODE_BLOCK)).collect();
        client.allocate(&writer, &nodes).await.and_then(|it| it.all()).expect("room");
    };
    stream::iter(0..clusters).for_each_concurrent(4, join).await;
}

/// Opens a session at `joins`, adds Nodes from `grants_from` on, and gives the seconds that each grant
/// took. They count from when it was due, so that a stall is not hidden by the asking that it delays.
async fn simulate(url: String, cluster: usize, joins: Instant, grants_from: Instant) -> Vec<f64> {
    sleep_until(joins).await;
    let mut stub = AllocatorServiceClient::connect(url).await.expect("a connection");
    let manager = manager(cluster);
    let open = v1::OpenSessionRequest {
        manager: manager.clone(),
        cluster_uid: format!("uid-{cluster}"),
        holder: "bench".into(),
        confirms: true,
        ..Default::default()
    };
    let mut stream = stub.open_session(open).await.expect("a session").into_inner();
    let session = stream.message().await.ok().flatten().expect("a session").session;
    let (writer, mut confirmer) = (Some(Writer { session, ..writer(&manager) }), stub.clone());

    let confirm = async {
        let (mut every, mut listed) = (tokio::time::interval(CONFIRM_PERIOD), true);
        loop {
            every.tick().await;
            let ask = v1::ConfirmRequest { writer: writer.clone(), listed, ..Default::default() };
            listed = confirmer.confirm(ask).await.expect("an answer").get_ref().needs_list;
        }
    };
    let grant = async {
        let mut seconds = Vec::new();
        for due in (0..GRANTS_A_CLUSTER).map(|turn| grants_from + GRANT_PERIOD * turn) {
            sleep_until(due).await;
            let items = vec![(&prefix(&manager, "Node", NODE_BLOCK)).into()];
            let reply = stub.allocate(v1::AllocateRequest { writer: writer.clone(), items }).await;
            assert!(reply.expect("an answer").get_ref().results[0].claim.is_some());
            seconds.push(due.elapsed().as_secs_f64());
        }
        seconds
    };
    tokio::select! {
        never = confirm => never,
        seconds = grant => seconds,
    }
}

async fn measure(clusters: usize) -> [f64; 8] {
    let postgres = Postgres::start_on_disk().await;
    let allocator = Allocator::on_postgres(&postgres.url(), &[]);
    let client = allocator.client();
    fill(&client, clusters).await;

    let began = Instant::now();
    let simulated = (0..clusters).map(|cluster| {
        let joins = began + GRANT_PERIOD.mul_f64(cluster as f64 / clusters as f64);
        tokio::spawn(simulate(allocator.url(), cluster, joins, joins + 2 * GRANT_PERIOD))
    });
    let grants = join_all(simulated).await.into_iter().flat_map(|it| it.expect("a cluster"));
    let grants: Vec<f64> = grants.collect();
    let [median, p99, slowest] = [50.0, 99.0, 100.0].map(|it| percentile(grants.clone(), it));
    let serving = allocator.memory();
    let stored = postgres.sql("SELECT pg_database_size('cadastre')").await.parse().expect("a size");

    allocator.terminate().await;
    let began = Instant::now();
    allocator.restart();
    while !allocator.is_ready().await {
        assert!(allocator.is_running() && began.elapsed() < PATIENCE);
        sleep(Duration::from_millis(10)).await;
    }
    let ready = began.elapsed().as_secs_f64();
    let client = allocator.client();
    let slice = [prefix(HUB, "Cluster", SLICE)];
    client.allocate(&writer(HUB), &slice).await.and_then(|it| it.all()).expect("a slice");
    let granting = began.elapsed().as_secs_f64();
    let claims = client.status().await.expect("its status").claims as usize;
    assert_eq!(claims, clusters * (1 + NODES) + grants.len() + 1);
    [median, p99, slowest, serving, stored, ready, granting, allocator.peak_memory()]
}

pub async fn run(bench: &Bench) {
    // Each cluster is a socket, here and in the allocator, which inherits the limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).expect("a limit on files");
    let clusters = bench.size(1000);
    let [[median, p99, slowest, serving, stored, ready, granting, peak]] =
        bench.alternate([clusters], measure).await;
    row(
        format!("{clusters} clusters of {NODES} Nodes: the allocator's memory"),
        megabytes(serving),
    );
    row("The database's size", megabytes(stored));
    let rate = clusters as f64 / GRANT_PERIOD.as_secs_f64();
    row(
        format!(
            "A grant, at {rate:.0} a second beside {clusters} confirmations: p50, p99, slowest"
        ),
        [median, p99, slowest].map(time).join(", "),
    );
    row("Restart, until it reads", time(ready));
    row("Restart, until it grants", time(granting));
    row("Its peak memory in a restart", megabytes(peak));
}
