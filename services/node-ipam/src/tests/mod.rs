//! The planner on the claims engine, with a real ledger.

mod delegated;
mod pools;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_claims::{Key, Object, Role};
use cadastre_ledger::{Block, PoolKey, parse_list};
use cadastre_simulation::Fixture;
use serde_json::{Value, json};

use crate::{catalog::Catalog, findings::reason::*, flags, plan::Planner};

const PAIR: &str = "10.1.0.0/24,fd00::/64";
const DUAL: &str = "--cluster-cidr=10.0.0.0/8,fd00::/48 --service-cluster-ip-range=10.96.0.0/16";

/// From flags, and from NodeCIDRPools as JSON.
fn planner(flags: &str, pools: &[Value]) -> Arc<Planner> {
    let settings = flags::tests::settings(flags).unwrap();
    let pools: Vec<_> = pools.iter().map(|it| Object::decode(&it.to_string()).unwrap()).collect();
    let key = PoolKey::new("s", "m", "cluster-cidr");
    let catalog =
        Catalog::new(&settings, &Default::default(), true, &key, pools.iter(), [].into_iter());
    Arc::new(Planner { catalog: Arc::new(catalog).into(), ..Planner::default() })
}

fn cluster(planner: &Arc<Planner>, observe: bool) -> Fixture<Planner> {
    Fixture::new(planner.clone(), Role::Granter { purpose: "p" }, observe, |node, blocks| {
        node["spec"]["podCIDRs"] = blocks.iter().map(Block::to_string).collect();
    })
}

fn node(cidrs: &str) -> Value {
    json!({"spec": {"podCIDRs": Vec::from_iter(cidrs.split_terminator(','))}})
}

fn key(name: &str) -> Key {
    Key::cluster(name)
}

/// A cluster with the Node `a`, whose UID is its name, and with claims under that name.
fn with(planner: &Arc<Planner>, node: Value, claims: &[(&str, &str)]) -> Fixture<Planner> {
    let mut cluster = cluster(planner, false);
    for (uid, cidrs) in claims {
        cluster.claim(&key("a"), uid, parse_list(cidrs).unwrap());
    }
    cluster.set(&key("a"), node);
    cluster
}

#[test]
fn each_situation_has_its_steps() {
    let terminating = |mut node: Value| {
        node["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        node
    };
    let (first, same) =
        ("allocate; write [10.0.0.0/24, fd00::/64]", "write [10.1.0.0/24, fd00::/64]");
    let withdrawn = |blocks| format!("fence; release a [{blocks}]; {first}");
    for (what, node, claims, expected) in [
        ("new", node(""), &[][..], first),
        ("claimed but not yet written", node(""), &[("a", PAIR)], same),
        (
            "claimed before IPv6 was added",
            node(""),
            &[("a", "10.1.0.0/24")],
            &format!("allocate; {same}"),
        ),
        ("at rest", node(PAIR), &[("a", PAIR)], ""),
        ("taken over", node(PAIR), &[], "adopt [10.1.0.0/24, fd00::/64]"),
        ("gone", Value::Null, &[("a", PAIR)], "release a [10.1.0.0/24, fd00::/64]"),
        (
            "registered again",
            node(""),
            &[("old", PAIR)],
            &format!("release old [10.1.0.0/24, fd00::/64]; allocate; {same}"),
        ),
        ("held by a finalizer", terminating(node(PAIR)), &[("a", PAIR)], ""),
        ("terminating while it waits", terminating(node("")), &[("a", PAIR)], ""),
        ("unreadable", node("nonsense"), &[("a", PAIR)], ""),
        (
            "filled in by another writer",
            node("10.2.0.0/24,fd00::/64"),
            &[("a", PAIR)],
            "adopt [10.2.0.0/24, fd00::/64]; release a [10.1.0.0/24]",
        ),
        (
            "filled in with a part of our grant",
            node("10.1.0.0/25"),
            &[("a", PAIR)],
            "release a [10.1.0.128/25, fd00::/64]",
        ),
        (
            "claimed under another range",
            node(""),
            &[("a", "11.0.0.0/24")],
            &withdrawn("11.0.0.0/24"),
        ),
        (
            "claimed under another mask",
            node(""),
            &[("a", "10.1.0.0/25")],
            &withdrawn("10.1.0.0/25"),
        ),
        (
            "claimed in a Service range",
            node(""),
            &[("a", "10.96.0.0/24")],
            &withdrawn("10.96.0.0/24"),
        ),
    ] {
        assert_eq!(with(&planner(DUAL, &[]), node, claims).settle(), expected, "{what}");
    }
}

#[test]
fn a_claim_that_another_node_has_come_to_carry_is_withdrawn() {
    let mut cluster =
        with(&planner("--cluster-cidr=10.0.0.0/8", &[]), node(""), &[("a", "10.1.0.0/24")]);
    assert_eq!(
        cluster.set(&key("b"), node("10.1.0.0/25")).settle(),
        "adopt [10.1.0.0/25]; fence; release a [10.1.0.0/24]; allocate; write [10.0.0.0/24]"
    );
}

#[test]
fn nothing_is_granted_during_a_pause_or_by_an_observer() {
    let paused = planner(DUAL, &[]);
    *paused.paused_until.lock() = Some(Instant::now() + Duration::from_secs(3600));
    assert_eq!(with(&paused, node(""), &[("a", "11.0.0.0/24")]).settle(), "");

    let mut observer = cluster(&planner(DUAL, &[]), true);
    observer.claim(&key("a"), "old", parse_list("10.2.0.0/24").unwrap());
    observer.claim(&key("a"), "a", parse_list(PAIR).unwrap()).set(&key("a"), node(""));
    let steps = observer.settle();
    let steps = std::collections::BTreeSet::from_iter(steps.split("; "));
    assert_eq!(steps, ["release old [10.2.0.0/24]", "would grant"].into());
}

#[test]
fn a_block_that_covers_a_nodes_address_is_passed_over_while_it_does() {
    let at =
        |address: &str| json!({"status": {"addresses": [{"address": address}, {"address": "a"}]}});
    let mut cluster = with(&planner("--cluster-cidr=10.0.0.0/22", &[]), at("10.0.0.4"), &[]);
    cluster.set(&key("b"), at("10.0.1.4")).settle();
    let cidrs =
        |cluster: &Fixture<Planner>, name| cluster.objects[&key(name)]["spec"]["podCIDRs"].clone();
    assert_eq!(
        json!([cidrs(&cluster, "a"), cidrs(&cluster, "b")]),
        json!([["10.0.2.0/24"], ["10.0.3.0/24"]])
    );
    cluster.set(&key("c"), node("")).settle();
    assert_eq!(
        [cluster.reasons(&key("a")), cluster.reasons(&key("c"))],
        [[ADDRESS_IN_RANGE], [NOT_AVAILABLE]]
    );

    let mut moved = cluster.objects[&key("b")].clone();
    moved.as_object_mut().unwrap().remove("status");
    cluster.set(&key("b"), moved).settle();
    assert_eq!(cidrs(&cluster, "c"), json!(["10.0.1.0/24"]));
}

#[test]
fn odd_pod_cidrs_are_reported() {
    for (cidrs, expected) in [
        ("", &[][..]),
        (PAIR, &[]),
        ("192.168.0.0/24,fd00::/64", &[OUT_OF_RANGE]),
        ("10.0.0.0/7,fd00::/64", &[OUT_OF_RANGE, IN_SERVICE_RANGE]),
        ("10.96.1.0/24,fd00::/64", &[IN_SERVICE_RANGE]),
        ("10.1.0.0/23,fd00::/80", &[OTHER_SIZE, OTHER_SIZE]),
        ("fd00::/64,10.1.0.0/24", &[OTHER_FAMILIES]),
        ("10.1.0.0/24", &[OTHER_FAMILIES]),
        ("10.1.2.3/24,FD00:0:0:1::/64", &[NOT_CANONICAL, NOT_CANONICAL]),
        ("010.001.002.000/24,fd00::/64", &[NOT_CANONICAL]),
        ("::ffff:10.2.0.0/120,fd00::/64", &[NOT_CANONICAL]),
        ("nonsense", &[UNREADABLE]),
    ] {
        let mut cluster = with(&planner(DUAL, &[]), node(cidrs), &[]);
        cluster.settle();
        assert_eq!(cluster.reasons(&key("a")), expected, "{cidrs}");
    }
}

#[test]
fn both_holders_of_a_block_hear_the_same_verdict() {
    let mut cluster = with(&planner(DUAL, &[]), node(PAIR), &[]);
    cluster.set(&key("b"), node("10.1.0.0/24,fd00:0:0:1::/64")).settle();
    for (own, other) in [("a", "b"), ("b", "a")] {
        let [finding] = &cluster.findings[&key(own)][..] else { panic!("one finding") };
        assert_eq!(finding.reason, DUPLICATE);
        assert!(
            finding.note.contains(&format!("of Node {other}; a came first, so drain and delete b")),
            "{finding:?}"
        );
    }
}

#[test]
fn a_claim_is_published_in_the_order_of_the_flag_and_only_if_it_fits() {
    let flags = "--cluster-cidr=fd00::/48,10.0.0.0/8 --service-cluster-ip-range=10.96.0.64/26";
    for (claimed, fits) in [
        (PAIR, true),
        ("10.1.0.0/23,fd00::/64", false),
        ("10.96.0.0/24,fd00::/64", false),
        ("10.1.0.0/24,10.2.0.0/24,fd00::/64", false),
    ] {
        let steps = with(&planner(flags, &[]), node(""), &[("a", claimed)]).settle();
        let expected = if fits { "write [fd00::/64, 10.1.0.0/24]" } else { "fence; " };
        assert!(steps.starts_with(expected), "{claimed}: {steps}");
    }
}
