//! Plans and conditions with NodeCIDRPools.

use cadastre_ledger::{Allocation, Count, Ledger, Retention, Usage};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use super::*;
use crate::plan::status::{Tally, verdicts};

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

fn labelled(name: &str, labels: Value) -> Object<Node> {
    let node = json!({"metadata": {"name": name, "uid": name, "labels": labels}});
    Object::decode(&node.to_string()).unwrap()
}

/// The draws, else the other steps, else the findings.
fn outcome(catalog: &Arc<Catalog>, labels: Value, claims: &[(&str, &str)]) -> String {
    let situation =
        Situation { catalog: catalog.clone(), ..situation(labelled("a", labels), claims) };
    let plan = plan(&situation);
    match &plan.steps[..] {
        [Step::Grant { draws, .. }] => {
            let sizes =
                |draw: &Draw| draw.wants.iter().map(|want| format!(" {want}")).collect::<String>();
            let draws = draws.iter().map(|draw| format!("{}:{}", draw.pool, sizes(draw)));
            draws.collect::<Vec<_>>().join(", ").replace(" an IPv4", "")
        }
        [] => plan.findings.into_iter().map(|finding| finding.note).collect(),
        _ => steps(&situation),
    }
}

#[test]
fn pools_are_tried_by_priority_then_name_and_the_flags_come_last() {
    let deleted = json!("2026-01-01T00:00:00Z");
    let catalog = catalog(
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
        assert_eq!(outcome(&catalog, labels.clone(), &claims), expected, "{labels} {claimed:?}");
    }
}

#[test]
fn a_node_waits_for_a_pool_that_has_no_finalizer_yet_and_for_one_that_selects_it() {
    let new = pool("new", "10.1.0.0/16", json!({"nodeSelector": in_zone("b")}));
    let pools = [with_metadata(new, "finalizers", json!([]))];
    assert_eq!(outcome(&catalog(FLAGS, &pools), json!({"zone": "b"}), &[]), "");
    assert_eq!(outcome(&catalog(FLAGS, &pools), json!({}), &[]), "cluster-cidr: /24");
    assert!(outcome(&catalog("", &pools), json!({}), &[]).contains("no --cluster-cidr"));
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
        assert_eq!(outcome(&catalog(flags, &pools), json!({}), &[]), expected, "{flags}");
    }
}

#[test]
fn a_node_is_judged_by_the_pool_that_it_is_in() {
    let pools = [pool("p", "10.1.0.0/16", json!({"drain": true}))];
    let catalog = catalog("--cluster-cidr=10.0.0.0/16,fd00::/48", &pools);
    for (cidrs, expected) in [
        ("10.1.0.0/26", &[][..]),
        ("10.1.0.0/27", &[OTHER_SIZE]),
        ("10.0.0.0/24", &[OTHER_FAMILIES]),
        ("10.2.0.0/24", &[OUT_OF_RANGE, OTHER_FAMILIES]),
    ] {
        let situation = Situation { catalog: catalog.clone(), ..situation(node("a", cidrs), &[]) };
        let reasons: Vec<_> = plan(&situation).findings.iter().map(|it| it.reason).collect();
        assert_eq!(reasons, expected, "{cidrs}");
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
        Tally { usage: vec![usage], ..Tally::default() }
    };
    let ipv6 = json!({"ipv6": {"cidrs": ["fd01::/48"], "maskSize": 64}});
    for (cidr, more, tally, expected) in [
        ("10.0.0.0/17", json!({}), left(256), "Serving"),
        ("10.0.0.0/17", json!({}), left(255), "Serving NoRoom"),
        ("10.0.0.0/17", json!({"drain": true}), left(256), "Draining"),
        ("10.0.0.0/17", json!({"exclusions": ["10.0.0.2-10.0.0.1"]}), left(256), "InvalidSpec"),
        ("10.0.0.0/17", json!({}), Tally { refusal: Some("no".into()), ..left(256) }, "Refused"),
        ("10.0.0.0/17", ipv6, left(256), "Serving NotCovered OtherFamilies"),
        ("10.0.0.0/16", json!({}), left(256), "Serving SharedAddresses"),
        ("10.0.0.0/16", json!({"exclusions": ["10.0.128.0/17"]}), left(256), "Serving"),
        ("10.96.0.0/12", json!({}), left(256), "Serving NotCovered ServiceRange"),
    ] {
        let catalog = catalog(FLAGS, &[pool("p", cidr, more.clone()), other.clone()]);
        let verdicts = verdicts(&catalog, catalog.source("p").unwrap(), &tally);
        let reasons: Vec<_> = verdicts.iter().map(|verdict| verdict.reason).collect();
        assert_eq!(reasons.join(" "), expected, "{cidr} {more}");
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
        let catalog = catalog("--cluster-cidr=10.0.0.0/21", &pools);
        let mut ledger = Ledger::new(Retention::default(), Time(0));
        ledger.replace_pools("m", &catalog.pools).unwrap();
        let mut given: Vec<Block> = Vec::new();
        for name in (0..30).map(|n| format!("n{n}")) {
            let size = random.random_range(23..=26).to_string();
            let blank = labelled(
                &name,
                json!({"zone": (["a", "b"][random.random_range(0..2)]), MASK: size}),
            );
            let labels = blank.body.clone().unwrap().labels.unpack();
            let within = |situation| Situation { catalog: catalog.clone(), ..situation };
            let [Step::Grant { draws, .. }] = &plan(&within(situation(blank, &[]))).steps[..]
            else {
                panic!("seed {seed}: no grant")
            };
            let claim = draws.iter().cloned().find_map(|Draw { pool, wants }| {
                let (key, owner) = (ClaimKey::new("m", name.as_str(), "p"), Owner::default());
                ledger
                    .allocate(&Allocation {
                        key,
                        space: "s".into(),
                        owner,
                        pools: vec![pool],
                        wants,
                    })
                    .ok()
            });
            let Some(claim) = claim else { continue };
            let block = publishable(&catalog, &name, &labels, &claim).unwrap()[0];
            assert!(!given.iter().any(|other| other.overlaps(block)), "seed {seed}: {block}");
            given.push(block);
            let cidr = block.to_string();
            let again = plan(&within(situation(node(&name, &cidr), &[(&name, &cidr)])));
            assert!(again.steps.is_empty() && again.findings.is_empty(), "seed {seed}: {again:?}");
        }
        granted += given.len();
    }
    assert!(granted > 500, "only {granted} grants were tried");
}
