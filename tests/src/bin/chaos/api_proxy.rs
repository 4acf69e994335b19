//! One process's line to the API server, which can be made to misbehave.

use std::{collections::HashSet, net::SocketAddr, sync::Arc};

use axum::body::Body;
use futures::{FutureExt, StreamExt};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use crate::rig::STORE_NAMESPACE;

/// How often a request is left alone by mischief that could hit it, so that calls half succeed.
const MERCY: f64 = 0.3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mischief {
    #[default]
    None,
    /// Answers 429, and passes nothing on.
    Throttle,
    /// Answers 500 or 503, whether or not the request was passed on.
    Fail,
    /// Passes a write on, and hangs up instead of answering.
    DropReplies,
    /// Lets nothing through. Requests land when this ends, even if their sender has given up.
    Hold,
    /// Sends requests for Leases to another namespace, where nobody else stands for election.
    OwnLease,
}

pub struct ApiProxy {
    address: SocketAddr,
    line: Arc<Line>,
    _server: AbortOnDropHandle<()>,
}

struct Line {
    upstream: kube::Client,
    mischief: watch::Sender<Mischief>,
    cuts: watch::Sender<()>,
    expiries: watch::Sender<()>,
    /// The paths whose next watch resumes from too far back.
    expired: Mutex<HashSet<String>>,
}

impl ApiProxy {
    pub async fn start(upstream: kube::Client) -> Self {
        let listener = TcpListener::bind(cadastre_tests::free_address()).await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let (mischief, cuts, expiries, expired) = Default::default();
        let line = Arc::new(Line { upstream, mischief, cuts, expiries, expired });
        let server = tokio::spawn(line.clone().serve(listener));
        Self { address, line, _server: AbortOnDropHandle::new(server) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set(&self, mischief: Mischief) {
        self.line.mischief.send_replace(mischief);
    }

    /// Closes every connection.
    pub fn cut(&self) {
        self.line.cuts.send_replace(());
    }

    /// Ends every watch, and has the API server refuse to resume it, as one that is too old.
    pub fn expire_watches(&self) {
        self.line.expiries.send_replace(());
    }
}

fn refusal(code: StatusCode, reason: &str) -> anyhow::Result<Response<Body>> {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
                        "message": "injected", "reason": reason, "code": code.as_u16()});
    let head = Response::builder().status(code).header(header::RETRY_AFTER, 1);
    Ok(head.body(status.to_string().into())?)
}

impl Line {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((tcp, _)) = listener.accept().await {
            tcp.set_nodelay(true).ok();
            let (line, mut cuts) = (self.clone(), self.cuts.subscribe());
            tokio::spawn(async move {
                let service = service_fn(|request| line.clone().answer(request));
                tokio::select! {
                    _ = http1::Builder::new().serve_connection(TokioIo::new(tcp), service) => {}
                    _ = cuts.changed() => {}
                }
            });
        }
    }

    async fn unheld(&self) {
        self.mischief.subscribe().wait_for(|it| *it != Mischief::Hold).await.ok();
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let is_write = head.method != Method::GET;
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let path = head.uri.path().to_owned();
        if is_watch && self.expired.lock().remove(&path) {
            // Of two values, the API server takes the first.
            head.uri = head.uri.to_string().replacen('?', "?resourceVersion=1&", 1).parse()?;
        }
        if *self.mischief.borrow() == Mischief::OwnLease {
            let leases = format!("/{STORE_NAMESPACE}/leases");
            head.uri = head.uri.to_string().replace(&leases, "/kube-public/leases").parse()?;
        }
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        let mischief =
            if rand::random_bool(MERCY) { Mischief::None } else { *self.mischief.borrow() };
        match mischief {
            Mischief::Throttle => return refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            Mischief::Fail if rand::random() => {
                return refusal(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable");
            }
            _ => {}
        }
        let line = self.clone();
        let passed_on = tokio::spawn(async move {
            line.unheld().await;
            line.upstream.send(request).await
        });
        let response = passed_on.await??;
        match mischief {
            Mischief::Fail => refusal(StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            Mischief::DropReplies if is_write => anyhow::bail!("the reply is dropped"),
            _ if is_watch && response.status().is_success() => {
                Ok(response.map(|events| self.relay(path, events)))
            }
            _ => Ok(response.map(Body::new)),
        }
    }

    /// Passes a watch on until watches are to expire.
    fn relay(self: Arc<Self>, path: String, events: kube::client::Body) -> Body {
        let (line, mut expiries) = (self.clone(), self.expiries.subscribe());
        let expiry = async move {
            expiries.changed().await.ok();
            line.expired.lock().insert(path);
        };
        let unheld = move |bytes| {
            let line = self.clone();
            async move { line.unheld().map(|()| bytes).await }
        };
        Body::from_stream(events.into_data_stream().then(unheld).take_until(expiry))
    }
}
