//! A cache is checked against its source.

use std::time::Duration;

use cadastre_tests::{
    ApiProxy, Mischief, Ovn, Program, Service, arm::Arm, node_with_addresses, ovn, stays,
};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::*;

/// Starts a controller whose line to the API server can be tampered with.
async fn behind_proxy(cluster: &Cluster, program: Program) -> (Service, ApiProxy) {
    let proxy = ApiProxy::start(cluster.client()).await;
    let kubeconfig = cluster.kubeconfig_for(&proxy.url(), &cluster.token());
    let service = Service::spawn(program.flag("--kubeconfig", kubeconfig));
    service.ready().await;
    (service, proxy)
}

fn route_sync(arm: &Arm, flags: &[&str]) -> Program {
    let nowhere = format!("--allocator={}", cadastre_tests::free_address());
    let usual = ["--provider=azure", PODS, ALONE, "--route-settle-time=0", &nowhere];
    arm.point(Program::binary("route-sync").args(usual).args(flags))
}

async fn wait_for_routes(arm: &Arm, expected: &[&str]) {
    eventually_eq("the routes", expected, async || Vec::from_iter(arm.next_hops().into_keys()))
        .await;
}

#[tokio::test]
async fn every_controller_recovers_by_itself_from_a_restore_of_etcd() {
    let (cluster, allocator, ovn) =
        tokio::join!(Cluster::start(), Allocator::start(), Ovn::start_northbound(&[]));
    let (arm, url) = (Arm::start(), allocator.url());
    let ipam = cluster.controller("node-ipam", &url, &[PODS, ALONE, "--reuse-delay=0s"]);
    let northbound = format!("--ovn-nb-addr={}", ovn.address());
    let vips = cluster.controller("lb-sync", &url, &[&northbound, "--logical-switch=pods", ALONE]);
    let repair = cluster.controller("ip-repair", &url, &[ALONE]);
    let routes = Service::spawn(route_sync(&arm, &[]).flag("--kubeconfig", cluster.kubeconfig()));
    let arrive = async |name: &str, n: u8| {
        cluster.create(&node_with_addresses(name, &[], &[&format!("10.0.0.{n}")])).await;
        let spec = json!({"clusterIP": format!("10.96.7.{n}"), "ports": [{"port": 80}]});
        cluster.create(&ovn::service(name, spec)).await;
    };
    let wait_for_vips = async |services: [(&str, u8); 2]| {
        let vips =
            services.map(|(name, n)| format!("cadastre/default/{name}/tcp@pods 10.96.7.{n}:80="));
        ovn.wait_for_vips("10.96.7.", &vips.each_ref().map(String::as_str)).await;
    };
    arrive("a", 1).await;
    wait_for_routes(&arm, &["10.244.0.0/24"]).await;
    let snapshot = cluster.snapshot_etcd().await;
    cluster.advance_etcd(1000).await;
    arrive("vanishes", 2).await;
    wait_for_routes(&arm, &["10.244.0.0/24", "10.244.1.0/24"]).await;
    wait_for_vips([("a", 1), ("vanishes", 2)]).await;

    cluster.restore_etcd(&snapshot, &[]).await;
    wait_for_routes(&arm, &["10.244.0.0/24"]).await;
    wait_until_said(&allocator, "10.244.1.1", "free").await;
    wait_until_said(&allocator, "10.96.7.2", "reserved").await;
    arrive("new", 3).await;
    assert_eq!(cluster.wait_for_pod_cidrs("new").await, ["10.244.1.0/24"]);
    let hop = async || arm.next_hops().remove("10.244.1.0/24").unwrap_or_default();
    eventually_eq("the new Node's route", "10.0.0.3", hop).await;
    wait_for_vips([("a", 1), ("new", 3)]).await;
    wait_until_said(&allocator, "10.96.7.3", "held new").await;
    assert!(!ipam.log().contains("CIDRWithdrawn"));
    for service in [&ipam, &vips, &repair, &routes] {
        service.ready().await;
    }
    cluster.assert_at_rest().await;
}

#[tokio::test]
async fn a_watch_that_stays_open_across_a_restore_is_found_out() {
    let (cluster, often, seldom) = (Cluster::start().await, Arm::start(), Arm::start());
    let (sweeper, first) = behind_proxy(&cluster, route_sync(&often, &["--sweep-period=2s"])).await;
    let (checker, second) = behind_proxy(&cluster, route_sync(&seldom, &[])).await;
    let snapshot = cluster.snapshot_etcd().await;
    cluster.advance_etcd(1000).await;
    cluster.create(&node_with_addresses("vanishes", &["10.244.1.0/24"], &["10.0.0.1"])).await;
    for arm in [&often, &seldom] {
        wait_for_routes(arm, &["10.244.1.0/24"]).await;
    }
    first.set(Mischief::MuteWatches);
    second.set(Mischief::MuteWatches);
    cluster.restore_etcd(&snapshot, &[]).await;
    cluster.create(&node_with_addresses("new", &["10.244.2.0/24"], &["10.0.0.2"])).await;
    for arm in [&often, &seldom] {
        wait_for_routes(arm, &["10.244.2.0/24"]).await;
    }
    assert!(sweeper.metric("cadastre_sweeps_total", &[("result", "success")]).await > 0.0);
    assert_eq!(checker.metric("cadastre_sweeps_total", &[]).await, 0.0);
}

#[tokio::test]
async fn what_only_a_sweep_finds_is_a_gap_and_a_sweep_that_finds_nothing_is_none() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let program = Program::binary("node-ipam").args([PODS, ALONE, "--sweep-period=1s"]);
    let (ipam, proxy) = behind_proxy(&cluster, program.flag("--allocator", allocator.url())).await;
    for n in 0..30 {
        join(&cluster, &format!("n{n}")).await;
    }
    let sweeps = async || ipam.metric("cadastre_sweeps_total", &[]).await;
    let enough = sweeps().await + 7.0;
    eventually_eq("more sweeps", true, async || sweeps().await >= enough).await;
    assert!(!ipam.log().contains("missed a change"));

    proxy.set(Mischief::DeafWatches);
    cluster.create(&node_with_addresses("unseen", &["10.244.200.0/24"], &[])).await;
    let meanwhile = moment().await;
    ipam.wait_for_log("missed a change").await;
    wait_until_said(&allocator, "10.244.200.1", "held unseen").await;
    let answer = whois(&allocator, "10.244.200.1", Some(meanwhile)).await;
    assert_eq!(answer["state"], "unknown");
    assert!(answer["gaps"].to_string().contains("managerAway"), "{answer}");
}

#[tokio::test]
async fn a_controller_that_cannot_check_its_view_is_not_ready_and_not_believed() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let program =
        Program::binary("node-ipam").args([PODS, ALONE]).flag("--allocator", allocator.url());
    let (ipam, proxy) = behind_proxy(&cluster, program).await;
    wait_until_said(&allocator, "10.244.5.1", "free").await;
    proxy.set(Mischief::Hold);
    cluster.create(&node_with_addresses("unseen", &["10.244.5.0/24"], &[])).await;
    let meanwhile = moment().await;
    eventually_eq("it to be unready", false, async || ipam.is_ready().await).await;
    assert_eq!(ipam.metric("cadastre_view_stale", &[]).await, 1.0);
    wait_until_said(&allocator, "10.244.5.1", "unknown managerAway").await;
    proxy.set(Mischief::None);
    ipam.ready().await;
    wait_until_said(&allocator, "10.244.5.1", "held unseen").await;
    assert_eq!(said(&allocator, "10.244.5.1", meanwhile).await, "unknown managerAway");
}

#[tokio::test]
async fn a_follower_goes_back_with_a_restore_of_etcd_and_calls_nothing_free_that_is_held() {
    let cluster = Cluster::start().await;
    let (leader, follower) = pair(&cluster, &cluster.kubeconfig()).await;
    run(&leader, "allocate before --pool own --ipv4 /24").await;
    let (known, snapshot) = (moment().await, cluster.snapshot_etcd().await);
    cluster.advance_etcd(1000).await;
    run(&leader, "allocate lost --pool own --ipv4 /24").await;
    wait_until_said(&follower, "10.9.1.1", "held lost").await;
    let lost = moment().await;

    cluster.restore_etcd(&snapshot, &[]).await;
    eventually("a grant", async || {
        let granted = leader.cli(&["allocate", "new", "--pool=own", "--ipv4=/23"]).await;
        Ok(ensure!(granted.code == Some(0), "{}", granted.stderr))
    })
    .await;
    for replica in [&leader, &follower] {
        wait_until_said(replica, "10.9.2.1", "held new").await;
        wait_until_said(replica, "10.9.1.1", "free").await;
        assert!(said(replica, "10.9.1.1", lost).await.starts_with("unknown"));
        assert_ne!(said(replica, "10.9.0.1", known).await, "free");
    }
}

#[tokio::test]
async fn a_follower_that_is_cut_off_stops_answering() {
    let cluster = Cluster::start().await;
    let proxy = ApiProxy::start(cluster.client()).await;
    let (leader, follower) =
        pair(&cluster, &cluster.kubeconfig_for(&proxy.url(), &cluster.token())).await;
    proxy.set(Mischief::Hold);
    run(&leader, "allocate unseen --pool own --ipv4 /24").await;
    eventually("it to stop saying free", async || {
        let answer = follower.cli(&["whois", "10.9.0.1"]).await;
        Ok(ensure!(!answer.stdout.contains("is free")))
    })
    .await;
    eventually_eq("it to be unready", false, async || follower.is_ready().await).await;
    let list = cadastre_api::v1::ListClaimsRequest::default();
    let stub =
        cadastre_api::v1::allocator_service_client::AllocatorServiceClient::connect(follower.url());
    let refusal = stub.await.unwrap().list_claims(list).await.unwrap_err();
    assert!(refusal.message().contains("has not been able to check its copy"), "{refusal}");
    proxy.set(Mischief::None);
    follower.ready().await;
    wait_until_said(&follower, "10.9.0.1", "held unseen").await;
}

#[tokio::test]
async fn nothing_is_sent_before_the_api_server_has_said_that_it_may_be() {
    const WAIT: u32 = 3;
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    cluster.kubectl(&["create", "namespace", "cadastre-system"]).await.success();
    let kubeconfig = |proxy: &ApiProxy| cluster.kubeconfig_for(&proxy.url(), &cluster.token());
    let service = |program: Program| {
        program.flag("--http-listen", cadastre_tests::free_address().to_string())
    };
    let listen = format!("--listen={}", cadastre_tests::free_address());
    let programs = [
        service(Program::binary("node-ipam").args([PODS, "--allocator", &allocator.url()])),
        service(Program::binary("allocator").args(["--store=kubernetes", &listen])),
        service(Program::binary("cert-issuer")),
        Program::binary("kubectl-cadastre").args(["rebind", "--allocator", &allocator.url()]),
    ];
    let check = async |program: Program| {
        let proxy = ApiProxy::start(cluster.client()).await;
        proxy.set(Mischief::Shed(WAIT));
        let _process = program.clone().flag("--kubeconfig", kubeconfig(&proxy)).spawn();
        eventually_eq("three tries", true, async || proxy.shed().len() >= 3).await;
        for tries in proxy.shed().windows(2) {
            assert!(tries[1] - tries[0] >= Duration::from_secs(WAIT.into()), "{program}");
        }
    };
    futures::future::join_all(programs.map(check)).await;
}

#[tokio::test]
async fn an_event_stays_for_as_long_as_its_cause() {
    let cluster = Cluster::builder().apiserver_flags(&["--event-ttl=3s"]).start().await;
    let allocator = Allocator::start().await;
    let flags = ["--cluster-cidr=10.244.0.0/24", ALONE, "--sweep-period=1s", "--reuse-delay=0s"];
    let _ipam = cluster.controller("node-ipam", &allocator.url(), &flags);
    join(&cluster, "first").await;
    cluster.create(&node("waits")).await;
    let mut seen = std::collections::BTreeSet::new();
    eventually("the Event to have expired and come back, twice", async || {
        let mut events = cluster.events("waits").await;
        events.retain(|it| it.reason.as_deref() == Some("CIDRNotAvailable"));
        seen.extend(events.iter().map(ResourceExt::uid));
        Ok(ensure!(seen.len() >= 3 && events.len() == 1, "{seen:?}"))
    })
    .await;

    Api::<core::Node>::all(cluster.client()).delete("first", &Default::default()).await.unwrap();
    cluster.wait_for_pod_cidrs("waits").await;
    eventually_eq("the Event to expire", 0, async || cluster.events("waits").await.len()).await;
    stays(Duration::from_secs(3), "no Event", async || {
        Ok(ensure!(cluster.events("waits").await.is_empty()))
    })
    .await;
}
