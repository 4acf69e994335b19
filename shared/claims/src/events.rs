//! What goes into the engine, and what comes out.

use std::{sync::Arc, time::Duration};

use cadastre_ledger::{Block, Claim, ClaimKey, Want};

use crate::{Call, Controller, Delegated, Ending, Finding, Key, Object, Refusal, Reply};

/// Something that has happened.
pub enum Event<C: Controller> {
    /// The watch has shown a version of an owner, or that it has gone.
    Owner(Key, Option<Arc<Object<C::Owner>>>),
    /// Something else in the cluster has stopped using the first addresses, and uses the second.
    InUse(Vec<Block>, Vec<Block>),
    /// The plan for this key may have changed.
    Requeue(Key),
    /// The pools, or the plans of those that lack addresses, may have changed.
    RequeueWaiting,
    /// Any plan may have changed.
    RequeueAll,
    /// Whether every watch has listed and missed nothing since. A session lasts only as long as that.
    Intact(bool),
    /// For how long the watches may have been missing changes.
    Behind(Duration),
    /// The reply to a [`Step::Call`] of this session.
    Answered(u64, Reply),
    /// A call of this session has failed, or the allocator has ended it.
    SessionEnded(u64, Ending),
    /// The result of a [`Step::List`] of this session, unless it failed.
    Listed(u64, Option<Vec<Object<C::Owner>>>),
    /// The [claims](crate::Engine::claims), and then a consistent list of the owners.
    Swept(Vec<Arc<Claim>>, Arc<Vec<Object<C::Owner>>>),
    /// The result of a [`Step::Read`].
    Read(Key, Result<LiveRead<C>, ApiFailure>),
    /// The result of a [`Step::Write`] or [`Step::Fence`].
    Written(Key, Result<(), ApiFailure>),
}

pub(crate) type LiveRead<C> =
    (Option<Object<<C as Controller>::Owner>>, <C as Controller>::Related);

/// Why a call to the API server failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiFailure {
    /// The object has changed since it was read.
    Raced,
    /// Nothing was written, for this reason.
    Refused(String),
    /// A write may have landed, or may land yet.
    Unknown(String),
}

/// Something to do. The first five are answered with an [`Event`].
pub enum Step<C: Controller> {
    /// Call the allocator, in this session.
    Call(u64, Call),
    /// List the owners, consistently, for this session.
    List(u64),
    /// Read an owner and what is related to it, as they are now.
    Read(Key),
    /// Write to this version of an owner, or create it.
    Write(Key, Option<Arc<Object<C::Owner>>>, C::Write),
    /// Move an owner past this version, so that no write of these blocks can land any more.
    Fence(Key, Arc<Object<C::Owner>>, Vec<Block>),
    /// The session is over: hang up, and drop its calls.
    SessionClosed,
    /// All is adopted, and grants go on.
    SessionOpened,
    /// Another process has taken over: stop.
    Superseded,
    /// The ledger was lost or rolled back, and is being restored.
    LedgerLost,
    /// The allocator refused to record what this claim's owner carries.
    NotAdopted(ClaimKey, Refusal),
    /// The ledger has taken or refused a change to the pools.
    PoolsChanged,
    /// What is delegated to the manager has changed. Plans and pools must go by it before the next poll.
    Delegated(Delegated),
    /// What an owner carries or has claimed has changed, and was or is these blocks.
    HolderChanged(Key, Vec<Block>),
    /// An owner that carried nothing now does. With it comes whether that was claimed for it, if known.
    Filled(Arc<Object<C::Owner>>, Option<bool>),
    /// A turn is over.
    Report(Report<C>),
}

/// How a turn went.
pub struct Report<C: Controller> {
    /// Whose it was.
    pub key: Key,
    /// The object that is there.
    pub owner: Option<Arc<Object<C::Owner>>>,
    /// All that is wrong with it, unless the turn did not get far enough to tell.
    pub findings: Option<Vec<Finding>>,
    /// How it ended.
    pub outcome: Outcome,
    /// What it wrote to the owner.
    pub granted: Vec<Block>,
    /// What it took back before that had reached the owner.
    pub withdrawn: Vec<Block>,
    /// What an observer would have asked for.
    pub would_grant: Vec<Want>,
    /// What an observer would have written.
    pub would_write: Option<C::Write>,
    /// How long its key had been due.
    pub waited: Duration,
    /// How long it took.
    pub took: Duration,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There is nothing to do until something changes.
    Done,
    /// There is another turn after this long, at the latest.
    Waiting(Duration),
    /// It lost a race, and is tried again.
    Retry,
    /// It failed for this reason, and is tried again.
    Failed(String),
    /// The controller panicked. It is tried again.
    Panicked,
}
