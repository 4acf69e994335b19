//! Nodes of the size and shape that a kubelet reports.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};

/// Room for 32,768 Nodes.
pub const CLUSTER_CIDR: &str = "--cluster-cidr=10.128.0.0/9,fd00:244::/49";

pub fn conditions() -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let condition = |(kind, status, reason)| {
        json!({"type": kind, "status": status, "reason": reason, "message": format!("kubelet reports {reason}"),
               "lastHeartbeatTime": now, "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    let all = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    ];
    all.map(condition).into()
}

/// `node-<at>`, of about 6 kB, waiting for its pod CIDRs.
pub fn kubelet_node(at: usize) -> Node {
    let (name, id) = (format!("node-{at}"), format!("{:032x}", rand::random::<u128>()));
    let resources = json!({"cpu": "8", "memory": "32863720Ki", "pods": "110", "ephemeral-storage": "129886128Ki"});
    let image = |n| {
        let name = format!("registry.example/team/service-{n}");
        json!({"names": [format!("{name}@sha256:{id}{id}"), format!("{name}:v1.{n}.0")], "sizeBytes": 81_234_567})
    };
    let node = json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "large", "topology.kubernetes.io/zone": "zone-1",
        }},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": conditions(),
            "addresses": [
                {"type": "InternalIP", "address": Ipv4Addr::from(0xc0a8_0002 + at as u32).to_string()},
                {"type": "InternalIP", "address": format!("fd00:168::{:x}", at + 2)},
                {"type": "Hostname", "address": name},
            ],
            "nodeInfo": {
                "machineID": id, "systemUUID": id, "bootID": id, "kernelVersion": "6.8.0", "osImage": "Linux",
                "containerRuntimeVersion": "containerd://2.0.0", "kubeletVersion": "v1.34.3",
                "kubeProxyVersion": "", "operatingSystem": "linux", "architecture": "amd64",
            },
            "images": (0..23).map(image).collect::<Vec<_>>(),
        },
    });
    serde_json::from_value(node).expect("a Node")
}
