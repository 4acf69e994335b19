//! The Kubernetes store: a small head, updated by resourceVersion, that holds the newest commits and
//! names an immutable snapshot and segments. Every commit, compacting or not, ends in a write of that
//! one head, so a paused leader stays fenced however much has happened since.

mod follow;
mod format;
mod layout;
mod objects;
mod repair;

use std::{
    io::{self, BufReader, Read, Write},
    time::Instant,
};

use cadastre_ledger::Ledger;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, runtime::watcher};
use tokio::task::block_in_place;

use self::{
    format::{Blob, Head, read_log, write_log},
    layout::Placement,
    objects::{Objects, Seen},
};
use super::{Commit, Position, Role, Store, StoreError, damaged, frame};

/// A ledger in a namespace's ConfigMaps.
pub struct Kubernetes {
    objects: Objects,
    seen: Seen,
    /// Whether the head cannot have been written after `seen`, should it turn out to be deleted: this
    /// process wrote it and has led ever since, or saw it go.
    saw_last_head: bool,
    next_sweep: Instant,
    /// The parts whose checksums are due to be checked.
    unchecked: Vec<String>,
    /// The size of the last commit, until room has been made for another like it.
    last_commit: Option<u64>,
    heads: Option<BoxStream<'static, watcher::Result<watcher::Event<ConfigMap>>>>,
}

impl Kubernetes {
    /// The store in `namespace`, which is not touched before it is loaded.
    pub fn new(client: Client, namespace: &str) -> Self {
        let what = format!("the ledger in namespace {namespace}");
        let objects = Objects { api: Api::namespaced(client, namespace), what };
        let (seen, saw_last_head, unchecked, last_commit, heads) = Default::default();
        let next_sweep = Instant::now();
        Self { objects, seen, saw_last_head, next_sweep, unchecked, last_commit, heads }
    }

    /// Where the last load, write or [`Kubernetes::follow`] has left it.
    pub fn position(&self) -> Position {
        self.seen.position()
    }

    /// Takes note that another replica may write from now on.
    pub fn step_down(&mut self) {
        self.saw_last_head = false;
    }

    fn unreadable(&self, cause: io::Error) -> StoreError {
        damaged(&self.objects.what, cause)
    }

    /// Visits the frames of one of a head's blobs.
    async fn read(
        &self,
        seen: &Seen,
        blob: Blob,
        visit: impl FnMut(Commit),
    ) -> Result<(), StoreError> {
        let gzipped = match self.objects.read_blob(blob).await {
            // A part that has gone is damage only if the head still names it.
            Err(damage @ StoreError::Damaged(_)) => {
                return self.objects.verify(seen).await.and(Err(damage));
            }
            other => other?,
        };
        block_in_place(|| read_log(BufReader::new(GzDecoder::new(&*gzipped)), visit))
            .map_err(|it| self.unreadable(it))
    }

    /// Visits the frames that follow revision `after`, and fails unless they lead to the head's.
    async fn replay(
        &self,
        seen: &Seen,
        after: u64,
        mut visit: impl FnMut(Commit),
    ) -> Result<(), StoreError> {
        let mut reached = after;
        let mut in_turn = |frame: Commit| {
            if frame.revision > after && (reached..=reached + 1).contains(&frame.revision) {
                reached = frame.revision;
                visit(frame);
            }
        };
        for segment in seen.head.segments.iter().filter(|segment| segment.revision > after) {
            self.read(seen, *segment, &mut in_turn).await?;
        }
        read_log(&*seen.head.tail, in_turn).map_err(|it| self.unreadable(it))?;
        match seen.head.snapshot {
            _ if reached == seen.head.revision => Ok(()),
            Some(snapshot) if snapshot.revision > after => Err(StoreError::Moved),
            _ => Err(damaged(&self.objects.what, format!("revision {} is missing", reached + 1))),
        }
    }

    /// Writes the head, and then discards the blobs that it has stopped naming.
    async fn advance(&mut self, head: Head) -> Result<(), StoreError> {
        let unnamed = self.seen.head.blobs().filter(|old| head.blobs().all(|it| it.id != old.id));
        let unnamed: Vec<String> = unnamed.flat_map(|blob| blob.names()).collect();
        self.seen = self.objects.write_head(&self.seen, head).await?;
        self.saw_last_head = true;
        if !unnamed.is_empty() {
            self.objects.discard(unnamed);
        }
        Ok(())
    }

    async fn write_blob(
        &self,
        revision: u64,
        log: impl FnOnce(&mut GzEncoder<Vec<u8>>) -> io::Result<u64>,
    ) -> Result<Blob, StoreError> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        let written =
            block_in_place(|| log(&mut gzip).and_then(|bytes| Ok((bytes, gzip.finish()?))));
        let (bytes, gzipped) = written.map_err(|error| StoreError::Failed(error.to_string()))?;
        self.objects.write_blob(&gzipped, bytes, revision).await
    }

    async fn snapshot(&mut self, head: Head, ledger: &Ledger) -> Result<(), StoreError> {
        // A new ledger has no origin to store before its first commit.
        let records = frame::snapshot(ledger).filter(|_| !ledger.origin().id.is_empty());
        let snapshot =
            self.write_blob(head.revision, |log| write_log(log, head.revision, records)).await?;
        self.advance(Head { snapshot: Some(snapshot), segments: Vec::new(), ..head }).await
    }

    /// Moves the tail into a segment, together with the segments from `merging_from` on.
    async fn seal(&mut self, mut head: Head, merging_from: usize) -> Result<(), StoreError> {
        let mut joined = Vec::new();
        for segment in head.segments.split_off(merging_from) {
            let gzipped = self.objects.read_blob(segment).await?;
            GzDecoder::new(&*gzipped).read_to_end(&mut joined).map_err(|it| self.unreadable(it))?;
        }
        joined.append(&mut head.tail);
        let log = |log: &mut GzEncoder<_>| log.write_all(&joined).map(|()| joined.len() as u64);
        head.segments.push(self.write_blob(head.revision, log).await?);
        self.advance(head).await
    }

    /// Writes `head`, with its tail where `placement` says. Beside a snapshot, only `newest` stays in it.
    async fn put(
        &mut self,
        head: Head,
        placement: Placement,
        newest: Vec<u8>,
        ledger: &Ledger,
    ) -> Result<(), StoreError> {
        match placement {
            Placement::Tail => return self.advance(head).await,
            Placement::Segment { merging_from } => {
                match self.seal(head.clone(), merging_from).await {
                    // What was to be merged has been lost, but memory has it all.
                    Err(StoreError::Damaged(_)) => {}
                    outcome => return outcome,
                }
            }
            Placement::Snapshot => {}
        }
        self.snapshot(Head { tail: newest, ..head }, ledger).await
    }
}

impl Store for Kubernetes {
    async fn load(&mut self, role: Role, into: &mut Ledger) -> Result<u64, StoreError> {
        self.heads = None;
        let seen = match self.objects.read_head().await? {
            Some(seen) => seen,
            None if self.objects.part_names().await?.is_empty() => Seen::default(),
            None => {
                self.objects.verify(&Seen::default()).await?;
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

    async fn tend(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        self.look_after(ledger).await
    }

    async fn scrub(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        self.next_sweep = Instant::now();
        self.unchecked.clear();
        self.look_after(ledger).await?;
        while !self.unchecked.is_empty() {
            self.look_after(ledger).await?;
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
