//! What each format version wrote must open, whole, for ever. The files in `tests/formats` never change.

use std::{fs, io::Read, path::PathBuf};

use cadastre_api::v1::record::Kind;
use cadastre_tests::{Cluster, workspace};
use flate2::read::GzDecoder;
use serde_json::Value;

use super::{replicas::roles, *};

/// The ledger's history is old by now, and would otherwise go with the first write.
const KEEP_HISTORY: &str = "--history-retention=876000h";

fn stored(version: u64, name: &str) -> PathBuf {
    workspace().join(format!("tests/formats/{version}/{name}"))
}

/// The records of an export that no load changes: neither a gap that still lasts, nor a rest that is over.
fn records(export: &str) -> Vec<Value> {
    let lines: Vec<Value> = export.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let is_over = |time: &str| time.parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now();
    let stays = |line: &&Value| {
        line["gap"].get("until") != Some(&Value::Null)
            && !line["rest"]["pastClaim"]["restsUntil"].as_str().is_some_and(is_over)
    };
    lines[1..lines.len() - 1].iter().filter(stays).cloned().collect()
}

async fn assert_whole(allocator: &Allocator, version: u64) {
    let expected = records(&fs::read_to_string(stored(version, "export.jsonl")).unwrap());
    let mut found = records(&allocator.cli(&["export"]).await.success());
    // A load adds the gap since the ledger was last kept, and the controllers of format 1.
    let is_added = |line: &Value| line.get("gap").or(line.get("controller")).is_some();
    found.retain(|line| !is_added(line) || expected.contains(line));
    assert_eq!(found, expected);
    let holder = allocator.cli(&["whois", "10.244.0.7"]).await.success();
    assert!(holder.contains("Node stays"), "{holder}");
}

#[tokio::test]
async fn every_format_that_was_ever_written_opens_whole() {
    let cluster = Cluster::start().await;
    for version in 1..=cadastre_allocator::store::FORMAT {
        let allocator = Allocator::start_with(&[KEEP_HISTORY]).await;
        let export = stored(version, "export.jsonl");
        allocator.cli(&["import", export.to_str().unwrap()]).await.success();
        assert_whole(&allocator, version).await;

        let allocator = Allocator::start_with(&[KEEP_HISTORY]).await;
        allocator.terminate().await;
        let (packed, mut file) = (fs::read(stored(version, "ledger.redb.gz")).unwrap(), Vec::new());
        GzDecoder::new(&*packed).read_to_end(&mut file).unwrap();
        fs::write(allocator.data_dir().join("ledger.redb"), file).unwrap();
        allocator.restart();
        allocator.ready().await;
        assert_whole(&allocator, version).await;

        let (namespace, maps) = (format!("format-{version}"), stored(version, "configmaps.json"));
        cluster.kubectl(&["create", "namespace", &namespace]).await.success();
        cluster
            .kubectl(&["create", "-n", &namespace, "-f", maps.to_str().unwrap()])
            .await
            .success();
        let replica = Allocator::replica(&cluster.kubeconfig(), &namespace, &[KEEP_HISTORY]);
        roles(&[&replica]).await;
        assert_whole(&replica, version).await;
    }
}

#[tokio::test]
async fn a_client_of_format_1_gets_an_export_that_it_can_read() {
    let allocator = Allocator::start_with(&[KEEP_HISTORY]).await;
    allocator.cli(&["import", stored(2, "export.jsonl").to_str().unwrap()]).await.success();
    let export = stub(&allocator).await.export(cadastre_api::v1::ExportRequest::default()).await;
    let message = export.unwrap().into_inner().message().await.unwrap().unwrap();
    let kinds: Vec<_> = message.records.into_iter().map(|it| it.kind.unwrap()).collect();
    assert_eq!(kinds.len() as u64, message.total);
    let claims = kinds.iter().filter(|it| matches!(it, Kind::Claim(_))).count();
    assert_eq!(claims, claim_count(&allocator.client()).await);
    assert!(
        !kinds.iter().any(|it| matches!(it, Kind::Rest(_) | Kind::Gap(_) | Kind::Controller(_)))
    );
}
