//! `clusters add`: has a certificate signed, and writes the values that go with it.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use cadastre_api::required;
use cadastre_certificates::{Credentials, SigningRequest};
use cadastre_client::Replicas;
use cadastre_ledger::Member;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{globals::Globals, output, views::moment};

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's name in the ledger
    name: String,

    /// A space that it may work in, such as its datacenter; repeatable, and its controllers use the first
    #[arg(long = "space", env = "CADASTRE_SPACE", value_name = "NAME", required = true)]
    #[arg(value_delimiter = ',')]
    spaces: Vec<String>,

    /// Where the cluster reaches this allocator [default: --allocator, else the chart's stable address]
    #[arg(long, env = "CADASTRE_HUB_ADDRESS", value_name = "HOST:PORT[,…]")]
    #[arg(value_parser = Replicas::parse)]
    hub_address: Option<Replicas>,

    /// The file to write [default: NAME-values.yaml]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,

    /// Overwrite the file if it exists
    #[arg(long)]
    replace: bool,
}

/// Clients with a certificate use TLS whatever the scheme, so the values should not suggest otherwise.
fn secure(url: &str) -> String {
    format!("https://{}", url.rsplit("://").next().unwrap_or(url).trim_end_matches('/'))
}

fn is_loopback(url: &str) -> bool {
    ["https://127.", "https://[::1]", "https://localhost:"].iter().any(|it| url.starts_with(it))
}

fn values(member: &Member, urls: &[String], credentials: &Credentials) -> String {
    let block = |pem: &str| String::from_iter(pem.trim().lines().map(|it| format!("\n      {it}")));
    let Credentials { ca, certificate, key } = credentials;
    let (ca, certificate, key) = (block(ca), block(certificate), block(key));
    // As JSON, so that a name such as `no` or `1e3` stays text.
    let (name, space) = (json!(member.name), json!(member.spaces.first()));
    let (own_space, urls) = (json!(member.own_space), json!(urls));
    format!(
        "\
# Helm values with which this cluster runs only controllers, against its hub. They hold a private key.
clusterName: {name}
space: {space}
allocator:
  enabled: false
  externalURLs: {urls}
nodeIpam:
  delegated: true
ipRepair:
  space: {own_space}
poolIpam:
  enabled: false
tls:
  mode: hub
  bootstrap:
    ca: |{ca}
    certificate: |{certificate}
    key: |{key}
"
    )
}

/// A file that only its owner can read, beside `path`.
fn draft(path: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new(".")))
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let name = &self.name;
        // The name is checked before a path is made of it.
        cadastre_certificates::Membership::new(name, &self.spaces, Default::default())?;
        let path = self.file.unwrap_or_else(|| format!("{name}-values.yaml").into());
        let (shown, cannot_write) = (path.display(), || format!("cannot write {}", path.display()));
        ensure!(!path.is_dir(), "{shown} is a folder; give --file the name of a file");
        ensure!(
            self.replace || path.symlink_metadata().is_err(),
            "{shown} exists; choose another --file, or overwrite it with --replace"
        );
        let mut file = draft(&path).with_context(cannot_write)?;
        let urls = match self.hub_address {
            Some(Replicas::Listed(urls)) => urls,
            _ => globals.connect.hub_urls().await?,
        };
        let urls = Vec::from_iter(urls.iter().map(|url| secure(url)));

        let (client, request) = (globals.connect.allocator().await?, SigningRequest::generate()?);
        let added = client.add_cluster(name, &self.spaces, &request.pem).await?;
        let member = Member::from(required(added.member, "the member")?);
        let credentials = request.answered(required(added.issued, "a certificate")?);
        let written = file.write_all(values(&member, &urls, &credentials).as_bytes());
        written.and_then(|()| file.as_file().sync_all()).with_context(cannot_write)?;
        let kept = if self.replace { file.persist(&path) } else { file.persist_noclobber(&path) };
        kept.map_err(|it| it.error).with_context(cannot_write)?;

        if let Some(url) = urls.iter().find(|url| is_loopback(url)) {
            output::note(format!(
                "warning: another machine cannot reach {url}; give --hub-address, or edit \
                 allocator.externalURLs in the file"
            ));
        }
        if added.again {
            output::note(format!(
                "note: {name} was added before, and its earlier certificates work until it is retired"
            ));
        }
        let pins = client.status().await.map(|status| status.clusters).unwrap_or_default();
        if let Some(pin) = pins.iter().find(|pin| pin.name == *name) {
            output::note(format!(
                "note: a cluster named {name} uses this allocator already, so the file works only \
                 where the UID of kube-system is {}",
                pin.uid
            ));
        }
        let outcome = json!({
            "name": name,
            "spaces": member.spaces,
            "ownSpace": member.own_space,
            "hub": urls,
            "file": shown.to_string(),
            "expires": moment(member.expires),
        });
        globals.output.print(&outcome, || {
            format!(
                "Cluster {name} is added in the space {}. {shown} holds its private key. In that cluster, run:\n\n  \
                 helm upgrade --install cadastre CHART --namespace cadastre-system --create-namespace --values {shown}\n\n\
                 Its Nodes get pod CIDRs once addresses are delegated to {name}/node-ipam.",
                member.spaces.join(", ")
            )
        })
    }
}
