//! A client of ip-history.

use std::{net::IpAddr, sync::Arc};

use cadastre_api::{
    HISTORY_SERVER_NAME, Refusal, SERVER_NAME, timestamp,
    v1::{self, history_service_client::HistoryServiceClient},
};
use cadastre_history::{Answer, Coverage, Selection, Tenure, Window};
use cadastre_ledger::{Block, Time};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{sync::Mutex, time::timeout};
use tonic::{Code, Response, Status, Streaming, transport::Channel};

use crate::{
    Config, Replicas,
    connection::{CONNECT_TIMEOUT, MAX_REPLY_BYTES},
    error::chain,
};

/// Where an ip-history with default settings listens.
pub const DEFAULT_HISTORY: &str = "http://127.0.0.1:7430";

type Stub = HistoryServiceClient<Channel>;

/// Why ip-history did not give an answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HistoryError {
    /// It said no.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// No replica took a connection.
    #[error("cannot reach ip-history: {0}")]
    Unreachable(String),
    /// The connection or the database failed, or the answer makes no sense.
    #[error("ip-history did not answer: {0}")]
    Failed(String),
}

impl From<Status> for HistoryError {
    fn from(status: Status) -> Self {
        match Refusal::from_status(&status) {
            Some(refusal) => Self::Refused(refusal.into()),
            None if status.code() == Code::Unimplemented => {
                Self::Failed("another service listens there".into())
            }
            None => Self::Failed(chain(&status, status.message().into())),
        }
    }
}

impl From<cadastre_ledger::Error> for HistoryError {
    fn from(error: cadastre_ledger::Error) -> Self {
        Self::Failed(format!("its answer is malformed: {error}"))
    }
}

/// A client of ip-history. Clones share one connection, which is made on first use. Where a method takes
/// a cluster, an empty name means all.
#[derive(Clone)]
pub struct History {
    config: Arc<Config>,
    /// The connection, and how many have been tried.
    route: Arc<Mutex<(Option<Stub>, usize)>>,
}

impl History {
    /// A client that is not connected yet. Any replica answers.
    pub fn new(config: Config) -> Self {
        Self { config: config.into(), route: Arc::default() }
    }

    async fn connect(&self, url: &str) -> Result<Stub, String> {
        let mut problems = Vec::new();
        // Where certificates are made by hand, it may have been given the allocator's.
        for name in [HISTORY_SERVER_NAME, SERVER_NAME]
            .into_iter()
            .take(1 + usize::from(self.config.tls.is_some()))
        {
            let endpoint = self.config.endpoint_named(url, name).map_err(|it| it.to_string())?;
            match timeout(CONNECT_TIMEOUT, endpoint.connect()).await {
                Ok(Ok(channel)) => {
                    return Ok(Stub::new(channel).max_decoding_message_size(MAX_REPLY_BYTES));
                }
                Ok(Err(error)) => problems.push(chain(&error, error.to_string())),
                Err(_) => return Err(format!("{url}: no answer in {CONNECT_TIMEOUT:?}")),
            }
        }
        Err(format!("{url}: {}", problems[0]))
    }

    async fn connected(&self) -> Result<Stub, HistoryError> {
        let (stub, turn) = &mut *self.route.lock().await;
        if let Some(stub) = stub {
            return Ok(stub.clone());
        }
        let url = match &self.config.replicas {
            Replicas::Listed(urls) => {
                urls.get(*turn % urls.len().max(1)).cloned().unwrap_or_default()
            }
            Replicas::Discovered(discover) => {
                discover().await.map_err(|it| HistoryError::Unreachable(format!("{it:#}")))?
            }
        };
        *turn += 1;
        Ok(stub.insert(self.connect(&url).await.map_err(HistoryError::Unreachable)?).clone())
    }

    /// Makes a call, on another connection if the first fails.
    async fn call<Ask: Clone, T, F>(
        &self,
        request: Ask,
        send: impl Fn(Stub, Ask) -> F,
    ) -> Result<T, HistoryError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut tries =
            if let Replicas::Listed(urls) = &self.config.replicas { urls.len() } else { 1 };
        loop {
            let attempt = async {
                Ok(in_time(&self.config, send(self.connected().await?, request.clone()))
                    .await?
                    .into_inner())
            };
            match attempt.await {
                Err(HistoryError::Unreachable(_) | HistoryError::Failed(_)) if tries > 0 => {
                    tries -= 1
                }
                outcome => return outcome,
            }
            self.route.lock().await.0 = None;
        }
    }

    fn messages<T: 'static>(
        &self,
        stream: Streaming<T>,
    ) -> impl Stream<Item = Result<T, HistoryError>> + use<T> {
        stream::try_unfold((stream, self.config.clone()), async |(mut stream, config)| {
            Ok(in_time(&config, stream.message()).await?.map(|message| (message, (stream, config))))
        })
    }

    /// Who had an address, now or `at` a past time.
    pub async fn whois(
        &self,
        address: Block,
        at: Option<Time>,
        cluster: &str,
    ) -> Result<Answer, HistoryError> {
        let request = v1::WhoisRequest {
            address: address.to_string(),
            at: at.and_then(timestamp),
            cluster: cluster.into(),
        };
        Ok(self
            .call(request, |mut stub, ask| async move { stub.whois(ask).await })
            .await?
            .try_into()?)
    }

    /// When the clusters were watched, with the gaps that touch `window`.
    pub async fn coverage(&self, window: Window, cluster: &str) -> Result<Coverage, HistoryError> {
        let request =
            v1::GetCoverageRequest { window: Some(window.into()), cluster: cluster.into() };
        Ok(self
            .call(request, |mut stub, ask| async move { stub.get_coverage(ask).await })
            .await?
            .try_into()?)
    }

    /// The selected tenures in no order, up to `most` of them.
    pub async fn tenures(
        &self,
        selection: &Selection,
        most: usize,
    ) -> Result<Vec<Tenure>, HistoryError> {
        let request = v1::ListTenuresRequest::from(selection);
        let stream =
            self.call(request, |mut stub, ask| async move { stub.list_tenures(ask).await }).await?;
        let read = |tenure| Ok::<_, HistoryError>(Tenure::try_from(tenure)?);
        let tenures =
            self.messages(stream).map_ok(|it| stream::iter(it.tenures.into_iter().map(read)));
        tenures.try_flatten().take(most).try_collect().await
    }

    /// The tenures of exactly these addresses, as messages for a `cadastre_history::Unpacker`.
    pub async fn extract(
        &self,
        addresses: &[Block],
        window: Window,
        cluster: &str,
    ) -> Result<impl Stream<Item = Result<v1::ExtractResponse, HistoryError>> + use<>, HistoryError>
    {
        let bytes = |address: &Block| match address.first() {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let addresses = addresses.iter().map(bytes).collect();
        let request =
            v1::ExtractRequest { addresses, window: Some(window.into()), cluster: cluster.into() };
        Ok(self.messages(
            self.call(request, |mut stub, ask| async move { stub.extract(ask).await }).await?,
        ))
    }
}

async fn in_time<T>(
    config: &Config,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, HistoryError> {
    let late = |_| HistoryError::Failed(format!("nothing came within {:?}", config.timeout));
    Ok(timeout(config.timeout, call).await.map_err(late)??)
}
