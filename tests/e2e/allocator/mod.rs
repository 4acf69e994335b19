//! The allocator, through its API.

mod api;
mod balanced;
mod formats;
mod postgres_access;
mod postgres_replicas;
mod postgres_store;
mod recovery;
mod replicas;
mod security;
mod sessions;
mod start_up;
mod stores;
mod watch;

use cadastre_api::v1::allocator_service_client::AllocatorServiceClient;
use cadastre_client::{Client, Error, Filter, Reason, Release, Writer};
use cadastre_ledger::{
    Allocation, ClaimKey, Family, Owner, Pool, PoolKey, Range, Want, parse_list,
};
use cadastre_tests::Allocator;
use tonic::transport::Channel;

fn writer(manager: &str) -> Writer {
    Writer { manager: manager.into(), ..Writer::default() }
}

/// A pool called `p`, of whichever manager writes it.
fn pool(ranges: &str) -> Pool {
    Pool::drawing(PoolKey::new("default", "", "p"), parse_list::<Range>(ranges).unwrap())
}

fn want(uid: &str, want: Want) -> Allocation {
    let (key, owner) = (ClaimKey::new("", uid, "test"), Owner::new("Thing", "", uid));
    Allocation { key, space: "default".into(), owner, pools: vec!["p".into()], wants: vec![want] }
}

fn one_address(uid: &str) -> Allocation {
    want(uid, Want::Count(Family::V4, 1))
}

fn addresses(count: usize) -> Vec<Allocation> {
    (0..count).map(|n| one_address(&format!("owner-{n}"))).collect()
}

fn all_of(uid: &str) -> Release {
    Release { key: ClaimKey::new("", uid, "test"), blocks: Vec::new() }
}

/// The first block of the owner's claim.
async fn grant(client: &Client, writer: &Writer, uid: &str) -> Result<String, Error> {
    let held = client.allocate(writer, &[one_address(uid)]).await?.one()?;
    Ok(held.claim.holdings[0].block.first().to_string())
}

async fn claim_count(client: &Client) -> usize {
    client.claims(&Filter::default()).await.unwrap().len()
}

fn reason<T>(outcome: Result<T, Error>) -> Option<Reason> {
    outcome.err().map(|error| error.reason().unwrap_or_else(|| panic!("no refusal: {error}")))
}

/// The generated client, which neither batches nor retries nor follows the leader.
async fn stub(allocator: &Allocator) -> AllocatorServiceClient<Channel> {
    AllocatorServiceClient::connect(allocator.url()).await.unwrap()
}

/// An allocator in which manager `m` has the pool `p`.
async fn with_pool(ranges: &str) -> (Allocator, Client, Writer) {
    let (allocator, writer) = (Allocator::start().await, writer("m"));
    let client = allocator.client();
    client.put_pools(&writer, &[pool(ranges)]).await.unwrap().one().unwrap();
    (allocator, client, writer)
}
