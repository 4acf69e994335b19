//! Watches: each is a task that reads the watch cache at its client's pace.

use std::{convert::Infallible, sync::Arc, time::Duration};

use cadastre_api::{
    Refusal, chunks,
    v1::{self, Header, Reason},
};
use cadastre_ledger::{Change, Record};
use futures::{StreamExt, stream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio_stream::wrappers::ReceiverStream;

use super::{audit::note_refusal, reads::matches, reply::Replies};
use crate::{
    access::Caller,
    fleet::Scope,
    replica::{RecentCommits, Replica},
};

const BUFFERED_MESSAGES: usize = 8;
/// A client that takes no message for this long is cut off, while the watch cache still has its place.
const STALL: Duration = Duration::from_secs(5);

fn cursor_expired() -> Refusal {
    Refusal::new(
        Reason::CursorExpired,
        "the cursor is too old, or the ledger was loaded again; watch again with `initial`",
    )
}

fn wanted(ask: &v1::WatchRequest, record: &Record) -> bool {
    let (space, manager) = match record {
        Record::Pool(pool) => (&pool.key.space, &pool.key.manager),
        Record::Claim(claim) if !ask.pools_only => (&claim.space, &claim.key.manager),
        Record::Gap(_) => return ask.with_gaps,
        _ => return false,
    };
    ask.filter.as_ref().is_none_or(|filter| matches(filter, space, manager))
}

fn shown(
    ask: &v1::WatchRequest,
    changes: &[Change],
) -> impl Iterator<Item = Vec<v1::Change>> + Send {
    chunks(changes.iter().filter(|change| wanted(ask, change.record())).map(v1::Change::from))
}

/// The cursor is `<epoch>:<revision>`.
fn resume_from(ask: &v1::WatchRequest) -> Result<Option<Header>, Refusal> {
    let invalid = |message| Err(Refusal::new(Reason::Invalid, message));
    match ask.cursor.split_once(':').map(|(epoch, revision)| (epoch.into(), revision.parse())) {
        _ if ask.cursor.is_empty() => Ok(None),
        _ if ask.initial => invalid("a watch takes a cursor or `initial`, not both"),
        Some((epoch, Ok(revision))) => Ok(Some(Header { epoch, revision })),
        _ => invalid("the cursor is not one that a watch gave out"),
    }
}

pub async fn open(
    replica: &Replica,
    watches: &Arc<Semaphore>,
    caller: Caller,
    ask: v1::WatchRequest,
) -> Result<Replies<v1::WatchResponse>, Refusal> {
    let full = |_| Refusal::new(Reason::Overloaded, "too many watches are open");
    let place = watches.clone().try_acquire_owned().map_err(full)?;
    let (resume, asked, by) = (resume_from(&ask)?, ask.clone(), caller.clone());
    let ((watch_cache, initial), now) = replica
        .read(false, move |state| {
            let (ledger, scope) = (&state.ledger, by.scope_in(&state.ledger)?);
            let pools = ledger.pools().filter(|pool| scope.is_none_or(|it| it.sees_pool(pool)));
            let claims: Box<dyn Iterator<Item = _>> = match scope {
                Some(scope) => Box::new(scope.claims_after(ledger, &Default::default())),
                None => Box::new(ledger.claims()),
            };
            let pools = pools.cloned().map(Record::Pool);
            let claims = claims.take_while(|_| !asked.pools_only).cloned().map(Record::Claim);
            let gaps = ledger.gaps().filter(|gap| scope.is_none_or(|it| it.sees_gap(gap)));
            let gaps = gaps.take_while(|_| asked.with_gaps).cloned().map(Record::Gap);
            let records = pools.chain(claims).chain(gaps).take_while(|_| asked.initial);
            let initial: Vec<Change> =
                records.filter(|it| wanted(&asked, it)).map(Change::Put).collect();
            Ok((state.watch_cache.subscribe(), initial))
        })
        .await?;
    let at = resume.unwrap_or_else(|| now.clone());
    if at.epoch != now.epoch || watch_cache.borrow().after(at.revision).is_none() {
        return Err(cursor_expired());
    }

    let ((messages, sent), (end, ended)) = (mpsc::channel(BUFFERED_MESSAGES), oneshot::channel());
    tokio::spawn(async move {
        let (_place, gone) = (place, messages.clone());
        let scope = caller.scope().cloned();
        tokio::select! {
            () = gone.closed() => {}
            Err(refusal) = Watcher { ask, scope, at, messages }.run(watch_cache, initial) => {
                note_refusal(&caller, &refusal);
                let _ = end.send(refusal);
            }
        }
    });
    let end = stream::once(async { Err(ended.await.unwrap_or_else(|_| cursor_expired()).into()) });
    Ok(ReceiverStream::new(sent).map(Ok).chain(end).boxed())
}

struct Watcher {
    ask: v1::WatchRequest,
    scope: Option<Arc<Scope>>,
    at: Header,
    messages: mpsc::Sender<v1::WatchResponse>,
}

impl Watcher {
    async fn run(
        mut self,
        mut watch_cache: watch::Receiver<RecentCommits>,
        initial: Vec<Change>,
    ) -> Result<Infallible, Refusal> {
        if initial.is_empty() {
            self.send(Vec::new(), true).await?;
        }
        self.send_changes(&initial).await?;
        drop(initial);
        loop {
            let next = watch_cache
                .borrow_and_update()
                .after(self.at.revision)
                .ok_or_else(cursor_expired)?
                .next()
                .cloned();
            match next {
                Some(commit) => {
                    self.at.revision = commit.revision;
                    let seen =
                        self.scope.as_ref().map(|it| it.seen_of(&commit.changes)).transpose()?;
                    self.send_changes(seen.as_deref().unwrap_or(&commit.changes)).await?;
                }
                None => watch_cache.changed().await.map_err(|_| cursor_expired())?,
            }
        }
    }

    async fn send_changes(&self, changes: &[Change]) -> Result<(), Refusal> {
        let mut messages = shown(&self.ask, changes).peekable();
        while let Some(changes) = messages.next() {
            self.send(changes, messages.peek().is_none()).await?;
        }
        Ok(())
    }

    async fn send(&self, changes: Vec<v1::Change>, last: bool) -> Result<(), Refusal> {
        let cursor =
            if last { format!("{}:{}", self.at.epoch, self.at.revision) } else { String::new() };
        let message = v1::WatchResponse { header: Some(self.at.clone()), changes, cursor };
        let slow = |_| {
            Refusal::new(
                Reason::WatchTooSlow,
                "the watcher stopped reading; resume from its last cursor",
            )
        };
        self.messages.send_timeout(message, STALL).await.map_err(slow)
    }
}
