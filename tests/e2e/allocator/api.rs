//! Results, refusals, limits and durability.

use std::collections::BTreeSet;

use cadastre_api::{Refusal, limits, v1};
use cadastre_ledger::{Adoption, Time};
use cadastre_tests::{Program, tool};
use futures::future::join_all;
use tonic::Code;

use super::*;

#[tokio::test]
async fn each_item_has_its_own_result_and_a_refusal_names_its_cause() {
    let (_allocator, client, m) = with_pool("10.0.0.0/30").await;
    let lan = Pool::reserved(
        PoolKey::new("default", "", "lan"),
        parse_list::<Range>("10.0.0.3").unwrap(),
    );
    client.put_pools(&writer("ops"), &[lan]).await.unwrap().one().unwrap();
    let named = |uid, address: &str| want(uid, Want::Named(address.parse().unwrap()));
    let asks = [
        one_address("a"),
        named("b", "10.0.0.0"),
        named("b", "10.0.0.3"),
        named("b", "10.9.9.9"),
        want("b", Want::Count(Family::V4, 3)),
        Allocation { pools: vec!["q".into()], ..one_address("b") },
        one_address(&"x".repeat(254)),
        one_address("b"),
    ];
    let results = client.allocate(&m, &asks).await.unwrap().items;
    let codes: Vec<Code> =
        results.iter().map(|it| it.as_ref().map_or_else(Refusal::code, |_| Code::Ok)).collect();
    use Code::{
        AlreadyExists, FailedPrecondition, InvalidArgument, NotFound, OutOfRange, ResourceExhausted,
    };
    assert_eq!(
        codes,
        [
            Code::Ok,
            AlreadyExists,
            FailedPrecondition,
            OutOfRange,
            ResourceExhausted,
            NotFound,
            InvalidArgument,
            Code::Ok
        ]
    );
    let refusal = |at: usize| results[at].clone().unwrap_err();
    assert_eq!(refusal(1).holders[0].owner.name, "a");
    assert_eq!(refusal(2).pools, [PoolKey::new("default", "ops", "lan")]);
    assert_eq!(refusal(4).pools, [PoolKey::new("default", "m", "p")]);

    let overlap =
        client.put_pools(&writer("n"), &[pool("10.0.0.0/8")]).await.unwrap().one().unwrap_err();
    assert!(overlap.to_string().contains("overlaps pool p (m)"), "{overlap}");
    let batch = [
        Pool { key: PoolKey::new("default", "", "fine"), ..pool("192.0.2.0/24") },
        pool("10.0.0.0/8"),
    ];
    let results = client.put_pools_atomically(&writer("n"), &batch).await.unwrap().items;
    let reasons: Vec<_> = results.into_iter().map(|it| it.unwrap_err().reason).collect();
    assert_eq!(reasons, [Reason::BatchAborted, Reason::PoolOverlap]);
    assert_eq!(client.pools(&Filter::default(), false).await.unwrap().len(), 2);
}

#[tokio::test]
async fn requests_past_a_limit_are_refused_whole() {
    let (allocator, client, m) = with_pool("10.0.0.0/8").await;
    let mut stub = stub(&allocator).await;
    let ask = |items| v1::AllocateRequest { writer: Some(m.clone()), items };
    let many = stub
        .allocate(ask(addresses(limits::BATCH + 1).iter().map(Into::into).collect()))
        .await
        .unwrap_err();
    assert_eq!(
        (many.code(), many.message()),
        (Code::InvalidArgument, "1001 items in a batch is past the limit of 1000")
    );
    let page = Some(v1::Page { size: 5001, ..Default::default() });
    let page = stub.list_claims(v1::ListClaimsRequest { filter: None, page }).await.unwrap_err();
    assert!(page.message().contains("limit of 5000"), "{page}");
    let spelling = v1::LookupRequest { block: "10.0.0.1/8".into(), ..Default::default() };
    assert!(stub.lookup(spelling).await.unwrap_err().message().contains("write 10.0.0.0/8"));
    let large = stub
        .allocate(ask(vec![(&one_address(&"x".repeat(limits::MESSAGE_BYTES))).into()]))
        .await
        .unwrap_err();
    assert!(large.message().contains("limit is: 4194304 bytes"), "{large}");
    assert_eq!(claim_count(&client).await, 0);
}

#[tokio::test]
async fn concurrent_grants_are_distinct_and_survive_a_kill() {
    let (allocator, client, m) = with_pool("10.0.0.0/16").await;
    let owners: Vec<String> = (0..500).map(|n| format!("owner-{n}")).collect();
    let all = async |client: &Client| {
        join_all(owners.iter().map(async |uid| grant(client, &m, uid).await.unwrap())).await
    };
    let granted = all(&client).await;
    assert_eq!(granted.iter().collect::<BTreeSet<_>>().len(), owners.len());
    let before = client.status().await.unwrap().header.unwrap();
    assert!(before.revision < 500, "requests share commits");

    allocator.restart();
    let client = allocator.client().consistent();
    assert_eq!(claim_count(&client).await, owners.len());
    assert_eq!(all(&client).await, granted);
    let after = client.status().await.unwrap().header.unwrap();
    assert_eq!(after.revision, before.revision + 1, "the restart is recorded, and no more");
    assert_ne!(after.epoch, before.epoch);
}

#[tokio::test]
async fn pages_list_everything_once() {
    let (allocator, client, m) = with_pool("10.0.0.0/16").await;
    client.allocate(&m, &addresses(25)).await.unwrap().all().unwrap();
    let squat = |n: usize| Adoption {
        key: ClaimKey::new("", n.to_string(), "test"),
        space: "default".into(),
        owner: Owner::default(),
        blocks: parse_list(&format!("10.0.0.{n}")).unwrap(),
    };
    let squatters = client
        .adopt(&writer("n"), &(0..7).map(squat).collect::<Vec<_>>())
        .await
        .unwrap()
        .all()
        .unwrap();
    assert!(squatters.iter().all(|held| held.contested));

    let mut stub = stub(&allocator).await;
    let page = |token| Some(v1::Page { size: 3, token, consistent: false });
    let (mut owners, mut blocks, mut token) = (Vec::new(), Vec::new(), Some(String::new()));
    while let Some(page) = token.map(page) {
        let filter = Some(Filter { manager: "m".into(), ..Filter::default() });
        let reply =
            stub.list_claims(v1::ListClaimsRequest { filter, page }).await.unwrap().into_inner();
        owners.extend(reply.claims.into_iter().map(|it| it.claim.unwrap().owner.unwrap().uid));
        token = Some(reply.next_page_token).filter(|token| !token.is_empty());
    }
    assert_eq!((owners.len(), owners.iter().collect::<BTreeSet<_>>().len()), (25, 25));
    token = Some(String::new());
    while let Some(page) = token.map(page) {
        let reply = stub
            .list_conflicts(v1::ListConflictsRequest { filter: None, page })
            .await
            .unwrap()
            .into_inner();
        blocks.extend(reply.conflicts.into_iter().map(|conflict| conflict.block));
        token = Some(reply.next_page_token).filter(|token| !token.is_empty());
    }
    assert_eq!(blocks, (0..7).map(|n| format!("10.0.0.{n}/32")).collect::<Vec<_>>());

    let metrics = allocator.metrics().await;
    assert_eq!(metrics.get("cadastre_conflicts", &[]), Some(7.0));
    assert_eq!(
        metrics.get("cadastre_pool_addresses", &[("pool", "p"), ("state", "used")]),
        Some(25.0)
    );
    assert!(
        !metrics.text.contains("owner-") && !metrics.text.contains("10.0.0."),
        "a claim shows in /metrics"
    );
}

#[tokio::test]
async fn the_past_is_unknown_before_the_ledger_began() {
    let (_allocator, client, _) = with_pool("10.0.0.0/24").await;
    let ask = async |at| client.lookup("", "10.0.0.1".parse().unwrap(), at).await.unwrap().unknown;
    assert_eq!(
        [ask(None).await, ask(Some(Time::now())).await, ask(Some(Time(0))).await],
        [false, false, true]
    );
}

#[tokio::test]
async fn the_commands_in_the_docs_work() {
    let allocator = Allocator::start().await;
    let page = include_str!("../../../docs/api.md");
    let commands = page.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let script = commands
        .replace("127.0.0.1:7420", &allocator.address().to_string())
        .replace("grpcurl", "\"$0\"");
    let shell = Program::new("sh").args(["-ec", &script]).arg(tool("grpcurl"));
    let printed = shell.run().await.success();
    assert_eq!(printed.matches(r#""block": "10.8.0.0/24""#).count(), 2, "{printed}");
}
