use std::{fmt, iter::Sum, num::ParseIntError, ops, str::FromStr};

/// An exact number of addresses of one family: 0 to 2^128, which is one more than a `u128` holds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Count {
    everything: bool,
    value: u128,
}

const EVERYTHING: &str = "340282366920938463463374607431768211456";

impl Count {
    /// No address.
    pub const ZERO: Self = Self { everything: false, value: 0 };
    /// All of IPv6. Sums stop here.
    pub const MAX: Self = Self { everything: true, value: 0 };

    pub(crate) fn span(low: u128, high: u128) -> Self {
        Self::from(high - low) + Self::from(1)
    }

    /// The nearest float, for metrics and ratios.
    pub fn as_f64(self) -> f64 {
        if self.everything { 2f64.powi(128) } else { self.value as f64 }
    }

    /// The number itself; one short for all of IPv6.
    pub fn saturating_u128(self) -> u128 {
        if self.everything { u128::MAX } else { self.value }
    }
}

impl From<u128> for Count {
    fn from(value: u128) -> Self {
        Self { everything: false, value }
    }
}

impl ops::Add for Count {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let sum = self.value.checked_add(other.value);
        sum.filter(|_| !self.everything && !other.everything).map_or(Self::MAX, Self::from)
    }
}

/// Stops at zero.
impl ops::Sub for Count {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        if other >= self {
            Self::ZERO
        } else if other == Self::ZERO {
            self
        } else {
            self.value.wrapping_sub(other.value).into()
        }
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::ZERO, ops::Add::add)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.everything { f.pad(EVERYTHING) } else { self.value.fmt(f) }
    }
}

impl fmt::Debug for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Count {
    type Err = ParseIntError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == EVERYTHING { Ok(Self::MAX) } else { text.parse::<u128>().map(Self::from) }
    }
}
