//! A connection lasts no longer than its certificate.

use std::{path::PathBuf, time::Duration};

use cadastre_client::{Client, Config, Replicas, Tls, WatchRequest};
use cadastre_tests::{Authority, PATIENCE, replace_credentials};
use futures::StreamExt;

use super::*;

/// Long enough to start and connect in, on a busy machine.
const LIFETIME: Duration = Duration::from_secs(15);

async fn watch_until_it_ends(allocator: &Allocator, dir: PathBuf, then: impl FnOnce()) {
    let config = Config::new(Replicas::Listed(vec![allocator.url()]));
    let client = Client::new(Config { tls: Some(Tls::Dir(dir)), ..config });
    let mut watch = client.watch(WatchRequest::default()).await.unwrap();
    watch.next().await.unwrap().unwrap();
    then();
    let end = async { while let Some(Ok(_)) = watch.next().await {} };
    tokio::time::timeout(PATIENCE, end).await.expect("the watch to end");
}

#[tokio::test]
async fn a_controller_takes_up_its_renewed_certificate_and_lapsed_ones_are_shut_out() {
    let (cluster, authority) = (Cluster::start().await, Authority::generate());
    let server = authority.server();
    let allocator = Allocator::start_with(&[&format!("--tls-dir={}", server.display())]).await;
    let (manager, managers) = ("kubernetes/node-ipam", "cadastre:managers");
    let (dir, expiry) =
        (authority.client_for(manager, managers, LIFETIME), Timestamp::now() + LIFETIME);
    let tls = format!("--tls-dir={}", dir.display());
    let _ipam = cluster.controller("node-ipam", &allocator.url(), &[PODS, &tls]);
    assert_eq!(join(&cluster, "before").await, "10.244.0.0/24");
    replace_credentials(&dir, &authority.client(manager, managers));

    let short_lived = authority.client_for("grafana", "cadastre:readers", LIFETIME);
    watch_until_it_ends(&allocator, short_lived, || {}).await;
    wait_until_past(expiry).await;
    assert_eq!(join(&cluster, "after").await, "10.244.1.0/24");

    let (reader, other) = (authority.client("grafana", "cadastre:readers"), Authority::generate());
    watch_until_it_ends(&allocator, reader, || replace_credentials(&server, &other.server())).await;
    allocator.wait_for_metric("cadastre_sessions", &[], 0.0).await;
}
