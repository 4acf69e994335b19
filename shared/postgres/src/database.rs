//! Where the database is, and connecting to its primary.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    task::AbortHandle,
    time::{sleep, timeout},
};
use tokio_postgres::{
    Client, Config,
    config::{ChannelBinding, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{password, tls::Tls, url::Parameters};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a host may hang before the next is tried beside it. A renewal of the Lease could not wait
/// for it to time out.
const HEAD_START: Duration = Duration::from_secs(1);

/// Text that may hold a password. It is parsed after the flags, whose errors repeat what was given.
#[derive(Clone)]
pub struct Secret(pub String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// A database and the way in. It prints as its name and hosts, and never with the password.
#[derive(Clone)]
pub struct Database(Arc<Settings>);

struct Settings {
    given: Parameters,
    servers: Vec<(String, u16)>,
    /// All that is the same for every host.
    common: Config,
    tls: Tls,
    password_file: Option<PathBuf>,
    connect_timeout: Duration,
}

/// An open connection.
pub struct Link {
    pub client: Client,
    pub tls: MakeRustlsConnect,
    /// The task that does its I/O. It ends with the client, unless an answer is outstanding.
    pub task: AbortHandle,
}

/// The driver's error, with its cause.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        // Without the detail, which can quote a whole row.
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl Settings {
    fn new(url: &str, password_file: Option<PathBuf>, service: &str) -> anyhow::Result<Self> {
        let given = Parameters::parse(url, |name| std::env::var(name).ok())?;
        let (servers, tls, mut common) = (given.servers()?, Tls::new(&given)?, Config::new());
        let user = given.get("user").context("it names no user")?;
        common.user(user).dbname(given.get("dbname").unwrap_or(user));
        common.application_name(
            given.get("application_name").unwrap_or(&format!("cadastre-{service}")),
        );
        if let Some(options) = given.get("options") {
            common.options(options);
        }
        common.channel_binding(match given.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("prefer") | None => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => bail!("channel_binding must be disable, prefer or require"),
        });
        // A standby may lag by any amount, so not even a follower could confirm its copy there.
        ensure!(
            matches!(
                given.get("target_session_attrs"),
                None | Some("any" | "read-write" | "primary")
            ),
            "only a primary is used: target_session_attrs must be read-write, primary or any"
        );
        common.target_session_attrs(TargetSessionAttrs::ReadWrite);
        let seconds = given.get("connect_timeout").map(str::parse::<u16>).transpose();
        let seconds = seconds.ok().context("connect_timeout must be a number of seconds")?;
        let connect_timeout = seconds
            .filter(|it| *it > 0)
            .map_or(CONNECT_TIMEOUT, |it| Duration::from_secs(it.into()));
        Ok(Self { given, servers, common, tls, password_file, connect_timeout })
    }

    fn password(&self, host: &str, port: u16) -> anyhow::Result<Option<String>> {
        if let Some(path) = &self.password_file {
            return password::from_file(path).map(Some);
        }
        let from_passfile = || {
            let (dbname, user) = (self.common.get_dbname()?, self.common.get_user()?);
            let path = self.given.file("passfile", ".pgpass")?;
            password::from_passfile(&path, [host, &port.to_string(), dbname, user])
        };
        Ok(self.given.get("password").map(Into::into).or_else(from_passfile))
    }

    async fn connect_to(&self, host: &str, port: u16) -> anyhow::Result<Link> {
        let (mut config, tls) = (self.common.clone(), self.tls.connector()?);
        config.host(host).port(port);
        if let Some(password) = self.password(host, port)? {
            config.password(password);
        }
        let is_socket = host.starts_with('/');
        let mut problems = Vec::new();
        for &mode in if is_socket { &[SslMode::Disable] } else { self.tls.attempts } {
            match config.ssl_mode(mode).connect(tls.clone()).await {
                Ok((client, connection)) => {
                    if let (SslMode::Disable, Some(problem)) = (mode, problems.last()) {
                        tracing::warn!(
                            host,
                            problem,
                            "connected to the database without TLS, as sslmode allows"
                        );
                    }
                    return Ok(Link { client, tls, task: tokio::spawn(connection).abort_handle() });
                }
                Err(error) => problems.push(describe(&error)),
            }
        }
        problems.dedup();
        bail!(problems.join(", and then "))
    }
}

impl Database {
    /// Reads a URL, and libpq's variables for what that leaves out. It does not connect.
    pub fn new(url: &str, password_file: Option<PathBuf>) -> anyhow::Result<Self> {
        Self::for_service("allocator", url, password_file)
    }

    /// [`Database::new`], for a service that calls itself `cadastre-<service>` there.
    pub fn for_service(
        service: &str,
        url: &str,
        password_file: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let settings =
            Settings::new(url, password_file, service).context("cannot use --database")?;
        settings.tls.connector().context("cannot use --database")?;
        settings.password_file.as_deref().map(password::from_file).transpose()?;
        Ok(Self(settings.into()))
    }

    /// Connects to the first host that takes writes.
    pub(crate) async fn connect(&self) -> Result<Link, String> {
        let attempt = |at: usize| async move {
            let ((host, port), limit) = (&self.0.servers[at], self.0.connect_timeout);
            let outcome = timeout(limit, self.0.connect_to(host, *port)).await;
            let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("no answer in {limit:?}")));
            outcome.map_err(|problem| format!("{host}:{port}: {problem:#}"))
        };
        let (mut untried, mut problems) = (0..self.0.servers.len(), Vec::new());
        let mut attempts = FuturesUnordered::new();
        loop {
            attempts.extend(untried.next().map(attempt));
            tokio::select! {
                outcome = attempts.next() => match outcome {
                    Some(Ok(link)) => return Ok(link),
                    Some(Err(problem)) => problems.push(problem),
                    None => return Err(format!("cannot connect to a primary: {}", problems.join("; "))),
                },
                () = sleep(HEAD_START) => {}
            }
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.0.servers.iter().map(|(host, _)| host.as_str()).collect();
        let name = self.0.common.get_dbname().unwrap_or_default();
        write!(f, "the database {name} at {}", hosts.join(","))
    }
}
