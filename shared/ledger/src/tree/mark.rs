//! Why a block is not free, and which reasons a search respects.

/// Why a block is not free. Marks are counted: a block keeps one until each is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A claim holds it.
    Held,
    /// A reserved pool covers it.
    Reserved,
    /// It was released less than a reuse delay ago.
    Resting,
}

/// What a search counts as free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only space with no mark.
    Fresh,
    /// Resting space too.
    Resting,
}

impl Reach {
    /// In the order in which space is drawn.
    pub const ALL: [Self; 2] = [Self::Fresh, Self::Resting];

    pub(super) fn obstacles(self) -> &'static [Mark] {
        match self {
            Self::Fresh => &[Mark::Held, Mark::Reserved, Mark::Resting],
            Self::Resting => &[Mark::Held, Mark::Reserved],
        }
    }
}
