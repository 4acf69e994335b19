//! Frames as a row holds them, under a checksum.

use flate2::Crc;
use tokio_postgres::Row;

use crate::store::{Commit, frame};

pub fn checksum(frames: &[impl AsRef<[u8]>]) -> i64 {
    let mut crc = Crc::new();
    frames.iter().for_each(|frame| crc.update(frame.as_ref()));
    crc.sum().into()
}

/// A row's frames, if they are as they were written.
pub fn frames(row: &Row) -> Result<Vec<&[u8]>, &'static str> {
    let frames: Vec<&[u8]> = row.try_get("frames").map_err(|_| "has no frames")?;
    let is_whole = row.try_get("crc32").is_ok_and(|crc: i64| crc == checksum(&frames));
    is_whole.then_some(frames).ok_or("fails its checksum")
}

/// The changes of frames that belong to `revision`.
pub fn decode(frames: &[&[u8]], revision: u64) -> Result<Commit, &'static str> {
    let mut changes = Vec::new();
    for bytes in frames {
        let frame = frame::decode(bytes).map_err(|_| "cannot be decoded")?;
        if frame.revision != revision {
            return Err("belongs to another revision");
        }
        changes.extend(frame.changes);
    }
    Ok(Commit { revision, changes })
}
