//! Proving an application's identity with its certificate.
//!
//! azure_identity's own certificate credential needs OpenSSL, so the assertion is signed here, in the
//! form that Microsoft documents under "certificate credentials".

use std::{fs, path::Path};

use anyhow::{Context, anyhow};
use aws_lc_rs::{
    digest,
    rand::SystemRandom,
    signature::{RSA_PSS_SHA256, RsaKeyPair},
};
use azure_core::{error::ErrorKind, http::ClientMethodOptions};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;

const LIFETIME_SECONDS: i64 = 600;

/// Its `Debug` form shows only the public half of the key.
#[derive(Debug)]
pub(crate) struct Signer {
    key: RsaKeyPair,
    header: String,
    client: String,
    audience: String,
}

impl Signer {
    pub fn load(path: &Path, password: &str, client: &str, audience: &str) -> anyhow::Result<Self> {
        let (key, chain) = key_and_chain(&fs::read(path)?, password)?;
        let key = match &key {
            PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
            other => RsaKeyPair::from_pkcs8(other.secret_der()),
        };
        let key = key.map_err(|_| anyhow!("its key must be RSA, of 2048 bits or more"))?;
        let leaf = chain.first().context("it holds a key but no certificate")?;
        let header = json!({
            "alg": "PS256",
            "typ": "JWT",
            "x5t#S256": BASE64_URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, leaf)),
            "x5c": chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect::<Vec<_>>(),
        });
        let header = BASE64_URL_SAFE_NO_PAD.encode(header.to_string());
        Ok(Self { key, header, client: client.into(), audience: audience.into() })
    }
}

fn key_and_chain(
    bytes: &[u8],
    password: &str,
) -> anyhow::Result<(PrivateKeyDer<'static>, Vec<CertificateDer<'static>>)> {
    if let Ok(key) = PrivateKeyDer::from_pem_slice(bytes) {
        return Ok((key, CertificateDer::pem_slice_iter(bytes).collect::<Result<_, _>>()?));
    }
    let store = p12_keystore::KeyStore::from_pkcs12(bytes, password).context(
        "it is neither PEM with an unencrypted key, nor PKCS#12 that aadClientCertPassword opens",
    )?;
    let (_, entry) = store.private_key_chain().context("it holds no private key")?;
    let chain = entry.chain().iter().map(|certificate| certificate.as_der().to_vec().into());
    Ok((PrivateKeyDer::Pkcs8(entry.key().to_vec().into()), chain.collect()))
}

#[async_trait::async_trait]
impl azure_identity::ClientAssertion for Signer {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({
            "aud": self.audience,
            "iss": self.client,
            "sub": self.client,
            "jti": azure_core::Uuid::new_v4().to_string(),
            "iat": now,
            "nbf": now,
            "exp": now + LIFETIME_SECONDS,
        });
        let text = format!("{}.{}", self.header, BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(&RSA_PSS_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature)
            .map_err(|_| azure_core::Error::with_message(ErrorKind::Credential, "cannot sign"))?;
        Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
