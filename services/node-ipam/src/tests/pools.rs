//! Plans and conditions with NodeCIDRPools.

use cadastre_claims::{Controller, Keep, Situation};
use cadastre_ledger::{Count, Family, Usage};
use cadastre_pools::{Phase, PoolKind};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::pools::NodePools;

const FLAGS: &str = "--cluster-cidr=10.0.0.0/16 --service-cluster-ip-range=10.96.0.0/16";
const MASK: &str = "cadastre.dev/node-cidr-mask-size-ipv4";

fn pool(name: &str, cidr: &str, more: Value) -> Value {
    let mut spec =
        json!({"ipv4": {"cidrs": [cidr], "maskSize": 24, "minMaskSize": 23, "maxMaskSize": 26}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"metadata": {"name": name, "finalizers": [cadastre_pools::FINALIZER]}, "spec": spec})
}

fn with_metadata(mut pool: Value, field: &str, value: Value) -> Value {
    pool["metadata"][field] = value;
    pool
}

fn in_zone(zone: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    json!({"nodeSelectorTerms": [term]})
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// Whether the claim is withdrawn, else the draws, else the findings.
fn outcome(planner: &Arc<Planner>, labels: Value, claims: &[(&str, &str)]) -> String {
    let cluster = with(planner, labelled(labels), claims);
    let (node, claim) = (cluster.get(&key("a")), cluster.ledger.claims().next());
    let plan = planner.plan(&Situation {
        key: &key("a"),
        owner: node.as_ref(),
        related: None,
        claim: claim.map(Arc::as_ref),
        pending: &claim.map(|claim| claim.addresses()).unwrap_or_default(),
        rivals: &[],
        refusal: None,
    });
    let Some(request) = plan.request else {
        let notes = plan.findings.into_iter().map(|finding| finding.note).collect();
        return if claim.is_some() && plan.keep == Keep::Nothing {
            "withdraw".into()
        } else {
            notes
        };
    };
    let draws = request.draws.iter().map(|draw| {
        draw.wants.iter().fold(format!("{}:", draw.pools[0]), |all, want| format!("{all} {want}"))
    });
    draws.collect::<Vec<_>>().join(", ").replace(" an IPv4", "")
}

#[test]
fn pools_are_tried_by_priority_then_name_and_the_flags_come_last() {
    let deleted = json!("2026-01-01T00:00:00Z");
    let planner = planner(
        FLAGS,
        &[
            pool("low", "10.1.0.0/16", json!({"priority": i32::MIN})),
            pool("y", "10.2.0.0/16", json!({})),
            pool("x", "10.3.0.0/16", json!({})),
            pool("zone-b", "10.4.0.0/16", json!({"priority": 1, "nodeSelector": in_zone("b")})),
            pool("drained", "10.5.0.0/16", json!({"drain": true})),
            pool("backwards", "10.6.0.0/16", json!({"exclusions": ["10.6.0.9-10.6.0.1"]})),
            with_metadata(pool("deleted", "10.7.0.0/16", json!({})), "deletionTimestamp", deleted),
        ],
    );
    let usual = "x: /24, y: /24, low: /24, cluster-cidr: /24";
    for (labels, claimed, expected) in [
        (json!({}), None, usual),
        (json!({"zone": "b"}), None, &format!("zone-b: /24, {usual}")),
        (json!({MASK: "26"}), None, "x: /26, y: /26, low: /26"),
        (json!({"cadastre.dev/node-cidr-mask-size-ipv6": "80"}), None, usual),
        (
            json!({MASK: "27"}),
            None,
            &format!("the label {MASK} is \"27\", and pool x allows 23 to 26"),
        ),
        (
            json!({MASK: "big"}),
            None,
            &format!("the label {MASK} is \"big\", and pool x allows 23 to 26"),
        ),
        (json!({"zone": "b"}), Some("10.2.0.0/24"), "y: /24"),
        (json!({"zone": "c"}), Some("10.4.0.0/24"), "withdraw"),
        (json!({MASK: "26"}), Some("10.2.0.0/24"), "withdraw"),
        (json!({}), Some("10.5.0.0/24"), "withdraw"),
        (json!({}), Some("10.7.0.0/24"), "withdraw"),
    ] {
        let claims = Vec::from_iter(claimed.map(|cidr| ("a", cidr)));
        assert_eq!(outcome(&planner, labels.clone(), &claims), expected, "{labels} {claimed:?}");
    }
}

#[test]
fn a_node_waits_for_a_pool_that_has_no_finalizer_yet_and_for_one_that_selects_it() {
    let new = pool("new", "10.1.0.0/16", json!({"nodeSelector": in_zone("b")}));
    let pools = [with_metadata(new, "finalizers", json!([]))];
    assert_eq!(outcome(&planner(FLAGS, &pools), json!({"zone": "b"}), &[]), "");
    assert_eq!(outcome(&planner(FLAGS, &pools), json!({}), &[]), "cluster-cidr: /24");
    assert!(outcome(&planner("", &pools), json!({}), &[]).contains("no --cluster-cidr"));
}

#[test]
fn the_families_of_a_pool_follow_the_flags() {
    let ipv6 = json!({"ipv6": {"cidrs": ["fd01::/48"], "maskSize": 64}});
    let pools = [pool("p", "10.1.0.0/16", ipv6)];
    for (flags, expected) in [
        ("", "p: /24 an IPv6 /64"),
        ("--service-cluster-ip-range=fd96::/112,10.96.0.0/16", "p: an IPv6 /64 /24"),
        ("--cluster-cidr=fd00::/48", "p: an IPv6 /64 /24, cluster-cidr: an IPv6 /64"),
    ] {
        assert_eq!(outcome(&planner(flags, &pools), json!({}), &[]), expected, "{flags}");
    }
}

#[test]
fn a_node_is_judged_by_the_pool_that_it_is_in() {
    let pools = [pool("p", "10.1.0.0/16", json!({"drain": true}))];
    let planner = planner("--cluster-cidr=10.0.0.0/16,fd00::/48", &pools);
    for (cidrs, expected) in [
        ("10.1.0.0/26", &[][..]),
        ("10.1.0.0/27", &[OTHER_SIZE]),
        ("10.0.0.0/24", &[OTHER_FAMILIES]),
        ("10.2.0.0/24", &[OUT_OF_RANGE, OTHER_FAMILIES]),
    ] {
        let mut cluster = with(&planner, node(cidrs), &[]);
        cluster.settle();
        assert_eq!(cluster.reasons(&key("a")), expected, "{cidrs}");
    }
}

#[test]
fn a_pool_has_the_conditions_that_it_has_earned() {
    let other = pool("other", "10.0.128.0/17", json!({}));
    let left = |free: u128| {
        let (zero, free) = (Count::ZERO, Count::from(free));
        let usage = Usage {
            family: Family::V4,
            size: free,
            used: zero,
            reserved: zero,
            resting: zero,
            free,
        };
        [(None, usage)]
    };
    let ipv6 = json!({"ipv6": {"cidrs": ["fd01::/48"], "maskSize": 64}});
    for (cidr, more, usage, expected) in [
        ("10.0.0.0/17", json!({}), left(256), "Serving"),
        ("10.0.0.0/17", json!({}), left(255), "Serving NoRoom"),
        ("10.0.0.0/17", json!({"drain": true}), left(256), "Draining"),
        ("10.0.0.0/17", json!({"exclusions": ["10.0.0.2-10.0.0.1"]}), left(256), "Invalid"),
        ("10.0.0.0/17", ipv6, left(256), "Serving NotCovered OtherFamilies"),
        ("10.0.0.0/16", json!({}), left(256), "Serving SharedAddresses"),
        ("10.0.0.0/16", json!({"exclusions": ["10.0.128.0/17"]}), left(256), "Serving"),
        ("10.96.0.0/12", json!({}), left(256), "Serving NotCovered ServiceRange"),
    ] {
        let pool = pool("p", cidr, more.clone());
        let planner = planner(FLAGS, &[pool.clone(), other.clone()]);
        let kind = NodePools { planner, flags_pool: PoolKey::default() };
        let phase = match kind.describe(&Object::decode(&pool.to_string()).unwrap()).unwrap().phase
        {
            Phase::Invalid(_) => "Invalid".into(),
            phase => format!("{phase:?}"),
        };
        let reasons =
            kind.warnings("p", &usage).iter().fold(phase, |all, it| all + " " + it.reason);
        assert_eq!(reasons, expected, "{cidr} {more}");
    }
}

#[test]
fn whatever_the_pools_a_grant_can_be_published_is_unique_and_leaves_nothing_to_do() {
    let mut granted = 0;
    for seed in 0..50 {
        let mut random = StdRng::seed_from_u64(seed);
        let pools: Vec<Value> = (0..4)
            .map(|n| {
                let [at, hole] = [(); 2].map(|()| random.random_range(0..32) & !3);
                let more = json!({
                    "priority": random.random_range(0..2),
                    "exclusions": [format!("10.0.{hole}.77")],
                    "nodeSelector": in_zone(["a", "b"][n % 2]),
                });
                pool(&format!("p{n}"), &format!("10.0.{at}.0/22"), more)
            })
            .collect();
        let mut cluster = cluster(&planner("--cluster-cidr=10.0.0.0/21", &pools), false);
        for n in 0..30 {
            let (zone, size) =
                (["a", "b"][random.random_range(0..2)], random.random_range(23..=26));
            cluster.set(
                &key(&format!("n{n}")),
                labelled(json!({"zone": zone, MASK: size.to_string()})),
            );
        }
        assert!(!cluster.settle().contains("fence") && cluster.settle().is_empty(), "seed {seed}");
        let mut given: Vec<Block> = Vec::new();
        for key in cluster.objects.keys() {
            let Some(&block) = cluster.get(key).unwrap().body.unwrap().blocks.first() else {
                continue;
            };
            assert!(!given.iter().any(|other| other.overlaps(block)), "seed {seed}: {block}");
            assert_eq!(cluster.reasons(key), [""; 0], "seed {seed}");
            given.push(block);
        }
        granted += given.len();
    }
    assert!(granted > 500, "only {granted} grants were tried");
}
