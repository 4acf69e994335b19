//! TLS to the database, with libpq's meanings. The files are read for each connection.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, bail, ensure};
use rustls::{
    ClientConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{url::Parameters, verifier::Verifier};

/// As `sslrootcert`, the authorities that the operating system trusts.
const SYSTEM: &str = "system";

pub struct Tls {
    /// How to connect, in the order to try.
    pub attempts: &'static [SslMode],
    authorities: Option<PathBuf>,
    checks_name: bool,
    /// A certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

fn certificates(path: &PathBuf) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!all.is_empty(), "{} has no certificate", path.display());
    Ok(all)
}

impl Tls {
    pub fn new(given: &Parameters) -> anyhow::Result<Self> {
        let is_public = given.get("sslrootcert") == Some(SYSTEM);
        let mode = given.get("sslmode").unwrap_or(if is_public { "verify-full" } else { "prefer" });
        let attempts: &[_] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Require, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        let checks_name = mode == "verify-full";
        // Anyone can get a certificate from a public authority, for a name of their own.
        ensure!(checks_name || !is_public, "sslrootcert=system needs sslmode=verify-full");
        if mode == "disable" {
            return Ok(Self { attempts, authorities: None, checks_name, identity: None });
        }
        let authorities = given.file("sslrootcert", ".postgresql/root.crt");
        ensure!(
            authorities.is_some() || !mode.starts_with("verify"),
            "sslmode={mode} needs sslrootcert: a file of authorities, or `system`"
        );
        let certificate = given.file("sslcert", ".postgresql/postgresql.crt");
        let key = given.file("sslkey", ".postgresql/postgresql.key");
        ensure!(certificate.is_none() || key.is_some(), "sslcert needs sslkey");
        Ok(Self { attempts, authorities, checks_name, identity: certificate.zip(key) })
    }

    pub fn connector(&self) -> anyhow::Result<MakeRustlsConnect> {
        let authorities = self.authorities.as_ref().map(|path| match path.as_os_str() == SYSTEM {
            true => Ok(rustls_native_certs::load_native_certs().certs),
            false => certificates(path),
        });
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            authorities: authorities.transpose()?,
            checks_name: self.checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("cannot read {}", key.display()))?;
                let config = builder.with_client_auth_cert(certificates(certificate)?, key);
                config.context("cannot use sslcert with sslkey")?
            }
        }))
    }
}
