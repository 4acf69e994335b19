//! What stops the allocator from starting, and what holds from its first request.

use std::fs;

use cadastre_tests::scratch_dir;

use super::*;

async fn refusal(flags: &[&str]) -> String {
    let allocator = Allocator::spawn(flags);
    assert!(!allocator.exited().await.success());
    allocator.log()
}

#[tokio::test]
async fn it_does_not_listen_beyond_loopback_without_tls() {
    let log = refusal(&["--listen=0.0.0.0:0"]).await;
    assert!(log.contains("--tls-dir") && log.contains("--insecure"), "{log}");
}

#[tokio::test]
async fn a_store_that_is_locked_damaged_or_newer_stops_it_and_is_never_replaced() {
    let (allocator, client, m) = with_pool("10.0.0.0/16").await;
    client.allocate(&m, &addresses(500)).await.unwrap();
    let (dir, file) = (
        format!("--data-dir={}", allocator.data_dir().display()),
        allocator.data_dir().join("ledger.redb"),
    );
    let log = refusal(&[&dir]).await;
    assert!(log.contains("locked by another allocator"), "{log}");

    assert!(allocator.terminate().await.success());
    let sound = fs::read(&file).unwrap();
    let mut flipped = sound.clone();
    (0..sound.len())
        .filter(|at| sound[*at..].starts_with(b"owner-77"))
        .for_each(|at| flipped[at] ^= 1);
    for damaged in [vec![], b"not a ledger".repeat(1000), sound[..sound.len() / 8].into(), flipped]
    {
        fs::write(&file, &damaged).unwrap();
        let log = refusal(&[&dir]).await;
        assert!(log.contains("ledger.redb is damaged"), "{log}");
        // The database may note in its header that it was opened.
        assert!(
            fs::read(&file).unwrap().get(4096..) == damaged.get(4096..),
            "the file was changed"
        );
    }

    fs::write(&file, &sound).unwrap();
    let database = redb::Database::open(&file).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(redb::TableDefinition::<&str, u64>::new("meta"))
        .unwrap()
        .insert("format", 99)
        .unwrap();
    transaction.commit().unwrap();
    drop(database);
    let log = refusal(&[&dir]).await;
    assert!(log.contains("has format 99") && log.contains("run a newer release"), "{log}");

    fs::write(&file, &sound).unwrap();
    allocator.restart();
    assert_eq!(claim_count(&client).await, 500);
}

#[tokio::test]
async fn declared_reservations_hold_from_the_first_request_and_follow_their_file() {
    let dir = scratch_dir();
    let file = dir.path().join("reserved.yaml");
    let flag = format!("--reserved={}", file.display());
    fs::write(&file, "reserved:\n- {name: lan, ranges: [10.0.0.1/25]}").unwrap();
    let log = refusal(&[&flag]).await;
    assert!(log.contains("reserved.yaml") && log.contains("write 10.0.0.0/25"), "{log}");

    fs::write(&file, "reserved:\n- {name: lan, ranges: [10.0.0.0/25]}").unwrap();
    let (allocator, m) = (Allocator::spawn(&[&flag]), writer("m"));
    let client = allocator.client();
    client.put_pools(&m, &[pool("10.0.0.0/24")]).await.unwrap();
    assert_eq!(grant(&client, &m, "a").await.unwrap(), "10.0.0.128");
    let (forced, lan) =
        (Writer { force: true, ..writer("allocator") }, PoolKey::new("default", "", "lan"));
    assert_eq!(reason(client.delete_pools(&forced, &[lan]).await), Some(Reason::Forbidden));

    fs::write(&file, "reserved: []").unwrap();
    allocator.restart();
    assert_eq!(grant(&allocator.client(), &m, "b").await.unwrap(), "10.0.0.0");
}
