//! Cadastre's own kinds.

use futures::future::join_all;

use super::Cluster;

impl Cluster {
    /// Installs all of Cadastre's CRDs. They are usable when this returns.
    pub async fn install_crds(&self) {
        let crds = cadastre_crds::all().into_iter().map(|crd| serde_json::json!(crd));
        join_all(crds.map(|crd| self.apply_json(crd))).await;
    }
}
