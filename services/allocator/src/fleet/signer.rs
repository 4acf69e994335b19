//! Signing clusters' certificates. The key is read for each one, so it may come or change at any time.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, ensure};
use cadastre_api::{
    Refusal,
    v1::{IssuedCertificate, Reason},
};
use cadastre_certificates::{Authority, Membership};
use cadastre_ledger::Time;
use cadastre_server::tls::{Credentials, Loaded};

use super::scope::Scope;

const END: &str = "-----END CERTIFICATE-----";

pub struct Signer {
    authority: Authority,
    server: Loaded,
    lifetime: Duration,
}

fn cannot_sign(error: anyhow::Error) -> Refusal {
    Refusal::new(Reason::CannotSign, format!("the allocator cannot sign certificates: {error:#}"))
}

fn read(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn load(certificate: String, key: String) -> anyhow::Result<Authority> {
    Authority::load(&cadastre_certificates::Credentials { ca: String::new(), certificate, key })
}

fn authority(tls_dir: &Path, server: &Loaded, ca_dir: Option<&Path>) -> anyhow::Result<Authority> {
    let beside = tls_dir.join("ca.key");
    if beside.exists() {
        // While the authority is being changed, ca.crt has two.
        let (key, all) = (read(&beside)?, server.authorities());
        let mut each = all.split_inclusive(END).map(|it| format!("{}\n", it.trim()));
        return each.find_map(|it| load(it, key.clone()).ok()).with_context(|| {
            format!("{} is not the key of an authority in ca.crt", beside.display())
        });
    }
    let dir = ca_dir.context(
        "it has no authority's key. With the chart, set hub.enabled=true. Otherwise put ca.key beside \
         ca.crt in --tls-dir, or set --cluster-ca-dir to a folder with an authority's tls.crt and tls.key",
    )?;
    ensure!(
        dir.join("tls.key").exists(),
        "--cluster-ca-dir {} has no tls.key. With the chart, put an authority's tls.crt and tls.key in \
         the Secret that tls.secretNames.ca names",
        dir.display()
    );
    load(read(&dir.join("tls.crt"))?, read(&dir.join("tls.key"))?)
        .with_context(|| format!("cannot use --cluster-ca-dir {}", dir.display()))
}

impl Signer {
    pub fn load(
        tls: Option<&Credentials>,
        ca_dir: Option<&Path>,
        lifetime: Duration,
    ) -> Result<Self, Refusal> {
        let load = || {
            let tls = tls.context(
                "it runs without TLS. Start it with --tls-dir, and put the authority's ca.key beside \
                 ca.crt there; with the chart, set tls.mode=generated and hub.enabled=true",
            )?;
            let server = tls.current();
            Ok(Self { authority: authority(tls.dir(), &server, ca_dir)?, server, lifetime })
        };
        load().map_err(cannot_sign)
    }

    /// The certificate for the key in `request`, and the scope that it gives.
    pub fn sign(
        &self,
        request: &str,
        membership: Membership,
    ) -> Result<(IssuedCertificate, Scope), Refusal> {
        let now = jiff::Timestamp::now();
        let lifetime = self.lifetime.min(self.authority.remaining(now));
        let certificate = (self.authority.certify(request, &membership, now, lifetime))
            .map_err(|error| Refusal::new(Reason::Invalid, format!("{error:#}")))?;
        let trusted = self.server.verify(&certificate);
        trusted
            .context("its ca.crt does not trust what its authority signs")
            .map_err(cannot_sign)?;
        let issued = IssuedCertificate { certificate, authorities: self.server.authorities() };
        Ok((issued, Scope { membership, expires: Time::from(now) + lifetime }))
    }
}
