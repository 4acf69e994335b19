//! The judge of `whois`: an answer is right or "unknown", and never wrong. Like the other judge it
//! knows nothing of the ledger. Times are milliseconds on the campaign's own clock.

use std::collections::{BTreeMap, HashMap};

use crate::checker::{Span, number, spans};

/// How long a change may take to show in an answer: from an object, or on a follower.
const LAG: i64 = 5000;
/// How far the allocator's clock may be from ours.
const SKEW: i64 = 50;
/// The manager of the direct clients, which has no session.
pub const DIRECT_MANAGER: &str = "direct";
pub const NEVER: i64 = i64::MAX;

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A manager, and the UID of an owner.
pub type Holder = (String, String);

/// One period in which someone held addresses, or with none waited for some.
#[derive(Clone, Debug)]
pub struct Tenure {
    pub holder: Holder,
    pub addresses: Vec<String>,
    /// It began and ended within these times.
    pub possibly: (i64, i64),
    /// It lasted throughout these.
    pub certainly: (i64, i64),
}

/// What really happened.
#[derive(Default)]
pub struct Truth {
    pub tenures: Vec<Tenure>,
    /// When objects could come and go unseen.
    pub blind: Vec<(i64, i64)>,
}

/// A question, and what was said.
#[derive(Clone, Debug)]
pub struct Answer {
    #[expect(dead_code, reason = "a violation shows it")]
    pub replica: usize,
    pub address: String,
    /// `None` for the present.
    pub at: Option<i64>,
    /// When it was asked, and answered.
    pub call: (i64, i64),
    /// Those of whom it is said that they held it.
    pub holders: Vec<Holder>,
    /// Why there may have been others.
    pub unknown: Option<&'static str>,
}

impl Answer {
    /// The times at one of which it must have been true of the claims of `manager`.
    fn window(&self, manager: &str) -> (i64, i64) {
        let (from, until) = self.at.map_or(self.call, |at| (at, at));
        match manager == DIRECT_MANAGER {
            // For these the ledger is the truth, and only a follower lags.
            true => (from.min(self.call.0 - LAG) - SKEW, until + SKEW),
            false => (from - LAG, until + SKEW),
        }
    }
}

fn overlap(a: (i64, i64), b: (i64, i64)) -> bool {
    a.0 <= b.1 && b.0 <= a.1
}

/// What the answers come to.
#[derive(Default)]
pub struct Score {
    pub violations: Vec<String>,
    /// By whether it is about the past, and then by "held", "nobody" or the reason for an "unknown".
    pub counts: BTreeMap<(bool, &'static str), usize>,
    pub unknown: usize,
}

impl Score {
    pub fn of(answers: &[Answer], truth: &Truth) -> Self {
        let mut by_holder = HashMap::<&Holder, Vec<_>>::new();
        let mut by_address = BTreeMap::<Span, Vec<&Tenure>>::new();
        for tenure in &truth.tenures {
            let spans = spans(&tenure.addresses);
            spans.iter().for_each(|span| by_address.entry(*span).or_default().push(tenure));
            by_holder.entry(&tenure.holder).or_default().push((tenure, spans));
        }
        let mut score = Self::default();
        for answer in answers {
            let address = number(&answer.address);
            let has = |spans: &[Span]| spans.iter().any(|it| it.0 <= address && address <= it.1);
            for holder in &answer.holders {
                let window = answer.window(&holder.0);
                let is_true = match by_holder.get(holder) {
                    Some(all) => all.iter().any(|(tenure, spans)| {
                        overlap(tenure.possibly, window) && (spans.is_empty() || has(spans))
                    }),
                    None => truth.blind.iter().any(|blind| overlap(*blind, window)),
                };
                if !is_true {
                    let tenures: Vec<_> =
                        by_holder.get(holder).into_iter().flatten().map(|it| it.0).collect();
                    score.violations.push(format!("a wrong holder: {answer:?}, but {tenures:?}"));
                }
            }
            let kind = match (answer.unknown, answer.holders.is_empty()) {
                (Some(reason), true) => reason,
                (None, true) => "nobody",
                (_, false) => "held",
            };
            *score.counts.entry((answer.at.is_some(), kind)).or_default() += 1;
            score.unknown += usize::from(answer.unknown.is_some() && answer.holders.is_empty());
            if answer.unknown.is_some() {
                continue;
            }
            let around =
                by_address.range(..=(address, u128::MAX)).filter(|(it, _)| address <= it.1);
            for tenure in around.flat_map(|(_, tenures)| tenures) {
                let ((from, until), (first, last)) =
                    (answer.window(&tenure.holder.0), tenure.certainly);
                if first <= from && until <= last && !answer.holders.contains(&tenure.holder) {
                    score.violations.push(format!("a missed holder: {answer:?}, but {tenure:?}"));
                }
            }
        }
        score
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_right_or_unknown_or_a_violation() {
        let holder = |uid: &str| ("kubernetes/node-ipam".to_owned(), uid.to_owned());
        let (addresses, time) = (vec!["10.0.0.0/24".into()], (100_000, 200_000));
        let tenure = Tenure { holder: holder("a"), addresses, possibly: time, certainly: time };
        let truth = Truth { tenures: vec![tenure], blind: Vec::new() };
        for (address, at, holders, unknown, violations) in [
            ("10.0.0.7", 150_000, vec!["a"], None, 0),
            ("10.0.0.7", 150_000, vec![], Some("managerAway"), 0),
            ("10.0.0.7", 150_000, vec![], None, 1),
            ("10.0.0.7", 150_000, vec!["b"], None, 2),
            ("10.0.0.7", 104_000, vec![], None, 0),
            ("10.0.0.7", 204_000, vec!["a"], None, 0),
            ("10.0.0.7", 206_000, vec!["a"], Some("historyTrimmed"), 1),
            ("10.0.0.7", 99_000, vec!["a"], None, 1),
            ("10.0.1.7", 150_000, vec!["a"], None, 1),
        ] {
            let (holders, call) = (holders.into_iter().map(holder).collect(), (900_000, 900_001));
            let answer = Answer {
                replica: 0,
                address: address.into(),
                at: Some(at),
                call,
                holders,
                unknown,
            };
            let score = Score::of(std::slice::from_ref(&answer), &truth);
            assert_eq!(score.violations.len(), violations, "{answer:?}");
        }
    }
}
