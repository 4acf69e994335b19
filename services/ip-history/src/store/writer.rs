//! Writing one cluster's history.
//!
//! Each write is a compare-and-swap on the cluster's `term`, which a new writer sets at random. So
//! neither a deposed replica nor one whose database went back to an earlier state can add to it.

use std::sync::Arc;

use cadastre_history::{Commit, Feed, Recorder, Tenure, Watched, Window};
use cadastre_ledger::{Name, Time};
use parking_lot::Mutex;

use super::{
    engine::{
        Engine, Result, Rows, StoreError,
        Value::{self, Number, Text},
        blocking,
    },
    reader::Reader,
    rows::{self, COLUMNS, OPEN},
};

/// The most tenures in one transaction, and the most that one round of trimming deletes.
const BATCH: usize = 5000;
const TRIM_BATCH: i64 = 1000;

const RIVALS: &str = "SELECT name, uid FROM cadastre_history_clusters WHERE name = $1 OR uid = $2";
const BEGIN: &str = "
    INSERT INTO cadastre_history_clusters VALUES ($1, $2, $4, 0, '')
    ON CONFLICT (name) DO UPDATE SET uid = $2, term = $4 WHERE cadastre_history_clusters.uid IN ($2, $3)";
const FENCE: &str = "
    UPDATE cadastre_history_clusters SET term = term + 1,
        horizon = CASE WHEN $3 > horizon THEN $3 ELSE horizon END,
        reach = CASE WHEN $4 = '' THEN reach ELSE $4 END
    WHERE name = $1 AND term = $2 AND (SELECT max(version) FROM cadastre_history_format) = 1";
const DELETE: &str =
    "DELETE FROM cadastre_history_tenures WHERE (shelf, block, earliest, id) IN (ROWS)";
const PUT: &str = "
    INSERT INTO cadastre_history_tenures ROWS ON CONFLICT (shelf, block, earliest, id)
    DO UPDATE SET leaving = excluded.leaving, until = excluded.until, latest = excluded.latest";
const PUT_FEED: &str = "
    INSERT INTO cadastre_history_feeds ROWS ON CONFLICT (cluster, feed)
    DO UPDATE SET since = excluded.since, until = excluded.until";
const PUT_GAP: &str = "INSERT INTO cadastre_history_gaps ROWS ON CONFLICT DO NOTHING";
const TRIM: &str = "
    DELETE FROM cadastre_history_tenures WHERE (shelf, block, earliest, id) IN (
        SELECT shelf, block, earliest, id FROM cadastre_history_tenures
        WHERE shelf <> 0 AND cluster = $1 AND latest < (SELECT horizon FROM cadastre_history_clusters WHERE name = $1)
        ORDER BY latest LIMIT $2
    ) RETURNING id";
const TRIM_GAPS: &str = "
    DELETE FROM cadastre_history_gaps
    WHERE cluster = $1 AND until < (SELECT horizon FROM cadastre_history_clusters WHERE name = $1)";

const CUT_GAPS: &str = "
    UPDATE cadastre_history_gaps SET until = $2 WHERE cluster = $1 AND since <= $2 AND until > $2
        AND (SELECT max(until) FROM cadastre_history_feeds WHERE cluster = $1) > $2
    RETURNING feed";
const DOUBT_AGAIN: &str = "
    INSERT INTO cadastre_history_gaps SELECT cluster, feed, $2, until FROM cadastre_history_feeds
    WHERE cluster = $1 AND until > $2 ON CONFLICT DO NOTHING";

/// The one writer of a cluster's history. After a failure, begin again.
pub struct Writer(Arc<Mutex<Term>>);

struct Term {
    engine: Box<dyn Engine>,
    cluster: Name,
    term: i64,
}

fn check_identity(engine: &mut dyn Engine, cluster: &str, uid: &str, former: &str) -> Result<()> {
    engine.each(RIVALS, &[Text(cluster), Text(uid)], &mut |row| match *row {
        [Text(name), _] if name != cluster => Err(StoreError::Unusable(format!(
            "this cluster is in the history as {name}; set --cluster-name={name}"
        ))),
        [_, Text(known)] if known != uid && known != former => Err(StoreError::Unusable(format!(
            "the history has another cluster named {cluster}; choose another --cluster-name, or if this \
             one takes its place set --rebind-from={known}"
        ))),
        _ => Ok(()),
    })
}

/// For a clock that is behind the last heartbeat. If it is back from a leap, the gap of that leap ends now.
/// Otherwise it will show some times twice, and those become a gap.
fn turn_back(engine: &mut dyn Engine, cluster: &str, now: Time) -> Result<()> {
    let (parameters, mut is_back) = ([Text(cluster), now.into()], false);
    engine.each(CUT_GAPS, &parameters, &mut |_| {
        is_back = true;
        Ok(())
    })?;
    if is_back { Ok(()) } else { engine.each(DOUBT_AGAIN, &parameters, &mut |_| Ok(())) }
}

impl Writer {
    pub(super) fn begin(
        mut engine: Box<dyn Engine>,
        cluster: &str,
        uid: &str,
        former: &str,
    ) -> Result<(Self, Recorder)> {
        check_identity(&mut *engine, cluster, uid, former)?;
        let term = rand::random_range(0..i64::MAX / 2);
        engine.each(BEGIN, &[Text(cluster), Text(uid), Text(former), Number(term)], &mut |_| {
            Ok(())
        })?;
        turn_back(&mut *engine, cluster, Time::now())?;
        let mut reader = Reader(engine);
        let coverage = reader.coverage(Window::at(Time::now()), cluster)?;
        let watched = coverage.of(cluster).cloned().unwrap_or_else(Watched::default);
        let (Reader(mut engine), mut recorder) = (reader, Recorder::new(watched));
        let open = format!(
            "SELECT {COLUMNS} FROM cadastre_history_tenures WHERE shelf = {OPEN} AND cluster = $1"
        );
        engine.each(&open, &[Text(cluster)], &mut |row| {
            rows::read(row).map(|it| recorder.restore(it.map()))
        })?;
        Ok((Self(Arc::new(Mutex::new(Term { engine, cluster: cluster.into(), term }))), recorder))
    }

    async fn with<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Term) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let term = self.0.clone();
        blocking(move || work(&mut term.lock())).await
    }

    /// Stores a commit. A large one takes several transactions, of which the last vouches for them all.
    pub async fn commit(&mut self, commit: Commit) -> Result<()> {
        self.with(move |term| {
            let ranges = commit.reach.iter().flat_map(|it| it.ranges()).map(ToString::to_string);
            let (reach, cluster) = (Vec::from_iter(ranges).join(" "), term.cluster.clone());
            let (early, last) = commit.tenures.split_at(commit.tenures.len() / BATCH * BATCH);
            for tenures in early.chunks(BATCH) {
                term.write(Time(0), &reach, &writes_of(tenures))?;
            }
            let windows = |windows: &[(Feed, Window)]| -> Rows {
                let row = |(feed, it): &(Feed, Window)| {
                    [Text(&cluster), Number(*feed as i64), it.from.into(), it.until.into()]
                };
                windows.iter().map(row).collect()
            };
            let [ended, put] = writes_of(last);
            term.write(
                Time(0),
                &reach,
                &[ended, put, (PUT_FEED, windows(&commit.feeds)), (PUT_GAP, windows(&commit.gaps))],
            )
        })
        .await
    }

    /// Makes all before `horizon` unknown. A read that is under way may still need it, so let some time
    /// pass before [`Writer::trim`].
    pub async fn raise_horizon(&mut self, horizon: Time) -> Result<()> {
        self.with(move |term| term.write(horizon, "", &[])).await
    }

    /// Deletes some of the tenures that ended before the horizon, and says how many.
    pub async fn trim(&mut self) -> Result<usize> {
        self.with(|Term { engine, cluster, .. }| {
            let mut deleted = 0;
            engine.each(TRIM, &[Text(cluster), Number(TRIM_BATCH)], &mut |_| {
                deleted += 1;
                Ok(())
            })?;
            engine.each(TRIM_GAPS, &[Text(cluster)], &mut |_| Ok(()))?;
            Ok(deleted)
        })
        .await
    }
}

fn writes_of(tenures: &[Tenure]) -> [(&'static str, Rows<'_>); 2] {
    let ended = tenures.iter().filter(|it| !it.bounds.is_open()).map(|it| rows::place(OPEN, it));
    [(DELETE, ended.collect()), (PUT, tenures.iter().map(rows::write).collect())]
}

impl Term {
    fn write(&mut self, horizon: Time, reach: &str, writes: &[(&str, Rows)]) -> Result<()> {
        let fence = [Text(&self.cluster), Number(self.term), Value::from(horizon), Text(reach)];
        if !self.engine.write(FENCE, &fence, writes)? {
            return Err(StoreError::Superseded);
        }
        self.term += 1;
        Ok(())
    }
}
