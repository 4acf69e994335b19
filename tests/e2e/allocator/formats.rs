//! What each format version wrote must open, whole, for ever. The files in `tests/formats` never change.

use std::{fs, io::Read, path::PathBuf};

use cadastre_tests::{Cluster, workspace};
use flate2::read::GzDecoder;

use super::{replicas::roles, *};

/// The ledger's history is old by now, and would otherwise go with the first write.
const KEEP_HISTORY: &str = "--history-retention=876000h";

fn stored(version: u64, name: &str) -> PathBuf {
    workspace().join(format!("tests/formats/{version}/{name}"))
}

/// The lines between an export's header and its seal.
fn records(export: &str) -> Vec<String> {
    let lines: Vec<_> = export.lines().map(String::from).collect();
    lines[1..lines.len() - 1].to_vec()
}

async fn assert_whole(allocator: &Allocator, version: u64) {
    let expected = records(&fs::read_to_string(stored(version, "export.jsonl")).unwrap());
    assert_eq!(records(&allocator.cli(&["export"]).await.success()), expected);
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
