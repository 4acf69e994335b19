//! The bytes of the Kubernetes store.
//!
//! The ledger is a snapshot, then segments, then the head's tail. Each of them is a *log*: frames
//! one after another, each behind its length as four big-endian bytes. Logs join by concatenation.

use std::io::{self, BufRead, Read, Write};

use cadastre_api::v1;
use prost::Message;

use crate::store::{Commit, frame};

/// The one object that is ever updated.
#[derive(Clone, PartialEq, Message)]
pub struct Head {
    /// Random for each writer's load. Within one term, revisions never repeat.
    #[prost(fixed64, tag = "1")]
    pub term: u64,
    #[prost(uint64, tag = "2")]
    pub revision: u64,
    #[prost(message, optional, tag = "3")]
    pub snapshot: Option<Blob>,
    #[prost(message, repeated, tag = "4")]
    pub segments: Vec<Blob>,
    /// The newest commits. It may repeat the snapshot's last one, for followers.
    #[prost(bytes, tag = "5")]
    pub tail: Vec<u8>,
}

/// A gzipped log, cut into immutable objects.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Blob {
    /// Random, so that a name is never used twice.
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    #[prost(uint32, tag = "2")]
    pub parts: u32,
    /// Before compression.
    #[prost(uint64, tag = "3")]
    pub bytes: u64,
    /// The last revision in it.
    #[prost(uint64, tag = "4")]
    pub revision: u64,
}

impl Head {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.snapshot.iter().chain(&self.segments)
    }
}

/// Appends one revision's changes to a log, and returns the bytes written.
pub fn write_log(
    log: &mut impl Write,
    revision: u64,
    changes: impl Iterator<Item = v1::Change>,
) -> io::Result<u64> {
    let mut written = 0;
    for frame in frame::encode(revision, changes) {
        log.write_all(&(frame.len() as u32).to_be_bytes())?;
        log.write_all(&frame)?;
        written += 4 + frame.len() as u64;
    }
    Ok(written)
}

/// Visits a log's frames. A large commit comes in several, with the same revision.
pub fn read_log(mut log: impl BufRead, mut visit: impl FnMut(Commit)) -> io::Result<()> {
    while !log.fill_buf()?.is_empty() {
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        log.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length).into();
        if log.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        visit(frame::decode(&bytes)?);
    }
    Ok(())
}
