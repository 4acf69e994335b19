//! When a plan may be carried out: the orphans' grace, the cap on deletions, and backing off from a
//! fight. It is handed the time, from a monotonic clock.

use std::{
    collections::{HashMap, VecDeque},
    net::IpAddr,
    time::{Duration, Instant},
};

use crate::{
    flags::Limits,
    plan::{Action, Caution, Plan},
};

const MINUTE: Duration = Duration::from_secs(60);
/// For one address. More than accidents explain, and too few to burden the API server.
const REPAIRS_A_MINUTE: usize = 10;
/// Each repair of a misspelled address lasts 5 s, and costs a warning from the built-in loop.
const MISSPELLED_PAUSE: Duration = Duration::from_secs(600);

/// Why a repair waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It may be no fault at all.
    Grace,
    Finalizer,
    DeletionLimit,
    Repeated,
    Spelling,
}

/// When things happened, oldest first.
#[derive(Default)]
struct Times(VecDeque<Instant>);

impl Times {
    /// How long until one more would make at most `limit` in any `window`.
    fn wait(&self, limit: usize, window: Duration, now: Instant) -> Option<Duration> {
        let Some(&pivot) = self.0.get(self.0.len().checked_sub(limit)?) else {
            return Some(window);
        };
        remaining(pivot + window, now)
    }

    fn push(&mut self, now: Instant, remembered: Duration) {
        self.0.drain(..self.0.partition_point(|at| *at + remembered <= now));
        self.0.push_back(now);
    }
}

fn remaining(until: Instant, now: Instant) -> Option<Duration> {
    (now < until).then(|| until - now)
}

pub struct Throttle {
    limits: Limits,
    /// Since when the IPAddress with this UID has seemed an orphan.
    suspects: HashMap<IpAddr, (String, Instant)>,
    repairs: HashMap<IpAddr, Times>,
    deletions: Times,
}

impl Throttle {
    pub fn new(limits: Limits) -> Self {
        let (suspects, repairs, deletions) = Default::default();
        Self { limits, suspects, repairs, deletions }
    }

    /// Why and how long `plan` must wait, if it must. It has to hear of every plan, the empty too,
    /// since those start and stop an orphan's clock.
    pub fn delay(
        &mut self,
        address: IpAddr,
        plan: &Plan,
        now: Instant,
    ) -> Option<(Cause, Duration)> {
        let suspect = self.suspects.remove(&address);
        let repeats = |limit, window| self.repairs.get(&address)?.wait(limit, window, now);
        let cautious = match &plan.caution {
            _ if plan.steps.is_empty() => return None,
            Some(Caution::Orphan(uid)) => {
                let since = suspect.filter(|(was, _)| was == uid).map_or(now, |(_, since)| since);
                self.suspects.insert(address, (uid.clone(), since));
                Some(Cause::Grace).zip(remaining(since + self.limits.orphan_grace_period, now))
            }
            Some(Caution::Finalizer) => Some((Cause::Finalizer, MINUTE)),
            Some(Caution::Misspelled) => Some(Cause::Spelling).zip(repeats(1, MISSPELLED_PAUSE)),
            None => None,
        };
        let cap = self.limits.max_deletions_per_minute;
        let capped = self.deletions.wait(cap, MINUTE, now).filter(|_| deletes(plan));
        cautious
            .or(Some(Cause::Repeated).zip(repeats(REPAIRS_A_MINUTE, MINUTE)))
            .or(Some(Cause::DeletionLimit).zip(capped))
    }

    /// Counts the deletion in `plan`, if any, before it is sent, so that concurrent turns keep the cap.
    pub fn begin(&mut self, plan: &Plan, now: Instant) {
        if deletes(plan) {
            self.deletions.push(now, MINUTE);
        }
    }

    /// Takes back the deletion that was counted at `begun`, so that an IPAddress that cannot be
    /// deleted does not use up the others' share.
    pub fn refund(&mut self, begun: Instant) {
        if let Ok(at) = self.deletions.0.binary_search(&begun) {
            self.deletions.0.remove(at);
        }
    }

    pub fn repaired(&mut self, address: IpAddr, now: Instant) {
        self.repairs.entry(address).or_default().push(now, MISSPELLED_PAUSE);
    }

    /// Forgets repairs that can no longer delay anything.
    pub fn tidy(&mut self, now: Instant) {
        self.repairs.retain(|_, times| times.wait(1, MISSPELLED_PAUSE, now).is_some());
    }
}

fn deletes(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| step.action == Action::Delete)
}

#[cfg(test)]
mod tests {
    use cadastre_controller::Meta;

    use super::*;
    use crate::plan::Step;

    const SECOND: Duration = Duration::from_secs(1);

    fn throttle(max_deletions_per_minute: usize) -> (Throttle, IpAddr, Instant) {
        let limits = Limits { orphan_grace_period: MINUTE, max_deletions_per_minute };
        (Throttle::new(limits), [10, 96, 0, 9].into(), Instant::now())
    }

    fn plan(action: Action, caution: Option<Caution>) -> Plan {
        let step = Step { action, subject: Meta::default(), reason: "", fault: String::new() };
        Plan { steps: vec![step], caution }
    }

    #[test]
    fn the_grace_runs_from_first_suspicion_of_one_object_without_a_break() {
        let (mut throttle, address, start) = throttle(60);
        let orphan = |uid: &str| plan(Action::Delete, Some(Caution::Orphan(uid.into())));
        for (second, plan, left) in [
            (0, orphan("a"), Some(60)),
            (59, orphan("a"), Some(1)),
            (60, orphan("a"), None),
            (61, orphan("b"), Some(60)),
            (100, Plan::default(), None),
            (130, orphan("b"), Some(60)),
        ] {
            let expected = left.map(|left| (Cause::Grace, SECOND * left));
            assert_eq!(
                throttle.delay(address, &plan, start + SECOND * second),
                expected,
                "{second}"
            );
        }
    }

    #[test]
    fn deletions_are_capped_in_any_minute_and_other_repairs_are_not() {
        let (mut throttle, address, start) = throttle(2);
        let delete = plan(Action::Delete, None);
        let mut deleted = Vec::new();
        for second in [0, 50, 55, 60, 61, 109, 110] {
            let now = start + SECOND * second;
            if throttle.delay(address, &delete, now).is_none() {
                throttle.begin(&delete, now);
                deleted.push(second);
            }
            assert_eq!(throttle.delay(address, &plan(Action::Create, None), now), None);
        }
        assert_eq!(deleted, [0, 50, 60, 110]);

        let now = start + SECOND * 110;
        assert_eq!(
            throttle.delay(address, &delete, now),
            Some((Cause::DeletionLimit, SECOND * 10))
        );
        throttle.refund(now);
        assert_eq!(throttle.delay(address, &delete, now), None);
    }

    #[test]
    fn a_cap_of_zero_allows_no_deletion() {
        let (mut throttle, address, now) = throttle(0);
        let delay = throttle.delay(address, &plan(Action::Delete, None), now);
        assert_eq!(delay, Some((Cause::DeletionLimit, MINUTE)));
    }

    #[test]
    fn a_fight_slows_only_its_own_address_and_is_forgotten() {
        for (caution, allowed, delay) in [
            (None, REPAIRS_A_MINUTE, (Cause::Repeated, MINUTE)),
            (Some(Caution::Misspelled), 1, (Cause::Spelling, MISSPELLED_PAUSE)),
        ] {
            let ((mut throttle, address, now), create) =
                (throttle(60), plan(Action::Create, caution));
            for _ in 0..allowed {
                assert_eq!(throttle.delay(address, &create, now), None);
                throttle.repaired(address, now);
            }
            throttle.tidy(now);
            assert_eq!(throttle.delay(address, &create, now), Some(delay));
            assert_eq!(throttle.delay([10, 96, 0, 10].into(), &create, now), None);
            assert_eq!(throttle.delay(address, &create, now + delay.1), None);
            throttle.tidy(now + MISSPELLED_PAUSE);
            assert!(throttle.repairs.is_empty());
        }
    }
}
