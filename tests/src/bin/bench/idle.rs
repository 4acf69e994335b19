//! What each service costs in a large cluster in which nothing happens but heartbeats.

use std::time::{Duration, Instant};

use anyhow::ensure;
use cadastre_tests::{
    Allocator, Cluster, Namespace, PATIENCE, Program, Service,
    arm::{Arm, Vm},
    eventually_within,
    ovn::{Ovn, SWITCH},
};
use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use serde_json::json;

use crate::{
    frame::{Bench, megabytes, row},
    nodes::{CLUSTER_CIDR, conditions, kubelet_node},
};

/// A kubelet's default. Its Lease is renewed far more often, but no service watches those.
const STATUS_PERIOD: Duration = Duration::from_secs(300);

/// A Node that is already initialised from its VM.
fn azure_node(arm: &Arm, at: usize) -> Node {
    let mut node = kubelet_node(at);
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let internal: Vec<_> = addresses.take(2).map(|it| it.address.as_str()).collect();
    let vm = Vm::standalone(&format!("node-{at}"), &internal);
    arm.put_vm(&vm);
    node.spec.get_or_insert_default().provider_id = Some(vm.provider_id());
    node
}

/// `node-0`, on one segment with all the others.
async fn first_host(cluster: &Cluster, allocators: &[Allocator]) -> Namespace {
    let host = Namespace::new().await;
    host.ip("link add name eth0 up type bridge").await;
    host.ip("address add 192.168.0.2/16 dev eth0").await;
    host.ip("address add fd00:168::2/64 dev eth0 nodad").await;
    let api_port = cluster.url().rsplit(':').next().and_then(|port| port.parse().ok());
    host.import_port(api_port.expect("a port")).await;
    for allocator in allocators {
        host.import_port(allocator.address().port()).await;
    }
    host
}

async fn send_heartbeats(cluster: &Cluster, nodes: usize, period: Duration) {
    let (api, began) = (cluster.api::<Node>(), Instant::now());
    let mut ticks = tokio::time::interval(STATUS_PERIOD.min(period * 5) / nodes as u32);
    for at in (0..nodes).cycle().take_while(|_| began.elapsed() < period) {
        ticks.tick().await;
        let beat = Patch::Strategic(json!({"status": {"conditions": conditions()}}));
        api.patch_status(&format!("node-{at}"), &Default::default(), &beat).await.expect("a beat");
    }
}

pub async fn run(bench: &Bench) {
    let (nodes, period) = (bench.size(5000), Duration::from_millis(bench.size(60_000) as u64));
    let cluster = Cluster::builder().production_settings().start().await;
    let (arm, ovn) = (Arm::start(), Ovn::start_northbound(&[]).await);
    arm.set(|it| it.route_limit = usize::MAX);
    cluster.install_crds().await;
    cluster.create_all((0..nodes).map(|at| azure_node(&arm, at))).await;

    let allocators = [(); 2].map(|()| Allocator::replica(&cluster.kubeconfig(), "default", &[]));
    let urls = allocators.each_ref().map(Allocator::url).join(",");
    let program = |name| -> Program { cluster.controller_program(name, &urls) };
    let ipam = Service::spawn(program("node-ipam").arg(CLUSTER_CIDR));
    cluster.wait_for_all_pod_cidrs().await;

    let host = first_host(&cluster, &allocators).await;
    let routes = || program("route-sync").arg(CLUSTER_CIDR);
    let on_host = ["--provider=linux", "--node-name=node-0"];
    let linux = Service::spawn(host.enter(routes().args(on_host)));
    host.export_port(linux.http_address().port());
    let azure = arm.point(routes().args(["--provider=azure", "--route-limit=100000"]));
    let lb = program("lb-sync").flag("--ovn-nb-addr", ovn.address());
    let others = [
        ("ip-repair", program("ip-repair")),
        ("pool-ipam", program("pool-ipam")),
        ("lb-sync", lb.flag("--logical-switch", SWITCH)),
        ("route-sync, Azure", azure),
        ("node-sync", arm.point(program("node-sync"))),
    ]
    .map(|(name, program)| (name, Service::spawn(program)));

    let mut services = vec![("allocator", &*allocators[0]), ("allocator", &*allocators[1])];
    services.extend([("node-ipam", &ipam), ("route-sync, Linux", &linux)]);
    services.extend(others.iter().map(|(name, service)| (*name, service)));
    eventually_within(PATIENCE * 10, "every queue to empty", async || {
        for (name, service) in &services {
            ensure!(service.is_ready().await, "{name} is not ready");
            ensure!(service.metric("workqueue_depth", &[]).await == 0.0, "{name} is at work");
        }
        let routed = arm.routes().len();
        ensure!(routed == 2 * nodes, "there are {routed} routes");
        Ok(())
    })
    .await;
    send_heartbeats(&cluster, nodes, period / 4).await;

    let before: Vec<_> = services.iter().map(|(_, service)| service.cpu_seconds()).collect();
    send_heartbeats(&cluster, nodes, period).await;
    for ((name, service), before) in services.into_iter().zip(before) {
        let leads = service.metric("cadastre_allocator_leader", &[]).await == 1.0;
        let role = if leads { ", leading" } else { "" };
        let millicores = (service.cpu_seconds() - before) / period.as_secs_f64() * 1000.0;
        let (now, peak) = (megabytes(service.memory()), megabytes(service.peak_memory()));
        row(
            format!("{name}{role}, beside {nodes} Nodes"),
            format!("{millicores:.1} millicores, {now}, at its peak {peak}"),
        );
    }
}
