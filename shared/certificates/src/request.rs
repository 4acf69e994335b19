//! Asking for a certificate without giving away its key.

use cadastre_api::v1::IssuedCertificate;
use rcgen::{CertificateParams, KeyPair};

use crate::Credentials;

/// A new private key, and the request to certify it.
pub struct SigningRequest {
    /// What to send: PKCS #10, as PEM.
    pub pem: String,
    key: KeyPair,
}

impl SigningRequest {
    /// With a new ECDSA P-256 key.
    pub fn generate() -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self { pem: CertificateParams::default().serialize_request(&key)?.pem()?, key })
    }

    /// Joins the key with the answer.
    pub fn answered(self, issued: IssuedCertificate) -> Credentials {
        let IssuedCertificate { certificate, authorities } = issued;
        Credentials { ca: authorities, certificate, key: self.key.serialize_pem() }
    }
}
