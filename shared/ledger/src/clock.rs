//! The time that a ledger is told: the wall clock, once a monotonic one has borne it out.

use std::time::Duration;

use crate::Time;

/// Two clocks that part by less than this many milliseconds have not stepped.
const SLACK: i64 = 1000;
/// How long a step must last to be believed.
const PROBATION: Duration = Duration::from_secs(10);

/// Keeps a wall clock's steps out of the ledger until they have lasted ten seconds. Meanwhile its time
/// goes on by the monotonic clock, so a step that is taken back leaves no trace.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The wall clock less the monotonic one, in milliseconds.
    offset: i64,
    /// When the two last agreed.
    agreed: Time,
    /// Another offset, and when the monotonic clock first showed it.
    rival: Option<(i64, Duration)>,
}

/// A lasting step of the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The last time that was read before it.
    pub began: Time,
    /// What the time would be without it.
    pub from: Time,
    /// What the time is now.
    pub to: Time,
}

fn offset(wall: Time, monotonic: Duration) -> i64 {
    (wall - monotonic).0
}

impl Clock {
    /// One that believes this first reading. `monotonic` counts from any fixed moment.
    pub fn new(wall: Time, monotonic: Duration) -> Self {
        Self { offset: offset(wall, monotonic), agreed: wall, rival: None }
    }

    /// The time to go by, given the two clocks now.
    pub fn now(&self, wall: Time, monotonic: Duration) -> Time {
        let steady = Time(self.offset) + monotonic;
        if (wall.0 - steady.0).abs() < SLACK { wall } else { steady }
    }

    /// Takes a reading, about once a second, and says when a step is to be believed.
    pub fn tick(&mut self, wall: Time, monotonic: Duration) -> Option<Step> {
        let (from, seen) = (self.now(wall, monotonic), offset(wall, monotonic));
        let rival = self.rival.filter(|(rival, _)| (rival - seen).abs() < SLACK);
        let since = rival.map_or(monotonic, |(_, since)| since);
        if from != wall && monotonic.saturating_sub(since) < PROBATION {
            self.rival = Some((seen, since));
            return None;
        }
        let began = std::mem::replace(self, Self::new(wall, monotonic)).agreed;
        (from != wall).then_some(Step { began, from, to: wall })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ticks once a second, with the wall clock off by each of `errors` seconds in turn.
    fn run(errors: &[i64]) -> (Vec<i64>, Vec<Step>) {
        let mut clock = Clock::new(Time(0), Duration::ZERO);
        let (mut times, mut steps) = (Vec::new(), Vec::new());
        for (second, error) in (1..).zip(errors) {
            let (wall, monotonic) =
                (Time((second + error) * 1000), Duration::from_secs(second as u64));
            steps.extend(clock.tick(wall, monotonic));
            times.push(clock.now(wall, monotonic).0 / 1000);
        }
        (times, steps)
    }

    #[test]
    fn a_step_that_is_taken_back_is_never_seen() {
        for error in [3600, -3600, 30 * 86_400] {
            assert_eq!(run(&[0, error, error, 0, 0]), (vec![1, 2, 3, 4, 5], vec![]));
        }
        let wandering: Vec<i64> = (1..30).map(|second| second * 100).collect();
        assert_eq!(run(&wandering), ((1..30).collect(), vec![]));
    }

    #[test]
    fn a_step_that_lasts_is_believed_once() {
        for error in [3600, -3600] {
            let (times, steps) = run(&[&[0][..], &[error; 13]].concat());
            assert_eq!(times[10..], [11, 12 + error, 13 + error, 14 + error]);
            let to = Time((12 + error) * 1000);
            assert_eq!(steps, [Step { began: Time(1000), from: Time(12_000), to }]);
        }
    }
}
