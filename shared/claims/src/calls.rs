//! What a controller and the allocator say to each other within a session.

use std::{fmt, ops::Deref, sync::Arc, time::Duration};

use cadastre_ledger::{
    AddressSet, Adoption, Allocation, Areas, Block, Claim, ClaimKey, Error, Name, Pool, PoolKey,
    Time,
};

use crate::Delegations;

/// How long a controller may go without confirming its record before it counts as away.
pub const CONFIRM_WITHIN: Duration = Duration::from_secs(3);

/// A request to the allocator. If it gets no [`Reply`], the session has an [`Ending`].
#[derive(Clone, Debug)]
pub enum Call {
    /// Opens a session, which fences all before it.
    Open,
    /// Lists the manager's claims and pools, and what is delegated to it, consistently.
    Load,
    /// Deletes pools, and then creates or edits others.
    Declare {
        /// Those to delete.
        delete: Vec<PoolKey>,
        /// Those to create or edit.
        put: Vec<Pool>,
    },
    /// Records what is in use.
    Adopt(Vec<Fact>),
    /// Frees addresses.
    Release(Vec<Release>),
    /// Draws addresses.
    Allocate(Vec<Allocation>),
    /// Says how far the record can be trusted.
    Confirm(Confirmation),
}

/// The answer to a [`Call`]. `R` is why one item of it was refused.
#[derive(Clone, Debug)]
pub enum Reply<R = Refusal> {
    /// To [`Call::Open`].
    Opened(Opened),
    /// To [`Call::Load`].
    Loaded(Vec<Arc<Claim>>, Vec<Pool>, Delegations),
    /// To [`Call::Declare`]: the revision, and a result for each pool that was put.
    Declared(u64, Vec<Result<Pool, R>>),
    /// To the three writes of claims: the revision, and what each item has left of its claim.
    Written(u64, Vec<Result<Option<Held>, R>>),
    /// To [`Call::Confirm`].
    Confirmed {
        /// Whether the controller counts as away until it has compared its claims with a new list.
        needs_list: bool,
        /// What is delegated to it now.
        delegations: Delegations,
    },
}

/// Which ledger a session is with.
#[derive(Clone, Debug, Default)]
pub struct Opened {
    /// Changes if the ledger is replaced.
    pub ledger_id: String,
    /// Changes with each load.
    pub epoch: String,
    /// Its last commit.
    pub revision: u64,
    /// The revision at which the epoch began.
    pub loaded_revision: u64,
}

/// Why a session is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// No allocator that leads could be found.
    NoLeader,
    /// Another process has opened one for this manager.
    Superseded,
    /// Anything else. A write may still be on its way.
    Failed,
}

/// An adoption, with to whom its blocks are delegated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    /// Who uses what.
    pub adoption: Adoption,
    /// Empty for nobody. `None` leaves it as it is.
    pub delegate: Option<Name>,
}

impl From<Adoption> for Fact {
    fn from(adoption: Adoption) -> Self {
        Self { adoption, delegate: None }
    }
}

impl Deref for Fact {
    type Target = Adoption;

    fn deref(&self) -> &Adoption {
        &self.adoption
    }
}

impl Fact {
    /// Those that make `claim` again.
    pub(crate) fn restoring(claim: &Claim) -> impl Iterator<Item = Self> {
        let whole = Adoption::from(claim);
        let delegation = claim.delegate().map(|delegate| {
            // Cut as the claim is, or else one block could take the place of two.
            let parts = claim
                .blocks()
                .map(|held| AddressSet::from_iter([held]).intersection(claim.delegated()));
            let blocks = parts.flat_map(|it| Vec::from_iter(it.blocks())).collect();
            Self {
                adoption: Adoption { blocks, ..whole.clone() },
                delegate: Some(delegate.clone()),
            }
        });
        delegation.into_iter().chain([whole.into()])
    }
}

/// What to free.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    /// The claim.
    pub key: ClaimKey,
    /// Empty for all of it.
    pub blocks: Vec<Block>,
}

/// A claim as a write left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// All that it holds.
    pub claim: Arc<Claim>,
    /// Whether it is part of a conflict. A contested grant must not be put to use.
    pub contested: bool,
}

/// What a controller says of its record. See `ConfirmRequest`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confirmation {
    /// How long it has been since the controller last knew its view to be current.
    pub behind: Duration,
    /// The addresses on which its view and its claims differ.
    pub unrecorded: Areas,
    /// Whether it has compared its claims with a new list.
    pub listed: bool,
    /// Since when owners have had all that their claims hold.
    pub proofs: Vec<(ClaimKey, Time)>,
}

/// Why an owner or a pool did not get what was asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// What to make of it.
    pub kind: RefusalKind,
    /// For people.
    pub message: String,
}

/// The kinds of [`Refusal`] that are dealt with differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// What is wanted is taken, reserved or in no pool. Another pool may have it.
    NoRoom,
    /// What the owner has cannot be made larger.
    CannotGrow,
    /// The request itself is at fault.
    Other,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Exhausted { .. }
            | Error::NothingDelegated { .. }
            | Error::Held { .. }
            | Error::Reserved { .. }
            | Error::OutsidePools { .. } => RefusalKind::NoRoom,
            Error::CannotGrow { .. } => RefusalKind::CannotGrow,
            _ => RefusalKind::Other,
        };
        Self { kind, message: error.to_string() }
    }
}
