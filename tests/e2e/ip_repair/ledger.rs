//! Services in the ledger, and repairs without it.

use cadastre_client::Filter;
use cadastre_ledger::Time;
use cadastre_tests::node;
use k8s_openapi::api::networking::v1::ServiceCIDR;

use super::*;

const KUBERNETES: &str = "kubernetes 10.96.0.1";

fn own() -> Filter {
    Filter { manager: "kubernetes/ip-repair".into(), ..Filter::default() }
}

impl Lab {
    /// Waits until ip-repair's claims are exactly these, each written `name address address`.
    pub(super) async fn wait_for_claims(&self, expected: &[&str]) {
        eventually_eq("the claims", expected, async || {
            let mut lines = Vec::new();
            for status in self.allocator.client().claims(&own()).await.unwrap() {
                let mut words = vec![status.claim.owner.name.to_string()];
                words.extend(status.claim.blocks().map(|block| block.first().to_string()));
                lines.push(words.join(" "));
            }
            lines.sort();
            lines
        })
        .await;
    }

    /// Waits until ip-repair's pools are exactly these, each written `name used`, and all reserved.
    async fn wait_for_pools(&self, expected: &[&str]) {
        eventually_eq("the pools", expected, async || {
            let pools = self.allocator.client().pools(&own(), true).await.unwrap();
            assert!(pools.iter().all(|status| status.pool.reserved));
            Vec::from_iter(
                pools.iter().map(|it| format!("{} {}", it.pool.key.name, it.usage[0].used)),
            )
        })
        .await;
    }
}

#[tokio::test]
async fn the_ledger_mirrors_services_and_no_repair_waits_for_it() {
    let lab = Lab::start(cluster_without_builtin_loop().await, &[]).await;
    claims_follow_services(&lab).await;
    a_range_on_a_nodes_block_is_a_conflict(&lab).await;
    repairs_go_on_without_the_allocator(&lab).await;
}

async fn claims_follow_services(lab: &Lab) {
    lab.cluster.create_service_cidr("inner", &["10.96.1.0/24"]).await;
    lab.create_service("headless", &["None"]).await;
    lab.create_service("web", &["10.96.1.1", "fd00:96::101"]).await;
    lab.wait_for_claims(&[KUBERNETES, "web 10.96.1.1 fd00:96::101"]).await;
    lab.wait_for_pools(&["inner 1", "main 2"]).await;
    assert_eq!(lab.allocator.client().conflicts(&Filter::default()).await.unwrap(), []);
    let then = Time::now();

    lab.patch_service("web", to_stacks("SingleStack")).await;
    lab.wait_for_claims(&[KUBERNETES, "web 10.96.1.1"]).await;
    lab.patch_service("web", to_external_name()).await;
    lab.wait_for_claims(&[KUBERNETES]).await;
    lab.patch_service("web", to_cluster_ip(Some("10.96.1.2"))).await;
    lab.wait_for_claims(&[KUBERNETES, "web 10.96.1.2"]).await;

    let client = lab.allocator.client();
    let past = client.lookup("", "10.96.1.1".parse().unwrap(), Some(then)).await.unwrap();
    assert_eq!(past.paths[0].claims[0].owner.to_string(), "Service default/web");
    lab.cluster.api::<ServiceCIDR>().delete("inner", &Default::default()).await.unwrap();
    lab.wait_for_pools(&["main 2"]).await;
}

async fn a_range_on_a_nodes_block_is_a_conflict(lab: &Lab) {
    let flags = ["--cluster-cidr=10.244.0.0/16"];
    let _ipam = lab.cluster.controller("node-ipam", &lab.allocator.url(), &flags);
    lab.cluster.create(&node("worker")).await;
    assert_eq!(lab.cluster.wait_for_pod_cidrs("worker").await, ["10.244.0.0/24"]);
    lab.cluster.create_service_cidr("clash", &["10.244.0.128/25"]).await;
    eventually_eq("the conflicts", ["Node worker in clash (kubernetes/ip-repair)"], async || {
        let conflicts = lab.allocator.client().conflicts(&Filter::default()).await.unwrap();
        Vec::from_iter(
            conflicts.iter().map(|it| format!("{} in {}", it.claims[0].owner, it.reservations[0])),
        )
    })
    .await;
}

async fn repairs_go_on_without_the_allocator(lab: &Lab) {
    // An allocator that hangs, with more writes waiting for it than there are workers.
    lab.allocator.pause();
    let name = |host| format!("s{host}");
    for host in 1..=40 {
        lab.create_service(&name(host), &[&format!("10.96.2.{host}")]).await;
    }
    lab.cluster.wait_for_repair("10.96.2.40", "s40").await;

    // One that is down, even as ip-repair starts.
    lab.allocator.kill();
    lab.repair.restart();
    lab.repair.ready().await;
    lab.cluster.delete_ip_address("10.96.2.40").await;
    lab.cluster.wait_for_repair("10.96.2.40", "s40").await;
    for gone in (1..40).map(name).chain(["web".into()]) {
        lab.delete_service(&gone).await;
    }

    lab.allocator.restart();
    lab.wait_for_claims(&[KUBERNETES, "s40 10.96.2.40"]).await;
}
