//! The Kubernetes store: a small head, updated by resourceVersion, that holds the newest commits and
//! names an immutable snapshot and segments. Every commit, compacting or not, ends in a write of that
//! one head, so a paused leader stays fenced however much has happened since.

mod follow;
mod format;
mod layout;
mod log;
mod objects;
mod repair;

use std::time::Instant;

use cadastre_ledger::Ledger;

pub use self::log::Kubernetes;
use self::{
    format::{Head, write_log},
    objects::VersionedHead,
};
use super::{Commit, Position, Role, SharedStore, Store, StoreError, error::damaged};

impl Store for Kubernetes {
    async fn load(&mut self, role: Role, into: &mut Ledger) -> Result<u64, StoreError> {
        self.heads = None;
        let seen = match self.objects.read_head().await? {
            Some(seen) => seen,
            None if self.objects.part_names().await?.is_empty() => VersionedHead::default(),
            None => {
                self.objects.verify(&VersionedHead::default()).await?;
                let cause =
                    format!("its parts are there, but ConfigMap {} is missing", objects::HEAD);
                return Err(damaged(&self.objects.what, cause));
            }
        };
        let mut apply = |frame: Commit| frame.changes.iter().for_each(|change| into.apply(change));
        if let Some(snapshot) = seen.head.snapshot {
            self.read(&seen, snapshot, &mut apply).await?;
        }
        self.replay(&seen, seen.head.snapshot.map_or(0, |snapshot| snapshot.revision), apply)
            .await?;
        (self.seen, self.saw_last_head) = (seen, false);
        if role == Role::Writer {
            // From here on no earlier write can land, not even one of ours that went unanswered.
            self.advance(Head { term: rand::random(), ..self.seen.head.clone() }).await?;
            // Without a part, the loss of the head could not be told from a wipe.
            if self.seen.head.blobs().next().is_none() {
                self.snapshot(self.seen.head.clone(), into).await?;
            }
            self.next_sweep = Instant::now();
        }
        Ok(self.seen.head.revision)
    }

    async fn commit(&mut self, commit: &Commit, ledger: &Ledger) -> Result<(), StoreError> {
        let mut log = Vec::new();
        let bytes = write_log(&mut log, commit.revision, commit.changes.iter().map(Into::into))
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        let mut head = Head { revision: commit.revision, ..self.seen.head.clone() };
        head.tail.extend(&log);
        self.last_commit = Some(bytes);
        let newest = if bytes <= layout::LARGEST_TAIL { log } else { Vec::new() };
        self.put(head, layout::place(&self.seen.head, bytes), newest, ledger).await
    }

    async fn make_room(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        let ahead = self.last_commit.take().and_then(|it| layout::place_ahead(&self.seen.head, it));
        let Some(placement) = ahead else { return Ok(()) };
        self.put(self.seen.head.clone(), placement, Vec::new(), ledger).await
    }

    async fn replace(&mut self, revision: u64, ledger: &Ledger) -> Result<(), StoreError> {
        self.snapshot(Head { term: rand::random(), revision, ..Head::default() }, ledger).await
    }

    async fn verify(&mut self) -> Result<(), StoreError> {
        self.objects.verify(&self.seen).await
    }

    async fn maintain(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        self.check_and_repair(ledger).await
    }

    async fn scrub(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        self.next_sweep = Instant::now();
        self.unchecked.clear();
        self.check_and_repair(ledger).await?;
        while !self.unchecked.is_empty() {
            self.check_and_repair(ledger).await?;
        }
        Ok(())
    }

    fn term(&self) -> u64 {
        self.seen.head.term
    }

    async fn missed_since(&mut self, copy: Position) -> Result<Option<Vec<Commit>>, StoreError> {
        self.complete(copy).await
    }
}

impl SharedStore for Kubernetes {
    fn position(&self) -> Position {
        self.seen.position()
    }

    async fn follow(&mut self) -> Result<Vec<Commit>, StoreError> {
        self.next_commits().await
    }

    fn step_down(&mut self) {
        self.saw_last_head = false;
    }
}
