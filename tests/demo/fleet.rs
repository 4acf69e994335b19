//! A second cluster, whose pod range is its slice of the fleet's.

use cadastre_tests::{Cluster, node};

use crate::stage::Stage;

pub async fn play(stage: &mut Stage) {
    stage.chapter("One tree from the fleet to the Node");

    stage.say("This IPAMPool delegates each tenant's slice to the node-ipam of that tenant's own cluster.");
    stage.show("kubectl apply -f docs/examples/fleet.yaml", &["pods"]).await;
    stage.show("kubectl get ipamallocation pods -n shop", &["10.4.0.0/16"]).await;

    stage.say("The cluster shop starts, with no range of its own, and a Node joins it.");
    let flags = ["--delegated", "--cluster-name=shop", "--space=frankfurt"];
    println!("\n$ node-ipam {} &", flags.join(" "));
    let shop = Cluster::start().await;
    let ipam = shop.controller("node-ipam", &stage.allocator.url(), &flags);
    shop.create(&node("shop-1")).await;
    let path =
        ["held by Node shop-1 (shop/node-ipam), within IPAMAllocation shop/pods", "10.4.0.0/14"];
    stage.show("kubectl cadastre whois 10.4.0.9", &path).await;
    stage.show("kubectl cadastre claims --space frankfurt", &["shop/node-ipam (<1% full)"]).await;

    stage.suggest("kubectl cadastre clusters");
    stage.keep((ipam, shop));
}
