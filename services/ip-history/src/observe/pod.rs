//! A Pod's addresses, its workload, and when it can have had them.

use std::time::Duration;

use cadastre_controller::Meta;
use cadastre_history::{Feed, Hold, Sighting, Use};
use cadastre_ledger::{Name, Time};
use jiff::Timestamp;
use serde::Deserialize;

use super::object::{Kind, addresses};

/// A CronJob's Jobs have been named for their scheduled minute since Kubernetes 1.21, in 2021.
const FIRST_CRON_MINUTE: i64 = 26_900_000;
/// The longest name of a network that is kept: a namespace, a slash and a name.
const NETWORK_BYTES: usize = 63 + 1 + 253;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    annotations: Annotations,
    owner_references: Vec<Owner>,
    deletion_grace_period_seconds: i64,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Labels {
    pod_template_hash: Option<Name>,
    rollouts_pod_template_hash: Option<Name>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "k8s.v1.cni.cncf.io/network-status")]
    network_status: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Owner {
    kind: Name,
    name: String,
    controller: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Name,
    host_network: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Name,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    conditions: Vec<Condition>,
    start_time: Option<Timestamp>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerState {
    terminated: Terminated,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    finished_at: Option<Timestamp>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: Name,
    status: Name,
    last_transition_time: Option<Timestamp>,
}

/// An entry of Multus's annotation.
#[derive(Deserialize)]
struct Attachment {
    name: Name,
    ips: Option<Vec<String>>,
    default: Option<bool>,
}

impl Pod {
    /// When a condition took this status, if it has it.
    fn since(&self, condition: &str, status: &str) -> Option<Timestamp> {
        let mut conditions = self.status.conditions.iter();
        conditions.find(|it| it.r#type == condition && it.status == status)?.last_transition_time
    }

    /// The owner of a ReplicaSet or Job is read from that one's name, which saves watching them all.
    fn workload(&self, created: Timestamp) -> Option<Name> {
        let Metadata { owner_references, labels, .. } = &self.metadata;
        let Owner { kind, name, .. } = owner_references.iter().find(|it| it.controller)?;
        let (stem, suffix) = name.rsplit_once('-').unwrap_or_default();
        let is_suffix = |hash: &Option<Name>| !stem.is_empty() && hash.as_deref() == Some(suffix);
        let minutes = FIRST_CRON_MINUTE..=created.as_second() / 60 + 24 * 60;
        let (kind, name) = match kind.as_str() {
            "ReplicaSet" if is_suffix(&labels.pod_template_hash) => ("Deployment", stem),
            "ReplicaSet" if is_suffix(&labels.rollouts_pod_template_hash) => ("Rollout", stem),
            "Job" if suffix.len() == 8 && suffix.parse().is_ok_and(|it| minutes.contains(&it)) => {
                ("CronJob", stem)
            }
            // A static Pod names its Node, which does not run it as a workload.
            "Node" => return None,
            kind => (kind, name.as_str()),
        };
        Some(format!("{kind}/{name}").into())
    }

    /// The addresses on other networks than the cluster's own.
    fn attached(&self, primary: &[Hold]) -> Vec<Hold> {
        let attachments: Vec<Attachment> =
            serde_json::from_str(&self.metadata.annotations.network_status).unwrap_or_default();
        let is_usable = |it: &&Attachment| {
            it.default != Some(true)
                && (1..=NETWORK_BYTES).contains(&it.name.len())
                && !it.name.contains(char::is_control)
        };
        let holds = attachments.iter().filter(is_usable).flat_map(|it| {
            addresses(it.ips.iter().flatten(), Use::Pod)
                .map(|hold| Hold { network: it.name.clone(), ..hold })
        });
        holds.filter(|hold| primary.iter().all(|it| it.block != hold.block)).collect()
    }
}

impl Kind for Pod {
    const FEED: Feed = Feed::Pods;
    const NAME: &str = "Pod";

    fn show(&self, meta: &Meta, sighting: &mut Sighting) {
        if self.spec.host_network || self.status.pod_ips.is_empty() {
            return;
        }
        sighting.holds.extend(addresses(self.status.pod_ips.iter().map(|it| &it.ip), Use::Pod));
        sighting.holds.extend(self.attached(&sighting.holds));
        sighting.holder.node = self.spec.node_name.clone();
        sighting.holder.workload = self.workload(meta.creation_timestamp).unwrap_or_default();

        // The status can show an address minutes after the sandbox got it, while images are pulled.
        let placed = self
            .since("PodScheduled", "True")
            .map(|it| it.min(self.status.start_time.unwrap_or(it)));
        sighting.not_before = placed.unwrap_or(meta.creation_timestamp).into();
        // The deletion's timestamp is the end of the grace period.
        let grace =
            Duration::from_secs(self.metadata.deletion_grace_period_seconds.max(0).unsigned_abs());
        let deleted = meta.deletion_timestamp.map(|it| Time::from(it) - grace);
        let sandbox_lost = self.since("PodReadyToStartContainers", "False").map(Time::from);
        sighting.leaving = deleted.into_iter().chain(sandbox_lost).min();
        if matches!(&*self.status.phase, "Succeeded" | "Failed") {
            let ends = self
                .status
                .container_statuses
                .iter()
                .filter_map(|it| it.state.terminated.finished_at);
            sighting.leaving = sighting.leaving.into_iter().chain(ends.max().map(Time::from)).min();
            sighting.former = std::mem::take(&mut sighting.holds);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{
        super::object::{example, holds},
        *,
    };

    fn running(metadata: Value) -> Value {
        json!({"metadata": metadata, "status": {"phase": "Running", "podIPs": [{"ip": "10.4.7.9"}, {"ip": "fd00::9"}]}})
    }

    fn at(time: &str) -> Time {
        format!("2026-03-01T{time}Z").parse::<Timestamp>().unwrap().into()
    }

    #[test]
    fn the_workload_is_read_from_the_controllers_name() {
        let hash = json!({"pod-template-hash": "5d9f"});
        for (kind, name, labels, expected) in [
            ("ReplicaSet", "web-cart-5d9f", hash.clone(), "Deployment/web-cart"),
            ("ReplicaSet", "cart-77aa", hash.clone(), "ReplicaSet/cart-77aa"),
            ("ReplicaSet", "cart-5d9f", json!({}), "ReplicaSet/cart-5d9f"),
            ("ReplicaSet", "5d9f", hash, "ReplicaSet/5d9f"),
            (
                "ReplicaSet",
                "cart-5d9f",
                json!({"rollouts-pod-template-hash": "5d9f"}),
                "Rollout/cart",
            ),
            ("Job", "backup-29538720", json!({}), "CronJob/backup"),
            ("Job", "backup-20260301", json!({}), "Job/backup-20260301"),
            ("Job", "backup-31122025", json!({}), "Job/backup-31122025"),
            ("StatefulSet", "db-1", json!({}), "StatefulSet/db-1"),
            ("DaemonSet", "agent", json!({}), "DaemonSet/agent"),
            ("VirtualMachineInstance", "vm", json!({}), "VirtualMachineInstance/vm"),
            ("Node", "worker-1", json!({}), ""),
        ] {
            let owners = json!([{"kind": "ConfigMap", "name": "x"}, {"kind": kind, "name": name, "controller": true}]);
            let pod = example::<Pod>(running(json!({"labels": labels, "ownerReferences": owners})));
            assert_eq!(pod.holder.workload, expected);
        }
    }

    #[test]
    fn a_pod_on_the_hosts_network_or_one_that_has_finished_holds_nothing() {
        for (part, field, value, count) in [
            ("spec", "hostNetwork", json!(true), 0),
            ("status", "phase", json!("Succeeded"), 0),
            ("status", "phase", json!("Failed"), 0),
            ("status", "phase", json!("Pending"), 2),
            ("status", "phase", json!("Unknown"), 2),
        ] {
            let mut pod = running(json!({}));
            pod[part][field] = value;
            assert_eq!(example::<Pod>(pod.clone()).holds.len(), count, "{pod}");
        }
    }

    #[test]
    fn secondary_networks_are_named_and_a_bad_annotation_costs_only_them() {
        let status = json!([
            {"name": "kindnet", "ips": ["10.4.7.200"], "default": true},
            {"name": "old-multus", "ips": ["10.4.7.9"]},
            {"name": "telco/sriov", "interface": "net1", "ips": ["192.0.2.5/24", "nonsense"]},
            {"name": "telco/layer2"},
            {"name": "a\u{0}b", "ips": ["192.0.2.6"]},
        ]);
        let primary = ["10.4.7.9 podIP", "fd00::9 podIP"];
        let with = |status: String| {
            holds(&example::<Pod>(running(
                json!({"annotations": {"k8s.v1.cni.cncf.io/network-status": status}}),
            )))
        };
        assert_eq!(
            with(status.to_string()),
            [&primary[..], &["192.0.2.5 podIP telco/sriov"]].concat()
        );
        assert_eq!(with("[{".into()), primary);
        let many = Vec::from_iter((0..1000).map(|it| format!("fd01::{it}")));
        assert_eq!(with(json!([{"name": "n", "ips": many}]).to_string()).len(), 256);
    }

    #[test]
    fn it_can_hold_from_its_scheduling_and_leaves_from_the_request_to_delete_it() {
        let mut pod = running(
            json!({"deletionTimestamp": "2026-03-01T03:00:30Z", "deletionGracePeriodSeconds": 30}),
        );
        assert_eq!(example::<Pod>(pod.clone()).not_before, at("00:00:00"));
        pod["status"]["conditions"] = json!([
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-03-01T02:00:00Z"},
            {"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": "2026-03-01T02:30:00Z"},
            {"type": "Ready", "status": "False", "lastTransitionTime": null},
        ]);
        let sighting = example::<Pod>(pod.clone());
        assert_eq!((sighting.not_before, sighting.leaving), (at("02:00:00"), Some(at("03:00:00"))));
        pod["status"]["conditions"][1]["status"] = "False".into();
        assert_eq!(example::<Pod>(pod).leaving, Some(at("02:30:00")));
    }
}
