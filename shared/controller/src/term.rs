//! Standing for election, and doing a controller's work for as long as it leads.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{anyhow, bail};
use cadastre_client::{Identity, Registrar, Superseded};
use cadastre_runtime::{
    Condition, Service, jitter, kubernetes,
    lease::{Election, Leadership},
    metrics, retry,
};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{ApiError, ControllerFlags, Events, Mode, session, view::View};

/// Leases live here under fixed names, so that two installs in one cluster cannot both lead.
const SYSTEM_NAMESPACE: &str = "kube-system";

/// How much later than its period a renewal of the Lease may be, on a busy API server.
const LATE_RENEWAL: Duration = Duration::from_secs(2);
/// How often readiness follows the view.
const VIEW_POLL: Duration = Duration::from_secs(1);

static SWEEPS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter(
        "cadastre_sweeps_total",
        "Periodic sweeps, by result.",
        &["controller", "result"],
    )
});

static STALE: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    metrics::gauge(
        "cadastre_view_stale",
        "1 while a watch has not been checked against the API server for 45 seconds, else 0.",
        &["controller"],
    )
});

/// A standby has no view that could be stale.
struct Reset(IntGauge);

impl Drop for Reset {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

/// What outlives terms.
struct Process {
    service: Service,
    flags: ControllerFlags,
    kube: Client,
    allocator: cadastre_client::Client,
    cluster_uid: String,
    events: Events,
    ready: Condition,
}

/// One spell as the replica that does the work.
#[derive(Clone)]
pub struct Term {
    process: Arc<Process>,
    ledger: Registrar,
    holds_lease: Arc<dyn Fn() -> bool + Send + Sync>,
    renewal_age: Arc<dyn Fn() -> Duration + Send + Sync>,
    view: Arc<View>,
    over: CancellationToken,
    tasks: TaskTracker,
    endings: mpsc::UnboundedSender<Ending>,
}

pub(crate) enum Ending {
    Stopping,
    LeaseLost,
    Superseded,
    Failed(anyhow::Error),
}

/// Runs a controller until the process is stopped: calls `work` each time this replica wins the
/// Lease, and drops it when the term ends. An error from `work` ends the process.
///
/// A controller that runs on every node sets `flags.leader_elect` to false and opens no session.
pub async fn run(
    service: Service,
    flags: ControllerFlags,
    work: impl AsyncFn(Term) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let Some(process) = service.until_stopped(Process::start(service.clone(), flags)).await else {
        return Ok(());
    };
    let process = Arc::new(process?);
    let election = process.flags.leader_elect.then(|| process.election()).transpose()?;
    loop {
        let mut leadership = None;
        if let Some(election) = &election {
            // A standby has nothing to wait for, and must not hold up a rolling update.
            process.ready.set(true);
            let Some(won) = service.until_stopped(election.win()).await else { return Ok(()) };
            leadership = Some(won);
        }
        process.ready.set(false);
        let ending = serve(process.clone(), leadership.as_ref(), &work).await;
        if let Some(leadership) = leadership {
            leadership.resign().await;
        }
        match ending {
            Ending::Stopping => return Ok(()),
            Ending::Failed(error) => return Err(error),
            Ending::LeaseLost => tracing::warn!("stopped work; standing for election again"),
            Ending::Superseded if election.is_none() => return Err(Superseded.into()),
            Ending::Superseded => {
                tracing::warn!("{Superseded}; standing for election again");
                // Lets a standby win, and keeps two rivals from superseding each other hotly.
                service.until_stopped(sleep(process.flags.lease.retry_period)).await;
            }
        }
    }
}

async fn serve(
    process: Arc<Process>,
    leadership: Option<&Leadership>,
    work: &impl AsyncFn(Term) -> anyhow::Result<()>,
) -> Ending {
    let (endings, mut ended) = mpsc::unbounded_channel();
    let (checker, age) =
        (leadership.map(Leadership::checker), leadership.map(Leadership::renewal_age));
    let identity = Identity {
        manager: format!("{}/{}", process.flags.cluster_name, process.service.name()).into(),
        cluster_uid: process.cluster_uid.as_str().into(),
        observe: process.flags.mode == Some(Mode::Observe),
    };
    let term = Term {
        ledger: Registrar::new(process.allocator.clone(), identity),
        process,
        holds_lease: Arc::new(move || checker.as_ref().is_none_or(|is_held| is_held())),
        renewal_age: Arc::new(move || age.as_ref().map_or(Duration::ZERO, |age| age())),
        view: Arc::default(),
        over: CancellationToken::new(),
        tasks: TaskTracker::new(),
        endings,
    };
    term.spawn("the check of the view", term.clone().report_freshness());
    let lost = async {
        match leadership {
            Some(leadership) => leadership.lost().await,
            None => std::future::pending().await,
        }
    };
    let ending = tokio::select! {
        biased;
        () = term.service().stopping() => Ending::Stopping,
        () = lost => Ending::LeaseLost,
        Some(ending) = ended.recv() => ending,
        outcome = work(term.clone()) => outcome.map_or_else(Ending::Failed, |()| Ending::Stopping),
    };
    term.over.cancel();
    term.tasks.close();
    term.tasks.wait().await;
    ending
}

impl Process {
    async fn start(service: Service, flags: ControllerFlags) -> anyhow::Result<Self> {
        let ready = service.health().condition("the first full pass");
        let _connecting = service.health().condition("the Kubernetes API");
        let kube = kubernetes::client(service.name(), flags.kubeconfig.as_deref()).await?;
        let allocator = session::client(&flags, &kube)?;
        let namespaces = Api::<Namespace>::all(kube.clone());
        let read = || namespaces.get(SYSTEM_NAMESPACE).map(|answer| answer.map_err(ApiError::from));
        let Some(cluster_uid) = retry("read the namespace kube-system", read).await.metadata.uid
        else {
            bail!("the namespace kube-system has no UID");
        };
        let events = Events::start(&service, kube.clone(), &flags);
        Ok(Self { service, flags, kube, allocator, cluster_uid, events, ready })
    }

    fn election(&self) -> anyhow::Result<Election> {
        let name = match self.flags.mode.unwrap_or_default() {
            Mode::Enforce => format!("cadastre-{}", self.service.name()),
            Mode::Observe => format!("cadastre-{}-observe", self.service.name()),
        };
        Election::new(
            &self.service,
            self.kube.clone(),
            SYSTEM_NAMESPACE,
            &name,
            &self.flags.lease,
            BTreeMap::new(),
        )
    }
}

impl Term {
    /// The process.
    pub fn service(&self) -> &Service {
        &self.process.service
    }

    /// The common flags.
    pub fn flags(&self) -> &ControllerFlags {
        &self.process.flags
    }

    /// Whether to act or only to report.
    pub fn mode(&self) -> Mode {
        self.flags().mode.unwrap_or_default()
    }

    /// The bare client, for what [`crate::Resource`] does not cover.
    pub fn kube(&self) -> &Client {
        &self.process.kube
    }

    /// The ledger, as the manager `<cluster name>/<service>`. Reads need no session; writes fail at
    /// once until [`Term::open_session`] has opened one.
    pub fn ledger(&self) -> &Registrar {
        &self.ledger
    }

    /// The UID of the `kube-system` namespace, which stands for the cluster.
    pub fn cluster_uid(&self) -> &str {
        &self.process.cluster_uid
    }

    /// Where to tell users things.
    pub fn events(&self) -> &Events {
        &self.process.events
    }

    /// Whether the term still lasts, by the clock. Ask just before a write outside Kubernetes.
    pub fn is_current(&self) -> bool {
        !self.over.is_cancelled() && (self.holds_lease)()
    }

    /// Whether every watch has been checked against the API server in the last 45 seconds. If not, the
    /// process is not ready, and must delete nothing for what a store shows or lacks.
    pub fn is_fresh(&self) -> bool {
        self.view.is_fresh()
    }

    /// Resolves once [`Term::is_fresh`].
    pub async fn fresh(&self) {
        while !self.is_fresh() {
            sleep(VIEW_POLL).await;
        }
    }

    async fn report_freshness(self) -> anyhow::Result<()> {
        let condition = self.service().health().condition("a current view of the cluster");
        let stale = STALE.with_label_values(&[self.service().name()]);
        let _reset = Reset(stale.clone());
        loop {
            condition.set(self.is_fresh());
            stale.set((!self.is_fresh()).into());
            sleep(VIEW_POLL).await;
        }
    }

    pub(crate) fn view(&self) -> &Arc<View> {
        &self.view
    }

    /// For how long changes may have been missed. A Lease that is overdue shows that sooner than a
    /// watch does, which is as silent when it is cut off as when nothing happens.
    pub(crate) fn behind(&self) -> Duration {
        let overdue = self.flags().lease.retry_period + LATE_RENEWAL;
        Some((self.renewal_age)())
            .filter(|age| *age > overdue)
            .unwrap_or_default()
            .max(self.view.behind())
    }

    /// Makes `/readyz` pass once `first_pass` resolves.
    pub fn ready_after(&self, first_pass: impl Future<Output = ()> + Send + 'static) {
        let process = self.process.clone();
        self.spawn("the first pass", async move {
            first_pass.await;
            process.ready.set(true);
            tracing::info!("ready");
            Ok(())
        });
    }

    /// Runs a task until it or the term ends. If it fails or panics, the process exits.
    pub fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let term = self.clone();
        self.tasks.spawn(async move {
            let outcome =
                term.over.run_until_cancelled(AssertUnwindSafe(task).catch_unwind()).await;
            if let Some(Err(error)) =
                outcome.map(|caught| caught.unwrap_or_else(|_| Err(anyhow!("it panicked"))))
            {
                term.end(Ending::Failed(error.context(format!("{name} stopped"))));
            }
        });
    }

    /// Compares every store with a new list, and calls `sweep`, about once every `--sweep-period`. That should
    /// list claims first and owners second and put the differences on the queue, releasing nothing itself.
    pub fn sweep<F>(&self, sweep: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = anyhow::Result<()>> + Send,
    {
        let (controller, period) = (self.service().name(), self.flags().sweep_period);
        let [succeeded, failed] =
            ["success", "error"].map(|result| SWEEPS.with_label_values(&[controller, result]));
        let view = self.view.clone();
        self.spawn("the sweep", async move {
            loop {
                sleep(jitter(period)).await;
                view.refresh();
                match sweep().await {
                    Ok(()) => succeeded.inc(),
                    Err(error) => {
                        failed.inc();
                        tracing::warn!(error = format!("{error:#}"), "the sweep failed");
                    }
                }
            }
        });
    }

    pub(crate) fn end(&self, ending: Ending) {
        self.endings.send(ending).ok();
    }
}
