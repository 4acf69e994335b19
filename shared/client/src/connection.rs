//! One connection, replaced whenever it fails or its replica turns out not to lead.

use std::{sync::Arc, time::Duration};

use cadastre_api::{
    Refusal,
    v1::{self, Reason},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};
use tonic::{Response, Status};

pub(crate) use crate::stub::Stub;
use crate::{Config, Error, Replicas, Tls, error::chain};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How many replicas may refer a call to the leader before that counts against its tries.
const FOLLOWERS: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a referral may hang before the leader is also looked for behind the listed addresses.
const HEAD_START: Duration = Duration::from_millis(250);
/// Replies to a full batch of large claims are bigger than any request.
pub(crate) const MAX_REPLY_BYTES: usize = 256 << 20;

/// What to do when a call was sent and no answer came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// It changes nothing, so send it again.
    Retry,
    /// Tell the caller: the first copy could still land after its later writes.
    Report,
}

/// A client of the allocator. Clones share one connection, which is made on first use.
#[derive(Clone)]
pub struct Client {
    pub(crate) config: Arc<Config>,
    route: Arc<Mutex<Route>>,
    pub(crate) consistent: bool,
}

#[derive(Default)]
struct Route {
    stub: Option<Stub>,
    /// Counts connections, so that many calls failing on one give it up only once.
    generation: u64,
    /// Where the last replica said that the leader is.
    referral: Option<String>,
    /// The next listed replica to try.
    turn: usize,
}

impl Client {
    /// A client that is not connected yet.
    pub fn new(config: Config) -> Self {
        Self { config: config.into(), route: Arc::default(), consistent: false }
    }

    /// A client of `URL[,URL…]`, without TLS.
    pub fn plain(urls: &str) -> Result<Self, Error> {
        Ok(Self::new(Config::new(Replicas::parse(urls)?)))
    }

    /// The same client, whose reads go to the leader and reflect every earlier write.
    pub fn consistent(&self) -> Self {
        Self { consistent: true, ..self.clone() }
    }

    /// Makes a call, on whichever replica takes it.
    pub(crate) async fn call<T, F>(
        &self,
        doubt: Doubt,
        send: impl Fn(Stub) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        // Every replica is tried, and followed to the leader, however long the others take to fail.
        let tries = match &self.config.replicas {
            Replicas::Listed(urls) => 2 * urls.len(),
            Replicas::Discovered(_) => 2,
        };
        let give_up = Instant::now() + self.config.patience;
        let (mut tried, mut spare) = (0, FOLLOWERS);
        loop {
            let error = match self.attempt(&send).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let again = match &error {
                Error::Unreachable(_) => true,
                Error::Unanswered(_) => doubt == Doubt::Retry,
                other => other.reason() == Some(Reason::NotLeader),
            };
            // Endpoints are discovered one by one, so a follower among them must not use up a try.
            let is_referred = error.refusal().is_some_and(|refusal| refusal.leader.is_some());
            match spare.checked_sub(1).filter(|_| is_referred) {
                Some(left) => spare = left,
                None => tried += 1,
            }
            if !again || (tried >= tries && Instant::now() >= give_up) {
                return Err(error);
            }
            if tried >= tries {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn attempt<T, F>(&self, send: &impl Fn(Stub) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (stub, generation) = self.connected().await?;
        let error = match self.in_time(send(stub)).await {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(error) => error,
        };
        // A refusal may be of the certificate that opened the connection, which has since been renewed.
        let is_renewable = matches!(self.config.tls, Some(Tls::Dir(_)));
        let reconnects = |it| it == Reason::NotLeader || it == Reason::Forbidden && is_renewable;
        if error.reason().is_none_or(reconnects) {
            let mut route = self.route.lock().await;
            if route.generation == generation {
                route.stub = None;
                route.referral = error.refusal().and_then(|refusal| refusal.leader.clone());
            }
        }
        Err(error)
    }

    pub(crate) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Error> {
        let limit = self.config.timeout;
        let late = |_| Error::Unanswered(format!("nothing came within {limit:?}"));
        Ok(timeout(limit, call).await.map_err(late)??)
    }

    async fn connected(&self) -> Result<(Stub, u64), Error> {
        let mut route = self.route.lock().await;
        if let Some(stub) = &route.stub {
            return Ok((stub.clone(), route.generation));
        }
        let (stub, _) = match (&self.config.replicas, route.referral.take()) {
            (Replicas::Discovered(discover), _) => {
                let found = discover().await;
                self.connect(&found.map_err(|it| Error::Unreachable(format!("{it:#}")))?).await?
            }
            (Replicas::Listed(urls), Some(leader)) => tokio::select! {
                referred = self.connect(&leader) => referred?,
                stub = self.redial_until_leader(urls) => (stub, true),
            },
            (Replicas::Listed(urls), None) => {
                route.turn += 1;
                let url = urls.get((route.turn - 1) % urls.len().max(1));
                self.connect(url.map_or("", String::as_str)).await?
            }
        };
        route.stub = Some(stub.clone());
        route.generation += 1;
        Ok((stub, route.generation))
    }

    /// A listed address may balance over replicas whose own addresses are out of reach from here. Then
    /// only another connection to it leads to the leader.
    async fn redial_until_leader(&self, urls: &[String]) -> Stub {
        sleep(HEAD_START).await;
        for url in urls.iter().cycle() {
            if let Ok((stub, true)) = self.connect(url).await {
                return stub;
            }
            sleep(RETRY_PAUSE).await;
        }
        std::future::pending().await
    }

    /// Connects and exchanges one harmless call, so that a paused replica or a rejected certificate
    /// is found before a write is put in doubt. Also says whether that replica leads.
    async fn connect(&self, url: &str) -> Result<(Stub, bool), Error> {
        let endpoint = self.config.endpoint(url)?;
        let unreachable = |cause: String| Error::Unreachable(format!("{url}: {cause}"));
        let greet = async {
            let channel =
                endpoint.connect().await.map_err(|it| unreachable(chain(&it, it.to_string())))?;
            let mut stub = Stub::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
            let status = stub.get_status(v1::GetStatusRequest {}).await;
            let hint =
                if self.config.tls.is_none() { " (if it uses TLS, set --tls-dir)" } else { "" };
            status.map(|it| (stub, it.get_ref().leading)).map_err(|it| {
                match Refusal::from_status(&it) {
                    // Dialling again at once would not change that.
                    Some(refusal) if refusal.reason == Reason::Forbidden => refusal.into(),
                    _ => unreachable(chain(&it, it.message().into()) + hint),
                }
            })
        };
        let greeted = timeout(CONNECT_TIMEOUT, greet).await;
        greeted.unwrap_or_else(|_| Err(unreachable(format!("no answer in {CONNECT_TIMEOUT:?}"))))
    }
}

/// Calls `$method` with a copy of `$request` for each attempt.
macro_rules! rpc {
    ($client:expr, $doubt:ident, $method:ident, $request:expr) => {{
        let request = $request;
        let send = |mut stub: $crate::connection::Stub| {
            let request = Clone::clone(&request);
            async move { stub.$method(request).await }
        };
        $client.call($crate::connection::Doubt::$doubt, send).await
    }};
}
pub(crate) use rpc;
