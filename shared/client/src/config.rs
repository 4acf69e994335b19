//! Where the allocator is, and who we are to it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Uri};

use crate::Error;

/// Where an allocator with default settings listens.
pub const DEFAULT_ALLOCATOR: &str = "http://127.0.0.1:7420";

/// Finds the leader's `host:port`, or gives each replica's in turn. It is asked before each new connection.
pub type Discover = Arc<dyn Fn() -> BoxFuture<'static, anyhow::Result<String>> + Send + Sync>;

/// How to find an allocator.
#[derive(Clone)]
pub enum Replicas {
    /// URLs, tried in turn. A replica that does not lead names the one that does.
    Listed(Vec<String>),
    /// By asking someone who knows the leader.
    Discovered(Discover),
}

impl Replicas {
    /// Reads `URL[,URL…]`, where a URL is `http://host:port`, `https://host:port` or `host:port`.
    pub fn parse(urls: &str) -> Result<Self, Error> {
        let urls: Vec<&str> = urls.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        if urls.is_empty() {
            return Err(Error::Malformed(format!(
                "give an allocator's URL, as in {DEFAULT_ALLOCATOR}"
            )));
        }
        urls.iter().try_for_each(|url| authority(url).map(drop))?;
        Ok(Self::Listed(urls.into_iter().map(Into::into).collect()))
    }
}

fn authority(url: &str) -> Result<String, Error> {
    let uri = url.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), None | Some("http" | "https"))
            && matches!(uri.path(), "" | "/")
            && uri.port().is_some()
    });
    let malformed = || format!("{url:?} is not an allocator's URL, such as {DEFAULT_ALLOCATOR}");
    Ok(uri
        .as_ref()
        .and_then(Uri::authority)
        .ok_or_else(|| Error::Malformed(malformed()))?
        .to_string())
}

/// A client's credentials for mutual TLS.
#[derive(Clone)]
pub enum Tls {
    /// A folder with `ca.crt`, `tls.crt` and `tls.key`, read again for each new connection.
    Dir(PathBuf),
    /// The same three, in memory.
    Pem(TlsPem),
}

/// The content of a TLS Secret.
#[derive(Clone, PartialEq, Eq)]
pub struct TlsPem {
    /// `ca.crt`: the authorities that the peer's certificate must come from.
    pub ca: Vec<u8>,
    /// `tls.crt`.
    pub certificate: Vec<u8>,
    /// `tls.key`.
    pub key: Vec<u8>,
}

impl TlsPem {
    /// Reads the three files from a folder.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        let read = |name| {
            let path = dir.join(name);
            std::fs::read(&path)
                .map_err(|it| Error::Malformed(format!("cannot read {}: {it}", path.display())))
        };
        Ok(Self { ca: read("ca.crt")?, certificate: read("tls.crt")?, key: read("tls.key")? })
    }
}

/// The settings of a [`Client`](crate::Client).
#[derive(Clone)]
pub struct Config {
    /// Where to connect.
    pub replicas: Replicas,
    /// With credentials, every connection uses TLS, whatever the URL's scheme.
    pub tls: Option<Tls>,
    /// How long one call waits for its answer.
    pub timeout: Duration,
    /// How long to keep looking for a replica that takes a call.
    pub patience: Duration,
}

impl Config {
    /// Plain connections, with default time limits.
    pub fn new(replicas: Replicas) -> Self {
        Self {
            replicas,
            tls: None,
            timeout: Duration::from_secs(30),
            patience: Duration::from_secs(3),
        }
    }

    pub(crate) fn endpoint(&self, url: &str) -> Result<Endpoint, Error> {
        self.endpoint_named(url, cadastre_api::SERVER_NAME)
    }

    /// For a server whose certificate has this `name`.
    pub(crate) fn endpoint_named(&self, url: &str, name: &str) -> Result<Endpoint, Error> {
        if self.tls.is_none() && url.starts_with("https:") {
            return Err(Error::Malformed(format!(
                "{url} needs a client certificate; set --tls-dir"
            )));
        }
        let malformed = |error: tonic::transport::Error| {
            Error::Malformed(crate::error::chain(
                &error,
                format!("cannot set up a connection to {url}"),
            ))
        };
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{}", authority(url)?))
            .map_err(malformed)?
            // Pings are what notices a peer that is paused or cut off.
            .http2_keep_alive_interval(Duration::from_secs(4))
            .keep_alive_timeout(Duration::from_secs(6));
        let pem = match &self.tls {
            None => return Ok(endpoint),
            Some(Tls::Dir(dir)) => TlsPem::read(dir)?,
            Some(Tls::Pem(pem)) => pem.clone(),
        };
        let tls = ClientTlsConfig::new()
            .domain_name(name)
            .ca_certificate(Certificate::from_pem(pem.ca))
            .identity(Identity::from_pem(pem.certificate, pem.key));
        endpoint.tls_config(tls).map_err(malformed)
    }
}
