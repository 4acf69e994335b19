//! Clusters that join a hub and leave it, over mutual TLS that only `clusters add` has set up.

mod commands;
mod history;
mod member;
mod renewal;
mod scope;
mod story;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use cadastre_certificates::{Authority, Credentials, Subject};
use cadastre_client::{Client, Config, Replicas, Tls, TlsPem};
use cadastre_tests::{Allocator, Output, eventually, scratch_dir};
use serde_json::{Value, json};
use tempfile::TempDir;

const SPACE: &str = "oslo";

/// An allocator with the certificates that cert-issuer makes, mounted as the chart of a hub does.
struct Hub {
    allocator: Allocator,
    authority: Authority,
    dir: TempDir,
}

fn write_credentials(dir: &Path, Credentials { ca, certificate, key }: &Credentials) -> PathBuf {
    fs::create_dir_all(dir).unwrap();
    for (name, pem) in [("ca.crt", ca), ("tls.crt", certificate), ("tls.key", key)] {
        fs::write(dir.join(name), pem).unwrap();
    }
    dir.into()
}

fn issue(authority: &Authority, subject: &Subject, dir: &Path) -> PathBuf {
    let issued = authority.issue(subject, jiff::Timestamp::now(), Duration::from_secs(3600));
    write_credentials(&dir.join(&subject.name), &issued.unwrap())
}

/// The certificate in a file that `clusters add` wrote.
fn bootstrap(values: &Path) -> Credentials {
    let values: Value = serde_saphyr::from_str(&fs::read_to_string(values).unwrap()).unwrap();
    let pem = |key| values["tls"]["bootstrap"][key].as_str().unwrap().to_owned();
    Credentials { ca: pem("ca"), certificate: pem("certificate"), key: pem("key") }
}

impl Hub {
    async fn start(flags: &[&str]) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let ca = Authority::replacement(&Credentials::default(), jiff::Timestamp::now());
        let (ca, dir) = (ca.unwrap().unwrap(), scratch_dir());
        let authority = Authority::load(&ca).unwrap();
        issue(&authority, &Subject::client("admin", "cadastre:admins"), dir.path());
        let tls = issue(&authority, &Subject::allocator(), dir.path());
        let ca = write_credentials(&dir.path().join("ca"), &ca);
        let own =
            [format!("--tls-dir={}", tls.display()), format!("--cluster-ca-dir={}", ca.display())];
        let allocator = Allocator::start_with(&[&[&*own[0], &own[1]], flags].concat()).await;
        Self { allocator, authority, dir }
    }

    /// Runs the plugin as an admin.
    async fn cli(&self, args: &[&str]) -> Output {
        let program = self.allocator.cli_program().flag("--tls-dir", self.dir.path().join("admin"));
        program.args(args).run().await
    }

    /// Adds a cluster, and gives its file of values.
    async fn add(&self, name: &str) -> PathBuf {
        let file = self.dir.path().join(format!("{name}-{:x}.yaml", rand::random::<u32>()));
        let args = ["clusters", "add", name, "--space", SPACE, "--file", file.to_str().unwrap()];
        self.cli(&args).await.success();
        file
    }

    /// Its entry in `clusters`, or null.
    async fn cluster(&self, name: &str) -> Value {
        let list = self.cli(&["clusters", "-o", "json"]).await.json();
        let mut items = list["items"].as_array().unwrap().iter();
        items.find(|it| it["name"] == name).cloned().unwrap_or_default()
    }

    /// Retires a cluster as soon as it has been silent for long enough.
    async fn retire(&self, name: &str) -> String {
        eventually("the cluster to count as gone", async || {
            let output = self.cli(&["clusters", "retire", name, "--yes"]).await;
            ensure!(output.code == Some(0), "{}", output.stderr);
            Ok(output.stdout)
        })
        .await
    }

    fn client(&self, Credentials { ca, certificate, key }: Credentials) -> Client {
        let pem = TlsPem { ca: ca.into(), certificate: certificate.into(), key: key.into() };
        let config = Config::new(Replicas::Listed(vec![self.allocator.address().to_string()]));
        Client::new(Config {
            tls: Some(Tls::Pem(pem)),
            patience: Duration::from_millis(300),
            ..config
        })
    }

    fn admin(&self) -> Client {
        let config = Config::new(Replicas::Listed(vec![self.allocator.address().to_string()]));
        Client::new(Config { tls: Some(Tls::Dir(self.dir.path().join("admin"))), ..config })
    }

    async fn lose_ledger(&self) {
        self.allocator.kill();
        fs::remove_dir_all(self.allocator.data_dir()).unwrap();
        self.allocator.restart();
        self.allocator.ready().await;
    }
}
