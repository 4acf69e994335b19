//! Objects for unit tests.

use serde_json::{Value, json};

use super::{Snapshot, files};

/// `name` may be `namespace/name`.
pub fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let (namespace, short) = name.split_once('/').unwrap_or(("", name));
    let metadata = json!({"namespace": namespace, "name": short, "uid": format!("uid-{short}")});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// `object` with `value` at a path such as `status phase`.
pub fn with(mut object: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split(' ').fold(&mut object, |at, step| &mut at[step]) = value.into();
    object
}

pub fn node(name: &str, cidrs: &[&str]) -> Value {
    object("v1", "Node", name, json!({"podCIDRs": cidrs}))
}

pub fn pod(name: &str, node: &str, ip: &str) -> Value {
    let pod = object("v1", "Pod", name, json!({"nodeName": node}));
    with(pod, "status", json!({"phase": "Running", "podIPs": [{"ip": ip}]}))
}

pub fn service(name: &str, ip: &str) -> Value {
    object("v1", "Service", name, json!({"clusterIPs": [ip]}))
}

pub fn service_cidr(name: &str, cidr: &str) -> Value {
    object("networking.k8s.io/v1", "ServiceCIDR", name, json!({"cidrs": [cidr]}))
}

pub fn node_pool(name: &str, cidr: &str) -> Value {
    let spec = json!({"ipv4": {"cidrs": [cidr], "maskSize": 24}});
    object("cadastre.dev/v1", "NodeCIDRPool", name, spec)
}

pub fn kubeadm(configuration: &str) -> Value {
    let map = object("v1", "ConfigMap", "kube-system/kubeadm-config", Value::Null);
    with(map, "data ClusterConfiguration", configuration)
}

pub fn read(text: impl AsRef<[u8]>) -> anyhow::Result<Snapshot> {
    let mut snapshot = Snapshot::of_files();
    files::stream(text.as_ref(), &mut snapshot)?;
    snapshot.settle()?;
    Ok(snapshot)
}

pub fn snapshot(objects: &[Value]) -> Snapshot {
    read(json!({"kind": "List", "items": objects}).to_string()).unwrap()
}
