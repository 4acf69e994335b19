//! lb-sync beside one native transaction for each VIP, which is how kube-ovn writes. northd's share is
//! measured apart: it runs only once the northbound figures have been taken.

use std::{collections::HashSet, net::Ipv4Addr, time::Instant};

use cadastre_ovsdb::{
    Client, Config, Session,
    operation::{insert, is_row, map, mutate, named_uuid, set},
};
use cadastre_tests::{Allocator, Cluster, Ovn, PATIENCE, Service, ovn};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{core::v1 as core, discovery::v1::EndpointSlice};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, WatchEvent, WatchParams},
};
use serde_json::json;
use tokio::time::timeout;

use crate::frame::{Bench, megabytes, percentile, ratio, row, time};

const NORTHBOUND: &str = "OVN_Northbound";
const BALANCERS: &str = "Load_Balancer";
const CHANGES: usize = 300;
const NORTHD_CHANGES: usize = 7;

#[derive(Clone, Copy)]
enum Side {
    Cadastre(&'static str),
    TransactionPerVip,
}

const SIDES: [(&str, Side); 3] = [
    ("lb-sync, per-service", Side::Cadastre("--layout=per-service")),
    ("lb-sync, vpc-shared", Side::Cadastre("--layout=vpc-shared")),
    ("A transaction a VIP", Side::TransactionPerVip),
];

fn cluster_ip(service: usize) -> Ipv4Addr {
    Ipv4Addr::from(0x0a60_0100 + service as u32)
}

fn slice(service: usize, third: Ipv4Addr) -> EndpointSlice {
    let addresses = ["10.16.0.3", "10.16.0.4", &third.to_string()];
    ovn::slice(&format!("s{service}"), json!([{"port": 8080}]), &addresses)
}

/// Both databases have the table, and in both its `vips` is the same map.
async fn connect(address: &str, database: &'static str) -> Session {
    let config =
        Config::new(address.parse().expect("an address"), database, &[(BALANCERS, &["vips"])]);
    Client::new(config).connect().await.expect("a session")
}

/// Waits until `count` VIPs have been given backends that contain `text`.
async fn arrival(witness: &mut Session, text: &str, count: usize) {
    let mut seen = HashSet::new();
    while seen.len() < count {
        timeout(PATIENCE, witness.changed()).await.expect("a change in time").expect("a change");
        for change in witness.take_changes().expect("changes") {
            let vips =
                change.added.get("vips").iter().filter(|(_, backends)| backends.contains(text));
            seen.extend(vips.map(|(vip, _)| vip.clone()));
        }
    }
}

/// The least that such a controller does: list, watch, and write each VIP to one shared row. It reads
/// no Pod, compares nothing and writes no annotation.
async fn transaction_per_vip(client: kube::Client, address: String) {
    let (services, slices) =
        (Api::<core::Service>::all(client.clone()), Api::<EndpointSlice>::all(client));
    let all = ListParams::default();
    let (services, listed, mut session) =
        tokio::join!(services.list(&all), slices.list(&all), connect(&address, NORTHBOUND));
    let (_services, listed) = (services.expect("Services"), listed.expect("EndpointSlices"));
    let attach = json!(["load_balancer", "insert", named_uuid("row")]);
    let make =
        vec![insert(BALANCERS, "row", json!({})), mutate("Logical_Switch", vec![], vec![attach])];
    let made = session.transact(make).await.expect("a row");
    let row = made[0]["uuid"][1].as_str().expect("its UUID");

    let from = listed.metadata.resource_version.expect("a version");
    let edits = slices.watch(&WatchParams::default(), &from).await.expect("a watch");
    let listed = futures::stream::iter(listed.items).map(|it| Ok(WatchEvent::Modified(it)));
    let mut events = listed.chain(edits).boxed();
    while let Some(event) = events.try_next().await.expect("an event") {
        let WatchEvent::Modified(slice) = event else { continue };
        let service = slice.labels()["kubernetes.io/service-name"][1..].parse().expect("a number");
        let vip = format!("{}:80", cluster_ip(service));
        let backends = slice.endpoints.iter().map(|it| format!("{}:8080", it.addresses[0]));
        let pair = map([(&vip, backends.collect::<Vec<_>>().join(","))]);
        let upsert =
            vec![json!(["vips", "delete", set([json!(vip)])]), json!(["vips", "insert", pair])];
        session
            .transact(vec![mutate(BALANCERS, vec![is_row(row)], upsert)])
            .await
            .expect("a commit");
        session.take_changes().expect("changes");
    }
}

struct Rig {
    cluster: Cluster,
    allocator: Allocator,
    services: usize,
    changes: u32,
}

impl Rig {
    fn newest_backend(&self) -> Ipv4Addr {
        Ipv4Addr::from(0x0a11_0000 + self.changes)
    }

    /// Gives one Service a new backend. The time is from sending that until OVN's clients see it.
    async fn change(&mut self, witness: &mut Session) -> f64 {
        self.changes += 1;
        let third = self.newest_backend();
        let slice = slice(self.changes as usize * 7919 % self.services, third);
        let (name, patch) = (slice.name_any(), Patch::Merge(json!({"endpoints": slice.endpoints})));
        let (api, params) =
            (Api::<EndpointSlice>::default_namespaced(self.cluster.client()), Default::default());
        let began = Instant::now();
        let seen = async {
            arrival(witness, &format!("{third}:"), 1).await;
            began.elapsed()
        };
        let (patched, waited) = tokio::join!(api.patch_metadata(&name, &params, &patch), seen);
        patched.expect("a PATCH");
        waited.as_secs_f64()
    }

    async fn measure(&mut self, side: Side, changes: usize) -> [f64; 7] {
        let ovn = Ovn::start_northbound(&[]).await;
        let mut witness = connect(&ovn.address(), NORTHBOUND).await;
        let began = Instant::now();
        let (sync, peer): (Option<Service>, _) = match side {
            Side::Cadastre(layout) => {
                let address = format!("--ovn-nb-addr={}", ovn.address());
                let flags = [&address, layout, "--logical-switch=pods", "--leader-elect=false"];
                (Some(self.cluster.controller("lb-sync", &self.allocator.url(), &flags)), None)
            }
            Side::TransactionPerVip => (
                None,
                Some(tokio::spawn(transaction_per_vip(self.cluster.client(), ovn.address()))),
            ),
        };
        arrival(&mut witness, "10.16.0.3:", self.services).await;
        let cold = began.elapsed().as_secs_f64();
        if let Some(sync) = &sync {
            sync.ready().await;
        }
        let mut waits = Vec::new();
        for _ in 0..changes {
            waits.push(self.change(&mut witness).await);
        }
        let memory = sync.as_ref().map_or(0.0, |sync| sync.peak_memory());

        let began = Instant::now();
        let ovn = ovn.with_northd().await;
        let northd_cold = began.elapsed().as_secs_f64();
        let (mut northd, mut south) =
            (Vec::new(), connect(&ovn.southbound(), "OVN_Southbound").await);
        for _ in 0..NORTHD_CHANGES {
            self.change(&mut witness).await;
            let began = Instant::now();
            arrival(&mut south, &format!("{}:", self.newest_backend()), 1).await;
            northd.push(began.elapsed().as_secs_f64());
            // It goes round once more for its own write.
            ovn.sync().await;
        }
        peer.inspect(tokio::task::JoinHandle::abort);
        let [median, tail, worst] = [50.0, 99.0, 100.0].map(|it| percentile(waits.clone(), it));
        [cold, median, tail, worst, memory, northd_cold, percentile(northd, 50.0)]
    }
}

pub async fn run(bench: &Bench) {
    for services in [bench.size(500), bench.size(5000)] {
        let (cluster, allocator) =
            tokio::join!(Cluster::builder().production_settings().start(), Allocator::start());
        // As after a first start, or under kube-ovn, each has its annotation already.
        let annotated = (0..services).map(|at| {
            let spec = json!({"clusterIP": cluster_ip(at), "ports": [{"port": 80}]});
            let mut service = ovn::service(&format!("s{at}"), spec);
            service.annotations_mut().insert("ovn.kubernetes.io/vpc".into(), "ovn-cluster".into());
            service
        });
        cluster.create_all(annotated).await;
        cluster.create_all((0..services).map(|at| slice(at, Ipv4Addr::new(10, 16, 0, 2)))).await;

        let mut rig = Rig { cluster, allocator, services, changes: 0 };
        let changes = bench.size(CHANGES);
        let figures =
            bench.alternate(SIDES, async |(_, side)| rig.measure(side, changes).await).await;
        let [_, _, baseline] = figures;
        for ((name, side), [cold, median, tail, worst, memory, northd_cold, northd]) in
            SIDES.into_iter().zip(figures)
        {
            let row = |measure: &str, result| {
                row(format!("{name}, {services} Services: {measure}"), result)
            };
            row("cold sync", format!("{} ({})", time(cold), ratio(cold, baseline[0])));
            let waits = [median, tail, worst].map(time).join(" / ");
            row(
                "endpoint to northbound, p50 / p99 / max",
                format!("{waits} (p99 {})", ratio(tail, baseline[2])),
            );
            row(
                "then northd, at its start / for one change",
                format!("{} / {}", time(northd_cold), time(northd)),
            );
            if matches!(side, Side::Cadastre(_)) {
                row("peak memory", megabytes(memory));
            }
        }
    }
}
