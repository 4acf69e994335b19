//! One round of `make chaos` on each store.

use cadastre_tests::{PATIENCE, Program, eventually_within};

async fn one_round_ends_clean(store: &str) {
    let campaign = Program::new(env!("CARGO_BIN_EXE_chaos"))
        .args(["--seed=1", "--faults=1", "--claims=1", "--store", store])
        .spawn();
    let ended = async || campaign.exit_status().ok_or_else(|| anyhow::anyhow!("it still runs"));
    let status = eventually_within(PATIENCE * 5, "the campaign to end", ended).await;
    assert!(status.success() && campaign.log().ends_with("clean\n"), "{}", campaign.log());
}

#[tokio::test]
async fn a_round_of_faults_on_the_kubernetes_store_ends_clean() {
    one_round_ends_clean("kubernetes").await;
}

#[tokio::test]
async fn a_round_of_faults_on_the_embedded_store_ends_clean() {
    one_round_ends_clean("embedded").await;
}
