//! How long a ClusterIP is unprotected: from sending the DELETE of its IPAddress to seeing the new
//! one on a watch.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use cadastre_tests::{Allocator, Cluster, PATIENCE, cluster_ip_service, repair_reason};
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::networking::v1::IPAddress;
use kube::{
    ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::timeout;

use crate::frame::{Bench, percentile, ratio, row, time};

const SERVICES: usize = 5000;
/// Deletions a round, each of another address.
const SAMPLES: usize = 500;
/// The built-in loop repairs when it next goes over all Services, which it does this often.
const BUILTIN_CYCLE: Duration = Duration::from_secs(180);

/// Creates Services, and gives their addresses in a shuffled order.
async fn populate(cluster: &Cluster, services: usize) -> Vec<String> {
    let wanted = (0..services).map(|number| cluster_ip_service(&format!("s{number}"), &[]));
    let created = cluster.create_all(wanted).await;
    let mut addresses = Vec::from_iter(created.into_iter().filter_map(|it| it.spec?.cluster_ip));
    addresses.shuffle(&mut StdRng::seed_from_u64(1));
    addresses
}

/// The IPAddresses that are created from now on.
async fn creations(cluster: &Cluster) -> BoxStream<'static, IPAddress> {
    let records = cluster.api::<IPAddress>();
    let list = records.list(&ListParams::default().limit(1)).await.expect("a list");
    let version = list.metadata.resource_version.unwrap_or_default();
    let events = records.watch(&WatchParams::default(), &version).await.expect("a watch");
    let added = events.filter_map(async |event| match event.expect("a watch event") {
        WatchEvent::Added(record) => Some(record),
        _ => None,
    });
    added.boxed()
}

/// The median and p99, in seconds.
async fn measure(services: usize, builtin_loop: bool) -> [f64; 2] {
    let builder = Cluster::builder().production_settings();
    let builder = if builtin_loop { builder } else { builder.without_builtin_ip_repair() };
    let (cluster, allocator) = tokio::join!(builder.start(), Allocator::start_on_disk(&[]));
    if !builtin_loop {
        cluster.create_service_cidr("main", &["10.96.0.0/16"]).await;
    }
    let addresses = populate(&cluster, services).await;
    let repair = cluster.controller("ip-repair", &allocator.url(), &[]);
    repair.wait_for_metric("cadastre_session_open", &[], 1.0).await;
    repair.ready().await;

    let (mut created, mut seconds) = (creations(&cluster).await, Vec::new());
    for address in addresses.iter().take(SAMPLES) {
        let began = Instant::now();
        cluster.delete_ip_address(address).await;
        let back = timeout(PATIENCE, created.next()).await.ok().flatten().expect("a repair");
        assert_eq!(back.name_any(), *address);
        // Once a cycle the built-in loop can get there first, and that is not to our credit.
        seconds.extend(repair_reason(&back).map(|_| began.elapsed().as_secs_f64()));
    }
    [50.0, 99.0].map(|percent| percentile(seconds.iter().copied(), percent))
}

pub async fn run(bench: &Bench) {
    let (large, small) = (bench.size(SERVICES), bench.size(SERVICES / 10));
    let sides = [(large, true), (small, true), (large, false)];
    let results = bench.alternate(sides, async |(size, on)| measure(size, on).await).await;
    for ((services, builtin_loop), [median, p99]) in sides.into_iter().zip(results) {
        let setting = if builtin_loop { "beside the built-in loop" } else { "built-in loop off" };
        row(format!("Median time to repair among {services} Services, {setting}"), time(median));
        row(format!("p99 time to repair among {services} Services, {setting}"), time(p99));
    }
    row("Median, large over small", ratio(results[0][0], results[1][0]));
}

/// The built-in loop alone. Deletions are spread evenly over one of its cycles, so this takes three
/// minutes at any scale.
pub async fn run_builtin(bench: &Bench) {
    let cluster = Cluster::builder().production_settings().start().await;
    let addresses = populate(&cluster, bench.size(SERVICES / 10)).await;
    let (mut created, mut deleted) = (creations(&cluster).await, HashMap::new());
    let (mut victims, mut seconds) = (addresses.iter(), Vec::new());
    let mut ticks = tokio::time::interval(BUILTIN_CYCLE / addresses.len() as u32);
    // Lets it finish looking at the new Services.
    ticks.reset_after(Duration::from_secs(2));
    while seconds.is_empty() || !deleted.is_empty() {
        tokio::select! {
            _ = ticks.tick(), if seconds.is_empty() => if let Some(address) = victims.next() {
                deleted.insert(address.clone(), Instant::now());
                cluster.delete_ip_address(address).await;
            },
            back = created.next() => {
                // The watch ends before a second cycle, for which a last deletion may have to wait.
                let Some(back) = back else { break };
                seconds.extend(deleted.remove(&back.name_any()).map(|at| at.elapsed().as_secs_f64()));
            }
        }
    }
    for (name, percent) in [("Median", 50.0), ("p99", 99.0)] {
        let measure = format!("{name} time to repair among {} Services", addresses.len());
        row(format!("{measure}, built-in loop alone"), time(percentile(seconds.clone(), percent)));
    }
}
