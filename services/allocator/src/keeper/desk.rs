//! Where requests meet the ledger: reads share it, and everything else queues for the one writer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use cadastre_api::{
    Refusal,
    v1::{Header, Reason},
};
use cadastre_ledger::{Cause, Gap, Ledger, Time};
use cadastre_runtime::lease::Election;
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock, Semaphore, mpsc, oneshot};

use super::{Books, Settings, clock::Clock};
use crate::store::Position;

/// Room for about 4,000 requests of one item, or 100 full batches.
const QUEUE_UNITS: usize = 100_000;
const UNITS_A_REQUEST: usize = 24;

/// Runs against the books, or is told why not. What it returns is called once the outcome is durable.
pub(super) type Job = Box<dyn FnOnce(Result<&mut Books, Refusal>) -> Option<Finish> + Send>;
pub(super) type Finish = Box<dyn FnOnce(Result<Header, Refusal>) + Send>;
pub type Jobs = mpsc::UnboundedReceiver<Job>;

/// How long a replica goes on without confirmation.
#[derive(Clone, Copy, Default)]
pub struct Staleness {
    /// With no word from a leader for this long, it answers lookups with "unknown".
    pub unknown_after: Duration,
    /// With no word from the store for this long, it is not ready, and refuses to read.
    pub refuse_after: Duration,
}

pub struct Desk {
    pub settings: Settings,
    pub clock: Clock,
    /// Empty until the first load. The writer holds the lock from its first change until that is durable.
    pub(super) books: RwLock<Option<Books>>,
    /// When the books were last found to be what the store has.
    checked: Mutex<Option<Instant>>,
    /// Wakes those who wait for it to serve again.
    revived: Notify,
    store_unusable: AtomicBool,
    jobs: mpsc::UnboundedSender<Job>,
    room: Arc<Semaphore>,
    election: Option<Election>,
}

impl Desk {
    pub fn new(settings: Settings, election: Option<Election>) -> (Arc<Self>, Jobs) {
        let (jobs, queue) = mpsc::unbounded_channel();
        let room = Semaphore::new(QUEUE_UNITS).into();
        let (clock, books, checked, revived, store_unusable) = Default::default();
        let desk =
            Self { settings, clock, books, checked, revived, store_unusable, jobs, room, election };
        (desk.into(), queue)
    }

    pub fn empty_ledger(&self) -> Ledger {
        Ledger::new(self.settings.retention, self.clock.now())
    }

    /// How much longer it serves without another look at the store.
    fn grace(&self) -> Option<Duration> {
        self.settings.limits.refuse_after.checked_sub(self.checked.lock().as_ref()?.elapsed())
    }

    /// Whether it has a copy that was lately found to be current.
    pub fn is_serving(&self) -> bool {
        self.grace().is_some()
    }

    /// Resolves once [`Desk::is_serving`] is `serving`.
    pub async fn until_serving_is(&self, serving: bool) {
        loop {
            let revived = self.revived.notified();
            match self.grace() {
                grace if grace.is_some() == serving => return,
                Some(grace) => tokio::time::sleep(grace).await,
                None => revived.await,
            }
        }
    }

    pub(super) fn store_checked(&self) {
        *self.checked.lock() = Some(Instant::now());
        self.revived.notify_waiters();
    }

    /// Whether the last load found a store that needs a person.
    pub fn is_store_unusable(&self) -> bool {
        self.store_unusable.load(Ordering::Relaxed)
    }

    pub(super) fn set_store_unusable(&self, unusable: bool) {
        self.store_unusable.store(unusable, Ordering::Relaxed);
    }

    pub(super) async fn position(&self) -> Option<Position> {
        self.books.read().await.as_ref().map(Books::position)
    }

    pub(super) async fn is_leading(&self) -> bool {
        self.books.read().await.as_ref().is_some_and(|books| books.leading)
    }

    pub(super) async fn step_down(&self) {
        if let Some(books) = self.books.write().await.as_mut().filter(|books| books.leading) {
            books.end_epoch();
        }
    }

    /// The gaps that this replica knows of, and that are not in its ledger.
    pub fn unstored_gaps(&self, books: &Books) -> Vec<Gap> {
        let (now, patience) = (self.clock.now(), self.settings.limits.unknown_after);
        let mut gaps = books.absences(now);
        // A leader's word is of its own last look at the store, so only its age counts.
        let is_fresh = |(at, learnt): (Time, Instant)| {
            learnt.elapsed() < patience && (books.leading || now < at + patience)
        };
        if !books.kept.is_some_and(is_fresh) {
            let (from, _) = books.kept.unzip();
            gaps.push(Gap::open("", Cause::StaleReplica, from.unwrap_or(books.ledger.run_began())));
        }
        gaps
    }

    /// The leader's address, if it is another replica.
    pub fn leader(&self) -> Option<String> {
        let election = self.election.as_ref()?;
        let mut holder =
            election.holder().filter(|holder| holder.identity != election.identity())?;
        holder.annotations.remove(cadastre_api::LEASE_ADDRESS)
    }

    pub(super) fn not_leading(&self) -> Refusal {
        let leader = self.leader();
        let message = match &leader {
            Some(leader) => format!("this replica does not lead; the leader is at {leader}"),
            None => "the allocator is loading the ledger or electing a leader; try again".into(),
        };
        Refusal { leader, ..Refusal::new(Reason::NotLeader, message) }
    }

    /// Reads what is committed. A `consistent` read is the leader's, and checks the store's head.
    pub async fn read<T: Send + 'static>(
        &self,
        consistent: bool,
        read: impl FnOnce(&Books) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<(T, Header), Refusal> {
        if consistent {
            return self.write(1, |books| read(books)).await;
        }
        // Asked first too, since a commit that hangs holds the lock.
        self.check_serving()?;
        self.read_copy(|books| self.check_serving().and_then(|()| read(books))).await
    }

    fn check_serving(&self) -> Result<(), Refusal> {
        let checked = *self.checked.lock();
        match checked {
            None => Err(self.not_leading()),
            Some(_) if self.is_serving() => Ok(()),
            Some(checked) => {
                let age = checked.elapsed().as_secs();
                let message = format!(
                    "this replica has not been able to check its copy of the ledger for {age} s"
                );
                Err(Refusal { message, ..self.not_leading() })
            }
        }
    }

    /// Reads the copy, however old it is.
    pub async fn read_copy<T>(
        &self,
        read: impl FnOnce(&Books) -> Result<T, Refusal>,
    ) -> Result<(T, Header), Refusal> {
        let books = self.books.read().await;
        let books = books.as_ref().ok_or_else(|| self.not_leading())?;
        Ok((read(books)?, books.header()))
    }

    /// Runs `write`, which has `items` items, in its turn. Whatever it returns, a refusal included,
    /// is answered only when the store has confirmed the state that it saw.
    pub async fn write<T: Send + 'static>(
        &self,
        items: usize,
        write: impl FnOnce(&mut Books) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<(T, Header), Refusal> {
        let full = |_| Refusal::new(Reason::Overloaded, "too many requests are waiting; try again");
        let units = (items + UNITS_A_REQUEST) as u32;
        let place = self.room.clone().try_acquire_many_owned(units).map_err(full)?;
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |books| {
            drop(place);
            match books {
                // Its caller has given up, and may have moved on to writes that this would undo.
                _ if reply.is_closed() => None,
                Err(refusal) => reply.send(Err(refusal)).ok().and(None),
                Ok(books) => {
                    let result = write(books);
                    Some(Box::new(move |durable| {
                        drop(reply.send(durable.and_then(|it| Ok((result?, it)))))
                    }))
                }
            }
        });
        self.jobs.send(job).map_err(|_| self.not_leading())?;
        let cut_short = || {
            Refusal::new(Reason::OutcomeUnknown, "the allocator stopped leading during the commit")
        };
        answer.await.unwrap_or_else(|_| Err(cut_short()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_full_queue_refuses_at_once_and_has_room_again_when_a_request_is_taken() {
        let (retention, reserved, limits) = Default::default();
        let settings = Settings { retention, reserved, limits };
        let (desk, mut jobs) = Desk::new(settings, None);
        // With no writer at work, a request that is let in stays unanswered.
        let refusal = || Some(desk.write(1, |_| Ok(())).now_or_never()?.unwrap_err().reason);
        assert!((0..4000).all(|_| refusal().is_none()));
        assert_eq!(refusal(), Some(Reason::Overloaded));
        drop(jobs.try_recv().unwrap());
        assert_eq!([refusal(), refusal()], [None, Some(Reason::Overloaded)]);
    }
}
