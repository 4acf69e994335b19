//! route-sync: each pod CIDR is routed to its Node.

use anyhow::ensure;
use cadastre_tests::{Service, arm::Arm, eventually};
use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use serde_json::json;

use crate::{nodes::CLUSTER_CIDR, stage::Stage};

/// What a kubelet does: the Node is at `10.224.1.<host>` and `fd00:224::<host>`.
async fn report_addresses(stage: &Stage, name: &str, host: u8) {
    let addresses = [format!("10.224.1.{host}"), format!("fd00:224::{host}")]
        .map(|address| json!({"type": "InternalIP", "address": address}));
    let patch = Patch::Merge(json!({"status": {"addresses": addresses}}));
    let nodes = stage.cluster.api::<Node>();
    nodes.patch_status(name, &Default::default(), &patch).await.expect("a Node");
}

/// Prints the table once it has six routes, and `10.244.1.0/24` leads to `hop`.
async fn show_table(arm: &Arm, hop: &str) {
    let table = eventually("the routes", async || {
        let table = arm.next_hops();
        ensure!(table.len() == 6 && table["10.244.1.0/24"] == hop, "they are {table:?}");
        Ok(table)
    })
    .await;
    println!();
    table.iter().for_each(|(prefix, hop)| println!("  {prefix:20} via {hop}"));
}

pub async fn play(stage: &mut Stage) {
    stage.chapter("Pod CIDRs are routed to their Nodes");
    stage.say("The Azure route table is a stand-in on loopback here.");
    let arm = Arm::start();
    for n in 1..=3 {
        report_addresses(stage, &format!("worker-{n}"), n).await;
    }
    let flags = ["--provider=azure", CLUSTER_CIDR, "--route-settle-time=0s"];
    println!("\n$ route-sync --cloud-config=azure.json {} &", flags.join(" "));
    let program = stage.cluster.controller_program("route-sync", &stage.allocator.url());
    let sync = Service::spawn(arm.point(program).args(flags));
    show_table(&arm, "10.224.1.2").await;
    let columns = r#"'NAME:.metadata.name,NETWORK:.status.conditions[?(@.type=="NetworkUnavailable")].reason'"#;
    stage
        .show(&format!("kubectl get node worker-2 -o custom-columns={columns}"), &[" RouteCreated"])
        .await;

    stage.say("worker-2 comes back with other addresses, and its routes follow.");
    report_addresses(stage, "worker-2", 22).await;
    show_table(&arm, "10.224.1.22").await;
    stage.keep((sync, arm));
}
