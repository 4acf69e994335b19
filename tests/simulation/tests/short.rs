//! A short run of the simulation. `make simulate` is the long one.

use cadastre_simulation::{Bug, Fault, Tally, run};
use clap::ValueEnum;

#[test]
fn every_kind_of_fault_leaves_the_promises_kept() {
    let mut total = Tally::default();
    (1..=12).for_each(|seed| total += run(seed, None));
    assert_eq!(total.violation, None);
    assert_eq!(Vec::from_iter(total.faults.into_keys()), Fault::value_variants());
    assert!(total.grants > 40_000 && total.answers.0 > 10_000, "{} grants", total.grants);
}

#[test]
fn a_seed_replays_exactly() {
    let (first, again, other) = (run(7, None), run(7, None), run(8, None));
    assert_eq!(first, again);
    assert_ne!(first.digest, other.digest);
}

#[test]
fn every_planted_bug_is_found() {
    for bug in Bug::value_variants() {
        let is_found = (1..=200).any(|seed| run(seed, Some(*bug)).violation.is_some());
        assert!(is_found, "{bug:?}");
    }
}
