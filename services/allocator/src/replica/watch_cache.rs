//! RecentCommits commits, which watchers read at their own pace. None of them can hold up the writer.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::watch;

use crate::store::Commit;

/// How far back a watch can resume.
const KEPT_CHANGES: usize = 20_000;

pub struct WatchCache(watch::Sender<RecentCommits>);

pub struct RecentCommits {
    commits: VecDeque<Arc<Commit>>,
    changes: usize,
    /// The revision before the first of `commits`.
    base: u64,
}

impl WatchCache {
    pub fn new(revision: u64) -> Self {
        Self(watch::Sender::new(RecentCommits {
            commits: VecDeque::new(),
            changes: 0,
            base: revision,
        }))
    }

    /// Publishes a commit that is durable.
    pub fn publish(&self, commit: Commit) {
        self.0.send_modify(|recent| {
            // Room is made first, so that even a commit past the limit is there to be read.
            while recent.changes > KEPT_CHANGES
                && let Some(oldest) = recent.commits.pop_front()
            {
                recent.changes -= oldest.changes.len();
                recent.base = oldest.revision;
            }
            recent.changes += commit.changes.len();
            recent.commits.push_back(commit.into());
        });
    }

    /// A receiver that closes when the epoch ends.
    pub fn subscribe(&self) -> watch::Receiver<RecentCommits> {
        self.0.subscribe()
    }
}

impl RecentCommits {
    /// The commits after `revision`, unless that is too old or has not happened.
    pub fn after(&self, revision: u64) -> Option<impl Iterator<Item = &Arc<Commit>>> {
        let skip = usize::try_from(revision.checked_sub(self.base)?).ok()?;
        (skip <= self.commits.len()).then(|| self.commits.range(skip..))
    }
}
