//! Where requests meet the ledger: reads share it, and everything else queues for the one writer.

use std::sync::Arc;

use cadastre_api::{
    Refusal,
    v1::{Header, Reason},
};
use cadastre_runtime::lease::Election;
use tokio::sync::{RwLock, Semaphore, mpsc, oneshot, watch};

use super::{Books, Settings};

/// Room for about 4,000 requests of one item, or 100 full batches.
const QUEUE_UNITS: usize = 100_000;
const UNITS_A_REQUEST: usize = 24;

/// Runs against the books, or is told why not. What it returns is called once the outcome is durable.
pub(super) type Job = Box<dyn FnOnce(Result<&mut Books, Refusal>) -> Option<Finish> + Send>;
pub(super) type Finish = Box<dyn FnOnce(Result<Header, Refusal>) + Send>;
pub type Jobs = mpsc::UnboundedReceiver<Job>;

pub struct Desk {
    pub settings: Settings,
    /// Empty while loading. The writer holds the lock from its first change until that is durable.
    pub(super) books: RwLock<Option<Books>>,
    pub(super) loaded: watch::Sender<bool>,
    jobs: mpsc::UnboundedSender<Job>,
    room: Arc<Semaphore>,
    election: Option<Election>,
}

impl Desk {
    pub fn new(settings: Settings, election: Option<Election>) -> (Arc<Self>, Jobs) {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (books, room) = (RwLock::default(), Semaphore::new(QUEUE_UNITS).into());
        (
            Arc::new(Self {
                settings,
                books,
                loaded: watch::Sender::new(false),
                jobs,
                room,
                election,
            }),
            queue,
        )
    }

    /// Follows whether the ledger is loaded.
    pub fn loaded(&self) -> watch::Receiver<bool> {
        self.loaded.subscribe()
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
        let settings = Settings { retention: Default::default(), reserved: Vec::new() };
        let (desk, mut jobs) = Desk::new(settings, None);
        // With no writer at work, a request that is let in stays unanswered.
        let refusal = || Some(desk.write(1, |_| Ok(())).now_or_never()?.unwrap_err().reason);
        assert!((0..4000).all(|_| refusal().is_none()));
        assert_eq!(refusal(), Some(Reason::Overloaded));
        drop(jobs.try_recv().unwrap());
        assert_eq!([refusal(), refusal()], [None, Some(Reason::Overloaded)]);
    }
}
