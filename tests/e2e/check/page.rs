//! The page of `map --html`, in a real browser.

use std::{net::Ipv4Addr, path::Path};

use cadastre_client::{Release, Writer};
use cadastre_ledger::{Adoption, Block, ClaimKey, Owner, Pool, PoolKey, parse_list};
use cadastre_tests::{Allocator, Browser, scratch_dir, workspace};

use super::*;

/// The titles of the cells that have some of `state`.
async fn cells(browser: &mut Browser, state: &str) -> Vec<String> {
    let visible = "(part) => part.getBoundingClientRect().width >= 2";
    let script = format!(
        "[...document.querySelectorAll('.cell .{state}')].filter({visible}).map((it) => it.parentNode.title)"
    );
    serde_json::from_value(browser.evaluate(&script).await).unwrap()
}

async fn draw(map: Program, page: &Path) -> Browser {
    map.flag("--html", page).run().await.success();
    Browser::open(page, 1200, 730).await
}

/// A ledger as a dual-stack cluster of 150 Nodes leaves it.
async fn fill(allocator: &Allocator) {
    let client = allocator.client();
    let writer = |manager: &str| Writer { manager: manager.into(), ..Writer::default() };
    let blocks = |list: &str| parse_list::<Block>(list).unwrap();
    let (nodes, services) = ("prod/node-ipam", "prod/ip-repair");
    let pool =
        |manager, name, list| Pool::drawing(PoolKey::new("default", manager, name), blocks(list));
    for pool in [
        pool(nodes, "cluster-cidr", "10.244.0.0/16,fd00:244::/48"),
        Pool { reserved: true, ..pool(services, "services", "10.96.0.0/20") },
        Pool { reserved: true, ..pool("admin", "office-vpn", "10.244.240.0/20") },
    ] {
        client.put_pools(&writer(&pool.key.manager), &[pool]).await.unwrap();
    }

    let adoption = |manager, kind, name: String, list: String| Adoption {
        key: ClaimKey::new(manager, &*name, "addresses"),
        space: "default".into(),
        owner: Owner::new(kind, "", name),
        blocks: blocks(&list),
    };
    let worker = |at| {
        let cidrs = format!("10.244.{at}.0/24,fd00:244:0:{at:x}::/64");
        adoption(nodes, "Node", format!("worker-{at}"), cidrs)
    };
    let mut workers: Vec<_> = (0..150).map(worker).collect();
    workers.push(adoption(nodes, "Node", "edge-1".into(), "10.244.70.0/24".into()));
    client.adopt(&writer(nodes), &workers).await.unwrap();
    let gone =
        [17, 41, 42, 103, 131].map(|at| Release { key: workers[at].key.clone(), blocks: vec![] });
    client.release(&writer(nodes), &gone).await.unwrap();

    let service = |at: u32| {
        let ip = Ipv4Addr::from(0x0a60_0001 + at.pow(3) * 37 % 4093);
        adoption(services, "Service", format!("web-{at}"), ip.to_string())
    };
    let mut all: Vec<_> = (0..120).map(service).collect();
    all.sort_by_key(|it| it.blocks[0]);
    all.dedup_by_key(|it| it.blocks[0]);
    client.adopt(&writer(services), &all).await.unwrap();
}

#[tokio::test]
async fn the_page_draws_a_ledger_and_can_be_explored() {
    let (allocator, dir) = (Allocator::start().await, scratch_dir());
    fill(&allocator).await;
    let tree = allocator.cli(&["map"]).await.success();
    assert!(
        tree.contains("!█") && tree.contains("▓▒·") && tree.contains("edge-1  ! conflict"),
        "{tree}"
    );

    let mut browser = draw(allocator.cli_program().arg("map"), &dir.path().join("map.html")).await;
    browser.wait_for_text("2 claims in conflict").await;
    if std::env::var_os("CADASTRE_GENERATE").is_some() {
        std::fs::write(workspace().join("docs/map.png"), browser.screenshot().await).unwrap();
    }
    let conflicts = cells(&mut browser, "conflict").await;
    assert_eq!(conflicts, ["10.244.70.0/24: conflict\nNode edge-1\nNode worker-70"]);
    assert!(cells(&mut browser, "resting").await.contains(&"10.244.17.0/24: resting".into()));
    assert!(cells(&mut browser, "reserved").await.contains(&"10.244.240.0/24: reserved".into()));
    // One block in 65,536 of its pool, and still a cell of its own.
    assert!(
        cells(&mut browser, "used")
            .await
            .contains(&"fd00:244:0:5::/64: used\nNode worker-5".into())
    );

    browser.click(".cell .conflict").await;
    let shown = browser.wait_for_text("2 claims here").await;
    assert!(shown.contains("Node edge-1") && !shown.contains("worker-5"), "{shown}");
    browser.evaluate("history.back()").await;
    browser.wait_for_text("2 claims in conflict").await;

    for (query, expected) in [
        ("10.244.5.77", "10.244.5.0/24\tNode worker-5"),
        ("FD00:244:0:006::1", "fd00:244:0:6::/64\tNode worker-6"),
        ("10.244.17.1", "Nobody holds it: it is resting"),
        ("10.244.0.0/22", "4 holders"),
        ("Worker-149", "2 holders"),
        ("<b>none", "No holder matches"),
    ] {
        browser.fill("#search", query).await;
        browser.wait_for_text(expected).await;
    }
    assert_eq!(browser.errors, [""; 0]);
}

#[tokio::test]
async fn the_page_of_a_dump_reaches_pods_and_keeps_names_as_text() {
    const NAME: &str =
        "</script><!--<script><img src=x onerror=document.title=1>/* script */\"data\"&amp;";
    let object = |kind: &str, name: &str, spec: Value, status: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec, "status": status});
    let dump = json!([
        object("Node", NAME, json!({"podCIDR": "10.244.3.0/24"}), json!({})),
        object("Pod", "web-0", json!({"nodeName": NAME}), json!({"podIP": "10.244.3.7"})),
    ]);
    let dir = scratch_dir();
    let map = plugin().args(["map", "--cluster-cidr=10.244.0.0/16", "-f", "-"]);
    let mut browser = draw(map.stdin(dump.to_string()), &dir.path().join("map.html")).await;
    browser.wait_for_text("Not read: services").await;
    browser.click(".cell .used").await;
    assert!(browser.wait_for_text("10.244.3.7\tPod web-0").await.contains(NAME));
    assert_eq!(cells(&mut browser, "used").await, ["10.244.3.7: used\nPod web-0"]);
    assert_eq!(
        browser.evaluate("[document.title, document.images.length]").await,
        json!(["Address map", 0])
    );
    assert_eq!((browser.requests.len(), browser.errors), (1, Vec::new()), "{:?}", browser.requests);
}
