//! `node-ipam --delegated`, on slices that are delegated by hand.

use cadastre_client::Filter;
use cadastre_tests::{Allocator, Cluster, Service, eventually, node, node_with_cidrs};

async fn wait_until_unready_for(ipam: &Service, cause: &str) {
    let url = format!("http://{}/readyz", ipam.http_address());
    eventually(cause, async || {
        let said = cadastre_tests::http_client().get(&url).send().await?.text().await?;
        Ok(anyhow::ensure!(said.contains(cause), "{said}"))
    })
    .await;
}

#[tokio::test]
async fn it_says_what_it_lacks_and_takes_up_each_slice_as_it_comes() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let cli = async |line: &str| allocator.cli(&Vec::from_iter(line.split(' '))).await.success();
    cli("pools create pods 10.4.0.0/16 fd00:4::/48 --space frankfurt").await;
    let slice = "--pool pods --ipv4 /23 --ipv6 /56 --space frankfurt --delegate shop/node-ipam";
    cli(&format!("allocate shop {slice}")).await;
    cluster.create(&node_with_cidrs("old", &["10.4.0.0/24", "fd00:4::/64"])).await;
    cluster.create(&node("first")).await;
    let start = |flags: &[&str]| {
        let usual = ["--cluster-name=shop", "--leader-elect=false"];
        cluster.controller("node-ipam", &allocator.url(), &[&usual, flags].concat())
    };

    // In the wrong space.
    let (ipam, cause) = (start(&["--delegated"]), "it is delegated in the space frankfurt");
    wait_until_unready_for(&ipam, cause).await;
    assert!(cluster.wait_for_event("cadastre-node-ipam", "NothingDelegated").await.contains(cause));
    assert!(cluster.wait_for_event("first", "CIDRNotAvailable").await.contains(cause));
    ipam.wait_for_metric("cadastre_findings", &[("reason", "NothingDelegated")], 1.0).await;
    drop(ipam);

    // With the slice as a range of its own.
    let ipam = start(&["--space=frankfurt", "--cluster-cidr=10.4.0.0/23,fd00:4::/56"]);
    wait_until_unready_for(&ipam, "it is delegated to shop/node-ipam, so").await;
    cluster.wait_for_event("cadastre-node-ipam", "PoolsRefused").await;
    drop(ipam);

    let ipam = start(&["--space=frankfurt", "--delegated"]);
    ipam.ready().await;
    assert_eq!(cluster.wait_for_pod_cidrs("first").await, ["10.4.1.0/24", "fd00:4:0:1::/64"]);
    assert!(cli("whois 10.4.0.9").await.contains("Node old (shop/node-ipam), within shop"));
    cluster.create(&node("second")).await;
    cluster.wait_for_event("second", "CIDRNotAvailable").await;

    cli("allocate other --pool pods --ipv4 /23 --space frankfurt").await;
    cli(&format!("allocate shop --purpose more {slice}")).await;
    assert_eq!(cluster.wait_for_pod_cidrs("second").await, ["10.4.4.0/24", "fd00:4:0:2::/64"]);
    assert_eq!(allocator.client().conflicts(&Filter::default()).await.unwrap(), []);
    assert!(cluster.events("old").await.is_empty());
    cluster.assert_at_rest().await;
}
