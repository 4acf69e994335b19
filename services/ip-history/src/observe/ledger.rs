//! Following the allocator's watch.

use std::{convert::Infallible, time::Duration};

use cadastre_client::{Client, Error, Filter, Reason, WatchRequest};
use cadastre_history::{Feed, ledger::sighting};
use cadastre_ledger::{Cause, Change, Record};
use cadastre_runtime::Backoff;
use futures::TryStreamExt;

use super::recording::Recording;

/// How long a connection can be dead before its pings fail.
const UNNOTICED: Duration = Duration::from_secs(10);

pub async fn follow(allocator: &Client, recording: &Recording) -> Infallible {
    let (mut cursor, mut backoff, mut complaint) = (None, Backoff::default(), None);
    loop {
        let mut has_heard = false;
        let Err(error) = watch(allocator, recording, &mut cursor, &mut has_heard).await;
        recording.with(|recorder, now| {
            if has_heard && error.refusal().is_none() {
                recorder.doubt(Feed::Ledger, now - UNNOTICED);
            }
            recorder.set_connected(Feed::Ledger, false, now);
        });
        if has_heard {
            backoff.reset();
            complaint = None;
        }
        if error.reason() == Some(Reason::CursorExpired) {
            cursor = None;
        } else if complaint.replace(error.clone()).as_ref() != Some(&error) {
            tracing::warn!(%error, "cannot watch the ledger; will try again (--allocator=none does without)");
        }
        backoff.wait().await;
    }
}

async fn watch(
    allocator: &Client,
    recording: &Recording,
    cursor: &mut Option<String>,
    has_heard: &mut bool,
) -> Result<Infallible, Error> {
    // This read takes the connection to the leader. A follower's watch could fall behind unseen.
    allocator.pools(&Filter { manager: "ip-history".into(), ..Filter::default() }, false).await?;
    let initial = cursor.is_none();
    if initial {
        recording.with(|recorder, now| recorder.listing(Feed::Ledger, now));
    }
    let resume = cursor.clone().unwrap_or_default();
    let request =
        WatchRequest { initial, cursor: resume, with_gaps: true, ..WatchRequest::default() };
    let mut events = allocator.watch(request).await?;
    while let Some(event) = events.try_next().await? {
        recording.with(|recorder, now| {
            // What the allocator forgets is kept here.
            let is_trim = |it: &&Change| matches!(it.record(), Record::Gap(gap) if gap.cause == Cause::Trimmed);
            for change in event.changes.iter().filter(|it| !is_trim(it)) {
                match (change, sighting(change.record())) {
                    (Change::Put(_), Some((sighting, None))) => {
                        recorder.see(Feed::Ledger, sighting, now)
                    }
                    (_, Some((last, ended))) => recorder.gone(Feed::Ledger, last, ended, now),
                    (_, None) => {}
                }
            }
            let Some(reached) = event.cursor else { return };
            if cursor.replace(reached).is_none() {
                recorder.listed(Feed::Ledger, now);
            }
            if !std::mem::replace(has_heard, true) {
                recorder.set_connected(Feed::Ledger, true, now);
            }
        });
    }
    Err(Error::Unanswered("it ended the watch".into()))
}
