//! HTTPS for the stand-in, on a thread of its own so that a busy test does not skew its times.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

use super::{Reply, Request, state::State};

pub(super) struct Server {
    /// PEM.
    pub authority: String,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(state: &Arc<Mutex<State>>) -> Self {
        let listener = std::net::TcpListener::bind(crate::free_address()).expect("a free port");
        listener.set_nonblocking(true).expect("a socket option");
        state.lock().endpoint.url =
            format!("https://{}", listener.local_addr().expect("an address"));
        let (authority, tls) = identity().expect("a certificate");
        let (stop, stopped) = oneshot::channel();
        let state = state.clone();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                tokio::spawn(async move {
                    while let Ok((stream, _)) = listener.accept().await {
                        tokio::spawn(serve(stream, tls.clone(), state.clone()));
                    }
                });
                stopped.await.ok();
            });
        });
        Self { authority, _stop: stop }
    }
}

fn identity() -> anyhow::Result<(String, TlsAcceptor)> {
    let mut params = rcgen::CertificateParams::new([])?;
    params.distinguished_name.push(rcgen::DnType::CommonName, "ARM stand-in");
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.key_usages.push(rcgen::KeyUsagePurpose::KeyCertSign);
    let issuer = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate()?)?;
    let key = rcgen::KeyPair::generate()?;
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()])?;
    params.use_authority_key_identifier_extension = true;
    let certificate = params.signed_by(&key, &issuer)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)?;
    Ok((issuer.pem(), Arc::new(config).into()))
}

async fn serve(
    stream: tokio::net::TcpStream,
    tls: TlsAcceptor,
    state: Arc<Mutex<State>>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let service = service_fn(|request| async {
        let request = read(request).await;
        let reply = state.lock().answer(request);
        tokio::time::sleep(reply.delay).await;
        Ok::<_, Infallible>(write(reply))
    });
    let stream = TokioIo::new(tls.accept(stream).await?);
    Ok(http1::Builder::new().serve_connection(stream, service).await?)
}

async fn read(request: http::Request<Incoming>) -> Request {
    let at = Instant::now();
    let (head, body) = request.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let headers = head.headers.iter();
    let headers: BTreeMap<String, String> = headers
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
        .collect();
    let body = match headers.get("content-type").and_then(|kind| kind.split(';').next()) {
        Some("application/json") => serde_json::from_slice(&bytes).unwrap_or_default(),
        Some("application/x-www-form-urlencoded") => json!(pairs(&String::from_utf8_lossy(&bytes))),
        _ => Value::Null,
    };
    let query = pairs(head.uri.query().unwrap_or_default());
    let (method, path) = (head.method.to_string(), head.uri.path().into());
    Request { at, method, path, query, headers, body, status: 0 }
}

fn pairs(encoded: &str) -> BTreeMap<String, String> {
    let mut url = reqwest::Url::parse("form:").expect("a URL");
    url.set_query(Some(encoded));
    url.query_pairs().into_owned().collect()
}

fn write(reply: Reply) -> http::Response<Full<Bytes>> {
    let mut response = http::Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let response = match reply.body {
        Value::Null => response.body(Full::default()),
        body => response
            .header("Content-Type", "application/json; charset=utf-8")
            .body(body.to_string().into()),
    };
    response.expect("a valid answer")
}
