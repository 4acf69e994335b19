//! Mutual TLS, and what each certificate allows.

use std::{path::PathBuf, time::Duration};

use cadastre_client::{Config, Replicas, Tls};
use cadastre_ledger::Cluster;
use cadastre_tests::{Authority, replace_credentials};

use super::*;

fn client(allocator: &Allocator, dir: Option<PathBuf>) -> Client {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let config = Config::new(Replicas::Listed(vec![allocator.address().to_string()]));
    Client::new(Config { tls: dir.map(Tls::Dir), patience: Duration::from_millis(500), ..config })
}

async fn is_shut_out(client: Client) -> bool {
    matches!(client.status().await, Err(Error::Unreachable(_)))
}

#[tokio::test]
async fn the_certificate_says_what_a_caller_may_do() {
    let authority = Authority::generate();
    let allocator =
        Allocator::start_with(&[&format!("--tls-dir={}", authority.server().display())]).await;
    let [alice, bob, reader, admin] =
        [("alice", "managers"), ("bob", "managers"), ("grafana", "readers"), ("root", "admins")]
            .map(|(name, group)| {
                client(&allocator, Some(authority.client(name, &format!("cadastre:{group}"))))
            });
    let (own, as_alice) = (Writer::default(), writer("alice"));
    let forced = Writer { force: true, ..as_alice.clone() };
    alice.put_pools(&own, &[pool("10.0.0.0/24")]).await.unwrap().one().unwrap();
    grant(&alice, &own, "a").await.unwrap();
    assert_eq!(reader.claims(&Filter::default()).await.unwrap()[0].claim.key.manager, "alice");

    for (caller, writer) in
        [(&reader, &own), (&bob, &as_alice), (&bob, &forced), (&admin, &as_alice)]
    {
        assert_eq!(reason(caller.release(writer, &[all_of("a")]).await), Some(Reason::Forbidden));
    }
    let export = admin.export().await.unwrap();
    assert_eq!(reason(alice.import(&export, true).await), Some(Reason::Forbidden));
    assert_eq!(
        reason(alice.rebind(&Cluster { name: "a".into(), uid: "1".into() }).await),
        Some(Reason::Forbidden)
    );
    bob.release(&own, &[all_of("a")]).await.unwrap();
    assert_eq!(claim_count(&reader).await, 1, "bob's release reached alice's claim");
    admin.release(&forced, &[all_of("a")]).await.unwrap();
    assert_eq!(claim_count(&reader).await, 0);

    // A stranger who trusts our authority, but whom it has not certified.
    let other = Authority::generate();
    let stranger = other.client("root", "cadastre:admins");
    std::fs::copy(authority.server().join("ca.crt"), stranger.join("ca.crt")).unwrap();
    for dir in [None, Some(stranger)] {
        assert!(is_shut_out(client(&allocator, dir)).await);
    }
    let roleless = client(&allocator, Some(authority.client("nobody", "system:masters")));
    assert_eq!(reason(roleless.status().await), Some(Reason::Forbidden));
    let log = allocator.log();
    for parts in [
        ["refused", "\"bob\" (manager)"],
        ["refused", "\"nobody\" (stranger)"],
        ["admin action", "\"root\" (admin)"],
        ["refused a connection", "peer"],
    ] {
        assert!(
            log.lines().any(|line| parts.iter().all(|part| line.contains(part))),
            "{parts:?} in {log}"
        );
    }
}

#[tokio::test]
async fn certificates_are_replaced_without_a_restart() {
    let (old, new) = (Authority::generate(), Authority::generate());
    let (server, reader) = (old.server(), old.client("grafana", "cadastre:readers"));
    let allocator = Allocator::start_with(&[&format!("--tls-dir={}", server.display())]).await;

    std::fs::copy(new.server().join("tls.key"), server.join("tls.key")).unwrap();
    client(&allocator, Some(reader.clone()))
        .status()
        .await
        .expect("half-replaced files to be ignored");

    replace_credentials(&server, &new.server());
    let rotating = client(&allocator, Some(reader.clone()));
    assert!(is_shut_out(rotating.clone()).await);
    replace_credentials(&reader, &new.client("grafana", "cadastre:readers"));
    assert!(rotating.status().await.unwrap().leading);
}
