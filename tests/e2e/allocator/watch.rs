//! Watches.

use cadastre_client::WatchRequest;
use cadastre_ledger::{Change, Record};
use futures::StreamExt;

use super::*;

fn summary(change: &Change) -> String {
    match change {
        Change::Put(Record::Pool(pool)) => format!("+{}", pool.key.name),
        Change::Put(Record::Claim(claim)) => format!("+{}", claim.key.uid),
        Change::Remove(Record::Claim(claim)) => format!("-{}", claim.key.uid),
        other => panic!("unexpected {other:?}"),
    }
}

#[tokio::test]
async fn a_watch_resumes_within_its_epoch_and_not_beyond() {
    let (allocator, client, m) = with_pool("10.0.0.0/24").await;
    grant(&client, &m, "a").await.unwrap();
    let first = client
        .watch(WatchRequest { initial: true, ..Default::default() })
        .await
        .unwrap()
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(first.changes.iter().map(summary).collect::<Vec<_>>(), ["+p", "+a"]);

    grant(&client, &m, "b").await.unwrap();
    client.release(&m, &[all_of("a")]).await.unwrap();
    let resume = WatchRequest { cursor: first.cursor.unwrap(), ..Default::default() };
    let events: Vec<_> = client.watch(resume.clone()).await.unwrap().take(3).collect().await;
    let changes: Vec<_> = events.into_iter().flat_map(|event| event.unwrap().changes).collect();
    assert_eq!(changes.iter().map(summary).collect::<Vec<_>>(), ["+b", "-a"]);

    allocator.restart();
    assert_eq!(reason(client.watch(resume).await), Some(Reason::CursorExpired));
}

#[tokio::test]
async fn a_slow_watcher_is_cut_off_holds_up_nobody_and_misses_nothing() {
    const CLAIMS: usize = 8000;
    let (allocator, client, m) = with_pool("10.0.0.0/8").await;
    let mut watch = allocator.client().watch(WatchRequest::default()).await.unwrap();
    // Long names, so that the changes outgrow every buffer between here and there.
    let long = |ask: Allocation| Allocation {
        owner: Owner::new("k".repeat(253), "n".repeat(253), "x".repeat(253)),
        ..ask
    };
    for batch in addresses(CLAIMS).into_iter().map(long).collect::<Vec<_>>().chunks(100) {
        client.allocate(&m, batch).await.unwrap().all().unwrap();
    }
    allocator.wait_for_log("WATCH_TOO_SLOW").await;

    let (mut seen, mut cursor, mut cuts) = (Vec::new(), String::new(), 0);
    while seen.len() < CLAIMS {
        match watch.next().await.unwrap() {
            Ok(event) => {
                seen.extend(event.changes.iter().map(summary));
                cursor = event.cursor.unwrap();
            }
            Err(error) => {
                assert_eq!(error.reason(), Some(Reason::WatchTooSlow));
                cuts += 1;
                watch = client
                    .watch(WatchRequest { cursor: cursor.clone(), ..Default::default() })
                    .await
                    .unwrap();
            }
        }
    }
    assert!(cuts > 0);
    assert_eq!(seen, (0..CLAIMS).map(|n| format!("+owner-{n}")).collect::<Vec<_>>());
}
