//! Pools: where a manager draws from, or what nobody may draw from.

use std::{fmt, time::Duration};

use crate::{AddressSet, Count, Family, Name, Range, Time};

/// The space whose reserved pools bind every space, even those that are made later.
pub const ALL_SPACES: &str = "*";

/// How long released space rests unless its pool says otherwise.
pub const DEFAULT_REUSE_DELAY: Duration = Duration::from_secs(600);

/// What identifies a pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolKey {
    /// The space that it is in.
    pub space: Name,
    /// The client that owns it.
    pub manager: Name,
    /// Its name, unique for that manager in that space.
    pub name: Name,
}

impl PoolKey {
    /// A key from its three parts.
    pub fn new(space: impl Into<Name>, manager: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { space: space.into(), manager: manager.into(), name: name.into() }
    }
}

/// `cluster-cidr (kubernetes/node-ipam)`.
impl fmt::Display for PoolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.manager)
    }
}

/// Named ranges in a space, less exclusions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Its identity.
    pub key: PoolKey,
    /// Of either family. They may overlap.
    pub ranges: Vec<Range>,
    /// What is left out. They may reach beyond the ranges.
    pub exclusions: Vec<Range>,
    /// A reserved pool hands out nothing and keeps every other pool out of its ranges.
    pub reserved: bool,
    /// A delegated pool draws only from what is delegated to its manager, within its ranges if it has
    /// any. It keeps no other pool out.
    pub delegated: bool,
    /// How long released space rests.
    pub reuse_delay: Duration,
    /// A note for people.
    pub description: String,
    /// When it took this form. The ledger sets it.
    pub since: Time,
}

impl Pool {
    /// A pool to draw from, with the default reuse delay.
    pub fn drawing(key: PoolKey, ranges: impl IntoIterator<Item = impl Into<Range>>) -> Self {
        Self {
            key,
            ranges: ranges.into_iter().map(Into::into).collect(),
            exclusions: Vec::new(),
            reserved: false,
            delegated: false,
            reuse_delay: DEFAULT_REUSE_DELAY,
            description: String::new(),
            since: Time::default(),
        }
    }

    /// A reserved pool.
    pub fn reserved(key: PoolKey, ranges: impl IntoIterator<Item = impl Into<Range>>) -> Self {
        Self { reserved: true, reuse_delay: Duration::ZERO, ..Self::drawing(key, ranges) }
    }

    /// A pool of all that is delegated to its manager.
    pub fn delegated(key: PoolKey) -> Self {
        Self { delegated: true, ..Self::drawing(key, None::<Range>) }
    }

    /// [`Pool::extent`], when this much is `delegated` to its manager.
    pub fn extent_given(&self, delegated: &AddressSet) -> AddressSet {
        match (self.delegated, self.ranges.is_empty()) {
            (false, _) => self.extent(),
            (true, true) => delegated.clone(),
            (true, false) => self.extent().intersection(delegated),
        }
    }

    /// [`Pool::addresses`], when this much is `delegated` to its manager.
    pub fn addresses_given(&self, delegated: &AddressSet) -> AddressSet {
        self.extent_given(delegated).without(&self.exclusions.iter().copied().collect())
    }

    /// Its ranges, exclusions included.
    pub fn extent(&self) -> AddressSet {
        self.ranges.iter().copied().collect()
    }

    /// Its ranges less its exclusions.
    pub fn addresses(&self) -> AddressSet {
        self.extent().without(&self.exclusions.iter().copied().collect())
    }

    /// Whether the two differ in nothing but `since`.
    pub fn same_as(&self, other: &Self) -> bool {
        *self == Self { since: self.since, ..other.clone() }
    }
}

/// How one family of a pool is used. `size` is the sum of the other four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The family.
    pub family: Family,
    /// Its ranges less its exclusions.
    pub size: Count,
    /// Held by any claim.
    pub used: Count,
    /// Not held, but kept from a drawing pool by a reserved one.
    pub reserved: Count,
    /// Released and resting. It can still be drawn.
    pub resting: Count,
    /// The rest.
    pub free: Count,
}
