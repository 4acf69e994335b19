//! Mutual TLS whose files are looked at for each connection, so that rotation needs no restart.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, ensure};
use futures::{Stream, StreamExt};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tracing::{info, warn};

use crate::metrics;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Past this many unfinished handshakes, new connections wait in the kernel's queue.
const HANDSHAKES: usize = 1024;

#[derive(Clone)]
pub struct Credentials {
    dir: PathBuf,
    current: Arc<Mutex<Loaded>>,
}

#[derive(Clone)]
pub struct Loaded {
    files: Arc<[Vec<u8>; 3]>,
    config: Arc<ServerConfig>,
    /// When the server's certificate expires, and the last of the authorities, in Unix seconds.
    pub expiry: [(&'static str, i64); 2],
}

fn read(dir: &Path) -> anyhow::Result<[Vec<u8>; 3]> {
    let read = |name| std::fs::read(dir.join(name)).with_context(|| format!("cannot read {name}"));
    Ok([read("ca.crt")?, read("tls.crt")?, read("tls.key")?])
}

fn certificates(name: &str, pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
    ensure!(!found.is_empty(), "{name} holds no PEM certificate");
    Ok(found)
}

fn not_after(der: &CertificateDer) -> Option<i64> {
    Some(x509_parser::parse_x509_certificate(der).ok()?.1.validity().not_after.timestamp())
}

impl Loaded {
    fn new(files: [Vec<u8>; 3]) -> anyhow::Result<Self> {
        let (authorities, chain) =
            (certificates("ca.crt", &files[0])?, certificates("tls.crt", &files[1])?);
        let key = PrivateKeyDer::from_pem_slice(&files[2]).context("tls.key holds no PEM key")?;
        let expiry = [
            ("allocator", not_after(&chain[0]).unwrap_or_default()),
            ("ca", authorities.iter().filter_map(not_after).max().unwrap_or_default()),
        ];
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .context("tls.crt and tls.key are not a usable pair")?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { files: files.into(), config: config.into(), expiry })
    }
}

impl Credentials {
    pub fn load(dir: PathBuf) -> anyhow::Result<Self> {
        let loaded = read(&dir).and_then(Loaded::new);
        let loaded = loaded.with_context(|| format!("cannot use --tls-dir {}", dir.display()))?;
        Ok(Self { dir, current: Arc::new(Mutex::new(loaded)) })
    }

    /// What the files hold now; or, while they are being replaced, what they last held.
    pub fn current(&self) -> Loaded {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = read(&self.dir)
            .and_then(|files| (files != *current.files).then(|| Loaded::new(files)).transpose());
        match changed {
            Ok(None) => {}
            Ok(Some(loaded)) => {
                info!("loaded new certificates");
                *current = loaded;
            }
            Err(error) => warn!(error = format!("{error:#}"), "keeping the last good certificates"),
        }
        current.clone()
    }

    /// The connections whose peer has a certificate from one of our authorities.
    pub fn accept(
        self,
        connections: impl Stream<Item = TcpStream>,
    ) -> impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>> {
        let handshake = move |tcp: TcpStream| {
            let acceptor = TlsAcceptor::from(self.current().config);
            async move {
                let peer = tcp.peer_addr().ok()?;
                let accepted = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(tcp)).await;
                let refused = |error: &std::io::Error| {
                    metrics::REFUSALS.with_label_values(&["HANDSHAKE"]).inc();
                    warn!(%peer, %error, "refused a connection");
                };
                accepted.unwrap_or_else(|late| Err(late.into())).inspect_err(refused).ok().map(Ok)
            }
        };
        connections.map(handshake).buffer_unordered(HANDSHAKES).filter_map(std::future::ready)
    }
}
