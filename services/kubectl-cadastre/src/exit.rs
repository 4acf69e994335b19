//! Exit statuses.

/// The command did its job, and found faults.
pub const FOUND_FAULTS: u8 = 1;
/// The command could not do its job.
pub const FAILED: u8 = 2;
/// What a shell reports for a program that SIGPIPE ended.
pub const CLOSED_PIPE: u8 = 141;
