//! How the rest of a controller talks to its claims engine.

use std::sync::Arc;

use anyhow::Context as _;
use cadastre_claims::{Controller, Delegated, Engine, Event};
use cadastre_ledger::Block;
use futures::TryFutureExt;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{Key, Lean, Object, Resource};

/// A handle on a [`Driver`](crate::Driver). Clones share it.
pub struct Claims<C: Controller> {
    owners: Resource<C::Owner>,
    messages: mpsc::UnboundedSender<Message<C>>,
    progress: watch::Receiver<Progress>,
}

pub(crate) enum Message<C: Controller> {
    Event(Event<C>),
    Inspect(Inspection<C>),
    Listen(Listener),
}

type Inspection<C> = Box<dyn FnOnce(&Engine<C>) + Send>;
pub(crate) type Listener = Box<dyn Fn(Notice) + Send + Sync>;

/// What may have changed about a controller's pools.
#[derive(Clone, Copy)]
pub enum Notice<'a> {
    /// Any figure or refusal.
    Anything,
    /// This is what is delegated to the manager now. Plans must go by it once the listener returns.
    Delegated(&'a Delegated),
    /// This owner had or has these blocks.
    Holder(&'a Key, &'a [Block]),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub is_open: bool,
    pub has_opened: bool,
    /// Whether each owner that was there at the start has had a turn.
    pub has_passed: bool,
}

impl<C: Controller> Clone for Claims<C> {
    fn clone(&self) -> Self {
        Self::new(self.owners.clone(), self.messages.clone(), self.progress.clone())
    }
}

impl<C: Controller> Claims<C> {
    pub(crate) fn new(
        owners: Resource<C::Owner>,
        messages: mpsc::UnboundedSender<Message<C>>,
        progress: watch::Receiver<Progress>,
    ) -> Self {
        Self { owners, messages, progress }
    }

    /// The driver ends only when this replica stops leading, and then nothing matters.
    fn send(&self, message: Message<C>) {
        self.messages.send(message).ok();
    }

    pub(crate) fn tell(&self, event: Event<C>) {
        self.send(Message::Event(event));
    }

    /// Gives these a turn, as something other than the owners themselves has changed their plans.
    pub fn requeue(&self, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.tell(Event::Requeue(key)));
    }

    /// Declares the pools if they have changed, and gives a turn to those that lack addresses.
    pub fn requeue_waiting(&self) {
        self.tell(Event::RequeueWaiting);
    }

    /// Gives every owner a turn.
    pub fn requeue_all(&self) {
        self.tell(Event::RequeueAll);
    }

    /// Says that an object which is no owner used the `old` addresses, and uses the `new`. Those are
    /// never granted.
    pub fn set_in_use(&self, old: Vec<Block>, new: Vec<Block>) {
        if old != new {
            self.tell(Event::InUse(old, new));
        }
    }

    /// Calls `listener` whenever the pools' figures may have changed.
    pub fn listen(&self, listener: impl Fn(Notice) + Send + Sync + 'static) {
        self.send(Message::Listen(Box::new(listener)));
    }

    /// Looks at the engine, once it has heard all that it was told before.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Engine<C>) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Message::Inspect(Box::new(move |engine| drop(reply.send(look(engine))))));
        answer.await.context("the claims engine has stopped")
    }

    /// Whether it has a session with the allocator.
    pub fn has_session(&self) -> bool {
        self.progress.borrow().is_open
    }

    /// Resolves once it has had a session, and each owner a turn. Until then the process is not ready,
    /// so this is only for a controller that can do nothing without the allocator.
    pub async fn first_pass(mut self)
    where
        C::Owner: Lean,
    {
        let health = self.owners.context.service().health();
        let waiting = health.condition("a session with the allocator");
        self.progress.wait_for(|it| it.has_opened).await.ok();
        drop(waiting);
        self.progress.wait_for(|it| it.has_passed).await.ok();
    }

    /// Has [`Claims::sweep`] be the controller's periodic sweep.
    pub fn keep_sweeping(self)
    where
        C: Controller<Owner: Lean, Related: Send> + 'static,
    {
        let context = self.owners.context.clone();
        context.sweep(move || self.clone().sweep().map_ok(drop));
    }

    /// Lists the claims and then the owners, and gives the differences a turn. Returns that list.
    pub async fn sweep(self) -> anyhow::Result<Arc<Vec<Object<C::Owner>>>>
    where
        C::Owner: Lean,
    {
        let claims = self.inspect(|engine| engine.claims()).await?;
        let owners = Arc::new(self.owners.list().await?);
        self.tell(Event::Swept(claims, owners.clone()));
        Ok(owners)
    }
}
