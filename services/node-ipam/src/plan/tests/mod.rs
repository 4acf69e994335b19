use cadastre_ledger::{Holding, Owner, PoolKey, Time, parse_list};
use serde_json::json;

use super::{reason::*, *};
use crate::flags;

mod pools;

const PAIR: &str = "10.1.0.0/24,fd00::/64";

/// From flags, and from NodeCIDRPools as JSON.
fn catalog(flags: &str, pools: &[serde_json::Value]) -> Arc<Catalog> {
    let settings = flags::tests::settings(flags).unwrap();
    let pools: Vec<_> = pools.iter().map(|it| Object::decode(&it.to_string()).unwrap()).collect();
    let key = PoolKey::new("s", "m", "cluster-cidr");
    Arc::new(Catalog::new(&settings, Mode::Enforce, &key, pools.iter(), [].into_iter()))
}

/// A Node whose UID is its name.
fn node(uid: &str, cidrs: &str) -> Object<Node> {
    let cidrs: Vec<_> = cidrs.split_terminator(',').collect();
    Object::decode(
        &json!({"metadata": {"name": uid, "uid": uid}, "spec": {"podCIDRs": cidrs}}).to_string(),
    )
    .unwrap()
}

fn terminating(mut node: Object<Node>) -> Object<Node> {
    node.meta.deletion_timestamp = Some(node.meta.creation_timestamp);
    node
}

fn claim(uid: &str, cidrs: &str) -> Claim {
    let holdings = parse_list(cidrs)
        .unwrap()
        .into_iter()
        .map(|block| Holding { block, since: Time::default() });
    Claim {
        key: ClaimKey::new("m", uid, "p"),
        space: "s".into(),
        owner: Owner::default(),
        holdings: holdings.collect(),
    }
}

fn situation(node: impl Into<Option<Object<Node>>>, claims: &[(&str, &str)]) -> Situation {
    Situation {
        node: node.into().map(Arc::new),
        claims: claims.iter().map(|(uid, cidrs)| Arc::new(claim(uid, cidrs))).collect(),
        rivals: vec![],
        catalog: catalog(
            "--cluster-cidr=10.0.0.0/8,fd00::/48 --service-cluster-ip-range=10.96.0.0/16",
            &[],
        ),
        pause: None,
        mode: Mode::Enforce,
    }
}

fn steps(situation: &Situation) -> String {
    let steps = plan(situation).steps.into_iter().map(|step| match step {
        Step::Release { claim, blocks } => format!("release {} {blocks:?}", claim.uid),
        Step::Adopt { blocks, .. } => format!("adopt {blocks:?}"),
        Step::Withdraw { .. } => "withdraw".into(),
        Step::Grant { .. } => "grant".into(),
        Step::WouldGrant { .. } => "would grant".into(),
        Step::Wait(_) => "wait".into(),
    });
    steps.collect::<Vec<_>>().join("; ")
}

#[test]
fn each_situation_has_its_steps() {
    let blank = || node("a", "");
    let rival = || vec![Arc::new(node("b", "10.1.0.0/25"))];
    for (what, situation, expected) in [
        ("new", situation(blank(), &[]), "grant"),
        ("claimed but not yet written", situation(blank(), &[("a", PAIR)]), "grant"),
        ("claimed before IPv6 was added", situation(blank(), &[("a", "10.1.0.0/24")]), "grant"),
        ("at rest", situation(node("a", PAIR), &[("a", PAIR)]), ""),
        ("taken over", situation(node("a", PAIR), &[]), "adopt [10.1.0.0/24, fd00::/64]"),
        ("gone", situation(None, &[("a", PAIR)]), "release a []"),
        ("gone and released", situation(None, &[]), ""),
        ("registered again", situation(blank(), &[("old", PAIR)]), "release old []; grant"),
        ("held by a finalizer", situation(terminating(node("a", PAIR)), &[("a", PAIR)]), ""),
        ("terminating while it waits", situation(terminating(blank()), &[("a", PAIR)]), ""),
        ("unreadable", situation(node("a", "nonsense"), &[("a", PAIR)]), ""),
        (
            "filled in by another writer",
            situation(node("a", "10.2.0.0/24,fd00::/64"), &[("a", PAIR)]),
            "adopt [10.2.0.0/24, fd00::/64]; release a [10.1.0.0/24]",
        ),
        (
            "filled in with a part of our grant",
            situation(node("a", "10.1.0.0/25"), &[("a", PAIR)]),
            "release a [10.1.0.128/25, fd00::/64]",
        ),
        ("claimed under another range", situation(blank(), &[("a", "11.0.0.0/24")]), "withdraw"),
        ("claimed under another mask", situation(blank(), &[("a", "10.1.0.0/25")]), "withdraw"),
        (
            "claimed in what is now a Service range",
            situation(blank(), &[("a", "10.96.0.0/24")]),
            "withdraw",
        ),
        (
            "claimed, and then carried by another",
            Situation { rivals: rival(), ..situation(blank(), &[("a", PAIR)]) },
            "withdraw",
        ),
        (
            "carried by two",
            Situation { rivals: rival(), ..situation(node("a", PAIR), &[("a", PAIR)]) },
            "",
        ),
        (
            "paused",
            Situation { pause: Some(Duration::from_secs(1)), ..situation(blank(), &[]) },
            "wait",
        ),
        (
            "observed",
            Situation {
                mode: Mode::Observe,
                ..situation(blank(), &[("old", PAIR), ("a", "11.0.0.0/24")])
            },
            "release old []; would grant",
        ),
    ] {
        assert_eq!(steps(&situation), expected, "{what}");
    }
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
        let findings = plan(&situation(node("a", cidrs), &[])).findings;
        assert_eq!(
            Vec::from_iter(findings.iter().map(|finding| finding.reason)),
            expected,
            "{cidrs}"
        );
    }
}

#[test]
fn both_holders_of_a_block_hear_the_same_verdict() {
    for (own, other) in [("a", "b"), ("b", "a")] {
        let situation = Situation {
            rivals: vec![Arc::new(node(other, "10.1.0.0/24"))],
            ..situation(node(own, PAIR), &[])
        };
        let [finding] = &plan(&situation).findings[..] else { panic!("one finding") };
        assert_eq!(finding.reason, DUPLICATE);
        assert!(
            finding.note.contains(&format!("of Node {other}; a came first, so drain and delete b")),
            "{finding:?}"
        );
    }
}

#[test]
fn a_claim_is_published_in_the_order_of_the_flag_and_only_if_it_fits() {
    let catalog = catalog(
        "--cluster-cidr=fd00::/48,10.0.0.0/8 --service-cluster-ip-range=10.96.0.64/26",
        &[],
    );
    for (claimed, expected) in [
        (PAIR, Some("fd00::/64,10.1.0.0/24")),
        ("10.1.0.0/24", None),
        ("10.1.0.0/23,fd00::/64", None),
        ("10.96.0.0/24,fd00::/64", None),
        ("10.1.0.0/24,10.2.0.0/24,fd00::/64", None),
    ] {
        let expected = expected.map(|cidrs| parse_list(cidrs).unwrap());
        assert_eq!(
            publishable(&catalog, "a", &Labels::new(), &claim("a", claimed)),
            expected,
            "{claimed}"
        );
    }
}
