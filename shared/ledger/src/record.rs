//! What a store keeps. A ledger is exactly its records, and every write is a list of changes to them.

use std::sync::Arc;

use crate::{ALL_SPACES, Claim, Controller, Gap, Member, Name, Pool, Time};

/// Which ledger this is, and how far back it remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Chosen when the ledger was created, so that a client can tell that it was replaced.
    pub id: Name,
    /// History before this moment is unknown.
    pub known_since: Time,
}

/// The pin between a cluster's name and its `kube-system` UID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// What the names of its managers start with.
    pub name: Name,
    /// The UID of its `kube-system` namespace.
    pub uid: Name,
}

/// An entry of history: something that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Past {
    /// Its place in history.
    pub sequence: u64,
    /// When it ended.
    pub until: Time,
    /// What ended.
    pub what: Ended,
}

/// What an entry of history is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a claim")]
pub enum Ended {
    /// A claim gave up blocks.
    Claim {
        /// The claim, with only those blocks.
        claim: Claim,
        /// Whether the whole claim went.
        departed: bool,
        /// When the blocks stop resting.
        rests_until: Time,
    },
    /// A pool was edited or deleted; this is what it had been.
    Pool(Arc<Pool>),
}

/// One unit of a ledger's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// There is exactly one.
    Origin(Origin),
    /// A pin.
    Cluster(Cluster),
    /// A pool.
    Pool(Arc<Pool>),
    /// A claim.
    Claim(Arc<Claim>),
    /// An entry of history.
    Past(Arc<Past>),
    /// An entry that has left history, and whose blocks still rest.
    Rest(Arc<Past>),
    /// A time at which the ledger may not show what was in use.
    Gap(Arc<Gap>),
    /// A manager that has had a session.
    Controller(Controller),
    /// A cluster that was added or retired.
    Member(Arc<Member>),
}

impl Record {
    /// The first format of ledgers and exports that has all of it.
    pub fn format(&self) -> u32 {
        let pool = |it: &Pool| {
            if it.delegated || it.reserved && it.key.space == ALL_SPACES { 3 } else { 1 }
        };
        let claim = |it: &Claim| if it.delegate().is_some() { 3 } else { 1 };
        let past = |it: &Past| match &it.what {
            Ended::Claim { claim: it, .. } => claim(it),
            Ended::Pool(it) => pool(it),
        };
        match self {
            Self::Origin(_) | Self::Cluster(_) => 1,
            Self::Pool(it) => pool(it),
            Self::Claim(it) => claim(it),
            Self::Past(it) => past(it),
            Self::Rest(it) => past(it).max(2),
            Self::Gap(_) | Self::Controller(_) => 2,
            Self::Member(_) => 3,
        }
    }

    /// Bytes that are equal exactly when one record replaces the other.
    pub fn key(&self) -> Vec<u8> {
        // Names hold no control character, so a NUL separates them.
        let join = |parts: &[&str]| parts.join("\0").into_bytes();
        match self {
            Self::Origin(_) => b"o".to_vec(),
            Self::Cluster(cluster) => join(&["k", &cluster.name]),
            Self::Pool(pool) => join(&["p", &pool.key.space, &pool.key.manager, &pool.key.name]),
            Self::Claim(it) => join(&["c", &it.key.manager, &it.key.uid, &it.key.purpose]),
            Self::Past(it) | Self::Rest(it) => [&b"h"[..], &it.sequence.to_be_bytes()].concat(),
            Self::Gap(gap) => join(&["g", &gap.manager, &gap.sequence.to_string()]),
            Self::Controller(controller) => join(&["m", &controller.manager]),
            Self::Member(member) => join(&["f", &member.name]),
        }
    }
}

/// One step from a ledger's state to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Adds a record, or replaces the one with its key.
    Put(Record),
    /// Removes a record, given as it last was.
    Remove(Record),
}

impl Change {
    /// The record that it is about.
    pub fn record(&self) -> &Record {
        let (Self::Put(record) | Self::Remove(record)) = self;
        record
    }
}
