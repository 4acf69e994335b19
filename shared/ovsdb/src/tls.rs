//! Mutual TLS. The server's chain is always verified; its name only if one is given, because the
//! certificates that ovs-pki and kube-ovn issue have none that a client could know.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::Error;

/// PEM files for `ssl:` addresses. They are read for each connection, so they can be rotated.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The authorities that the server's certificate must lead to.
    pub ca_cert: PathBuf,
    /// The client's certificate.
    pub cert: PathBuf,
    /// The client's private key.
    pub key: PathBuf,
    /// A name that the server's certificate must have.
    pub server_name: Option<String>,
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Tls(format!("cannot use {}: {problem}", path.display()))
}

fn pem(path: &Path) -> Result<String, Error> {
    let text = std::fs::read_to_string(path).map_err(|error| unusable(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(pem(path)?.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        found => found.map_err(|error| unusable(path, error)),
    }
}

impl Tls {
    /// Refuses files that no connection could use.
    pub fn check(&self) -> Result<(), Error> {
        self.config().map(drop)
    }

    fn config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        for authority in certificates(&self.ca_cert)? {
            roots.add(authority).map_err(|error| unusable(&self.ca_cert, error))?;
        }
        let key = PrivateKeyDer::from_pem_slice(pem(&self.key)?.as_bytes())
            .map_err(|_| unusable(&self.key, "it holds no PEM private key"))?;
        let name = self.server_name.as_ref().map(|name| {
            ServerName::try_from(name.clone())
                .map_err(|_| Error::Tls(format!("{name:?} is neither a DNS name nor an address")))
        });
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, name: name.transpose()?, algorithms };
        ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Tls(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_auth_cert(certificates(&self.cert)?, key)
            .map_err(|error| unusable(&self.cert, error))
    }

    pub(crate) async fn connect(&self, tcp: TcpStream) -> Result<TlsStream<TcpStream>, Error> {
        let peer = ServerName::from(tcp.peer_addr()?.ip());
        Ok(TlsConnector::from(Arc::new(self.config()?)).connect(peer, tcp).await?)
    }
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    name: Option<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _dialled: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Self { roots, name, algorithms } = self;
        let cert = ParsedCertificate::try_from(end_entity)?;
        verify_server_cert_signed_by_trust_anchor(
            &cert,
            roots,
            intermediates,
            now,
            algorithms.all,
        )?;
        name.iter().try_for_each(|name| verify_server_name(&cert, name))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
