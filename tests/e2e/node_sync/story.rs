//! A Node's whole life, through node-sync, node-ipam and route-sync together.

use cadastre_tests::{
    Service,
    arm::{Fault, Vm},
    eventually_eq,
};
use jiff::Timestamp;
use serde_json::json;

use super::{Azure, BRISK, UNINITIALIZED};

const ROOM_FOR_ONE: &str = "--cluster-cidr=10.244.0.0/24";

impl Azure {
    async fn wait_for_routes(&self, expected: &[&str]) {
        let routes = async || {
            let routes = self.arm.next_hops().into_iter();
            routes.map(|(prefix, hop)| format!("{prefix} {hop}")).collect::<Vec<_>>()
        };
        eventually_eq("the route table", expected, routes).await;
    }
}

#[tokio::test]
async fn a_node_is_initialised_served_and_routed_and_all_of_it_goes_with_its_vm() {
    let azure = Azure::start().await;
    let cluster = &azure.lab.cluster;
    cluster.install_crds().await;
    let _sync = azure.node_sync(&BRISK).await;
    let _ipam = azure.lab.node_ipam(&[ROOM_FOR_ONE]).await;
    let routing = ["--provider=azure", ROOM_FOR_ONE, "--route-settle-time=0s"];
    let routes = Service::spawn(azure.arm.point(azure.program("route-sync").args(routing)));
    routes.ready().await;

    let vm = Vm::uniform("pool", 1, &["10.0.0.4"]);
    azure.join(&vm, vm.node()).await;
    let node = azure.wait_for_taint("pool000001", UNINITIALIZED, false).await;
    assert_eq!(node.spec.unwrap().provider_id, Some(vm.provider_id()));
    assert_eq!(cluster.wait_for_pod_cidrs("pool000001").await, ["10.244.0.0/24"]);
    azure.wait_for_routes(&["10.244.0.0/24 10.0.0.4"]).await;

    // The next Node's range is one that route-sync's flags do not name.
    let more = json!({
        "apiVersion": "cadastre.dev/v1", "kind": "NodeCIDRPool", "metadata": {"name": "more"},
        "spec": {"ipv4": {"cidrs": ["10.250.0.0/16"], "maskSize": 24}},
    });
    cluster.apply_json(more).await;
    let next = Vm::uniform("pool", 2, &["10.0.0.5"]);
    azure.join(&next, next.node()).await;
    azure.wait_for_routes(&["10.244.0.0/24 10.0.0.4", "10.250.0.0/24 10.0.0.5"]).await;
    let remaining = ["pool000002 10.0.0.5/32", "pool000002 10.250.0.0/24"];
    let leaving = ["pool000001 10.0.0.4/32", "pool000001 10.244.0.0/24"];
    azure.lab.wait_for_claims(&[leaving, remaining].concat()).await;

    let before = format!("{:.3}", Timestamp::now());
    azure.arm.delete_vm(&vm);
    azure.set_ready("pool000001", false).await;
    azure.wait_until_deleted("pool000001").await;
    azure.wait_for_routes(&["10.250.0.0/24 10.0.0.5"]).await;
    azure.lab.wait_for_claims(&remaining).await;
    for address in ["10.244.0.9", "10.0.0.4"] {
        let whois = ["whois", address, "--at", &before];
        azure.wait_for_answer(&whois, &["was held by Node pool000001"]).await;
    }

    // The pool goes with its last Node, before route-sync has had a chance to act.
    azure.arm.inject(Fault::error(403, "AuthorizationFailed").at("routeTables").always());
    cluster.delete_node("pool000002").await;
    cluster.kubectl(&["delete", "nodecidrpool", "more"]).await.success();
    let changes = async || routes.log().matches("the ranges to route have changed").count();
    eventually_eq("route-sync to see the pool go", 2, changes).await;
    azure.arm.heal();
    azure.wait_for_routes(&[]).await;
}
