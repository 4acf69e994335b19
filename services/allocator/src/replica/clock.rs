//! This process's reading of the time.

use std::time::Instant;

use cadastre_ledger::{Step, Time};
use parking_lot::Mutex;

/// See [`cadastre_ledger::Clock`].
pub struct Clock {
    started: Instant,
    steady: Mutex<cadastre_ledger::Clock>,
}

impl Default for Clock {
    fn default() -> Self {
        let steady = cadastre_ledger::Clock::new(Time::now(), Default::default());
        Self { started: Instant::now(), steady: steady.into() }
    }
}

impl Clock {
    pub fn now(&self) -> Time {
        self.steady.lock().now(Time::now(), self.started.elapsed())
    }

    /// A step that has lasted, which the caller must hand to its ledger.
    pub fn tick(&self) -> Option<Step> {
        let step = self.steady.lock().tick(Time::now(), self.started.elapsed());
        step.inspect(|step| {
            crate::metrics::CLOCK_STEPS.inc();
            tracing::warn!(from = %step.from, to = %step.to, "the clock has stepped");
        })
    }
}
