//! Nodes whose VM is off or gone.

use std::time::{Duration, Instant};

use cadastre_tests::{
    arm::{Fault, Reply, Vm},
    eventually_eq, node,
};
use serde_json::{Value, json};

use super::{Azure, BRISK, SHUTDOWN, has_taint, known, with};

#[tokio::test]
async fn a_node_follows_its_vm_and_is_deleted_only_on_proof() {
    let azure = Azure::start().await;
    let sync = azure.node_sync(&BRISK).await;
    // None of these has a VM, and all must outlast the test.
    let absent = |name| Vm::standalone(name, &[]);
    let unmanaged = json!({"metadata": {"labels": {"kubernetes.azure.com/managed": "false"}}});
    let bystanders = [
        known(&absent("ready"), true),
        with(known(&absent("unmanaged"), false), unmanaged),
        with(node("foreign"), json!({"spec": {"providerID": "aws:///a/i-1"}})),
        node("nobodys"),
        absent("nameless").node(),
    ];
    for node in &bystanders {
        azure.lab.cluster.create(node).await;
    }

    a_stopped_vm_taints_its_node_until_it_is_ready(&azure).await;
    no_error_means_gone(&azure).await;
    a_second_look_overrules_a_list(&azure, &sync).await;
    sync.wait_for_metric("cadastre_node_deletions_total", &[], 3.0).await;
    for node in bystanders {
        assert!(azure.node(&node.metadata.name.unwrap()).await.is_some());
    }

    drop(sync);
    deletions_wait_for_the_grace_period_and_are_capped(&azure).await;
}

async fn a_stopped_vm_taints_its_node_until_it_is_ready(azure: &Azure) {
    let vms = [Vm::flexible("flex", "flex1", &["10.0.0.4"]), Vm::uniform("pool", 0, &["10.0.0.5"])];
    for (mut vm, power) in vms.into_iter().zip(["stopped", "deallocated"]) {
        let name = vm.node_name();
        vm.power = power;
        azure.join(&vm, known(&vm, false)).await;
        azure.wait_for_taint(&name, SHUTDOWN, true).await;
        azure.set_ready(&name, true).await;
        azure.wait_for_taint(&name, SHUTDOWN, false).await;
    }
    azure.arm.delete_scale_set(&Vm::uniform("pool", 0, &[]));
    azure.set_ready("pool000000", false).await;
    azure.wait_until_deleted("pool000000").await;
    azure.lab.cluster.wait_for_event("pool000000", "DeletingNode").await;
}

async fn no_error_means_gone(azure: &Azure) {
    let mut vm = Vm::standalone("unreadable", &["10.0.0.6"]);
    vm.group = "Missing".into();
    azure.lab.cluster.create(&known(&vm, false)).await;
    let note = azure.lab.cluster.wait_for_event("unreadable", "VMCheckFailed").await;
    assert!(note.contains("ResourceGroupNotFound"), "{note}");
    azure.assert_stays("unreadable").await;

    let faults = [
        Fault::error(404, "SubscriptionNotFound"),
        Fault::answer(Reply::new(404, Value::Null)),
        Fault::error(403, "AuthorizationFailed"),
        Fault::throttle(1),
        Fault::error(500, "InternalServerError"),
    ];
    let looks = || azure.reads().iter().filter(|read| read.path.ends_with("/unreadable")).count();
    let expected = looks() + faults.len() + 1;
    for fault in faults {
        azure.arm.inject(fault.at("/unreadable"));
    }
    eventually_eq("every fault to be met", true, async || looks() >= expected).await;
    let events = azure.lab.cluster.events("unreadable").await;
    assert!(!format!("{events:?}").contains("VMNotFound"));
    assert!(!has_taint(&azure.node("unreadable").await.unwrap(), SHUTDOWN));

    azure.arm.add_group("Missing");
    azure.wait_until_deleted("unreadable").await;
}

async fn a_second_look_overrules_a_list(azure: &Azure, sync: &cadastre_tests::Service) {
    let vm = Vm::uniform("lagging", 7, &["10.0.0.7"]);
    let (name, single) = (vm.node_name(), "/virtualMachines/7");
    let looks = || azure.reads().iter().filter(|read| read.path.ends_with(single)).count();
    azure.arm.inject(Fault::delay(Duration::ZERO).at(single).always());
    azure.arm.inject(
        Fault::answer(Reply::new(200, json!({"value": []}))).at("lagging/virtualMachines").always(),
    );
    azure.join(&vm, known(&vm, false)).await;
    eventually_eq("second looks", true, async || looks() >= 3).await;
    assert!(azure.node(&name).await.is_some());

    // The Node is replaced while the answer that its VM is gone is on its way.
    sync.pause();
    azure.arm.heal();
    azure.arm.inject(Fault::delay(Duration::from_secs(5)).at(single).always());
    azure.arm.delete_vm(&vm);
    sync.resume();
    let said_gone =
        async || azure.reads().iter().any(|read| read.path.ends_with(single) && read.status == 404);
    eventually_eq("the second look", true, said_gone).await;
    sync.pause();
    azure.lab.cluster.delete_node(&name).await;
    azure.lab.cluster.create(&known(&vm, true)).await;
    sync.resume();
    azure.lab.cluster.wait_for_write(|write| write.verb == "delete" && write.code == 409).await;
    assert!(azure.node(&name).await.is_some());

    azure.arm.heal();
    azure.set_ready(&name, false).await;
    azure.wait_until_deleted(&name).await;
}

async fn deletions_wait_for_the_grace_period_and_are_capped(azure: &Azure) {
    for instance in 0..5 {
        azure.lab.cluster.create(&known(&Vm::uniform("wrong", instance, &[]), false)).await;
    }
    let started = Instant::now();
    let flags = ["--node-deletion-grace-period=4s", "--max-node-deletions-per-minute=2"];
    let sync = azure.node_sync(&[&BRISK[..], &flags].concat()).await;
    let deleted = async || sync.metric("cadastre_node_deletions_total", &[]).await;
    eventually_eq("a deletion", true, async || deleted().await > 0.0).await;
    assert!(started.elapsed() >= Duration::from_secs(4));
    sync.wait_for_metric("cadastre_findings", &[("reason", "NodeDeletionDeferred")], 3.0).await;
    assert_eq!(deleted().await, 2.0);
}
