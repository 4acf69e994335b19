//! What can go wrong in a run, and what a run comes to.

use std::{collections::BTreeMap, ops::AddAssign};

use clap::ValueEnum;
use rand::{RngExt, rngs::SmallRng};

/// Simulated milliseconds.
pub type Millis = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// A call to the API server or the allocator, or its answer, takes up to two seconds.
    DelayedMessage,
    /// A call to the API server never arrives.
    LostApiRequest,
    /// It arrives, and its answer is lost.
    LostApiReply,
    /// A write lands up to six seconds after its caller has given up.
    LateApiWrite,
    /// A conditional write arrives a second time, later.
    RepeatedApiWrite,
    /// The API server refuses a call.
    RefusedApiCall,
    /// A watch event is up to 800 ms late, and holds up those behind it.
    StaleCache,
    RepeatedWatchEvent,
    /// A watch misses an event, and does not know it.
    MissedWatchEvent,
    /// A watch brings nothing for some seconds, and knows it.
    StalledWatch,
    /// A watch breaks, and lists again.
    BrokenWatch,
    LostLedgerRequest,
    LostLedgerReply,
    /// A call reaches the allocator up to six seconds after its caller has given up.
    LateLedgerWrite,
    /// It arrives twice in a row.
    RepeatedLedgerCall,
    /// A commit fails, and may have landed.
    FailedCommit,
    ControllerCrash,
    /// A second replica leads beside the first for some seconds.
    TwoControllers,
    AllocatorCrash,
    /// A second allocator loads the ledger, and the first does not know it.
    TwoAllocators,
    LedgerLost,
    LedgerRolledBack,
    /// Objects go back to a snapshot, with or without the ledger, and versions repeat.
    EtcdRestore,
    /// An allocator's clock is an hour off, briefly or for long enough to be believed.
    ClockStep,
}

impl Fault {
    /// How likely it is for each message, or else in each tenth of a second.
    fn usual_rate(self) -> f64 {
        use Fault::*;
        match self {
            LostApiRequest | LostApiReply | LateApiWrite | RefusedApiCall => 0.02,
            RepeatedApiWrite | RepeatedWatchEvent => 0.02,
            DelayedMessage | StaleCache | RepeatedLedgerCall => 0.002,
            MissedWatchEvent | LostLedgerRequest | LostLedgerReply | LateLedgerWrite => 0.0002,
            FailedCommit => 0.0001,
            StalledWatch | BrokenWatch | ControllerCrash | TwoControllers => 0.005,
            AllocatorCrash | TwoAllocators | LedgerLost | LedgerRolledBack => 0.002,
            EtcdRestore | ClockStep => 0.001,
        }
    }
}

/// The rate of each fault in one run. Some are left out and some are common, so that none hides another.
pub fn choose_rates(random: &mut SmallRng) -> Vec<f64> {
    let rate =
        |fault: &Fault| fault.usual_rate() * [0.0, 0.0, 1.0, 1.0, 4.0][random.random_range(0..5)];
    Fault::value_variants().iter().map(rate).collect()
}

/// A safety rule that is taken out, to show that a run can tell. It is planted between the engine and
/// the world or in the model of the allocator, so that the product has no switch for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Bug {
    /// Rule 1: a commit that fails has already been answered.
    ReplyBeforeDurable,
    /// Rule 2: a commit does not depend on the one before.
    NoStoreFence,
    /// Rule 3: what a new session adopts never reaches the ledger.
    NoAdoptionAtSessionStart,
    /// Rule 3: an ended session can still write.
    NoSessionFence,
    /// Rule 4: a grant is given out at once, and recorded a moment later.
    PublishBeforeRecord,
    /// Rule 5: a live read is answered from the cache.
    ReleaseFromCache,
    /// Rule 5: writes to objects have no precondition.
    NoPreconditions,
    /// Rule 5: a grant is withdrawn without moving its owner's version.
    NoWithdrawalFence,
    /// Rule 5: a create that got no answer is taken to have failed.
    NoWriteGrace,
    /// Rule 6: there is no sweep.
    NoSweep,
    /// Rule 14: a controller's absence is not recorded.
    NoGapForAbsence,
    /// Rule 14: a controller does not say that its watch is behind.
    NoGapForStaleWatch,
}

/// What one run, or many, came to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub seeds: u64,
    pub steps: u64,
    /// Writes that gave an object addresses.
    pub grants: u64,
    pub faults: BTreeMap<Fault, u64>,
    /// Answers of `whois` that were judged, and those that were "unknown" instead.
    pub answers: (u64, u64),
    /// A hash of every step and its time.
    pub digest: u64,
    /// The first thing that went wrong, with its seed and time.
    pub violation: Option<String>,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.steps += other.steps;
        self.grants += other.grants;
        other
            .faults
            .into_iter()
            .for_each(|(it, count)| *self.faults.entry(it).or_default() += count);
        self.answers = (self.answers.0 + other.answers.0, self.answers.1 + other.answers.1);
        self.digest ^= other.digest;
        self.violation = self.violation.take().or(other.violation);
    }
}
