//! A Kubernetes client whose calls end, and are counted.

use std::{
    path::Path,
    sync::LazyLock,
    task::{Context, Poll},
    time::Duration,
};

use anyhow::Context as _;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response, header::USER_AGENT};
use http_body_util::{BodyExt, Full};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, DynBody},
    config::{KubeConfigOptions, Kubeconfig},
};
use prometheus::IntCounterVec;
use tower::{BoxError, Service, layer::layer_fn};

use crate::metrics;

/// The longest that a call may take, or a watch may take to begin.
pub const DEADLINE: Duration = Duration::from_secs(30);

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter(
        "rest_client_requests_total",
        "Requests to the Kubernetes API.",
        &["code", "method", "host"],
    )
});

/// A client for the cluster in `kubeconfig`; without one, for that of `$KUBECONFIG` or
/// `~/.kube/config`, or else the one that the process runs in. It calls itself `cadastre-<service>`,
/// which becomes its name in managedFields, and it never repeats a call by itself.
pub async fn client(service: &str, kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => read(path)
            .await
            .with_context(|| format!("cannot use --kubeconfig {}", path.display()))?,
        None => Config::infer().await.context("cannot find a cluster; pass --kubeconfig")?,
    };
    config.default_retry = false;
    let agent = format!("cadastre-{service}/{}", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::try_from(agent)?));
    let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    let builder =
        ClientBuilder::try_from(config).context("cannot use the cluster's credentials")?;
    Ok(builder.with_layer(&layer_fn(|inner| Bounded { inner, host: host.clone() })).build())
}

async fn read(path: &Path) -> anyhow::Result<Config> {
    Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default())
        .await?)
}

/// The HTTP status with which the API server refused a call, if it answered at all.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// An error in one line for people, without the dump of the Status that kube appends.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return format!("{} (HTTP {})", status.message, status.code);
    }
    let root =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    format!("no usable answer from the API server: {}", root.unwrap_or(error))
}

struct Bounded<S> {
    inner: S,
    host: String,
}

impl<S> Service<Request<Body>> for Bounded<S>
where
    S: Service<Request<Body>, Response = Response<Box<DynBody>>, Error = BoxError>,
    S::Future: Send + 'static,
{
    type Response = Response<Box<DynBody>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let (method, host) = (request.method().clone(), self.host.clone());
        let response = self.inner.call(request);
        let complete = async move {
            let response = response.await?;
            if is_watch && response.status().is_success() {
                return Ok(response);
            }
            // Read here, so that the deadline also covers a body that stalls.
            let (head, body) = response.into_parts();
            let body = Full::new(body.collect().await?.to_bytes()).map_err(BoxError::from);
            Ok(Response::from_parts(head, Box::new(body) as Box<DynBody>))
        };
        Box::pin(async move {
            let outcome: Result<Self::Response, BoxError> =
                tokio::time::timeout(DEADLINE, complete)
                    .await
                    .unwrap_or_else(|_| Err(format!("timed out after {DEADLINE:?}").into()));
            let status = outcome.as_ref().ok().map(Response::status);
            let code = status.as_ref().map_or("<error>", http::StatusCode::as_str);
            REQUESTS.with_label_values(&[code, method.as_str(), &host]).inc();
            outcome
        })
    }
}
