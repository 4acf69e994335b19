//! What the subjects share to make changes and to check the outcome.

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::ensure;
use kube::{Api, Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub const CLUSTER_CIDR: &str = "--cluster-cidr=10.244.0.0/16,fd00:244::/56";
pub const NODES: &str = "/api/v1/nodes";
pub const SERVICES: &str = "/api/v1/services";

/// Creates an object, or deletes its namesake. Says whether it deleted.
pub async fn toggle<K>(api: Api<K>, object: Value) -> anyhow::Result<bool>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let object: K = serde_json::from_value(object).expect("a valid object");
    if api.create(&Default::default(), &object).await.is_ok() {
        return Ok(false);
    }
    api.delete(&object.name_any(), &Default::default()).await?;
    Ok(true)
}

/// Fails, naming the differences, unless `found` is what is `wanted` and that is something.
pub fn same(wanted: BTreeSet<String>, found: BTreeSet<String>) -> anyhow::Result<()> {
    let (missing, stale): (Vec<_>, Vec<_>) =
        (wanted.difference(&found).collect(), found.difference(&wanted).collect());
    ensure!(wanted == found && !wanted.is_empty(), "missing {missing:?}, stale {stale:?}");
    Ok(())
}
