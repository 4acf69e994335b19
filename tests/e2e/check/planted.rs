//! Every kind of finding, planted in a real API server, and found in it and in its dumps.

use cadastre_tests::{node, node_with_cidrs};

use super::*;

const FOUND: &[&str] = &[
    "PodCIDRDuplicate twin-1 twin-2",
    "PodCIDROverlap wide inner",
    "PodCIDRMissing waiting",
    "PodCIDRFamilyMissing single",
    "PodCIDROutOfRange far",
    "PodCIDRInServiceRange squatter late",
    "PodIPDuplicate first second",
    "PodIPOutsideNode astray good",
    "ClusterIPDuplicate restored web",
    "ClusterIPOutOfRange outside",
    "IPAddressMissing bare",
    "IPAddressWrong 10.96.0.77 web",
    "IPAddressOrphaned 10.96.0.88",
    "LoadBalancerIPDuplicate lb-1 lb-2",
    "IPAMAllocationOverlap metallb metallb",
    "NetworkOverlap late",
    "NetworkOverlap waiting",
    "NetworkOverlap kubernetes",
    "AddressNotCanonical padded",
    "AddressInvalid garbled",
    "PodRangeLow",
    "ServiceRangeLow kubernetes late tiny",
];

const VPN: &str = "--network=vpn=10.96.0.128/25";
const KINDS: &str =
    "configmaps,nodes,pods,services,ipaddresses,servicecidrs,ipamallocations,leases";

async fn plant_nodes_and_pods(cluster: &Cluster) {
    let nodes = [
        ("good", "10.244.0.0/24"),
        ("twin-1", "10.244.1.0/24"),
        ("twin-2", "10.244.1.0/24"),
        ("wide", "10.244.2.0/23"),
        ("inner", "10.244.3.0/24"),
        ("padded", "10.244.004.0/24"),
        ("filler", "10.244.5.0/24"),
        ("squatter", "10.244.7.0/24"),
        ("far", "10.250.0.0/24"),
    ];
    for (at, (name, cidr)) in nodes.into_iter().enumerate() {
        cluster.create(&node_with_cidrs(name, &[cidr, &format!("fd00:244:0:1{at}::/64")])).await;
    }
    cluster.create_all([node("waiting"), node_with_cidrs("single", &["10.244.6.0/24"])]).await;
    // A dump asks for each Pod's log, so the Node with an address has no Pod: nothing is dialled.
    let address = json!({"addresses": [{"type": "InternalIP", "address": "10.244.5.9"}]});
    set_status(cluster, "node", "waiting", address).await;

    for (name, phase, ip) in [
        ("first", "Running", "10.244.0.5"),
        ("second", "Running", "10.244.0.5"),
        ("astray", "Running", "10.244.5.5"),
        ("done", "Succeeded", "10.244.0.5"),
    ] {
        let spec = json!({"nodeName": "good", "containers": [{"name": "c", "image": "none"}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        cluster.apply_json(pod).await;
        set_status(cluster, "pod", name, json!({"phase": phase, "podIP": ip})).await;
    }
}

async fn plant_services(cluster: &Cluster) {
    for (name, kind, ip) in [
        ("web", "ClusterIP", "10.96.0.10"),
        ("bare", "ClusterIP", "10.96.0.11"),
        ("outside", "ClusterIP", "10.96.9.9"),
        ("lb-1", "LoadBalancer", "10.96.0.21"),
        ("lb-2", "LoadBalancer", "10.96.0.22"),
    ] {
        cluster.apply_json(service(name, json!({"type": kind, "clusterIP": ip}))).await;
    }
    for name in ["lb-1", "lb-2"] {
        let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
        set_status(cluster, "service", name, status).await;
    }
    // The API server would refuse these, but a restore of etcd does not ask it.
    for (name, ip) in [("restored", "10.96.0.10"), ("garbled", "10.96.0.\x1b[2J")] {
        let mut stored = service(name, json!({"clusterIP": ip, "clusterIPs": [ip]}));
        stored["metadata"]["uid"] = name.into();
        let put = Program::tool("etcdctl").flag("--endpoints", cluster.etcd_url()).arg("put");
        let key = format!("/registry/services/specs/default/{name}");
        put.args([key, stored.to_string()]).run().await.success();
    }
    for (ip, resource, name) in [
        ("10.96.0.1", "services", "kubernetes"),
        ("10.96.0.10", "services", "web"),
        ("10.96.0.21", "services", "lb-1"),
        ("10.96.0.22", "services", "lb-2"),
        ("10.96.0.77", "services", "web"),
        ("10.96.0.88", "services", "gone"),
        ("fd00:97::1", "gateways", "a"),
        ("fd00:97::2", "gateways", "b"),
        ("fd00:97::3", "gateways", "c"),
    ] {
        let manager = if resource == "services" { "ipallocator.k8s.io" } else { "example.com" };
        let record = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IPAddress",
            "metadata": {"name": ip, "labels": {"ipaddress.kubernetes.io/managed-by": manager}},
            "spec": {"parentRef": {"resource": resource, "namespace": "default", "name": name}},
        });
        cluster.apply_json(record).await;
    }
}

/// Findings without what differs by nature between a cluster and a file.
fn comparable(report: &Value) -> Vec<Value> {
    let strip = |finding: &Value| {
        let mut finding = finding.clone();
        (finding["cluster"], finding["confirmed"]) = (Value::Null, Value::Null);
        finding
    };
    entries(&report["findings"]).map(strip).collect()
}

#[tokio::test]
async fn every_fault_is_found_in_the_cluster_and_in_its_dumps() {
    let cluster = Cluster::builder().without_builtin_ip_repair().start().await;
    cluster.install_crds().await;
    cluster.apply(include_str!("planted.yaml")).await;
    tokio::join!(plant_nodes_and_pods(&cluster), plant_services(&cluster));
    let live_check = || check(&cluster).args([VPN, "--confirm-after=100ms"]);

    let live = report(live_check(), 1).await;
    assert_eq!(briefly(&live), set(FOUND));
    assert_eq!(live["notChecked"], json!([]));
    assert!(entries(&live["findings"]).all(|finding| finding["confirmed"] == true));
    assert_eq!(cluster.writes(), []);

    let text = live_check().run().await.stdout;
    for expected in
        ["ERROR PodCIDRDuplicate", "Harm:", "Fix:", "no room for another Node", r"\u{1b}"]
    {
        assert!(text.contains(expected) && !text.contains('\x1b'), "{expected} in {text}");
    }
    let fewer = report(live_check().arg("--ignore=networkoverlap,PodRangeLow"), 1).await;
    assert_eq!(briefly(&fewer).len(), FOUND.len() - 4);

    for format in ["json", "yaml"] {
        let dump =
            cluster.kubectl(&["get", KINDS, "--all-namespaces", "-o", format]).await.success();
        let found = report(plugin().args(["check", VPN, "-f", "-"]).stdin(dump), 1).await;
        assert_eq!(comparable(&found), comparable(&live), "{format}");
        assert_eq!(found["clusters"][0]["rollback"], live["clusters"][0]["rollback"]);
        cluster_info_dumps_show_what_they_hold(&cluster, format, &live).await;
    }

    let map = plugin().arg("map").flag("--kubeconfig", cluster.kubeconfig()).run().await.success();
    for expected in ["10.244.0.0/21  cluster-cidr", "Node twin-2  ! conflict", "datacenter oslo"] {
        assert!(map.contains(expected), "{expected} in {map}");
    }

    // The verdict on going back is what the real allocator does.
    assert_eq!(live["clusters"][0]["rollback"]["verdict"], "unsafe");
    let flags = ["--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/21,fd00:244::/56"];
    let theirs = cluster.controller_manager(&["node-ipam-controller"], &flags);
    assert!(!theirs.exited().await.success());
    assert!(theirs.log().contains("10.250.0.0/24"), "{}", theirs.log());
}

/// Such a dump has only Nodes, Pods and Services. With a second file for the rest, it shows all.
async fn cluster_info_dumps_show_what_they_hold(cluster: &Cluster, format: &str, live: &Value) {
    let dump = ["cluster-info", "dump", "--all-namespaces", "-o", format];
    let (stream, folder, rest) = ["stream", "folder", "rest"]
        .map(|name| cluster.dir().join(format!("{name}-{format}")))
        .into();
    let text = cluster.kubectl(&dump).await.success();
    assert!(text.contains("==== START logs"));
    std::fs::write(&stream, text).unwrap();
    let to_folder = cluster.kubectl_program().args(dump).flag("--output-directory", &folder);
    to_folder.run().await.success();
    let others = ["get", "configmaps,ipaddresses,servicecidrs,ipamallocations", "-Ao", format];
    std::fs::write(&rest, cluster.kubectl(&others).await.success()).unwrap();

    for path in [stream, folder] {
        let of_dump = || plugin().args(["check", "-f"]).arg(&path);
        let alone = report(of_dump(), 1).await;
        let expected = [
            "PodCIDRDuplicate twin-1 twin-2",
            "PodCIDROverlap wide inner",
            "PodCIDRMissing waiting",
            "PodIPDuplicate first second",
            "PodIPOutsideNode astray good",
            "ClusterIPDuplicate restored web",
            "LoadBalancerIPDuplicate lb-1 lb-2",
            "NetworkOverlap filler waiting",
            "AddressNotCanonical padded",
            "AddressInvalid garbled",
        ];
        assert_eq!(briefly(&alone), set(&expected), "{}", path.display());
        assert!(unread(&alone).contains("ipaddresses.networking.k8s.io"));
        let whole = report(of_dump().args([VPN, "-f"]).arg(&rest), 1).await;
        assert_eq!(comparable(&whole), comparable(live), "{}", path.display());
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_status_two_with_the_cause() {
    for (args, input, cause) in [
        (&["-f", "-"][..], "", "holds no Node"),
        (&["-f", "-"], "NAME  STATUS\nnode-1  Ready\n", "-o json"),
        (&["-f", "-"], "{\"kind\": \"List\", \"items\": [", "EOF"),
        (&["-f", "/no/such/file"], "", "/no/such/file"),
        (&["-f", "-", "--cluster-cidr=10.244.0.1/16"], "", "write 10.244.0.0/16"),
        (&["--context=none"], "", "cannot find the cluster"),
    ] {
        let output = plugin().arg("check").args(args).stdin(input).run().await;
        assert_eq!((output.code, &*output.stdout), (Some(2), ""), "{args:?}");
        assert!(output.stderr.contains(cause), "{}", output.stderr);
    }
}
