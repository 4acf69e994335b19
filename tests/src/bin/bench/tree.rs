//! The cost of finding room, which should follow the depth of the tree and not how full it is.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use cadastre_ledger::{
    Allocation, ClaimKey, Family, Ledger, Owner, Pool, PoolKey, Range, Retention, Time, Want,
};
use rand::{SeedableRng, rngs::StdRng, seq::index};

use crate::frame::{Bench, ratio, row, time};

const ALLOCATIONS: usize = 50_000;

pub fn allocation() -> Allocation {
    let (a, b, c, d, e): (u32, u16, u16, u16, u64) = rand::random();
    let uid = format!("{a:08x}-{b:04x}-{c:04x}-{d:04x}-{:012x}", e >> 16);
    Allocation {
        key: ClaimKey::new("bench", uid.as_str(), "address"),
        space: "default".into(),
        owner: Owner::new("Thing", "", &uid[20..]),
        pools: vec!["pool".into()],
        wants: vec![Want::Count(Family::V4, 1)],
    }
}

/// Fills a pool, then again and again frees a random thousandth of it and times taking that back.
fn seconds_an_allocation(claims: usize) -> f64 {
    let first = Ipv4Addr::new(10, 0, 0, 0);
    let range =
        Range::new(first.into(), Ipv4Addr::from(first.to_bits() + claims as u32 - 1).into());
    let pool = Pool::drawing(PoolKey::new("default", "bench", "pool"), range);
    let mut ledger = Ledger::new(Retention::default(), Time(0));
    ledger.put_pool(Pool { reuse_delay: Duration::ZERO, ..pool }).expect("a pool");
    let mut keys: Vec<ClaimKey> =
        (0..claims).map(|_| ledger.allocate(&allocation()).expect("room").key.clone()).collect();

    let (mut random, mut spent, mut done) = (StdRng::seed_from_u64(1), Duration::ZERO, 0);
    while done < ALLOCATIONS {
        let holes = index::sample(&mut random, claims, claims.div_ceil(1000));
        holes.iter().for_each(|at| drop(ledger.release(&keys[at], &[]).expect("a release")));
        ledger.take_changes();
        for at in holes {
            let (ask, began) = (allocation(), Instant::now());
            ledger.allocate(&ask).expect("room");
            (spent, done, keys[at]) = (spent + began.elapsed(), done + 1, ask.key);
        }
    }
    spent.as_secs_f64() / done as f64
}

pub async fn run(bench: &Bench) {
    let sizes = [1000, bench.size(1_000_000)];
    let [[small], [large]] =
        bench.alternate(sizes, async |claims| [seconds_an_allocation(claims)]).await;
    for (claims, seconds) in sizes.into_iter().zip([small, large]) {
        row(format!("Allocate in a fragmented, 99.9% full pool of {claims} claims"), time(seconds));
    }
    row("Large over small", ratio(large, small));
}
