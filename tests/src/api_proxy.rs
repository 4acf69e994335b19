//! One process's line to the API server, which can be made to misbehave.

use std::{collections::HashSet, net::SocketAddr, sync::Arc, time::Instant};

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

/// How often a request is left alone by mischief that could hit it, so that calls half succeed.
const MERCY: f64 = 0.3;

/// What a proxy does to requests.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mischief {
    /// Passes them on.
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
    /// Keeps watches open, with no event, when the API server ends them or goes away.
    MuteWatches,
    /// Drops what watches bring, and lets them end on time, as a frozen watch cache does.
    DeafWatches,
    /// Answers every request but those for Leases with 429, and this many seconds in `Retry-After`.
    Shed(u32),
    /// Sends requests for Leases in `default` to another namespace, where nobody else stands for election.
    OwnLease,
}

/// A plain HTTP address for the API server.
pub struct ApiProxy {
    address: SocketAddr,
    line: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    upstream: kube::Client,
    mischief: watch::Sender<Mischief>,
    cuts: watch::Sender<()>,
    expiries: watch::Sender<()>,
    /// The paths whose next watch resumes from too far back.
    expired: Mutex<HashSet<String>>,
    shed: Mutex<Vec<Instant>>,
}

impl ApiProxy {
    /// Starts one that does no mischief yet.
    pub async fn start(upstream: kube::Client) -> Self {
        let listener = TcpListener::bind(crate::free_address()).await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let (mischief, cuts, expiries, expired, shed) = Default::default();
        let line = Arc::new(Shared { upstream, mischief, cuts, expiries, expired, shed });
        let server = tokio::spawn(line.clone().serve(listener));
        Self { address, line, _server: AbortOnDropHandle::new(server) }
    }

    /// For [`Cluster::kubeconfig_for`](crate::Cluster::kubeconfig_for).
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// When each request came that [`Mischief::Shed`] refused.
    pub fn shed(&self) -> Vec<Instant> {
        self.line.shed.lock().clone()
    }

    /// Starts or ends a mischief.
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

impl Shared {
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
            head.uri =
                head.uri.to_string().replace("/default/leases", "/kube-public/leases").parse()?;
        }
        if let Mischief::Shed(seconds) = *self.mischief.borrow()
            && !path.contains("/leases")
        {
            self.shed.lock().push(Instant::now());
            let mut refused = refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests")?;
            refused.headers_mut().insert(header::RETRY_AFTER, seconds.into());
            return Ok(refused);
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
        let line = self.clone();
        let silence = futures::stream::once(async move {
            line.mischief.subscribe().wait_for(|it| *it != Mischief::MuteWatches).await.ok();
        });
        let events =
            events.into_data_stream().take_while(|bytes| std::future::ready(bytes.is_ok()));
        let line = self.clone();
        let is_heard = move || *line.mischief.borrow() != Mischief::DeafWatches;
        let events = events.filter(move |_| std::future::ready(is_heard()));
        let events = events.chain(silence.filter_map(async |()| None));
        let unheld = move |bytes| {
            let line = self.clone();
            async move { line.unheld().map(|()| bytes).await }
        };
        Body::from_stream(events.then(unheld).take_until(expiry))
    }
}
