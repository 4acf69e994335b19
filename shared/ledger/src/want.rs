//! What an allocation asks for.

use std::fmt;

use crate::{Block, Family};

/// What an owner should hold in one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// One prefix of this length, or a wider one that it already has.
    Prefix(Family, u8),
    /// At least this many addresses, not necessarily next to each other.
    Count(Family, u64),
    /// This very address or prefix.
    Named(Block),
    /// As many addresses as this many prefixes of this length have. What is lacking comes as such prefixes.
    Prefixes(Family, u8, u32),
}

impl Want {
    /// The family that it is about.
    pub fn family(self) -> Family {
        match self {
            Self::Prefix(family, _) | Self::Count(family, _) | Self::Prefixes(family, ..) => family,
            Self::Named(block) => block.family(),
        }
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(family, len) => write!(f, "an {family} /{len}"),
            Self::Count(family, 1) => write!(f, "an {family} address"),
            Self::Count(family, count) => write!(f, "{count} {family} addresses"),
            Self::Prefixes(family, len, count) => write!(f, "{count} {family} prefixes of /{len}"),
            Self::Named(block) => block.fmt(f),
        }
    }
}
