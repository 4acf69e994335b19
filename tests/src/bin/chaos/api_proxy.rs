//! One process's line to the API server, which can be made to misbehave.

use std::{io, net::SocketAddr, sync::Arc};

use axum::body::Body;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
    task::AbortOnDropHandle,
};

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
}

impl ApiProxy {
    pub async fn start(upstream: kube::Client) -> Self {
        let listener = TcpListener::bind(cadastre_tests::free_address()).await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let (mischief, cuts, expiries) = Default::default();
        let line = Arc::new(Line { upstream, mischief, cuts, expiries });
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

    /// Ends every watch as the API server does when its resourceVersion is too old.
    pub fn expire_watches(&self) {
        self.line.expiries.send_replace(());
    }
}

fn status(code: StatusCode, reason: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected",
           "reason": reason, "code": code.as_u16()})
}

fn refusal(code: StatusCode, reason: &str) -> anyhow::Result<Response<Body>> {
    let head = Response::builder().status(code).header(header::RETRY_AFTER, 1);
    Ok(head.body(status(code, reason).to_string().into())?)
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
                Ok(response.map(|events| self.relay(events)))
            }
            _ => Ok(response.map(Body::new)),
        }
    }

    fn relay(self: Arc<Self>, events: kube::client::Body) -> Body {
        let bytes = StreamReader::new(events.into_data_stream().map_err(io::Error::other));
        let events = FramedRead::new(bytes, LinesCodec::new());
        let state = Some((events, self.expiries.subscribe(), self));
        let lines = stream::unfold(state, async |state| {
            let (mut events, mut expiries, line) = state?;
            tokio::select! {
                event = events.next() => {
                    line.unheld().await;
                    Some((event?, Some((events, expiries, line))))
                }
                _ = expiries.changed() => {
                    let gone = json!({"type": "ERROR", "object": status(StatusCode::GONE, "Expired")});
                    Some((Ok(gone.to_string()), None))
                }
            }
        });
        Body::from_stream(lines.map_ok(|line| line + "\n"))
    }
}
