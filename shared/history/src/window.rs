//! Stretches of time.

use std::time::Duration;

use cadastre_ledger::Time;

/// The end of what has not ended.
pub const NEVER: Time = Time(i64::MAX);

/// A stretch of time, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub from: Time,
    pub until: Time,
}

impl Window {
    pub const ALWAYS: Self = Self { from: Time(i64::MIN), until: NEVER };

    /// One moment.
    pub fn at(time: Time) -> Self {
        Self { from: time, until: time }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from <= other.until && other.from <= self.until
    }

    pub fn contains(self, other: Self) -> bool {
        self.from <= other.from && other.until <= self.until
    }

    /// The shortest that contains both.
    pub fn join(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), until: self.until.max(other.until) }
    }

    /// Its two ends, unless they are unbounded.
    pub fn ends(self) -> [Option<Time>; 2] {
        [self.from, self.until].map(|it| (it != Self::ALWAYS.from && it != NEVER).then_some(it))
    }
}

/// The time that a question is about.
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// The present, for which a recent heartbeat will do.
    Now(Time),
    /// Some moment of this window, such as the second that a log gives.
    Past(Window),
}

impl When {
    /// How old a heartbeat may be and still speak for the present.
    pub const PRESENT: Duration = Duration::from_secs(5);
    /// How long it takes until a moment has been stored.
    pub const SETTLING: Duration = Duration::from_millis(1500);

    pub fn window(self) -> Window {
        match self {
            Self::Now(now) => Window::at(now),
            Self::Past(window) => window,
        }
    }

    /// What must have been watched.
    pub(crate) fn needs(self, heartbeat: Time) -> Window {
        match self {
            Self::Now(now) if heartbeat + Self::PRESENT >= now => Window::at(heartbeat),
            _ => self.window(),
        }
    }
}
