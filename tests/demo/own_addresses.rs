//! The plugin: networks and addresses that belong to no Kubernetes object.

use crate::stage::Stage;

pub async fn play(stage: &mut Stage) {
    stage.chapter("Addresses outside the cluster");

    stage.say("Reserve a network, and no pool hands out any of it.");
    stage.show("kubectl cadastre reserve office-lan 192.168.0.0/24", &["office-lan"]).await;

    stage.say("Draw from a pool of your own. The first free /26 lies past the reservation.");
    stage.show("kubectl cadastre pools create vpn 192.168.0.0/22", &["vpn"]).await;
    stage
        .show("kubectl cadastre allocate branch-oslo --pool vpn --ipv4 /26", &["192.168.1.0/26"])
        .await;
    stage.show("kubectl cadastre pools", &["10.244.0.0/16", "office-lan", "vpn"]).await;

    stage.suggest(
        "kubectl cadastre reserve legacy 10.244.0.0/25 --yes && kubectl cadastre conflicts",
    );
    stage.suggest(&format!("grpcurl -plaintext {} describe", stage.allocator.address()));
}
