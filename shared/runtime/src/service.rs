//! The life of a process, from its flags to its exit code.

use std::{
    io::IsTerminal, net::SocketAddr, panic::AssertUnwindSafe, process::ExitCode, time::Duration,
};

use anyhow::{Context, anyhow};
use clap::{Args, FromArgMatches, Parser, ValueEnum};
use futures::FutureExt;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::{Health, flags, metrics};

/// How long a service may take to wind down: well inside a Pod's 30 s.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Process")]
struct ProcessFlags {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", required = false)]
    http_listen: SocketAddr,

    /// How to write logs, which go to standard error; RUST_LOG sets the level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// A handle on the running process.
#[derive(Clone)]
pub struct Service {
    name: &'static str,
    health: Health,
    stop: CancellationToken,
    deaths: mpsc::UnboundedSender<anyhow::Error>,
}

impl Service {
    /// The binary's name, such as `node-ipam`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Readiness conditions and scrape hooks.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Resolves once the process has been asked to stop, or a vital task has died.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stop.clone().cancelled_owned()
    }

    /// Runs `work`, dropping it and giving `None` if the process is asked to stop first.
    pub async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    /// Runs a task without which the process is useless: if it ends or panics before the process is
    /// stopping, the process stops and exits with a failure.
    pub fn spawn_vital(
        &self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let deaths = self.deaths.clone();
        tokio::spawn(async move {
            let cause = match AssertUnwindSafe(task).catch_unwind().await {
                Ok(Ok(())) => anyhow!("it ended"),
                Ok(Err(error)) => error,
                Err(_) => anyhow!("it panicked"),
            };
            deaths.send(cause.context(format!("{name} stopped"))).ok();
        });
    }
}

/// The whole `main` of a service: parses `F` (see [`flags::conventional`]) together with
/// `--http-listen` and `--log-format`, serves the probes and calls `run`.
///
/// `run` should return soon after [`Service::stopping`] resolves; ten seconds later it is dropped.
/// The process is ready whenever no [`Health::condition`] is unmet, so `run` should make its first
/// before it first waits.
pub fn main<F: Parser>(
    name: &'static str,
    default_http_port: u16,
    run: impl AsyncFnOnce(F, Service) -> anyhow::Result<()>,
) -> ExitCode {
    let (own, process) = parse::<F>(name, default_http_port).unwrap_or_else(|error| error.exit());
    start_logging(process.log_format);
    // This fails only if a provider is already installed.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();

    let outcome = threads().context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(supervise(name, process.http_listen, async |service| {
            run(own, service).await
        }));
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The main thread does a service's central work, so it counts as one. The rest is I/O, for which more
/// than a few threads only add wake-ups and memory.
fn threads() -> std::io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads((cores - 1).clamp(1, 4))
        .enable_all()
        .build()
}

fn parse<F: Parser>(
    name: &'static str,
    default_http_port: u16,
) -> Result<(F, ProcessFlags), clap::Error> {
    let own = F::command();
    let about = own.get_about().cloned().unwrap_or_default();
    let command = ProcessFlags::augment_args(own)
        .name(name)
        .about(about)
        .version(env!("CARGO_PKG_VERSION"))
        .mut_arg("http_listen", |arg| arg.default_value(format!("127.0.0.1:{default_http_port}")));
    let matches = flags::conventional(command).try_get_matches()?;
    Ok((F::from_arg_matches(&matches)?, ProcessFlags::from_arg_matches(&matches)?))
}

fn start_logging(format: LogFormat) {
    // kube logs each failed request, which its caller then logs again with more to say.
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client::client=off".into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

async fn supervise(
    name: &'static str,
    http_listen: SocketAddr,
    run: impl AsyncFnOnce(Service) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (deaths, mut death) = mpsc::unbounded_channel();
    let service =
        Service { name, health: Health::default(), stop: CancellationToken::new(), deaths };

    let version = env!("CARGO_PKG_VERSION");
    metrics::gauge(
        "cadastre_build_info",
        "The running service and its version.",
        &["component", "version"],
    )
    .with_label_values(&[name, version])
    .set(1);
    let listener = TcpListener::bind(http_listen)
        .await
        .with_context(|| format!("cannot listen on {http_listen}; choose another --http-listen"))?;
    tracing::info!(version, address = %listener.local_addr()?, "{name} serves metrics and probes");

    // `run` goes first, so that no probe is answered before it has made its conditions.
    let mut running = std::pin::pin!(run(service.clone()));
    if let Some(outcome) = running.as_mut().now_or_never() {
        return outcome;
    }
    let router = service.health.clone().router();
    service.spawn_vital("the HTTP server", async { Ok(axum::serve(listener, router).await?) });

    let cause = tokio::select! {
        outcome = &mut running => return outcome,
        Some(error) = death.recv() => Err(error),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    tracing::info!("stopping");
    let _unready = service.health.condition("a restart (this process is stopping)");
    service.stop.cancel();
    let wound_down = tokio::time::timeout(GRACE, running).await;
    cause.and(wound_down.unwrap_or_else(|_| Err(anyhow!("did not stop within {GRACE:?}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_vital_task_stops_the_service_with_a_failure() {
        let mut wound_down = false;
        let outcome = supervise("test", ([127, 0, 0, 1], 0).into(), async |service| {
            service.spawn_vital("the writer", async { panic!("on purpose") });
            service.stopping().await;
            wound_down = true;
            Ok(())
        })
        .await;
        assert_eq!(format!("{:#}", outcome.unwrap_err()), "the writer stopped: it panicked");
        assert!(wound_down);
    }
}
