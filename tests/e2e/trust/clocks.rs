//! A step of the clock costs certainty about its own moment, and nothing else.

use std::time::Duration;

use cadastre_tests::FakeClock;

use super::*;

const HOUR: i64 = 3600;
const MONTH: i64 = 30 * 24 * HOUR;

/// An allocator whose history has one holder that has left, and a time at which it had not.
async fn with_history(clock: &FakeClock) -> (Allocator, Timestamp) {
    let allocator = Allocator::start_on(clock, &[]).await;
    run(&allocator, "pools create own 10.9.0.0/16").await;
    run(&allocator, "allocate left --pool own --ipv4 /24").await;
    let then = moment().await;
    run(&allocator, "release left").await;
    (allocator, then)
}

/// Allocates, and asserts that the grant is dated by the true time and leaves the resting block alone.
async fn assert_sound(allocator: &Allocator, then: Timestamp, name: &str) {
    let before = moment().await;
    let granted = run(allocator, &format!("allocate {name} --pool own --ipv4 /24")).await;
    let after = moment().await;
    let block =
        granted.split_whitespace().find(|word| word.contains("/24")).unwrap().trim_end_matches('.');
    assert_eq!(said(allocator, block, before).await, "free", "{name}");
    assert_eq!(said(allocator, block, after).await, format!("held {name}"));
    assert_eq!(said(allocator, "10.9.0.1", then).await, "held left", "{name}");
    wait_until_said(allocator, "10.9.0.1", "resting").await;
}

async fn wait_for_steps(allocator: &Allocator, steps: f64) {
    allocator.wait_for_metric("cadastre_clock_steps_total", &[], steps).await;
    // A write, so that the step is in the ledger and old history would be trimmed.
    run(allocator, &format!("reserve step-{} 172.16.0.0/24", rand::random::<u32>())).await;
}

#[tokio::test]
async fn a_clock_that_is_wrong_for_two_seconds_changes_nothing() {
    let clock = FakeClock::default();
    let (allocator, then) = with_history(&clock).await;
    for (name, seconds) in [("hour", HOUR), ("month", MONTH), ("behind", -HOUR)] {
        clock.set(seconds);
        let until = Timestamp::now() + Duration::from_secs(2);
        run(&allocator, &format!("allocate during-{name} --pool own --ipv4 /24")).await;
        wait_until_past(until).await;
        clock.set(0);
        assert_sound(&allocator, then, name).await;
    }
}

#[tokio::test]
async fn a_clock_that_stays_wrong_for_a_while_costs_only_that_while() {
    let episode = async |seconds, from_the_start| {
        let clock = FakeClock::default();
        let (allocator, then) = with_history(&clock).await;
        // The clock is read once a second, so the second before a step is part of its moment.
        wait_until_past(then + Duration::from_secs(3)).await;
        let began = moment().await;
        clock.set(seconds);
        if from_the_start {
            allocator.restart();
            allocator.ready().await;
        }
        let steps = f64::from(u8::from(!from_the_start));
        wait_for_steps(&allocator, steps).await;
        run(&allocator, "allocate during --pool own --ipv4 /24").await;
        let during = moment().await;
        let meanwhile = said(&allocator, "10.9.0.1", then).await;
        assert!(meanwhile == "held left" || meanwhile.starts_with("unknown"), "{meanwhile}");
        clock.set(0);
        wait_for_steps(&allocator, steps + 1.0).await;
        assert_sound(&allocator, then, "after").await;
        assert_eq!(said(&allocator, "10.9.1.1", during).await, "unknown clockStep");
        assert_ne!(said(&allocator, "10.9.1.1", began).await, "held during");
    };
    tokio::join!(
        episode(MONTH, false),
        episode(MONTH, true),
        episode(-MONTH, false),
        episode(-MONTH, true)
    );
}
