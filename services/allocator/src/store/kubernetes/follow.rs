//! Following the writer's commits.

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::timeout;

use super::{
    log::Kubernetes,
    objects::{self, VersionedHead},
};
use crate::store::{Commit, StoreError};

/// How long a silent watch is believed. After a restore of etcd it stays silent for good.
const SILENCE: Duration = Duration::from_secs(2);

impl Kubernetes {
    /// See [`SharedStore::follow`](crate::store::SharedStore::follow).
    pub(super) async fn next_commits(&mut self) -> Result<Vec<Commit>, StoreError> {
        let mut backoff = cadastre_runtime::Backoff::new(Duration::from_millis(100), SILENCE);
        loop {
            match self.next_head().await {
                Ok(Some(newer)) => {
                    let commits = self.commits_up_to(&newer, self.seen.position()).await;
                    // The watch will not show that head again.
                    let commits = commits.inspect_err(|_| self.heads = None)?;
                    self.saw_last_head &= commits.is_empty();
                    self.seen = newer;
                    return Ok(commits);
                }
                Ok(None) => return Ok(Vec::new()),
                Err(StoreError::Failed(cause)) => {
                    tracing::debug!(cause, "cannot follow the ledger");
                    self.heads = None;
                    backoff.wait().await;
                }
                Err(problem) => return Err(problem),
            }
        }
    }

    /// `None` if the head is as it was seen.
    async fn next_head(&mut self) -> Result<Option<VersionedHead>, StoreError> {
        loop {
            let heads = self.heads.get_or_insert_with(|| {
                let head =
                    watcher::Config::default().fields(&format!("metadata.name={}", objects::HEAD));
                watcher(self.objects.api.clone(), head).boxed()
            });
            match timeout(SILENCE, heads.next()).await {
                Ok(Some(Ok(Event::Apply(head) | Event::InitApply(head)))) => {
                    return self.objects.decode_head(head).map(Some);
                }
                Ok(Some(Ok(Event::Delete(head)))) => {
                    self.saw_last_head = objects::is_at(&head.metadata, self.seen.position());
                    return Err(StoreError::Moved);
                }
                Ok(Some(Ok(Event::Init | Event::InitDone))) => {}
                Ok(Some(Err(error))) => return Err(StoreError::Failed(error.to_string())),
                Ok(None) => return Err(StoreError::Moved),
                Err(_) => break,
            }
        }
        match self.objects.verify(&self.seen).await {
            Err(StoreError::Moved) => {
                self.heads = None;
                self.objects.read_head().await?.map(Some).ok_or(StoreError::Moved)
            }
            verified => verified.map(|()| None),
        }
    }

    /// The commits that lead from a copy to `head`. `Moved` if none do.
    pub(super) async fn commits_up_to(
        &self,
        head: &VersionedHead,
        copy: crate::store::Position,
    ) -> Result<Vec<Commit>, StoreError> {
        if head.head.term != copy.term || head.head.revision < copy.revision {
            return Err(StoreError::Moved);
        }
        let mut commits: Vec<Commit> = Vec::new();
        let join = |frame: Commit| match commits.last_mut() {
            Some(last) if last.revision == frame.revision => last.changes.extend(frame.changes),
            _ => commits.push(frame),
        };
        self.replay(head, copy.revision, join).await?;
        Ok(commits)
    }
}
