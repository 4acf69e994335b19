//! All that pool-ipam keeps of a Namespace or of a Kubermatic Cluster.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use cadastre_controller::Object;
use cadastre_crds::{CLUSTER_NAME_ANNOTATION, DATACENTER_LABEL, Labels};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use crate::flags::{Settings, Tenants};

/// The key of the IPAM controller's entry in a Cluster's `status.conditions`.
pub const CONDITION: &str = "IPAMControllerReconciledSuccessfully";

/// A Namespace or a Cluster.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Tenant {
    pub name: String,
    /// Empty for a Namespace that lacks the label.
    pub datacenter: String,
    /// Empty for a Cluster that has none yet.
    pub namespace: String,
    pub labels: Labels,
    /// Its annotation `cadastre.dev/cluster-name`.
    cluster_name: Option<String>,
    paused: bool,
    /// A Cluster's [`CONDITION`].
    pub condition: Option<Condition>,
}

impl Tenant {
    /// What its cluster's controllers have as `--cluster-name`, or why that is not known.
    pub fn cluster(&self) -> Result<&str, String> {
        let name = self.cluster_name.as_deref().map_or(self.name.as_str(), str::trim);
        cadastre_controller::check_name(name).map(|()| name).map_err(|advice| {
            format!("{name:?} is no name for a cluster; in the annotation {CLUSTER_NAME_ANNOTATION}, {advice}")
        })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub status: String,
    pub kubermatic_version: String,
}

/// How a namespace stands with its tenant.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Tenancy {
    Served(Arc<Tenant>),
    /// It is paused, being deleted, another worker's or unreadable, and keeps what it has.
    #[default]
    Skipped,
    /// The object exists, but is not this namespace's tenant.
    Lapsed,
    Gone,
}

impl Tenancy {
    pub fn of(settings: &Settings, namespace: &str, object: Option<&Object<Tenant>>) -> Self {
        let Some(Object { meta, body }) = object else { return Self::Gone };
        let Ok(tenant) = body else { return Self::Skipped };
        let worker = tenant.labels.get("worker-name").map_or("", String::as_str);
        let is_foreign = settings.tenants == Tenants::Kubermatic && worker != settings.worker_name;
        if meta.is_terminating() || tenant.paused || tenant.namespace.is_empty() || is_foreign {
            Self::Skipped
        } else if tenant.namespace != namespace || tenant.datacenter.is_empty() {
            Self::Lapsed
        } else {
            Self::Served(Arc::new(tenant.clone()))
        }
    }

    pub fn served(&self) -> Option<&Tenant> {
        match self {
            Self::Served(tenant) => Some(tenant),
            _ => None,
        }
    }
}

/// The tenants by namespace, and then by name.
#[derive(Default)]
pub struct TenantIndex(RwLock<HashMap<String, ByName>>);

type ByName = BTreeMap<String, Arc<Object<Tenant>>>;

impl TenantIndex {
    pub fn set(&self, old: Option<&Object<Tenant>>, new: Option<&Object<Tenant>>) {
        let mut index = self.0.write();
        for Tenant { name, namespace, .. } in old.into_iter().flat_map(|it| &it.body) {
            if index.get_mut(namespace).is_some_and(|it| it.remove(name).is_some() && it.is_empty())
            {
                index.remove(namespace);
            }
        }
        if let Some(object @ Object { body: Ok(Tenant { name, namespace, .. }), .. }) = new
            && !namespace.is_empty()
        {
            index.entry(namespace.clone()).or_default().insert(name.clone(), object.clone().into());
        }
    }

    /// Of two Clusters that name one namespace, the first counts.
    pub fn of(&self, namespace: &str) -> Option<Arc<Object<Tenant>>> {
        self.0.read().get(namespace)?.values().next().cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object<Tenant>>> {
        self.0.read().values().flat_map(BTreeMap::values).cloned().collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireMetadata {
    name: String,
    labels: Labels,
    annotations: WireAnnotations,
}

#[derive(Default, Deserialize)]
struct WireAnnotations {
    #[serde(rename = "cadastre.dev/cluster-name")]
    cluster_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    cloud: Option<WireCloud>,
    pause: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCloud {
    dc: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    namespace_name: String,
    /// A map on a Cluster, and a list on a Namespace.
    conditions: Value,
}

impl From<Wire> for Tenant {
    fn from(
        Wire { metadata: WireMetadata { name, labels, annotations }, spec, status }: Wire,
    ) -> Self {
        let (datacenter, namespace) = match spec.cloud {
            Some(cloud) => (cloud.dc, status.namespace_name),
            None => (labels.get(DATACENTER_LABEL).cloned().unwrap_or_default(), name.clone()),
        };
        let condition = Condition::deserialize(&status.conditions[CONDITION]).ok();
        let WireAnnotations { cluster_name } = annotations;
        Self { name, datacenter, namespace, labels, cluster_name, paused: spec.pause, condition }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flags::tests::resolve;

    #[test]
    fn a_cluster_is_skipped_for_kubermatics_reasons() {
        let (settings, _) = resolve("--tenants=kubermatic").unwrap();
        for (part, field, value, expected) in [
            ("spec", "pause", json!(false), "Served"),
            ("spec", "pause", json!(true), "Skipped"),
            ("spec", "pause", json!("perhaps"), "Skipped"),
            ("status", "namespaceName", json!(""), "Skipped"),
            ("status", "namespaceName", json!("elsewhere"), "Lapsed"),
            ("metadata", "labels", json!({"worker-name": "alice"}), "Skipped"),
            ("metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z"), "Skipped"),
        ] {
            let mut cluster = json!({
                "metadata": {"name": "a"}, "spec": {"cloud": {"dc": "x"}}, "status": {"namespaceName": "cluster-a"},
            });
            cluster[part][field] = value;
            let object = Object::decode(&cluster.to_string()).unwrap();
            let tenancy = format!("{:?}", Tenancy::of(&settings, "cluster-a", Some(&object)));
            assert!(tenancy.starts_with(expected), "{cluster}: {tenancy}");
        }
    }
}
