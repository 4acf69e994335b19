//! What all stores are made of: frames, each with some of one revision's changes.

use std::io;

use cadastre_api::{chunks, v1};
use cadastre_ledger::{Change, Ledger};
use prost::Message;

use super::Commit;

#[derive(Message)]
struct Frame {
    #[prost(uint64, tag = "1")]
    revision: u64,
    #[prost(message, repeated, tag = "2")]
    changes: Vec<v1::Change>,
}

/// One revision's changes, in frames of a bounded size.
pub fn encode(
    revision: u64,
    changes: impl Iterator<Item = v1::Change>,
) -> impl Iterator<Item = Vec<u8>> {
    chunks(changes).map(move |changes| Frame { revision, changes }.encode_to_vec())
}

pub fn decode(bytes: &[u8]) -> io::Result<Commit> {
    let Frame { revision, changes } = Frame::decode(bytes)?;
    let changes = changes.into_iter().map(Change::try_from).collect::<Result<_, _>>();
    Ok(Commit { revision, changes: changes.map_err(io::Error::other)? })
}

/// The changes that make an empty ledger into this one.
pub fn snapshot(ledger: &Ledger) -> impl Iterator<Item = v1::Change> {
    ledger.records().map(|record| v1::Change::from(&Change::Put(record)))
}
