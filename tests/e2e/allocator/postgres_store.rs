//! The PostgreSQL store by itself.

use cadastre_allocator::store::{self, Database, FORMAT, Role, SharedStore, Store, StoreError};
use cadastre_tests::{Postgres, eventually};

use super::stores::{Loaded, conform};

const WIPE: &str = "DROP TABLE cadastre_head, cadastre_log, cadastre_snapshot";

fn store_at(url: &str) -> store::Postgres {
    store::Postgres::new(&Database::new(url, None).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_postgres_store_conforms_through_a_pooler_in_transaction_mode() {
    let postgres = Postgres::start().await;
    let pooler = postgres.pooler().await;
    conform(|| store_at(&pooler.url()), async || drop(postgres.sql(WIPE).await)).await;
}

/// Lets the writer look after the store until `condition`, an SQL expression, holds.
async fn maintain_until(
    writer: &mut Loaded<store::Postgres>,
    postgres: &Postgres,
    condition: &str,
) {
    eventually(condition, async || {
        writer.store.maintain(&writer.ledger).await.unwrap();
        anyhow::ensure!(
            postgres.sql(&format!("SELECT {condition} FROM cadastre_head")).await == "t"
        );
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_postgres_store_compacts_beside_its_followers_and_is_loud_about_damage() {
    let postgres = Postgres::start().await;
    let store = || store_at(&postgres.url());
    let mut paused = Loaded::load(store(), Role::Writer).await.unwrap();
    paused.churn(1500, 0).await.unwrap();
    let mut writer = Loaded::load(store(), Role::Writer).await.unwrap();
    let mut follower = Loaded::load(store(), Role::Follower).await.unwrap();
    let mut sleeper = Loaded::load(store(), Role::Follower).await.unwrap();
    for _ in 0..4 {
        writer.churn(500, 500).await.unwrap();
    }
    maintain_until(&mut writer, &postgres, "snapshot_revision = 5").await;
    writer.churn(1, 0).await.unwrap();
    for commit in follower.store.follow().await.unwrap() {
        commit.changes.iter().for_each(|change| follower.ledger.apply(change));
    }
    assert!(follower.ledger.records().eq(writer.ledger.records()));
    assert!(matches!(paused.churn(1, 0).await, Err(StoreError::Moved)));
    assert!(matches!(paused.store.replace(9, &paused.ledger).await, Err(StoreError::Moved)));

    // Old commits go, and so does the snapshot that the deposed writer has left.
    postgres.sql("UPDATE cadastre_log SET written = now() - interval '1 hour'").await;
    for _ in 0..4 {
        writer.churn(500, 500).await.unwrap();
    }
    let is_swept = "(SELECT min(revision) FROM cadastre_log) = 7
        AND (SELECT count(*) FROM cadastre_snapshot) = snapshot_parts";
    maintain_until(&mut writer, &postgres, is_swept).await;
    assert!(matches!(sleeper.store.follow().await, Err(StoreError::Moved)));
    writer = writer.reopen(store()).await;

    // A writer makes good any row from memory; without one, nothing loads.
    let refusal = async || Loaded::load(store(), Role::Writer).await.err().unwrap().to_string();
    for (damage, cause) in [
        ("DELETE FROM cadastre_snapshot WHERE part = 1", "part 1 is missing. It has been left"),
        ("UPDATE cadastre_snapshot SET frames[1] = 'x'", "part 0 fails its checksum"),
        ("UPDATE cadastre_log SET crc32 = 0", "fails its checksum"),
    ] {
        writer.churn(1, 0).await.unwrap();
        postgres.sql(damage).await;
        assert!(refusal().await.contains(cause), "{damage}: {}", refusal().await);
        writer.store.scrub(&writer.ledger).await.unwrap();
        writer = writer.reopen(store()).await;
    }
    writer.churn(1, 0).await.unwrap();
    postgres.sql("DELETE FROM cadastre_log").await;
    assert!(refusal().await.contains(&format!("revision {} is missing", writer.revision)));
    maintain_until(&mut writer, &postgres, "snapshot_revision = revision").await;

    postgres.sql("UPDATE cadastre_head SET format = 2").await;
    writer = writer.reopen(store()).await;
    assert_eq!(postgres.sql("SELECT format FROM cadastre_head").await, FORMAT.to_string());
    writer.churn(1, 0).await.unwrap();
    for (damage, cause) in [
        ("UPDATE cadastre_head SET format = 99", "has format 99"),
        ("UPDATE cadastre_head SET format = 3, revision = revision - 1", "goes on past its head"),
        ("DELETE FROM cadastre_head", "the row of cadastre_head is missing"),
        ("DROP TABLE cadastre_head", "the table cadastre_head is missing"),
    ] {
        postgres.sql(damage).await;
        assert!(refusal().await.contains(cause), "{damage}: {}", refusal().await);
        assert!(writer.store.verify().await.is_err(), "{damage}");
    }
}
