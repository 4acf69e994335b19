//! How much 1,000 Nodes cost in reads of ARM, with the default periods.

use std::time::{Duration, Instant};

use anyhow::ensure;
use cadastre_tests::{PATIENCE, arm::Vm, eventually_within, stays};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::{Azure, SHUTDOWN, UNINITIALIZED, has_taint, readiness, with};

const NODES: u32 = 1000;
const IN_SCALE_SETS: usize = 900;
/// Longer than the default `--node-monitor-period`.
const QUIET: Duration = Duration::from_secs(6);

fn vm(number: u32) -> Vm {
    let address = format!("10.0.{}.{}", number / 200, number % 200 + 4);
    match number / 300 {
        set @ 0..3 => Vm::uniform(&format!("pool{set}x"), number, &[&address]),
        _ => Vm::standalone(&format!("solo-{number}"), &[&address]),
    }
}

async fn wait_for_tainted(azure: &Azure, key: &str, expected: usize) {
    eventually_within(PATIENCE * 3, key, async || {
        let nodes = azure.lab.cluster.api::<Node>().list(&Default::default()).await?;
        let tainted = nodes.iter().filter(|node| has_taint(node, key)).count();
        Ok(ensure!(tainted == expected, "{tainted} Nodes have it"))
    })
    .await;
}

/// Asserts that the reads after the first `skip` were of lists, and few for the time that they took.
fn assert_frugal(azure: &Azure, skip: usize, started: Instant, pages: usize) -> usize {
    let reads = &azure.reads()[skip..];
    let rounds = started.elapsed().as_secs() as usize / 5 + 2;
    println!("{} reads in {:?}", reads.len(), started.elapsed());
    assert!(reads.len() <= pages * rounds, "{} reads in {:?}", reads.len(), started.elapsed());
    for read in reads {
        assert!(read.status == 200 && read.path.ends_with('s'), "{} {}", read.status, read.path);
    }
    skip + reads.len()
}

#[tokio::test]
async fn a_thousand_nodes_are_served_from_lists() {
    let azure = Azure::start().await;
    let mut vms: Vec<Vm> = (0..NODES).map(vm).collect();
    vms.iter().for_each(|vm| azure.arm.put_vm(vm));
    let nodes = vms.iter().map(|vm| with(vm.node(), json!({"status": readiness(true)})));
    azure.lab.cluster.create_all(nodes).await;

    let started = Instant::now();
    let _sync = azure.node_sync(&["--leader-elect=false"]).await;
    wait_for_tainted(&azure, UNINITIALIZED, 0).await;
    // Ten pages of VMs, ten of NICs, and the scale sets.
    let so_far = assert_frugal(&azure, 0, started, 21);
    stays(QUIET, "no reads for Ready Nodes", async || Ok(ensure!(azure.reads().len() == so_far)))
        .await;

    let started = Instant::now();
    let outage =
        futures::stream::iter(&mut vms[..IN_SCALE_SETS]).for_each_concurrent(16, async |vm| {
            vm.power = "deallocated";
            azure.arm.put_vm(vm);
            azure.set_ready(&vm.node_name(), false).await;
        });
    outage.await;
    wait_for_tainted(&azure, SHUTDOWN, IN_SCALE_SETS).await;
    assert_frugal(&azure, so_far, started, 9);
}
