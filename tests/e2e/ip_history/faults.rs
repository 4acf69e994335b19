//! What is missed becomes unknown, and what is stored stays.

use cadastre_tests::{Disk, FakeClock};

use super::*;

const FAILING: &str = "cadastre_history_database_failing";

/// While it is blind, one Pod stays, and another is followed by a third.
async fn misses_a_handover(
    cluster: &Cluster,
    history: &IpHistory,
    blind: impl AsyncFnOnce(),
    heal: impl AsyncFnOnce(),
) {
    cluster.run_pod("stays", "node-1", &["10.244.0.4"]).await;
    cluster.run_pod("first", "node-1", &["10.244.0.5"]).await;
    let before = moment_of(history, "10.244.0.5", "held first").await;
    recorded_past(history, before + std::time::Duration::from_secs(3)).await;
    blind().await;
    cluster.delete_pod("first", 0).await;
    cluster.run_pod("unseen", "node-1", &["10.244.0.5"]).await;
    let during = Time::now();
    cluster.delete_pod("unseen", 0).await;
    cluster.run_pod("last", "node-1", &["10.244.0.5"]).await;
    heal().await;
    moment_of(history, "10.244.0.5", "held last").await;
    history.ready().await;

    assert_eq!(gist(&ask(history, "10.244.0.5", before).await), "held first");
    assert_eq!(gist(&ask(history, "10.244.0.4", during).await), "held stays");
    let whois =
        run(history.cli_program(), &format!("whois 10.244.0.5 --at {}", rfc3339(during))).await;
    let parts = [
        "was unknown",
        "there is no record of",
        "before: Pod default/first",
        "after: Pod default/last",
    ];
    assert_has(&whois.success(), &parts);
}

#[tokio::test]
async fn a_restart_leaves_a_gap() {
    let cluster = Cluster::start().await;
    let history = IpHistory::start(&cluster, &[ALONE]).await;
    misses_a_handover(&cluster, &history, async || history.kill(), async || history.restart())
        .await;
}

#[tokio::test]
async fn a_full_disk_shows_and_loses_nothing_that_was_stored() {
    let (cluster, disk) = tokio::join!(Cluster::start(), Disk::mount());
    let history =
        IpHistory::spawn(disk.enter(IpHistory::program(&cluster).arg("--database=history.db")));
    history.ready().await;
    let fill = async || {
        disk.fill();
        history.wait_for_metric(FAILING, &[("operation", "write")], 1.0).await;
        assert!(!history.is_ready().await);
        history.wait_for_log("disk is full").await;
        // It still answers.
        assert!(
            !history.client().coverage(Window::ALWAYS, "").await.unwrap().clusters().is_empty()
        );
    };
    misses_a_handover(&cluster, &history, fill, async || disk.make_room()).await;
    assert_eq!(history.metric(FAILING, &[]).await, 0.0);
}

#[tokio::test]
async fn an_absent_database_shows_and_is_waited_for() {
    let (cluster, postgres) = tokio::join!(Cluster::start(), Postgres::start());
    postgres.crash().await;
    let history = IpHistory::spawn(IpHistory::program(&cluster).flag("--database", postgres.url()));
    history.wait_for_metric(FAILING, &[], 2.0).await;
    postgres.restart().await;
    history.ready().await;
    let crash = async || {
        postgres.crash().await;
        history.wait_for_metric(FAILING, &[], 2.0).await;
        assert!(!history.is_ready().await);
        assert_has(
            &run(history.cli_program(), "whois 10.244.0.5").await.failure(),
            &["ip-history did not answer"],
        );
    };
    misses_a_handover(&cluster, &history, crash, async || postgres.restart().await).await;
}

#[tokio::test]
async fn a_restore_of_etcd_does_not_rewrite_what_was_seen() {
    let cluster = Cluster::start().await;
    let history = IpHistory::start(&cluster, &[ALONE]).await;
    cluster.run_pod("old", "node-1", &["10.244.0.5"]).await;
    let first = moment_of(&history, "10.244.0.5", "held old").await;
    let snapshot = cluster.snapshot_etcd().await;
    cluster.delete_pod("old", 0).await;
    cluster.run_pod("lost", "node-1", &["10.244.0.5"]).await;
    cluster.advance_etcd(100).await;
    let second = moment_of(&history, "10.244.0.5", "held lost").await;
    recorded_past(&history, second + std::time::Duration::from_secs(25)).await;

    cluster.restore_etcd(&snapshot, &[]).await;
    cluster.run_pod("unseen", "node-1", &["10.244.0.6"]).await;
    let unseen = Time::now();
    cluster.delete_pod("unseen", 0).await;
    moment_of(&history, "10.244.0.5", "held old").await;
    assert_eq!(gist(&ask(&history, "10.244.0.5", first).await), "held old");
    assert_eq!(gist(&ask(&history, "10.244.0.5", second).await), "held lost");
    let answer = gist(&ask(&history, "10.244.0.6", unseen).await);
    assert!(answer == "unknown" || answer.ends_with("unseen"), "{answer}");
}

#[tokio::test]
async fn retention_trims_what_has_ended_and_a_leap_of_the_clock_trims_nothing() {
    let (cluster, clock) = (Cluster::start().await, FakeClock::default());
    let history =
        IpHistory::spawn(clock.drive(IpHistory::program(&cluster).args([ALONE, "--retention=1h"])));
    cluster.run_pod("stays", "node-1", &["10.244.0.4"]).await;
    cluster.run_pod("goes", "node-1", &["10.244.0.5"]).await;
    let then = moment_of(&history, "10.244.0.5", "held goes").await;
    cluster.delete_pod("goes", 0).await;
    moment_of(&history, "10.244.0.5", "free").await;

    clock.set(30 * 86_400);
    history.wait_for_log("the clock stepped").await;
    let commits =
        async || history.metric("cadastre_history_commit_duration_seconds_count", &[]).await;
    let so_far = commits().await;
    eventually("more commits", async || Ok(ensure!(commits().await > so_far + 8.0))).await;
    clock.set(0);
    history.restart();
    moment_of(&history, "10.244.0.4", "held stays").await;
    assert_eq!(gist(&ask(&history, "10.244.0.5", then).await), "held goes");
    moment_of(&history, "10.244.0.5", "free").await;

    history.restart_with(&["--retention=4s"]);
    eventually("a trim", async || {
        Ok(ensure!(history.metric("cadastre_history_trimmed_total", &[]).await > 0.0))
    })
    .await;
    assert_eq!(gist(&ask(&history, "10.244.0.5", then).await), "unknown");
    moment_of(&history, "10.244.0.4", "held stays").await;
}
