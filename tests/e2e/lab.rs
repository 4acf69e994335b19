//! The lab itself: other tests are only as good as what it reports.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use cadastre_tests::{Cluster, Namespace, Program, node};

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: first}
";

#[tokio::test]
async fn a_control_plane_serves_audits_and_survives_a_restart() {
    let cluster = Cluster::start().await;
    cluster.apply(WIDGETS).await;
    cluster.create(&node("a")).await;
    let flags = ["--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16"];
    let peer = cluster.controller_manager(&["node-ipam-controller"], &flags);
    assert_eq!(cluster.wait_for_pod_cidrs("a").await, ["10.244.0.0/24"]);
    drop(peer);
    assert_eq!(cluster.writes(), []);

    let under_test = Program::tool("kubectl").env("KUBECACHEDIR", cluster.dir().join("cache"));
    under_test
        .flag("--kubeconfig", cluster.kubeconfig())
        .args(["label", "node/a", "k=v"])
        .run()
        .await
        .success();
    cluster
        .wait_for_write(|write| {
            (&*write.verb, &*write.resource, &*write.name) == ("patch", "nodes", "a")
        })
        .await;

    cluster.restart_apiserver().await;
    assert_eq!(
        cluster.kubectl(&["get", "widgets", "-o=name"]).await.success(),
        "widget.example.com/first\n"
    );
}

#[tokio::test]
async fn a_process_outlives_the_thread_that_started_it_but_not_its_handle() {
    let script = "echo started; exec sleep 600";
    let process =
        std::thread::spawn(move || Program::new("sh").args(["-c", script]).spawn()).join().unwrap();
    process.wait_for_log("started").await;
    assert_eq!(process.terminate().await.signal(), Some(15));

    process.restart();
    process.wait_for_log("started\nstarted").await;
    let entry = format!("/proc/{}", process.pid());
    assert!(Path::new(&entry).exists());
    drop(process);
    assert!(!Path::new(&entry).exists());
}

#[tokio::test]
async fn namespaces_reach_only_what_they_are_cabled_to() {
    let left = Namespace::new().await;
    let right = left.sibling().await;
    left.cable("eth0", &right, "eth0").await;
    left.ip("address add 2001:db8::1/64 dev eth0").await;
    assert!(!left.pings("2001:db8::2").await);
    right.ip("address add 2001:db8::2/64 dev eth0").await;
    left.wait_for_ping("2001:db8::2").await;
    assert_eq!(right.ip("-brief link").await.lines().count(), 2);
}
