//! The allocator on PostgreSQL, with default settings: durable claims a second, and how long a grant
//! waits when the leader goes.

use std::time::{Duration, Instant};

use cadastre_client::{Client, Config, Replicas};
use cadastre_tests::{Allocator, PATIENCE, Postgres};
use rustix::process::Signal;

use crate::{
    allocator::{CLIENTS, allocate, load, put_pool, writer},
    failover::leader,
    frame::{Bench, row, time},
    tree::allocation,
};

pub async fn run(bench: &Bench) {
    let period = Duration::from_millis(bench.size(5000) as u64);
    let throughput = async |()| {
        let postgres = Postgres::start_on_disk().await;
        let allocator = Allocator::on_postgres(&postgres.url(), &[]);
        put_pool(&allocator).await;
        load(&allocator, &allocator.url(), period, allocate).await
    };
    let [[rate, cpu]] = bench.alternate([()], throughput).await;
    row(
        format!("Durable single-claim Allocates a second, {CLIENTS} clients"),
        format!("{rate:.0}, with {} of the allocator's CPU each", time(cpu)),
    );
    fail_over(bench).await;
}

async fn fail_over(bench: &Bench) {
    let postgres = Postgres::start_on_disk().await;
    let allocators = [(); 2].map(|()| Allocator::on_postgres(&postgres.url(), &[]));
    put_pool(&allocators[0]).await;
    let replicas = Replicas::Listed(allocators.iter().map(Allocator::url).collect());
    let client = Client::new(Config { patience: PATIENCE, ..Config::new(replicas) });
    let claims: Vec<_> = (0..bench.size(1000)).map(|_| allocation()).collect();
    client.allocate(&writer(), &claims).await.and_then(|it| it.all()).expect("room");

    let sides = [("SIGTERM", Signal::TERM), ("SIGKILL", Signal::KILL)];
    let measure = async |(_, signal)| {
        let victim = leader(&allocators.each_ref().map(|it| &**it)).await;
        let (began, ask) = (Instant::now(), [allocation()]);
        victim.signal(signal);
        // Only now, so that the old leader cannot be the one to serve it.
        victim.exited().await;
        while client.allocate(&writer(), &ask).await.is_err() {
            assert!(began.elapsed() < PATIENCE, "no replica has taken over");
        }
        let waited = began.elapsed().as_secs_f64();
        victim.restart();
        victim.ready().await;
        [waited]
    };
    for ((signal, _), [waited]) in sides.into_iter().zip(bench.alternate(sides, measure).await) {
        row(format!("{signal} to the leader, until the next grant"), time(waited));
    }
}
