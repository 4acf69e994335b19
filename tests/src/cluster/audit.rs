//! What the programs under test wrote, from the API server's audit log.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use super::Cluster;
use super::credentials::User;
use crate::{Program, eventually};

/// How long [`Cluster::assert_at_rest`] watches.
const REST: Duration = Duration::from_secs(3);

/// A request to change something, whether or not it succeeded or made a difference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `nodes` or `services/status`.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the reply.
    pub code: u64,
}

pub(super) fn enable(apiserver: Program, dir: &Path) -> Program {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver", User::Lab.name(), User::ControllerManager.name()]},
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    });
    fs::write(dir.join("audit-policy.json"), policy.to_string()).expect("the audit policy");
    apiserver
        .flag("--audit-policy-file", dir.join("audit-policy.json"))
        .flag("--audit-log-path", dir.join("audit.log"))
}

impl Cluster {
    /// Every write by the programs under test so far, oldest first, but for those to Leases.
    pub fn writes(&self) -> Vec<Write> {
        let log = fs::read_to_string(self.dir().join("audit.log")).expect("an audit log");
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| parse(&serde_json::from_str(line).expect("an audit event")))
            .collect()
    }

    /// Asserts that the programs under test come to rest: that they go three seconds without a write.
    pub async fn assert_at_rest(&self) {
        self.assert_at_rest_for(REST).await;
    }

    /// [`Cluster::assert_at_rest`] for `period`, which should span the periodic passes in question.
    /// Writes still in flight get one period's grace.
    pub async fn assert_at_rest_for(&self, period: Duration) {
        let mut late = Vec::new();
        for _ in 0..2 {
            let before = self.writes().len();
            tokio::time::sleep(period).await;
            late = self.writes().split_off(before);
            if late.is_empty() {
                return;
            }
        }
        panic!("written at rest: {late:#?}");
    }

    /// Waits for a write that `wanted` accepts.
    pub async fn wait_for_write(&self, wanted: impl Fn(&Write) -> bool) {
        eventually("a write", async || {
            let writes = self.writes();
            ensure!(writes.iter().any(&wanted), "saw only {writes:?}");
            Ok(())
        })
        .await;
    }
}

fn parse(event: &Value) -> Write {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &event["objectRef"];
    let subresource =
        object["subresource"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
    Write {
        verb: text(&event["verb"]),
        resource: text(&object["resource"]) + &subresource,
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
