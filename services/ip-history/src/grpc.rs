//! The gRPC server: who may read what, and the metrics of each call.

use std::time::Duration;

use anyhow::bail;
use cadastre_api::{
    Refusal, limits, time_from,
    v1::{
        self, Reason,
        history_service_server::{HistoryService, HistoryServiceServer, SERVICE_NAME},
    },
};
use cadastre_history::{Packer, Selection, When, Window, address_from};
use cadastre_ledger::{Block, Name, Time};
use cadastre_runtime::Condition;
use cadastre_server::{
    Peer, REFUSALS, REQUEST_SECONDS, REQUESTS, Role, report_health, tls::Credentials,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{net::TcpListener, runtime::Handle, sync::mpsc, time::sleep};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status, service::Routes};

use crate::{
    metrics,
    store::{Reader, Store, StoreError},
};

const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// A client that takes no message for this long is cut off, since its read holds a snapshot.
const STALL: Duration = Duration::from_secs(30);
const TENURES_A_MESSAGE: usize = 1000;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

struct Api {
    store: Store,
    tls: bool,
}

pub async fn serve(
    store: Store,
    readable: Condition,
    listener: TcpListener,
    credentials: Option<Credentials>,
) -> anyhow::Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let api = HistoryServiceServer::new(Api { store: store.clone(), tls: credentials.is_some() });
    let probe = async {
        let mut was_readable = true;
        loop {
            let outcome = store.read(|_| Ok(())).await;
            readable.set(outcome.is_ok());
            metrics::FAILING.with_label_values(&["read"]).set(outcome.is_err().into());
            report_health(&reporter, &[SERVICE_NAME], outcome.is_ok()).await;
            match (std::mem::replace(&mut was_readable, outcome.is_ok()), outcome) {
                (_, Err(StoreError::Unusable(cause))) => bail!(cause),
                (true, Err(error)) => tracing::warn!(%error, "cannot read the history"),
                _ => sleep(PROBE_PERIOD).await,
            }
        }
    };
    let routes = Routes::new(api).add_service(health);
    tokio::select! {
        outcome = probe => outcome,
        outcome = cadastre_server::serve(routes, cadastre_api::HISTORY_DESCRIPTORS, listener, credentials) => outcome,
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NoCluster(_) => {
                Refusal::new(Reason::ClusterNotFound, error.to_string()).into()
            }
            StoreError::Overloaded => Refusal::new(Reason::Overloaded, error.to_string()).into(),
            StoreError::Abandoned => Refusal::new(Reason::WatchTooSlow, error.to_string()).into(),
            _ => Self::unavailable(error.to_string()),
        }
    }
}

fn invalid(cause: impl ToString) -> Status {
    Refusal::new(Reason::Invalid, cause.to_string()).into()
}

/// The cluster that `peer` reads when it asks for `cluster`. Empty means all.
fn cluster_for(peer: &Peer, cluster: &str) -> Result<Name, Refusal> {
    let forbid =
        |cause: String| Err(Refusal::new(Reason::Forbidden, format!("{:?} {cause}", peer.name)));
    match &peer.membership {
        _ if peer.role == Role::Stranger => {
            forbid("has a certificate that has expired or gives it no role".into())
        }
        Some((own, _)) if ["", &own.cluster].contains(&cluster) => Ok(own.cluster.clone()),
        Some((own, _)) => {
            forbid(format!("may read only the history of its own cluster, {}", own.cluster))
        }
        None => Ok(cluster.into()),
    }
}

impl Api {
    async fn call<Ask, Answer, F: Future<Output = Result<Answer, Status>>>(
        &self,
        method: &str,
        request: Request<Ask>,
        cluster: impl FnOnce(&Ask) -> &str,
        answer: impl FnOnce(Name, Ask) -> F,
    ) -> Reply<Answer> {
        let _timer = REQUEST_SECONDS.with_label_values(&[method]).start_timer();
        let (peer, ask) = (Peer::of(&request, self.tls), request.into_inner());
        let outcome = match cluster_for(&peer, cluster(&ask)) {
            Ok(cluster) => answer(cluster, ask).await,
            Err(refusal) => {
                REFUSALS.with_label_values(&[refusal.reason_name()]).inc();
                tracing::warn!(detail = ?refusal.message, "refused");
                Err(refusal.into())
            }
        };
        let code = outcome.as_ref().map_or_else(Status::code, |_| Code::Ok);
        REQUESTS.with_label_values(&[method, &format!("{code:?}")]).inc();
        outcome.map(Response::new)
    }

    /// Streams what a long read sends, at its client's pace.
    fn stream<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Reader, &dyn Fn(T) -> Result<(), StoreError>) -> Result<(), StoreError>
        + Send
        + 'static,
    ) -> Replies<T> {
        let ((messages, sent), store, runtime) =
            (mpsc::channel(4), self.store.clone(), Handle::current());
        let send = move |message| {
            runtime
                .block_on(messages.send_timeout(message, STALL))
                .map_err(|_| StoreError::Abandoned)
        };
        let reading =
            tokio::spawn(async move { store.read_long(move |reader| read(reader, &send)).await });
        let failure = stream::once(reading).filter_map(async |outcome| match outcome {
            Ok(outcome) => outcome.err().map(|error| Err(error.into())),
            Err(panic) => Some(Err(Status::internal(panic.to_string()))),
        });
        ReceiverStream::new(sent).map(Ok).chain(failure).boxed()
    }
}

#[tonic::async_trait]
impl HistoryService for Api {
    type ListTenuresStream = Replies<v1::ListTenuresResponse>;
    type ExtractStream = Replies<v1::ExtractResponse>;

    async fn whois(&self, request: Request<v1::WhoisRequest>) -> Reply<v1::WhoisResponse> {
        let answer = async |cluster: Name, ask: v1::WhoisRequest| {
            let (address, now) = (ask.address.parse::<Block>().map_err(invalid)?, Time::now());
            if !address.is_address() {
                return Err(invalid(format!(
                    "{address} is more than one address; use ListTenures"
                )));
            }
            let at = ask.at.map(|it| time_from(Some(it))).filter(|at| *at <= now);
            if let Some(Ok(unsettled)) =
                at.map(|at| u64::try_from((at + When::SETTLING).0.saturating_sub(now.0)))
            {
                sleep(Duration::from_millis(unsettled)).await;
            }
            let when = at.map_or(When::Now(now), |at| When::Past(Window::at(at)));
            Ok((&self.store.read(move |reader| reader.whois(address, when, &cluster)).await?)
                .into())
        };
        self.call("Whois", request, |ask| &ask.cluster, answer).await
    }

    async fn get_coverage(
        &self,
        request: Request<v1::GetCoverageRequest>,
    ) -> Reply<v1::GetCoverageResponse> {
        let answer = async |cluster: Name, ask: v1::GetCoverageRequest| {
            Ok((&self
                .store
                .read(move |reader| reader.coverage(ask.window.into(), &cluster))
                .await?)
                .into())
        };
        self.call("GetCoverage", request, |ask| &ask.cluster, answer).await
    }

    async fn list_tenures(
        &self,
        request: Request<v1::ListTenuresRequest>,
    ) -> Reply<Self::ListTenuresStream> {
        let answer = async |cluster, ask| {
            let selection = Selection { cluster, ..Selection::try_from(ask).map_err(invalid)? };
            Ok(self.stream(move |reader, send| {
                let mut tenures = Vec::new();
                reader.list(&selection, |tenure| {
                    tenures.push(tenure.into());
                    match tenures.len() {
                        TENURES_A_MESSAGE => {
                            send(v1::ListTenuresResponse { tenures: std::mem::take(&mut tenures) })
                        }
                        _ => Ok(()),
                    }
                })?;
                send(v1::ListTenuresResponse { tenures })
            }))
        };
        self.call("ListTenures", request, |ask| &ask.cluster, answer).await
    }

    async fn extract(&self, request: Request<v1::ExtractRequest>) -> Reply<Self::ExtractStream> {
        let answer = async |cluster: Name, ask: v1::ExtractRequest| {
            if ask.addresses.len() > limits::EXTRACT {
                return Err(invalid(format!(
                    "ask for at most {} addresses at once",
                    limits::EXTRACT
                )));
            }
            let addresses: Option<Vec<_>> =
                ask.addresses.iter().map(|it| address_from(it)).collect();
            let addresses =
                addresses.ok_or_else(|| invalid("each address must have 4 or 16 bytes"))?;
            Ok(self.stream(move |reader, send| {
                let mut packer = Packer::default();
                let seen =
                    reader.extract(&addresses, ask.window.into(), &cluster, |place, tenure| {
                        packer.push(place, tenure).map_or(Ok(()), send)
                    })?;
                send(packer.finish(seen))
            }))
        };
        self.call("Extract", request, |ask| &ask.cluster, answer).await
    }
}
