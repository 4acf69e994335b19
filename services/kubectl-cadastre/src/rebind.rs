//! `rebind`: moves the pin between a cluster's name and its `kube-system` UID.

use anyhow::{Context, anyhow};
use cadastre_ledger::{Cluster, Name};
use cadastre_runtime::kubernetes::describe;
use clap::builder::NonEmptyStringValueParser;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use crate::globals::Globals;

#[derive(clap::Args)]
pub struct Args {
    /// The name that the cluster's controllers run with
    #[arg(long, env = "CADASTRE_CLUSTER_NAME", value_name = "NAME", default_value = "kubernetes")]
    cluster_name: Name,

    /// The UID of its kube-system namespace [default: read from the kubeconfig's cluster]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    uid: Option<String>,

    /// Remove the pin, for a cluster that is gone; its pools and claims stay
    #[arg(long, conflicts_with = "uid")]
    remove: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let uid = match self.uid {
            Some(uid) => uid,
            None if self.remove => String::new(),
            None => kube_system_uid(globals).await?,
        };
        let pin = Cluster { name: self.cluster_name, uid: uid.into() };
        let previous = globals.connect.allocator().await?.rebind(&pin).await?;
        let view = |it: &Cluster| json!({"name": it.name, "uid": it.uid});
        let outcome = json!({
            "cluster": (!self.remove).then(|| view(&pin)),
            "previous": previous.as_ref().map(view),
        });
        let Cluster { name, uid } = &pin;
        globals.output.print(&outcome, || match &previous {
            None if self.remove => format!("Cluster {name} had no pin."),
            Some(old) if self.remove => format!("Cluster {name} is unpinned from UID {}.", old.uid),
            Some(old) if *old == pin => format!("Cluster {name} was already pinned to UID {uid}."),
            Some(old) if old.uid == *uid => format!(
                "Cluster {} is now named {name}. If an IPAMPool delegates to it, give its tenant the annotation \
                 cadastre.dev/cluster-name={name}.", old.name),
            Some(old) => format!("Cluster {name} is now pinned to UID {uid}, not {}.", old.uid),
            None => format!("Cluster {name} is now pinned to UID {uid}."),
        })
    }
}

async fn kube_system_uid(globals: &Globals) -> anyhow::Result<String> {
    let namespaces = kube::Api::<Namespace>::all(globals.connect.kubernetes().await?);
    let namespace = (namespaces.get("kube-system").await)
        .map_err(|error| anyhow!("cannot read the namespace kube-system: {}", describe(&error)))?;
    namespace.metadata.uid.context("the namespace kube-system has no UID")
}
