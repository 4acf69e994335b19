//! node-sync: a Node is initialised from its Azure VM, and goes when the VM does.

use cadastre_tests::{
    Service,
    arm::{Arm, Vm},
};
use jiff::Timestamp;

use crate::stage::Stage;

pub async fn play(stage: &mut Stage) {
    stage.chapter("Nodes follow their Azure VMs");
    stage.say("Azure is a stand-in on loopback here, with one scale set.");
    let arm = Arm::start();
    let mut vm = Vm::uniform("pool", 7, &["10.224.0.11"]);
    arm.put_vm(&vm);
    let flags = ["--node-monitor-period=500ms", "--node-deletion-grace-period=2s"];
    println!("\n$ node-sync --cloud-config=azure.json {} &", flags.join(" "));
    let program = stage.cluster.controller_program("node-sync", &stage.allocator.url());
    let sync = Service::spawn(arm.point(program).args(flags));
    sync.ready().await;

    stage.say("A kubelet registers its Node, tainted. node-sync fills in what Azure knows and lifts the taint.");
    stage.cluster.create(&vm.node()).await;
    let get = "kubectl get node pool000007 -o custom-columns=";
    let columns = r"'IP:.status.addresses[0].address,ZONE:.metadata.labels.topology\.kubernetes\.io/zone,CIDR:.spec.podCIDR'";
    stage.show(&format!("{get}{columns}"), &["10.224.0.11", "westeurope-1", "10.244."]).await;
    stage.show("kubectl cadastre whois 10.224.0.11", &["pool000007"]).await;

    stage.say("The VM is deallocated, and the Node is not Ready.");
    vm.power = "deallocated";
    arm.put_vm(&vm);
    stage.show(&format!("{get}'TAINTS:.spec.taints[*].key'"), &["kubernetes.io/shutdown"]).await;

    stage.say("The VM is deleted. After a grace period and a second look, so is the Node.");
    let before = Timestamp::now();
    arm.delete_vm(&vm);
    let events = "kubectl get events --field-selector reason=DeletingNode -o custom-columns=NODE:.involvedObject.name,REASON:.reason";
    stage.show(events, &["pool000007"]).await;
    let whois = format!("kubectl cadastre whois 10.224.0.11 --at {before:.3}");
    stage.show(&whois, &["pool000007"]).await;
    stage.keep((sync, arm));
}
