//! `kubectl cadastre check` on the dump of a cluster of the largest size that Kubernetes supports.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use cadastre_tests::binary;
use serde_json::{Value, json};

use crate::frame::{Bench, megabytes, ratio, row, time};
use crate::nodes::kubelet_node;

const NODES: usize = 5_000;
const SERVICES_A_NODE: usize = 2;
const PODS_A_NODE: usize = 30;

pub async fn run(bench: &Bench) {
    let dir = tempfile::tempdir().expect("a scratch folder");
    for nodes in [bench.size(NODES / 10), bench.size(NODES)] {
        let (services, pods) = (nodes * SERVICES_A_NODE, nodes * PODS_A_NODE);
        for format in ["JSON", "YAML"] {
            let dump = dir.path().join("dump");
            let size = write_dump(&dump, format, nodes).expect("room for the dump") as f64;
            let [[seconds, peak]] = bench.alternate([()], async |()| measure(&dump, pods)).await;
            let (file, memory) = (megabytes(size), megabytes(peak));
            row(
                format!("{nodes} Nodes, {services} Services and {pods} Pods: {file} of {format}"),
                format!("{}, peak {memory} ({} the file)", time(seconds), ratio(peak, size)),
            );
        }
    }
}

/// Seconds and bytes. The dump has one fault, in its last Pod, which the check must find.
fn measure(dump: &Path, pods: usize) -> [f64; 2] {
    let output = Command::new("/usr/bin/time")
        .args(["--quiet", "--format=%e %M"])
        .arg(binary("kubectl-cadastre"))
        .args(["check", "--cluster-cidr=10.128.0.0/10", "--output=json", "--filename"])
        .arg(dump)
        .env_clear()
        .output()
        .expect("GNU time, which `make tools` installs");
    let figures = String::from_utf8_lossy(&output.stderr);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&figures);
    assert_eq!(report["clusters"][0]["read"]["pods"], pods);
    let findings = &report["findings"];
    assert!(findings[0]["reason"] == "PodIPDuplicate" && findings[1].is_null(), "{findings}");
    let figures: Vec<f64> = figures.split_whitespace().filter_map(|it| it.parse().ok()).collect();
    [figures[0], figures[1] * 1024.0]
}

/// Writes one List, laid out as kubectl does it, and gives its size.
fn write_dump(path: &Path, format: &str, nodes: usize) -> Result<u64> {
    let (head, between, tail) = match format {
        "JSON" => (
            "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n",
            ",\n",
            "\n    ],\n    \"kind\": \"List\"\n}\n",
        ),
        _ => ("apiVersion: v1\nitems:\n", "", "kind: List\n"),
    };
    let text = |object: Value| match format {
        "JSON" => {
            let pretty = format!("{object:#}");
            let indent = |line: &str| 8 + 2 * (line.len() - line.trim_start().len());
            let lines = pretty.lines().map(|line| " ".repeat(indent(line)) + line.trim_start());
            lines.collect::<Vec<_>>().join("\n")
        }
        _ => serde_saphyr::to_string(&[object]).expect("plain data"),
    };
    let fill = |template: &str, at: usize, node: usize, ip: Ipv4Addr| {
        let text = template.replace("NUMBER", &format!("{at:012}"));
        text.replace("NODE", &format!("node-{node}")).replace("ADDRESS", &ip.to_string())
    };
    let block = |node: usize| 0x0a80_0000 + 256 * node as u32;

    let mut file = BufWriter::new(File::create(path)?);
    let range = object(
        "networking.k8s.io/v1",
        "ServiceCIDR",
        "kubernetes",
        json!({"cidrs": ["10.96.0.0/16"]}),
    );
    write!(file, "{head}{}", text(range))?;
    for at in 0..nodes {
        let mut node = json!(kubelet_node(at));
        node["spec"] = json!({"podCIDRs": [format!("{}/24", Ipv4Addr::from(block(at)))]});
        write!(file, "{between}{}", text(node))?;
    }
    for template in service_and_ip_address().map(text) {
        for at in 0..nodes * SERVICES_A_NODE {
            write!(file, "{between}{}", fill(&template, at, 0, (0x0a60_0001 + at as u32).into()))?;
        }
    }
    let (template, pods) = (text(pod()), nodes * PODS_A_NODE);
    for at in 0..pods {
        let (node, host) = (at / PODS_A_NODE, at.min(pods - 2) % PODS_A_NODE);
        let ip = (block(node) + 2 + host as u32).into();
        write!(file, "{between}{}", fill(&template, at, node, ip))?;
    }
    file.write_all(tail.as_bytes())?;
    file.into_inner()?.metadata().map(|file| file.len())
}

const TIME: &str = "2026-01-01T00:00:00Z";

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let uid = "7c9e6679-7425-40de-944b-NUMBER";
    let metadata =
        json!({"name": name, "uid": uid, "resourceVersion": "123456", "creationTimestamp": TIME});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn service_and_ip_address() -> [Value; 2] {
    let spec = json!({
        "type": "ClusterIP", "clusterIP": "ADDRESS", "clusterIPs": ["ADDRESS"], "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack", "sessionAffinity": "None", "selector": {"app": "web-NUMBER"},
        "ports": [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": 8080}],
    });
    let mut service = object("v1", "Service", "web-NUMBER", spec);
    service["metadata"]["namespace"] = "shop".into();
    let parent =
        json!({"group": "", "resource": "services", "namespace": "shop", "name": "web-NUMBER"});
    let mut record =
        object("networking.k8s.io/v1", "IPAddress", "ADDRESS", json!({"parentRef": parent}));
    record["metadata"]["labels"] =
        json!({"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"});
    [service, record]
}

/// A Deployment's Pod with one container, as the API server and the kubelet fill it in.
fn pod() -> Value {
    let image = "registry.example/team/web:v1.2.3";
    let mount = json!({"name": "kube-api-access", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"});
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let condition = |kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let spec = json!({
        "nodeName": "NODE", "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "priority": 0,
        "schedulerName": "default-scheduler", "serviceAccountName": "default", "securityContext": {},
        "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)),
        "containers": [{
            "name": "web", "image": image, "imagePullPolicy": "IfNotPresent", "args": ["--listen=:8080"],
            "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "terminationMessagePath": "/dev/termination-log", "volumeMounts": [mount],
        }],
        "volumes": [{"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        ]}}],
    });
    let mut pod = object("v1", "Pod", "web-6d4b75cb6d-NUMBER", spec);
    pod["metadata"]["namespace"] = "shop".into();
    pod["metadata"]["labels"] = json!({"app": "web", "pod-template-hash": "6d4b75cb6d"});
    pod["status"] = json!({
        "phase": "Running", "podIP": "ADDRESS", "podIPs": [{"ip": "ADDRESS"}], "qosClass": "Burstable", "startTime": TIME,
        "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
        "containerStatuses": [{
            "name": "web", "image": image, "ready": true, "restartCount": 0, "volumeMounts": [mount],
            "containerID": format!("containerd://{}", "NUMBER".repeat(5)), "state": {"running": {"startedAt": TIME}},
        }],
    });
    pod
}
