//! The Kubernetes store: a small head, updated by resourceVersion, that holds the newest commits and
//! names an immutable snapshot and segments. Every commit, compacting or not, ends in a write of that
//! one head, so a paused leader stays fenced however much has happened since.

mod format;
mod layout;
mod objects;

use std::{
    io::{self, BufReader, Read, Write},
    time::{Duration, Instant},
};

use cadastre_ledger::Ledger;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, runtime::watcher};
use tokio::task::block_in_place;

use self::{
    format::{Blob, Head, read_log, write_log},
    layout::Placement,
    objects::{Objects, Seen},
};
use super::{Commit, Role, Store, StoreError, damaged, frame};

/// How often a writer looks for parts that are left over or missing.
const SWEEP_PERIOD: Duration = Duration::from_secs(60);

/// A ledger in a namespace's ConfigMaps.
pub struct Kubernetes {
    objects: Objects,
    seen: Seen,
    next_sweep: Instant,
    /// The size of the last commit, until room has been made for another like it.
    last_commit: Option<u64>,
    heads: Option<BoxStream<'static, watcher::Result<watcher::Event<ConfigMap>>>>,
}

impl Kubernetes {
    /// The store in `namespace`, which is not touched before it is loaded.
    pub fn new(client: Client, namespace: &str) -> Self {
        let what = format!("the ledger in namespace {namespace}");
        let objects = Objects { api: Api::namespaced(client, namespace), what };
        let (seen, next_sweep) = (Seen::default(), Instant::now());
        Self { objects, seen, next_sweep, last_commit: None, heads: None }
    }

    /// Waits for the writer's next commits. `Moved` means that they cannot be had: load again.
    pub async fn follow(&mut self) -> Result<Vec<Commit>, StoreError> {
        let mut backoff = cadastre_runtime::Backoff::default();
        loop {
            let heads = self.heads.get_or_insert_with(|| {
                let head =
                    watcher::Config::default().fields(&format!("metadata.name={}", objects::HEAD));
                watcher(self.objects.api.clone(), head).boxed()
            });
            match heads.next().await {
                Some(Ok(watcher::Event::Apply(head) | watcher::Event::InitApply(head))) => {
                    let (newer, known) = (self.objects.decode_head(head)?, &self.seen.head);
                    if newer.head.term != known.term {
                        return Err(StoreError::Moved);
                    }
                    if newer.head.revision > known.revision {
                        let mut commits = Vec::new();
                        self.replay(&newer, known.revision, |frame| join(&mut commits, frame))
                            .await?;
                        self.seen = newer;
                        return Ok(commits);
                    }
                }
                Some(Ok(watcher::Event::Delete(_))) | None => return Err(StoreError::Moved),
                Some(Ok(_)) => {}
                Some(Err(error)) => {
                    tracing::debug!(%error, "cannot watch the ledger");
                    backoff.wait().await;
                }
            }
        }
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
            Err(damage @ StoreError::Unusable(_)) => {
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
        let records = frame::snapshot(ledger);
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
                    Err(StoreError::Unusable(_)) => {}
                    outcome => return outcome,
                }
            }
            Placement::Snapshot => {}
        }
        self.snapshot(Head { tail: newest, ..head }, ledger).await
    }
}

/// Adds a frame to the commit that it belongs to.
fn join(commits: &mut Vec<Commit>, frame: Commit) {
    match commits.last_mut() {
        Some(last) if last.revision == frame.revision => last.changes.extend(frame.changes),
        _ => commits.push(frame),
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
        self.seen = seen;
        if role == Role::Writer {
            // From here on no earlier write can land, not even one of ours that went unanswered.
            self.advance(Head { term: rand::random(), ..self.seen.head.clone() }).await?;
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
        if Instant::now() < self.next_sweep {
            return self.verify().await;
        }
        // List first, verify second. A later writer makes parts only after it has written the head,
        // so if that is still ours, no commit in flight is about to name a part in this list.
        let mut parts = self.objects.part_names().await?;
        self.verify().await?;
        self.next_sweep = Instant::now() + SWEEP_PERIOD;
        let named = self.seen.head.blobs().flat_map(|blob| blob.names());
        let missing: Vec<String> = named.filter(|name| !parts.remove(name)).collect();
        self.objects.discard(parts.into_iter().collect());
        if missing.is_empty() {
            return Ok(());
        }
        tracing::error!(?missing, "parts of the ledger were deleted; writing it again from memory");
        let written =
            self.snapshot(Head { tail: Vec::new(), ..self.seen.head.clone() }, ledger).await;
        // A write in doubt must be fenced by a load, before a sweep takes the parts that it names.
        written.map_err(|_| StoreError::Moved)
    }
}
