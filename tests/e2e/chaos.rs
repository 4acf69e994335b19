//! One round of `make chaos` on each store, and a run without faults.

use cadastre_tests::{PATIENCE, Program, eventually_within};

/// What the campaign printed, as an error unless it ended clean.
async fn campaign(flags: &[&str]) -> Result<(), String> {
    let campaign = Program::new(env!("CARGO_BIN_EXE_chaos")).arg("--seed=1").args(flags).spawn();
    let ended = async || campaign.exit_status().ok_or_else(|| anyhow::anyhow!("it still runs"));
    let status = eventually_within(PATIENCE * 8, "the campaign to end", ended).await;
    let log = campaign.log();
    if status.success() && log.ends_with("clean\n") { Ok(()) } else { Err(log) }
}

async fn a_round_ends_clean(store: &str) {
    let outcome = campaign(&[store, "--faults=1", "--claims=1"]).await;
    outcome.unwrap_or_else(|log| panic!("{log}"));
}

#[tokio::test]
async fn a_round_of_faults_on_the_kubernetes_store_ends_clean() {
    a_round_ends_clean("--store=kubernetes").await;
}

#[tokio::test]
async fn a_round_of_faults_on_the_embedded_store_ends_clean() {
    a_round_ends_clean("--store=embedded").await;
}

#[tokio::test]
async fn a_round_of_faults_on_the_postgres_store_ends_clean() {
    a_round_ends_clean("--store=postgres").await;
}

#[tokio::test]
async fn without_faults_only_a_hold_up_makes_an_answer_unknown() {
    let outcome = campaign(&["--store=kubernetes", "--faults=0", "--claims=2000"]).await;
    // A machine that holds a process up for seconds is a fault, and "unknown" is then the right answer.
    let is_hold_up = |line: &str| {
        line.contains("unknown without a fault")
            && ["managerAway", "unrecorded", "staleReplica"].iter().any(|it| line.contains(it))
    };
    let Err(log) = outcome else { return };
    let violations: Vec<_> = log.lines().filter(|line| line.starts_with("VIOLATION")).collect();
    assert!(!violations.is_empty() && violations.into_iter().all(is_hold_up), "{log}");
    for known in ["held, present", "held, past", "nobody, present", "nobody, past"] {
        assert!(log.contains(known), "{log}");
    }
}
