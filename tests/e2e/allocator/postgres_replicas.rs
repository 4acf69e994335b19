//! Several allocators on the PostgreSQL store, and what befalls their database.

use cadastre_api::{Refusal, v1};
use cadastre_client::{Identity, Session, Snapshot};
use cadastre_ledger::{Adoption, Cause, Record};
use cadastre_tests::{Cluster, Postgres, eventually, eventually_eq, scratch_dir};

use super::{
    replicas::{insist, roles},
    *,
};

const SHORT_LEASE: &[&str] = &[
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2500ms",
    "--leader-elect-retry-period=300ms",
];

fn client_of(all: &[Allocator]) -> Client {
    Client::plain(&all.iter().map(Allocator::url).collect::<Vec<_>>().join(",")).unwrap()
}

async fn put_pool(client: &Client) {
    let put = async || Ok(client.put_pools(&writer("m"), &[pool("10.0.0.0/16")]).await?.one()?);
    eventually("a pool", put).await;
}

#[tokio::test]
async fn replicas_elect_follow_and_take_over_through_a_pooler_and_go_stale_when_it_hangs() {
    let postgres = Postgres::start().await;
    let pooler = postgres.pooler().await;
    let all = [(); 2].map(|()| Allocator::on_postgres(&pooler.url(), SHORT_LEASE));
    let client = client_of(&all);
    put_pool(&client).await;
    assert_eq!(insist(&client, "first").await, "10.0.0.0");

    let ask = v1::AllocateRequest {
        writer: Some(writer("m")),
        items: vec![(&one_address("first")).into()],
    };
    eventually("a follower that reads, hears the leader and names it", async || {
        let (leader, follower) = roles(&all.each_ref()).await;
        let answer = follower.client().lookup("", "10.0.0.1".parse()?, None).await?;
        anyhow::ensure!(!answer.unknown && claim_count(&follower.client()).await == 1);
        let refusal = stub(follower).await.allocate(ask.clone()).await.err();
        let named = refusal.as_ref().and_then(Refusal::from_status).and_then(|it| it.leader);
        Ok(anyhow::ensure!(named == Some(leader.address().to_string())))
    })
    .await;

    let (leader, follower) = roles(&all.each_ref()).await;
    follower.pause();
    assert!(leader.terminate().await.success());
    let holder = "SELECT lease::json -> 'spec' ->> 'holderIdentity' FROM cadastre_lease";
    assert_eq!(postgres.sql(holder).await, "", "the Lease is handed back");
    follower.resume();
    assert_eq!(insist(&client, "after-stop").await, "10.0.0.1");

    // The follower's copy is the only whole one.
    leader.restart();
    let (leader, follower) = (follower, leader);
    eventually_eq("a copy", 2, async || claim_count(&follower.client()).await).await;
    leader.kill();
    postgres.sql("DELETE FROM cadastre_log WHERE revision = 1").await;
    assert_eq!(insist(&client, "after-kill").await, "10.0.0.2");
    assert_eq!(follower.metric("cadastre_store_repairs_total", &[]).await, 1.0);
    leader.restart();
    leader.ready().await;

    pooler.pause();
    for replica in &all {
        eventually_eq("it to be unready", false, async || replica.is_ready().await).await;
    }
    pooler.resume();
    assert_eq!(insist(&client, "after-hang").await, "10.0.0.3");
}

#[tokio::test]
async fn a_crash_of_the_database_loses_nothing_and_a_failover_that_does_is_a_rollback() {
    let primary = Postgres::start().await;
    // Left to itself, the server would now keep commits in memory for ten seconds.
    primary.sql("ALTER SYSTEM SET synchronous_commit = off").await;
    primary.sql("ALTER SYSTEM SET wal_writer_delay = '10s'").await;
    primary.sql("SELECT pg_reload_conf()").await;
    let standby = primary.standby().await;
    let hosts = Postgres::url_through(&[standby.address(), primary.address()]);
    let url = format!("{hosts}?target_session_attrs=read-write");
    let all = [(); 2].map(|()| Allocator::on_postgres(&url, SHORT_LEASE));
    let client = client_of(&all);
    put_pool(&client).await;
    assert_eq!(insist(&client, "kept").await, "10.0.0.0");
    primary.restart().await;
    assert_eq!(insist(&client, "after-crash").await, "10.0.0.1");

    let manager = "prod/test".into();
    let session =
        Session::new(client.clone(), Identity { manager, cluster_uid: "1".into(), observe: false });
    let running = session.clone();
    let _running =
        tokio::spawn(async move { running.run(|| async { Ok(Snapshot::default()) }).await });
    session.state().wait_for(|it| it.open).await.unwrap();
    let has_restored_gap = async || {
        let export =
            eventually("an export", async || Ok(client.consistent().export().await?)).await;
        let is_closed_restore = |record: &Record| {
            matches!(record, Record::Gap(gap)
                if gap.manager.is_empty() && gap.cause == Cause::Restored && gap.until.is_some())
        };
        export.records.iter().any(is_closed_restore)
    };
    assert!(!has_restored_gap().await);

    standby.fall_behind(&primary).await;
    assert_eq!(insist(&client, "lost").await, "10.0.0.2");
    let adoption = Adoption {
        key: ClaimKey::new("prod/test", "node", "test"),
        space: "default".into(),
        owner: Owner::new("Node", "", "node"),
        blocks: vec!["192.0.2.1".parse().unwrap()],
    };
    eventually("an adoption", async || Ok(session.adopt(adoption.clone()).await?)).await;
    for replica in &all {
        eventually_eq("its copy", 4, async || claim_count(&replica.client()).await).await;
    }
    assert_eq!(session.state().borrow().losses, 0);
    primary.crash().await;

    // Nobody leads on a standby. So when it is promoted, every replica comes to it as a follower.
    for replica in &all {
        replica.wait_for_log("database does not allow writes").await;
        replica.wait_for_metric("leader_election_master_status", &[], 0.0).await;
    }
    standby.promote().await;
    assert_eq!(insist(&client, "after-failover").await, "10.0.0.2");
    assert!(has_restored_gap().await);
    eventually_eq("the controller to be told", 1, async || session.state().borrow().losses).await;
}

#[tokio::test]
async fn export_and_import_move_a_ledger_between_all_three_stores() {
    let (postgres, cluster) = tokio::join!(Postgres::start(), Cluster::start());
    let (embedded, client, writer) = with_pool("10.0.0.0/16").await;
    client.allocate(&writer, &addresses(1200)).await.unwrap().all().unwrap();
    client.release(&writer, &[all_of("owner-7")]).await.unwrap();
    let (expected, dir) = (embedded.contents().await, scratch_dir());

    let on_postgres = Allocator::on_postgres(&postgres.url(), &[]);
    let on_kubernetes = Allocator::replica(&cluster.kubeconfig(), "default", &[]);
    let again_on_postgres = Allocator::on_postgres(&postgres.create_database("other").await, &[]);
    let way =
        [&embedded, &on_postgres, &on_kubernetes, &again_on_postgres, &Allocator::start().await];
    for (at, step) in way.windows(2).enumerate() {
        let (from, to, file) = (step[0], step[1], dir.path().join(format!("{at}.jsonl")));
        from.cli(&["export", file.to_str().unwrap()]).await.success();
        roles(&[to]).await;
        to.cli(&["import", file.to_str().unwrap()]).await.success();
        to.terminate().await;
        to.restart();
        roles(&[to]).await;
        assert!(to.contents().await == expected, "step {at}");
    }
}
