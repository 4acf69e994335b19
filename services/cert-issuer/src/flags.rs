//! cert-issuer's flags.

use std::{path::PathBuf, time::Duration};

use cadastre_certificates::Subject;
use cadastre_client::Replicas;
use cadastre_runtime::flags;

/// Makes the certificates of Cadastre's mutual TLS when they are missing, and renews them.
#[derive(clap::Parser)]
pub struct Flags {
    /// The cluster [default: that of $KUBECONFIG or ~/.kube/config, else the one it runs in]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The namespace of the Secrets
    #[arg(long, value_name = "NAME", default_value = "cadastre-system")]
    pub namespace: String,

    /// The Secret of the certificate authority
    #[arg(long, value_name = "NAME", default_value = "cadastre-ca")]
    pub ca_secret: String,

    /// The Secret of the allocator's certificate
    #[arg(long, value_name = "NAME", default_value = "cadastre-allocator-tls")]
    allocator_secret: String,

    /// The Secret of the certificate that may administer the ledger
    #[arg(long, value_name = "NAME", default_value = "cadastre-admin-tls")]
    admin_secret: String,

    /// The Secret of the certificate that may read the ledger
    #[arg(long, value_name = "NAME", default_value = "cadastre-reader-tls")]
    reader_secret: String,

    /// The Secret of ip-history's certificate [default: none is made]
    #[arg(long, value_name = "NAME")]
    history_secret: Option<String>,

    /// A manager and the Secret of its certificate, as in kubernetes/node-ipam=node-ipam-tls; repeatable
    #[arg(long, value_name = "NAME=SECRET", value_delimiter = ',', value_parser = manager)]
    pub manager: Vec<(String, String)>,

    /// Have this allocator sign the managers' certificates, and make no authority and no others
    #[arg(long, value_name = "URL[,URL…]", value_parser = Replicas::parse)]
    pub hub: Option<Replicas>,

    /// With --hub, the Secret with the certificate from `kubectl cadastre clusters add`; it is only read
    #[arg(long, value_name = "NAME", default_value = "cadastre-cluster-bootstrap")]
    pub bootstrap_secret: String,

    /// With --hub, the Secret that keeps the renewals of that certificate
    #[arg(long, value_name = "NAME", default_value = "cadastre-cluster-tls")]
    pub cluster_secret: String,

    /// How long a certificate lasts; it is renewed when a third of that is left
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = flags::period)]
    pub lifetime: Duration,

    /// How often to look at the Secrets
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::period)]
    pub check_period: Duration,
}

fn manager(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .filter(|(name, secret)| !name.is_empty() && !secret.is_empty())
        .map(|(name, secret)| (name.into(), secret.into()))
        .ok_or_else(|| "write the manager's name, = and the Secret's name".into())
}

impl Flags {
    /// Each Secret but the authority's, with whom it certifies.
    pub fn wanted(&self) -> anyhow::Result<Vec<(&str, Subject)>> {
        let mut wanted = vec![
            (&*self.allocator_secret, Subject::allocator()),
            (&self.admin_secret, Subject::client("admin", "cadastre:admins")),
            (&self.reader_secret, Subject::client("reader", "cadastre:readers")),
        ];
        wanted.extend(self.history_secret.as_deref().map(|it| (it, Subject::history())));
        for (name, secret) in &self.manager {
            wanted.push((secret, Subject::client(name, "cadastre:managers")));
        }
        let mut names = std::collections::BTreeSet::from([&*self.ca_secret]);
        if self.hub.is_some() {
            names.extend([&*self.bootstrap_secret, &self.cluster_secret]);
        }
        for (secret, _) in &wanted {
            anyhow::ensure!(names.insert(secret), "two certificates share the Secret {secret}");
        }
        anyhow::ensure!(
            self.lifetime > 3 * self.check_period,
            "--lifetime must be more than three times --check-period"
        );
        Ok(wanted)
    }
}
