//! pool-ipam's time to serve a fleet, which should grow no faster than the fleet.

use std::time::{Duration, Instant};

use cadastre_crds::{DATACENTER_LABEL, IPAMAllocation};
use cadastre_ledger::{AddressSet, Count, Family, Range};
use cadastre_tests::{Allocator, Cluster};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::frame::{Bench, megabytes, ratio, row, time};

const POOLS: usize = 3;

/// The first two pools overlap. Gives the IPv4 and IPv6 addresses that each tenant should get.
async fn apply_pools(cluster: &Cluster) -> [u128; 2] {
    let pools: [_; POOLS] = [
        ("ranges", json!({"type": "range", "poolCidr": "10.0.0.0/8", "allocationRange": 10})),
        ("prefixes", json!({"type": "prefix", "poolCidr": "10.0.0.0/8", "allocationPrefix": 28})),
        ("ipv6", json!({"type": "prefix", "poolCidr": "fd00::/32", "allocationPrefix": 64})),
    ];
    for (name, settings) in pools {
        let pool = json!({
            "apiVersion": "cadastre.dev/v1", "kind": "IPAMPool", "metadata": {"name": name},
            "spec": {"datacenters": {"dc": settings}},
        });
        cluster.apply_json(pool).await;
    }
    [10 + 16, 1 << 64]
}

fn tenant(number: usize) -> Namespace {
    let labels = Some([(DATACENTER_LABEL.into(), "dc".into())].into());
    let metadata =
        ObjectMeta { name: Some(format!("tenant-{number}")), labels, ..ObjectMeta::default() };
    Namespace { metadata, ..Namespace::default() }
}

/// Seconds from pool-ipam's start until every allocation exists, and its peak bytes.
async fn measure(tenants: usize) -> [f64; 2] {
    let (cluster, allocator) = tokio::join!(
        Cluster::builder().production_settings().start(),
        Allocator::start_on_disk(&[])
    );
    cluster.install_crds().await;
    let each = apply_pools(&cluster).await;
    cluster.create_all((0..tenants).map(tenant)).await;

    let began = Instant::now();
    let ipam = cluster.controller("pool-ipam", &allocator.url(), &[]);
    while ipam.metric("cadastre_tenant_grants_total", &[]).await < (tenants * POOLS) as f64 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let seconds = began.elapsed().as_secs_f64();

    let specs = cluster.list::<IPAMAllocation>().await.into_iter().map(|it| it.spec);
    let texts = specs.flat_map(|spec| {
        spec.cidr.map(|it| it.0).into_iter().chain(spec.addresses.into_iter().map(|it| it.0))
    });
    let given: AddressSet = texts.map(|text| text.parse::<Range>().expect("a range")).collect();
    assert_eq!(
        Family::ALL.map(|family| given.size(family)),
        each.map(|addresses| Count::from(addresses * tenants as u128)),
        "every tenant has addresses of its own"
    );
    [seconds, ipam.peak_memory()]
}

pub async fn run(bench: &Bench) {
    let sizes = [bench.size(200), bench.size(2000)];
    let results = bench.alternate(sizes, measure).await;
    for (tenants, [seconds, bytes]) in sizes.into_iter().zip(results) {
        row(format!("Serve {tenants} tenants from {POOLS} pools"), time(seconds));
        row(format!("pool-ipam's peak memory with {tenants} tenants"), megabytes(bytes));
    }
    let [small, large] = [0, 1].map(|side| results[side][0] / sizes[side] as f64);
    row("Time for each tenant, large fleet over small (linear is at most 1)", ratio(large, small));
}
