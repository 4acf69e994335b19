//! Sessions, pins, and the registrar that controllers hold them with.

#![expect(deprecated, reason = "it also shows that the released names still work")]
use cadastre_api::v1;
use cadastre_client::{Census, Identity, Registrar, Superseded};
use cadastre_ledger::{Adoption, Cluster};
use tokio::task::JoinHandle;
use tonic::Streaming;

use super::*;

const MANAGER: &str = "prod/test";

type Opened = (Writer, Streaming<v1::OpenSessionResponse>);

async fn open(
    allocator: &Allocator,
    manager: &str,
    uid: &str,
    holder: &str,
    observe: bool,
) -> Result<Opened, Error> {
    let ask = v1::OpenSessionRequest {
        manager: manager.into(),
        cluster_uid: uid.into(),
        holder: holder.into(),
        observe,
        ..Default::default()
    };
    let mut stream = stub(allocator).await.open_session(ask).await?.into_inner();
    let session = stream.message().await?.unwrap().session;
    Ok((Writer { session, ..writer(manager) }, stream))
}

#[tokio::test]
async fn a_session_fences_those_before_it_and_an_observer_displaces_no_enforcer() {
    let allocator = Allocator::start().await;
    let client = allocator.client();
    let (observer, _stream) = open(&allocator, MANAGER, "1", "o", true).await.unwrap();
    client.put_pools(&observer, &[pool("10.0.0.0/24")]).await.unwrap().one().unwrap();
    assert_eq!(reason(grant(&client, &observer, "a").await), Some(Reason::ObserveOnly));

    let (first, _stream) = open(&allocator, MANAGER, "1", "x", false).await.unwrap();
    assert_eq!(reason(open(&allocator, MANAGER, "1", "o", true).await), Some(Reason::ObserveOnly));
    let (second, mut stream) = open(&allocator, MANAGER, "1", "x", false).await.unwrap();
    assert_eq!(reason(grant(&client, &first, "a").await), Some(Reason::SessionExpired));
    assert_eq!(grant(&client, &second, "a").await.unwrap(), "10.0.0.0");

    let (third, _stream) = open(&allocator, MANAGER, "1", "y", false).await.unwrap();
    assert_eq!(
        reason(stream.message().await.map_err(Error::from)),
        Some(Reason::SessionSuperseded)
    );
    assert_eq!(reason(grant(&client, &second, "a").await), Some(Reason::SessionSuperseded));
    assert_eq!(
        reason(client.release(&writer(MANAGER), &[all_of("a")]).await),
        Some(Reason::SessionRequired)
    );

    client.release(&Writer { force: true, ..writer(MANAGER) }, &[all_of("a")]).await.unwrap();
    assert_eq!(reason(grant(&client, &third, "b").await), Some(Reason::SessionExpired));
}

#[tokio::test]
async fn a_manager_is_refused_in_another_cluster_until_it_is_rebound() {
    let allocator = Allocator::start().await;
    let (old, _stream) = open(&allocator, MANAGER, "1", "x", false).await.unwrap();
    open(&allocator, "prod/other", "1", "x", false).await.unwrap();
    for (manager, uid) in [(MANAGER, "2"), ("live/test", "1")] {
        assert_eq!(
            reason(open(&allocator, manager, uid, "x", false).await),
            Some(Reason::WrongCluster)
        );
    }
    let client = allocator.client();
    client.rebind(&Cluster { name: "prod".into(), uid: "2".into() }).await.unwrap();
    assert_eq!(reason(grant(&client, &old, "a").await), Some(Reason::SessionExpired));
    open(&allocator, MANAGER, "2", "x", false).await.unwrap();
    assert_eq!(
        reason(open(&allocator, MANAGER, "1", "x", false).await),
        Some(Reason::WrongCluster)
    );
}

/// A registrar that sees 10.0.0.0 in use, once it has a session.
async fn registrar(allocator: &Allocator) -> (Registrar, JoinHandle<Superseded>) {
    let identity = Identity { manager: MANAGER.into(), cluster_uid: "1".into(), observe: false };
    let registrar = Registrar::new(allocator.client(), identity);
    let (key, blocks) = (ClaimKey::new(MANAGER, "seen", "test"), parse_list("10.0.0.0").unwrap());
    let census = Census {
        pools: vec![Pool { key: PoolKey::new("default", MANAGER, "p"), ..pool("10.0.0.0/24") }],
        in_use: vec![Adoption { key, space: "default".into(), owner: Owner::default(), blocks }],
    };
    let running = registrar.clone();
    let task = tokio::spawn(async move { running.run(|| async { Ok(census.clone()) }).await });
    registrar.state().wait_for(|state| state.open).await.unwrap();
    (registrar, task)
}

#[tokio::test]
async fn a_registrar_adopts_what_it_sees_and_what_it_was_granted_before_it_grants() {
    let allocator = Allocator::start().await;
    let (first, task) = registrar(&allocator).await;
    let grant = async |uid| {
        first.allocate(one_address(uid)).await.unwrap().claim.holdings[0].block.to_string()
    };
    assert_eq!(grant("in-flight").await, "10.0.0.1/32");

    std::fs::remove_dir_all(allocator.data_dir()).unwrap();
    let state =
        first.state().wait_for(|state| state.open && state.losses > 0).await.unwrap().clone();
    assert_eq!((state.losses, grant("next").await.as_str()), (1, "10.0.0.2/32"));

    allocator.kill();
    first.state().wait_for(|state| !state.open).await.unwrap();
    assert_eq!(first.allocate(one_address("early")).await, Err(Error::NoSession));
    allocator.restart();
    assert_eq!(
        first.state().wait_for(|state| state.open).await.unwrap().losses,
        1,
        "a restart is no loss"
    );

    let (second, _task) = registrar(&allocator).await;
    assert_eq!((task.await.unwrap(), second.claims().len()), (Superseded, 3));
}
