//! One round of `make chaos` on each store.

use cadastre_tests::{PATIENCE, Program, eventually_within};

async fn ends_clean(flags: &[&str]) {
    let campaign = Program::new(env!("CARGO_BIN_EXE_chaos")).arg("--seed=1").args(flags).spawn();
    let ended = async || campaign.exit_status().ok_or_else(|| anyhow::anyhow!("it still runs"));
    let status = eventually_within(PATIENCE * 8, "the campaign to end", ended).await;
    assert!(status.success() && campaign.log().ends_with("clean\n"), "{}", campaign.log());
}

#[tokio::test]
async fn a_round_of_faults_on_the_kubernetes_store_ends_clean() {
    ends_clean(&["--store=kubernetes", "--faults=1", "--claims=1"]).await;
}

#[tokio::test]
async fn a_round_of_faults_on_the_embedded_store_ends_clean() {
    ends_clean(&["--store=embedded", "--faults=1", "--claims=1"]).await;
}

#[tokio::test]
async fn without_faults_no_answer_is_unknown() {
    ends_clean(&["--store=kubernetes", "--faults=0", "--claims=10000"]).await;
}
