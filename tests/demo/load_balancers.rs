//! lb-sync: Services become OVN load balancers, and a LoadBalancer gets an address.

use cadastre_tests::{Ovn, ovn, workspace};
use serde_json::json;

use crate::stage::Stage;

pub async fn play(stage: &mut Stage) {
    stage.chapter("Services become OVN load balancers");
    let ovn = Ovn::start().await;
    let address = format!("--ovn-nb-addr={}", ovn.address());
    stage.controller("lb-sync", &[&address, "--logical-switch=pods"]).await;
    let nbctl = format!("ovn-nbctl --db={}", ovn.address());
    let list =
        format!("{nbctl} --bare --columns=vips list Load_Balancer cadastre/default/shop/tcp");

    stage.say("A pool of addresses, and a LoadBalancer Service that gets one of each family.");
    let example = workspace().join("docs/examples/loadbalancerpool.yaml");
    stage.cluster.apply(&std::fs::read_to_string(example).expect("the example")).await;
    stage.show("kubectl get service shop", &["192.0.2.2,2001:db8:1::1"]).await;
    stage.show("kubectl cadastre whois 192.0.2.2 --space default", &["default/shop"]).await;

    stage.say("Two Pods become ready, and a real OVN gets them as backends.");
    let backends = "10.16.0.3:8443,10.16.0.4:8443";
    stage
        .cluster
        .create(&ovn::slice("shop", json!([{"port": 8443}]), &["10.16.0.3", "10.16.0.4"]))
        .await;
    stage.show(&format!("{list} | tr ' ' '\\n'"), &[&format!("192.0.2.2:443={backends}")]).await;
    assert_eq!(ovn.trace("tcp", "192.0.2.2:443").await.as_deref(), Some(backends));
    stage.say(&format!(
        "ovn-trace agrees: a connection to 192.0.2.2:443 goes to one of {backends}."
    ));

    stage.say("Somebody deletes the load balancer, and it is back.");
    stage.show(&format!("{nbctl} lb-del cadastre/default/shop/tcp"), &[]).await;
    stage.show(&format!("{list} | tr ' ' '\\n'"), &[backends]).await;

    stage.suggest("kubectl get loadbalancerpools");
    stage.suggest(&format!("kubectl delete service shop && {nbctl} lb-list"));
    stage.keep(ovn);
}
