//! Judging the database's certificate. rustls's own verifier knows only `verify-full`.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::parse_x509_certificate;

#[derive(Debug)]
pub struct Verifier {
    /// With none, any certificate will do.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(presented)?;
        let (_, fields) =
            parse_x509_certificate(presented).map_err(|_| CertificateError::BadEncoding)?;
        // PostgreSQL's manual makes a certificate that is its own authority, which webpki refuses.
        if !authorities.iter().any(|authority| **authority == **presented) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            let all = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, all)?;
        } else if !fields.validity().is_valid() {
            return Err(CertificateError::Expired.into());
        }
        // As in libpq, the common name counts only where there is no other.
        let common_name =
            fields.subject().iter_common_name().next().and_then(|it| it.as_str().ok());
        let is_named = matches!(fields.subject_alternative_name(), Ok(None))
            && common_name.is_some_and(|name| name.eq_ignore_ascii_case(&host.to_str()));
        if self.checks_name && !is_named {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
