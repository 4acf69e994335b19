//! Where a commit goes. It trades the bytes of each write, which etcd keeps for minutes, against
//! the number of writes and of objects.

use super::format::Head;

/// The tail that a small commit is willing to write again.
const SMALL_TAIL: u64 = 3 << 10;
/// A larger commit writes again a tail of up to this many times its own size.
const TAIL_FACTOR: u64 = 6;
/// About one claim. For anything larger, a write of the head to save the next commit time costs too much.
const LONE_COMMIT: u64 = 300;
/// Far below etcd's limit on an object, which is 1.5 MiB.
pub const LARGEST_TAIL: u64 = 256 << 10;
/// The segments that a head lists before the newest are merged.
const SEGMENTS: usize = 24;
/// A log shorter than this is not worth a snapshot.
const SHORTEST_COMPACTED_LOG: u64 = 16 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the tail: one write.
    Tail,
    /// In a new segment, with the tail and with the segments from this index on.
    Segment { merging_from: usize },
    /// In a new snapshot, which replaces everything.
    Snapshot,
}

pub fn place(head: &Head, commit_bytes: u64) -> Placement {
    let tail = head.tail.len() as u64 + commit_bytes;
    if tail <= (commit_bytes * TAIL_FACTOR).clamp(SMALL_TAIL, LARGEST_TAIL) {
        return Placement::Tail;
    }
    // A removal logs what it removes, so at half the snapshot's size at least half of that is live,
    // and the store is at most three times the live data.
    let log = tail + head.segments.iter().map(|segment| segment.bytes).sum::<u64>();
    if log > SHORTEST_COMPACTED_LOG.max(head.snapshot.map_or(0, |snapshot| snapshot.bytes / 2)) {
        return Placement::Snapshot;
    }
    if head.segments.len() < SEGMENTS {
        return Placement::Segment { merging_from: head.segments.len() };
    }
    // A segment is written again only when what follows it has grown to its size.
    let mut following = log;
    let outgrown = head.segments.iter().position(|segment| {
        following -= segment.bytes;
        segment.bytes <= following
    });
    Placement::Segment { merging_from: outgrown.unwrap_or(SEGMENTS - 1) }
}

/// Where to move the tail now, if a lone commit like the last would find it full.
pub fn place_ahead(head: &Head, last_commit: u64) -> Option<Placement> {
    let placement = (last_commit <= LONE_COMMIT).then(|| place(head, LONE_COMMIT));
    placement.filter(|placement| *placement != Placement::Tail)
}

#[cfg(test)]
mod tests {
    use super::{super::format::Blob, *};

    /// Commits `count` times, and returns the API writes and bytes that it took.
    fn simulate(snapshot: u64, commit: u64, count: u64) -> (u64, u64) {
        let blob = |bytes| Blob { bytes, ..Blob::default() };
        let mut head = Head { snapshot: Some(blob(snapshot)), ..Head::default() };
        let (mut writes, mut bytes) = (0, 0);
        for _ in 0..count {
            let placement = place(&head, commit);
            head.tail.resize(head.tail.len() + commit as usize, 0);
            let tail = head.tail.len() as u64;
            let sealed = match placement {
                Placement::Tail => None,
                Placement::Segment { merging_from } => {
                    let merged =
                        tail + head.segments.drain(merging_from..).map(|it| it.bytes).sum::<u64>();
                    head.segments.push(blob(merged));
                    Some(merged)
                }
                Placement::Snapshot => {
                    head.segments.clear();
                    Some(snapshot)
                }
            };
            writes += 1 + u64::from(sealed.is_some());
            bytes += sealed.inspect(|_| head.tail.clear()).unwrap_or(tail);
            assert!(head.segments.len() <= SEGMENTS && head.tail.len() as u64 <= LARGEST_TAIL);
        }
        (writes, bytes)
    }

    #[test]
    fn a_commit_costs_about_one_write_and_a_small_one_a_few_kilobytes() {
        for snapshot in [0, 1 << 20, 200 << 20] {
            for commit in [150, 2000, 30_000] {
                let (writes, bytes) = simulate(snapshot, commit, 20_000);
                assert!(writes <= 24_000, "{writes} writes for {commit} on {snapshot}");
                assert!(
                    bytes / 20_000 <= 2000 + 10 * commit,
                    "{bytes} bytes for {commit} on {snapshot}"
                );
            }
        }
    }
}
