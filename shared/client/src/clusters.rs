//! Calls about the clusters that share an allocator.

use cadastre_api::{required, v1};

use crate::{
    Client, Error,
    connection::{Doubt, Stub},
};

/// As `rpc!`, for the other service.
macro_rules! cluster_rpc {
    ($client:expr, $doubt:ident, $method:ident, $request:expr) => {{
        let request = $request;
        let send = |mut stub: Stub| {
            let request = request.clone();
            async move { stub.clusters.$method(request).await }
        };
        $client.call(Doubt::$doubt, send).await
    }};
}

impl Client {
    /// Has a certificate signed for all the services of a cluster that works in `spaces`.
    pub async fn add_cluster(
        &self,
        name: &str,
        spaces: &[String],
        signing_request: &str,
    ) -> Result<v1::AddClusterResponse, Error> {
        let (name, spaces, signing_request) = (name.into(), spaces.into(), signing_request.into());
        cluster_rpc!(
            self,
            Report,
            add_cluster,
            v1::AddClusterRequest { name, spaces, signing_request }
        )
    }

    /// Has a new certificate signed for the cluster that calls: for one `service`, or if that is
    /// empty for the same as the caller's.
    pub async fn renew_certificate(
        &self,
        service: &str,
        signing_request: &str,
    ) -> Result<v1::IssuedCertificate, Error> {
        let (service, signing_request) = (service.into(), signing_request.into());
        let request = v1::RenewCertificateRequest { service, signing_request };
        let reply = cluster_rpc!(self, Retry, renew_certificate, request)?;
        Ok(required(reply.issued, "a certificate")?)
    }

    /// The clusters that are added, retired, pinned or delegated to.
    pub async fn clusters(&self) -> Result<Vec<v1::ClusterStatus>, Error> {
        let (mut clusters, mut token) = (Vec::new(), String::new());
        loop {
            let page = Some(v1::Page { token, ..Default::default() });
            let reply = cluster_rpc!(self, Retry, list_clusters, v1::ListClustersRequest { page })?;
            clusters.extend(reply.clusters);
            token = reply.next_page_token;
            if token.is_empty() {
                return Ok(clusters);
            }
        }
    }

    /// Frees all that a cluster has and refuses its certificates, or with `dry_run` says what that is.
    pub async fn retire_cluster(
        &self,
        name: &str,
        dry_run: bool,
    ) -> Result<v1::RetireClusterResponse, Error> {
        let request = v1::RetireClusterRequest { name: name.into(), dry_run };
        cluster_rpc!(self, Report, retire_cluster, request)
    }
}
