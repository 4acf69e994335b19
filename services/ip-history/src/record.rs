//! The leader's work: storing what the watches hear, and trimming.
//!
//! After any failure it starts again from what is stored, so that what was lost becomes a gap.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_controller::Context;
use cadastre_history::{Feed, Kept, Recorder, Window};
use cadastre_ledger::{Block, Time};
use cadastre_runtime::Backoff;
use tokio::time::sleep;
use tracing::warn;

use crate::{
    metrics,
    observe::{self, Recording},
    store::{Store, StoreError, Writer},
};

const COMMIT_PERIOD: Duration = Duration::from_millis(250);
/// How often the gauges that take a pass over every Pod are renewed.
const SURVEY_PERIOD: Duration = Duration::from_secs(2);
/// The longest between two raises of the horizon.
const TRIM_PERIOD: Duration = Duration::from_secs(60);
/// The most new duplicates that one survey logs.
const LOGGED: usize = 20;

pub struct Settings {
    pub retention: Duration,
    pub rebind_from: Option<String>,
    pub with_ledger: bool,
}

/// A standby reports nothing of recording.
struct ResetMetrics;

impl Drop for ResetMetrics {
    fn drop(&mut self) {
        metrics::OPEN.reset();
        metrics::RECORDED_UNTIL.reset();
        metrics::DUPLICATES.set(0);
        metrics::FAILING.with_label_values(&["write"]).set(0);
    }
}

pub async fn run(context: &Context, store: &Store, settings: &Settings) -> anyhow::Result<()> {
    let (_reset, failing) = (ResetMetrics, metrics::FAILING.with_label_values(&["write"]));
    let is_recording = context.service().health().condition("recording to the database");
    context.sweep(async || Ok(()));
    let (mut backoff, mut has_recorded) =
        (Backoff::new(COMMIT_PERIOD, Duration::from_secs(15)), false);
    loop {
        let began = Instant::now();
        let stored_whole = || {
            failing.set(0);
            is_recording.set(true);
            if !std::mem::replace(&mut has_recorded, true) {
                context.ready_after(async {});
            }
        };
        let Err(error) = record(context, store, settings, stored_whole).await;
        is_recording.set(false);
        match error.downcast_ref() {
            Some(StoreError::Unusable(_)) => return Err(error),
            Some(_) => failing.set(1),
            None => {}
        }
        warn!(
            error = format!("{error:#}"),
            "stopped recording; will start again from what is stored"
        );
        // Each start lists every Pod.
        if began.elapsed() > TRIM_PERIOD {
            backoff.reset();
        }
        backoff.wait().await;
    }
}

/// Records until something fails. Calls `stored_whole` after each commit that has a list of every kind.
async fn record(
    context: &Context,
    store: &Store,
    settings: &Settings,
    mut stored_whole: impl FnMut(),
) -> anyhow::Result<Infallible> {
    let (cluster, uid) = (&context.flags().cluster_name, context.cluster_uid());
    let (mut writer, recorder) = store.begin(cluster, uid, settings.rebind_from.as_deref()).await?;
    let recording = Arc::new(Recording::new(recorder));
    let feeds = if settings.with_ledger { &Feed::ALL[..] } else { &Feed::KUBERNETES };
    for feed in feeds {
        metrics::RECORDED_UNTIL.with_label_values(&[feed.as_str()]);
    }
    let write = async {
        let mut trimmer =
            Trimmer { store, cluster, retention: settings.retention, due: Instant::now() };
        loop {
            sleep(COMMIT_PERIOD).await;
            let is_whole =
                |recorder: &Recorder| Feed::KUBERNETES.iter().all(|it| recorder.is_whole(*it));
            let (is_whole, commit, now) =
                recording.with(|recorder, now| (is_whole(recorder), recorder.take(), now));
            let (timer, count, windows) =
                (metrics::COMMIT_SECONDS.start_timer(), commit.tenures.len(), commit.feeds.clone());
            writer.commit(commit).await?;
            timer.observe_duration();
            metrics::WRITTEN.inc_by(count as u64);
            for (feed, window) in windows.iter().filter(|(feed, _)| feeds.contains(feed)) {
                metrics::RECORDED_UNTIL
                    .with_label_values(&[feed.as_str()])
                    .set(window.until.0 / 1000);
            }
            if is_whole {
                stored_whole();
                trimmer.step(&mut writer, now).await?;
            }
        }
    };
    tokio::select! {
        outcome = write => outcome,
        outcome = observe::all(context, &recording, settings.with_ledger) => outcome,
        never = survey(&recording, feeds) => match never {},
    }
}

/// Deletes a little after each commit, so that neither recording nor a reader waits for long.
struct Trimmer<'a> {
    store: &'a Store,
    cluster: &'a str,
    retention: Duration,
    due: Instant,
}

impl Trimmer<'_> {
    async fn step(&mut self, writer: &mut Writer, now: Time) -> Result<(), StoreError> {
        if Instant::now() < self.due {
            return Ok(());
        }
        let deleted = writer.trim().await?;
        metrics::TRIMMED.inc_by(deleted as u64);
        if deleted == 0 {
            let (kept, cluster) =
                (Window { from: now - self.retention, until: now }, self.cluster.to_owned());
            let coverage = self.store.read(move |reader| reader.coverage(kept, &cluster)).await?;
            // Gaps do not count, so that a clock that leaps ahead takes no history with it.
            let pods = coverage.clusters().iter().flat_map(|it| &it.feeds[Feed::Pods.index()]);
            let unwatched: i64 =
                pods.flat_map(Kept::gaps).map(|gap| gap.until.0 - gap.from.0).sum();
            writer.raise_horizon(Time(kept.from.0 - unwatched)).await?;
            self.due = Instant::now() + TRIM_PERIOD.min(self.retention / 2);
        }
        Ok(())
    }
}

async fn survey(recording: &Recording, feeds: &[Feed]) -> Infallible {
    let mut known = BTreeSet::<Block>::new();
    loop {
        sleep(SURVEY_PERIOD).await;
        for feed in feeds {
            let open = recording.with(|recorder, _| recorder.open(*feed));
            metrics::OPEN.with_label_values(&[feed.as_str()]).set(open as i64);
        }
        // During a list, the Pods that have gone are still there beside those that came.
        let found = recording
            .with(|recorder, _| recorder.is_whole(Feed::Pods).then(|| recorder.duplicates()));
        let Some(duplicates) = found else { continue };
        metrics::DUPLICATES.set(duplicates.len() as i64);
        for (address, pods) in duplicates.iter().filter(|(it, _)| !known.contains(it)).take(LOGGED)
        {
            let pods = Vec::from_iter(pods.iter().take(LOGGED).map(ToString::to_string)).join(", ");
            warn!(%address, pods, "several running Pods have one address");
        }
        known = duplicates.into_iter().map(|(address, _)| address).collect();
    }
}
