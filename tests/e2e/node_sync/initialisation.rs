//! New Nodes, their addresses, and the ledger.

use cadastre_tests::{
    Program, Service,
    arm::{Arm, CLIENT, Fault, SECRET, TOKEN_PREFIX, Vm},
    eventually_eq, node_with_cidrs,
};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::{Azure, BRISK, UNINITIALIZED, has_taint, known, with};

fn addresses(node: &Node) -> String {
    let all = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    all.map(|entry| format!("{}={}", entry.type_, entry.address)).collect::<Vec<_>>().join(" ")
}

fn node_ip(vm: &Vm, ip: &str) -> Node {
    with(
        vm.node(),
        json!({"metadata": {"annotations": {"alpha.kubernetes.io/provided-node-ip": ip}}}),
    )
}

#[tokio::test]
async fn nodes_are_initialised_from_every_kind_of_vm_and_mirrored() {
    let azure = Azure::start().await;
    azure.arm.set(|settings| settings.page_size = 1);
    azure.lab.allocator.kill();
    let sync =
        azure.node_sync(&[&BRISK[..], &["--node-status-update-frequency=2s"]].concat()).await;

    every_kind_of_vm_works_without_the_allocator(&azure).await;
    azure.lab.allocator.restart();
    addresses_follow_the_nic_into_the_ledger(&azure).await;
    a_node_stays_tainted_until_it_can_be_described(&azure).await;

    sync.wait_for_metric("cadastre_node_initializations_total", &[], 7.0).await;
    sync.wait_for_metric("cadastre_nodes_uninitialized", &[], 2.0).await;
    azure.lab.cluster.assert_at_rest().await;
}

async fn every_kind_of_vm_works_without_the_allocator(azure: &Azure) {
    let mut solo = Vm::standalone("Solo", &["10.0.0.4", "10.0.0.40", "fd00::4"]);
    (solo.zone, solo.public_address) = (None, Some("203.0.113.4"));
    let flexible = Vm::flexible("flex", "flexA1B2C3", &["10.0.0.5"]);
    let mut uniform = Vm::uniform("pool", 71, &["10.0.0.6"]);
    uniform.public_address = Some("203.0.113.6");
    let mut elsewhere = Vm::standalone("elsewhere", &["10.0.0.7", "10.0.0.70"]);
    elsewhere.group = "Other-Group".into();
    let label =
        json!({"metadata": {"labels": {"kubernetes.azure.com/resource-group": "other-GROUP"}}});
    let shouted = Vm::uniform("pool", 1, &["10.0.0.8"]);
    let id = shouted.provider_id().replace("cadastre-lab", "CADASTRE-LAB");

    for (vm, node, zone, ips) in [
        (&solo, solo.node(), "2", "10.0.0.4 InternalIP=fd00::4 ExternalIP=203.0.113.4"),
        (&flexible, flexible.node(), "westeurope-1", "10.0.0.5"),
        (&uniform, uniform.node(), "westeurope-1", "10.0.0.6 ExternalIP=203.0.113.6"),
        (&elsewhere, with(node_ip(&elsewhere, "10.0.0.70"), label), "westeurope-1", "10.0.0.70"),
        (
            &shouted,
            with(shouted.node(), json!({"spec": {"providerID": id}})),
            "westeurope-1",
            "10.0.0.8",
        ),
    ] {
        let (name, given) = (vm.node_name(), node.spec.clone().unwrap().provider_id);
        azure.join(vm, node).await;
        let node = azure.wait_for_taint(&name, UNINITIALIZED, false).await;
        assert_eq!(addresses(&node), format!("InternalIP={ips} Hostname={name}"));
        assert_eq!(node.labels()["topology.kubernetes.io/zone"], zone);
        assert_eq!(node.labels()["topology.kubernetes.io/region"], "westeurope");
        assert_eq!(node.labels()["node.kubernetes.io/instance-type"], "Standard_D2s_v3");
        assert_eq!(node.spec.unwrap().provider_id, given.or(Some(vm.provider_id())));
    }
    azure.lab.cluster.wait_for_event("solo", "Synced").await;
}

async fn addresses_follow_the_nic_into_the_ledger(azure: &Azure) {
    azure.arm.put_vm(&Vm::uniform("pool", 1, &["10.0.0.9"]));
    let now = async || addresses(&azure.node("pool000001").await.unwrap());
    eventually_eq("the new address", "InternalIP=10.0.0.9 Hostname=pool000001", now).await;
    azure.lab.cluster.delete_node("elsewhere").await;
    let claims = [
        "flexa1b2c3 10.0.0.5/32",
        "pool000001 10.0.0.9/32",
        "pool00001z 10.0.0.6/32",
        "solo 10.0.0.4/32 fd00::4/128",
    ];
    azure.lab.wait_for_claims(&claims).await;
    azure.wait_for_answer(&["whois", "fd00::4"], &["solo"]).await;

    azure.lab.cluster.create(&node_with_cidrs("covering", &["10.0.0.8/29"])).await;
    let _ipam = azure.lab.node_ipam(&["--cluster-cidr=10.0.0.0/16", "--mode=observe"]).await;
    azure.wait_for_answer(&["conflicts"], &["covering", "pool000001"]).await;
}

async fn a_node_stays_tainted_until_it_can_be_described(azure: &Azure) {
    let cluster = &azure.lab.cluster;
    let vm = |name| Vm::standalone(name, &["10.0.1.4"]);
    // Before any list is under way, which might show only one of them.
    azure.arm.put_vm(&Vm::flexible("flex", "twin", &["10.0.1.6"]));
    azure.arm.put_vm(&vm("twin"));
    let unmanaged = json!({"metadata": {"labels": {"kubernetes.azure.com/managed": "false"}}});
    azure.join(&vm("unmanaged"), with(vm("unmanaged").node(), unmanaged)).await;
    azure
        .join(
            &vm("foreign"),
            with(vm("foreign").node(), json!({"spec": {"providerID": "aws:///a/i-1"}})),
        )
        .await;
    azure.join(&vm("mistyped"), node_ip(&vm("mistyped"), "10.0.1.5")).await;
    cluster.create(&vm("twin").node()).await;
    cluster.create(&vm("late").node()).await;
    for (name, cause) in [("mistyped", "10.0.1.5"), ("twin", "2 VMs"), ("late", "no VM")] {
        wait_for_note(azure, name, cause).await;
    }

    azure.arm.inject(Fault::error(403, "AuthorizationFailed").at("networkInterfaces").always());
    let denied = Vm::uniform("other", 0, &["10.0.1.7"]);
    azure.join(&denied, denied.node()).await;
    wait_for_note(azure, "other000000", "AuthorizationFailed").await;
    for name in ["unmanaged", "foreign", "mistyped", "twin", "late", "other000000"] {
        assert!(has_taint(&azure.node(name).await.unwrap(), UNINITIALIZED), "{name}");
    }

    azure.arm.heal();
    azure.arm.put_vm(&vm("late"));
    for name in ["late", "other000000"] {
        azure.wait_for_taint(name, UNINITIALIZED, false).await;
    }
}

async fn wait_for_note(azure: &Azure, name: &str, text: &str) {
    eventually_eq(&format!("an Event on {name} about {text}"), true, async || {
        format!("{:?}", azure.lab.cluster.events(name).await).contains(text)
    })
    .await;
}

#[tokio::test]
async fn an_observer_only_mirrors_and_no_credential_reaches_the_log() {
    let azure = Azure::start().await;
    let (new, gone) = (Vm::standalone("new", &["10.0.0.4"]), Vm::standalone("gone", &[]));
    azure.join(&new, new.node()).await;
    let address = json!({"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.5"}]}});
    azure.lab.cluster.create(&with(known(&gone, false), address)).await;

    let managed = json!({"useManagedIdentityExtension": true, "userAssignedIdentityID": CLIENT});
    for (keys, login) in [(json!({}), "/oauth2/v2.0/token"), (managed, "/msi/token")] {
        let program = azure.arm.point_with(azure.program("node-sync"), keys);
        let sync =
            Service::spawn(program.args(BRISK).arg("--mode=observe").env("RUST_LOG", "trace"));
        sync.wait_for_log("would initialise it").await;
        sync.wait_for_log("would delete it").await;
        azure.lab.wait_for_claims(&["gone 10.0.0.5/32"]).await;
        assert!(azure.arm.requests().iter().any(|request| request.path.ends_with(login)));
        assert!(!sync.log().contains(SECRET) && !sync.log().contains(TOKEN_PREFIX));
        let answered = [("operation", "get_vm"), ("code", "404")];
        assert!(sync.metric("cadastre_azure_requests_total", &answered).await > 0.0);
    }
    assert!(azure.lab.cluster.writes().is_empty());
}

#[tokio::test]
async fn a_configuration_that_cannot_work_is_refused_at_start() {
    let arm = Arm::start();
    for (keys, cause) in [
        (json!({"resourceGroup": ""}), "resourceGroup is not set"),
        (
            json!({"aadClientSecret": "", "aadClientCertPath": arm.authority_file()}),
            "cannot use the certificate",
        ),
    ] {
        let error = arm
            .point_with(Program::binary("node-sync"), keys)
            .arg("--http-listen=127.0.0.1:0")
            .run()
            .await
            .failure();
        assert!(error.contains(cause), "{error}");
    }
}
