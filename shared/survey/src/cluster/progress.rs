//! What a survey is busy with, for whoever waits for it.

use super::Kind;

/// Each report stands until the next.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// It is listing this kind, and has this many objects so far.
    Reading(Kind, usize),
    /// It is waiting to read again, to see whether some findings pass.
    Waiting,
    /// What was last reported has ended.
    Idle,
}
