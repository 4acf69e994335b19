//! With our CRDs, and Namespaces as tenants.

use std::fs;

use cadastre_client::Writer;
use cadastre_crds::{IPAMPool, PoolStatus};
use cadastre_ledger::{Block, Pool, PoolKey};
use cadastre_tests::workspace;

use super::*;

impl Fleet {
    async fn ours() -> Self {
        let fleet = Self::start(OURS, false).await;
        fleet.cluster.install_crds().await;
        fleet
    }

    /// Waits for a pool's holders and the reasons of its conditions.
    async fn expect_status(&self, pool: &str, holders: i64, reasons: &str) -> PoolStatus {
        eventually(&format!("pool {pool} to be {reasons}"), async || {
            let status = self.cluster.api::<IPAMPool>().get(pool).await?.status.unwrap_or_default();
            let seen: Vec<_> = status.conditions.iter().map(|it| it.reason.as_str()).collect();
            ensure!(seen.join(" ") == reasons && status.holders == holders, "it is {status:?}");
            Ok(status)
        })
        .await
    }
}

#[tokio::test]
async fn namespaces_are_served_from_our_pools() {
    let fleet = Fleet::ours().await;
    let ipam = fleet.live_through_it_all(&[]).await;
    fleet.expect_status("twin", 2, "Serving SharedAddresses").await;
    ipam.wait_for_metric("cadastre_tenants", &[], 6.0).await;
    ipam.wait_for_metric("cadastre_findings", &[("reason", "AllocationIncompatible")], 2.0).await;
}

#[tokio::test]
async fn the_example_works_and_a_pool_in_use_is_not_deleted() {
    let fleet = Fleet::ours().await;
    let cluster = &fleet.cluster;
    let ipam = fleet.pool_ipam(&[]).await;
    cluster
        .apply(&fs::read_to_string(workspace().join("docs/examples/ipampool.yaml")).unwrap())
        .await;
    fleet.expect("shop", "metallb", "192.0.2.2-192.0.2.17").await;
    fleet.expect("search", "metallb", "198.51.100.32/28").await;
    let labels = json!({"cadastre.dev/datacenter": "oslo", "tier": "sandbox"});
    let metadata = json!({"name": "play", "labels": labels});
    cluster
        .apply_json(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await;
    fleet.tenant("web", "oslo").await;
    fleet.expect("web", "metallb", "198.51.100.48/28").await;
    assert_eq!(fleet.of("play", "metallb").await, "");
    let expected = json!([
        {"datacenter": "frankfurt", "family": "IPv4", "size": "242", "used": "16", "free": "226"},
        {"datacenter": "oslo", "family": "IPv4", "size": "480", "used": "32", "free": "448"},
    ]);
    eventually_eq("the usage", expected, async || {
        json!(fleet.expect_status("metallb", 3, "Serving").await.usage)
    })
    .await;
    assert_eq!(ipam.metric("cadastre_tenant_grants_total", &[]).await, 3.0);

    // An edit is adopted, and what it dropped is freed.
    let edit = json!({"type": "prefix", "dc": "oslo", "cidr": "203.0.113.0/28"});
    fleet.write("search", "metallb", edit, json!([])).await;
    cluster.wait_for_write(|write| write.verb == "patch" && write.namespace == "search").await;
    cluster.assert_at_rest().await;
    fleet.tenant("mail", "oslo").await;
    fleet.expect("mail", "metallb", "198.51.100.32/28").await;

    // A duplicate is told to both, and ends when the junior is deleted.
    let copy = json!({"type": "prefix", "dc": "oslo", "cidr": "198.51.100.32/28"});
    fleet.write("web", "metallb", copy, json!([])).await;
    fleet.expect_event("web", "AllocationDuplicate", "also in IPAMAllocation mail/metallb").await;
    fleet.expect_event("mail", "AllocationDuplicate", "also in IPAMAllocation web/metallb").await;
    cluster.assert_at_rest().await;
    fleet.delete_allocation("web", "metallb").await;
    fleet.expect("web", "metallb", "198.51.100.48/28").await;

    // Another manager's pool is in the way in one datacenter, and the other is served.
    let theirs = Pool::drawing(
        PoolKey::new("oslo", "admin", "theirs"),
        ["10.0.0.0/28".parse::<Block>().unwrap()],
    );
    let admin = Writer { manager: "admin".into(), ..Writer::default() };
    fleet.allocator.client().put_pools(&admin, &[theirs]).await.unwrap().all().unwrap();
    let small = range("10.0.0.0/30", 4, &[]);
    fleet.pool("second", json!({"oslo": small, "frankfurt": small})).await;
    fleet.expect("shop", "second", "10.0.0.0-10.0.0.3").await;
    fleet.expect_status("second", 1, "Refused NoRoom").await;
    fleet.expect_event("web", "AllocationFailed", "overlaps pool theirs").await;

    cluster.kubectl(&["label", "namespace", "mail", "cadastre.dev/datacenter-"]).await.success();
    fleet.expect_event("mail", "AllocationOrphaned", "belongs to no tenant").await;
    assert_eq!(fleet.of("mail", "metallb").await, "198.51.100.32/28");

    let pools = cluster.api::<IPAMPool>();
    pools.delete("metallb", &Default::default()).await.unwrap();
    fleet.expect_status("metallb", 4, "Terminating").await;
    fleet.tenant("late", "frankfurt").await;
    fleet.expect_event("late", "AllocationNotAvailable", "IPAMPool second").await;
    for tenant in ["shop", "search", "web"] {
        fleet.delete_allocation(tenant, "metallb").await;
    }
    fleet.expect_status("metallb", 1, "Terminating").await;
    assert_eq!(fleet.of("late", "metallb").await, "");
    fleet.delete_allocation("mail", "metallb").await;
    eventually_eq("the pool to go", true, async || {
        pools.get_opt("metallb").await.unwrap().is_none()
    })
    .await;
    fleet.expect_no_leak().await;

    pools.delete("second", &Default::default()).await.unwrap();
    fleet.expect_status("second", 1, "Terminating NoRoom").await;
    let all = ["delete", "ipamallocations", "-A", "--field-selector", "metadata.name=second"];
    cluster.kubectl(&all).await.success();
    eventually_eq("no pool", 0, async || cluster.list::<IPAMPool>().await.len()).await;
    fleet.expect_no_leak().await;
}
