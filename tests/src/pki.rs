//! Certificates for mutual TLS with the allocator.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use tempfile::TempDir;

use crate::scratch_dir;

/// A certificate authority, and the folders of credentials that it has issued.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

fn subject(name: &str, organisation: &str) -> CertificateParams {
    let mut params = CertificateParams::new([]).expect("no name to be malformed");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(DnType::OrganizationName, organisation);
    params
}

impl Authority {
    /// A new one, unrelated to any other.
    pub fn generate() -> Self {
        let mut params = subject(&format!("lab {}", rand::random::<u64>()), "lab");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key"));
        Self { issuer: issuer.expect("an authority"), dir: scratch_dir() }
    }

    /// A `--tls-dir` for the allocator.
    pub fn server(&self) -> PathBuf {
        self.server_named(cadastre_api::SERVER_NAME)
    }

    /// The same files, for any server with a DNS name.
    pub fn server_named(&self, name: &str) -> PathBuf {
        let mut params = subject("allocator", "lab");
        let name = name.try_into().expect("a DNS name");
        params.subject_alt_names.push(rcgen::SanType::DnsName(name));
        self.issue(&params)
    }

    /// [`Authority::server`], with the authority's key, so that the allocator can sign for clusters.
    pub fn signing_server(&self) -> PathBuf {
        let dir = self.server();
        fs::write(dir.join("ca.key"), self.issuer.key().serialize_pem()).expect("a PEM file");
        dir
    }

    /// A `--tls-dir` for a client in `group`, such as `cadastre:readers`.
    pub fn client(&self, name: &str, group: &str) -> PathBuf {
        self.issue(&subject(name, group))
    }

    /// [`Authority::client`], with a certificate that expires after `lifetime`.
    pub fn client_for(&self, name: &str, group: &str, lifetime: Duration) -> PathBuf {
        let mut params = subject(name, group);
        let now = UNIX_EPOCH.elapsed().expect("a time after 1970");
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + now + lifetime;
        self.issue(&params)
    }

    fn issue(&self, params: &CertificateParams) -> PathBuf {
        let dir = self.dir.path().join(format!("{:016x}", rand::random::<u64>()));
        let key = KeyPair::generate().expect("a key");
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate");
        fs::create_dir(&dir).expect("a folder");
        for (name, pem) in [
            ("ca.crt", self.issuer.pem()),
            ("tls.crt", certificate.pem()),
            ("tls.key", key.serialize_pem()),
        ] {
            fs::write(dir.join(name), pem).expect("a PEM file");
        }
        dir
    }
}

/// Overwrites the credentials in `dir` with those in `with`.
pub fn replace_credentials(dir: &Path, with: &Path) {
    for name in ["ca.crt", "tls.crt", "tls.key"] {
        fs::copy(with.join(name), dir.join(name)).expect("a PEM file");
    }
}
