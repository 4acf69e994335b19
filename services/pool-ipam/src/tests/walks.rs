//! Random histories.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

fn random_settings(random: &mut StdRng) -> Value {
    let cidr =
        format!("10.0.0.{}/{}", random.random_range(0..2) * 32, random.random_range(26..=27));
    let hole = format!("10.0.0.{}/32", random.random_range(0..64));
    match random.random_range(0..3) {
        0 => prefix(&cidr, random.random_range(28..=30), &[&hole]),
        _ => range(&cidr, random.random_range(1..12), &[&hole]),
    }
}

fn carried(world: &World) -> BTreeMap<Key, Slice> {
    let all = world.cluster.objects.iter();
    all.map(|(key, object)| (key.clone(), decode(object).body.unwrap())).collect()
}

#[test]
fn whatever_happens_no_address_is_given_twice_taken_back_or_leaked() {
    let mut most = 0;
    for seed in 0..25 {
        let (mut random, mut world) = (StdRng::seed_from_u64(seed), World::new());
        for _ in 0..30 {
            let tenant = format!("t{}", random.random_range(0..5));
            let pool = ["p", "q"][random.random_range(0..2)];
            let datacenter = ["x", "x", "y"][random.random_range(0..3)];
            match random.random_range(0..10) {
                0..3 => {
                    let mut spec = json!({"datacenters": {"x": random_settings(&mut random)}});
                    spec["datacenters"][datacenter] = random_settings(&mut random);
                    world.named_pool(pool, spec)
                }
                3..7 => world.tenant(&tenant, datacenter),
                7 => world.tenancy(&tenant, State::Gone),
                _ => world.delete(&tenant),
            };
            let before = carried(&world);
            // This ends only once planning again does nothing.
            let after = carried(world.settle());

            for (key, slice) in &after {
                let claim = world.cluster.ledger.claim(&claim_key(key)).unwrap();
                assert_eq!(claim.addresses(), slice.addresses, "seed {seed}: {key}");
                if let Some(was) = before.get(key).filter(|was| was.spec.dc == slice.spec.dc) {
                    assert!(
                        was.addresses.without(&slice.addresses).is_empty(),
                        "seed {seed}: {key}"
                    );
                }
                for (other, theirs) in after.range(..key).filter(|it| it.1.spec.dc == slice.spec.dc)
                {
                    let shared = slice.addresses.intersection(&theirs.addresses);
                    assert!(shared.is_empty(), "seed {seed}: {key} and {other}");
                }
            }
            assert_eq!(world.cluster.ledger.claim_count(), after.len(), "seed {seed}");
            most = most.max(after.len());
        }
    }
    assert!(most >= 8, "the walks never had more than {most} allocations");
}

/// The rule, address by address: the lowest that are free, with each new run appended.
#[test]
fn ranges_are_those_of_a_scan_from_the_lowest_address() {
    let address = |last: u8| Ipv4Addr::new(10, 0, 0, last).to_string();
    for seed in 0..25 {
        let (mut random, mut world) = (StdRng::seed_from_u64(seed), World::new());
        let holes: BTreeSet<u8> = (0..12).map(|_| random.random_range(0..64)).collect();
        let texts: Vec<String> = holes.iter().map(|hole| address(*hole)).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let mut free: Vec<u8> = (0..=255).filter(|it| !holes.contains(it)).collect();
        let mut expected: BTreeMap<String, (usize, Vec<String>)> = BTreeMap::new();
        for tenant in (0..6).map(|n| format!("t{n}")) {
            let size: usize = random.random_range(1..16);
            world
                .pool(range("10.0.0.0/24", size as u64, &texts))
                .settle()
                .tenant(&tenant, "x")
                .settle();
            expected.insert(tenant, Default::default());
            for (tenant, (held, runs)) in &mut expected {
                let taken: Vec<u8> = free.drain(..size.saturating_sub(*held)).collect();
                let new = taken.chunk_by(|a, b| a + 1 == *b);
                runs.extend(
                    new.map(|run| format!("{}-{}", address(run[0]), address(run[run.len() - 1]))),
                );
                *held += taken.len();
                assert_eq!(world.of(tenant), runs.join(" "), "seed {seed}");
            }
        }
    }
}
