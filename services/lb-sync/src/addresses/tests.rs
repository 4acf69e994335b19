use std::{net::IpAddr, sync::Arc};

use cadastre_controller::Mode;
use cadastre_ledger::{
    Adoption, Allocation, Block, ClaimKey, Family, Ledger, Owner, Pool, PoolKey, Retention, Time,
};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    addresses_of,
    plan::{FINALIZER, Situation, Step, plan},
    pools::{Offer, ledger_pool},
};
use crate::{flags::Settings, objects::object};

fn service(ingress: &[&str], changes: &[(&str, Value)]) -> Value {
    let mut service = json!({
        "metadata": {"uid": "new", "finalizers": [FINALIZER], "deletionTimestamp": null, "annotations": {}},
        "spec": {
            "type": "LoadBalancer", "loadBalancerClass": "cadastre.dev/ovn", "ipFamilies": ["IPv4"],
            "ipFamilyPolicy": "", "loadBalancerIP": "",
        },
        "status": {"loadBalancer": {"ingress": Value::from_iter(ingress.iter().map(|ip| json!({"ip": ip})))}},
    });
    for (path, value) in changes {
        *service.pointer_mut(path).unwrap() = value.clone();
    }
    service
}

fn adopt(ledger: &mut Ledger, uid: &str, blocks: Vec<Block>) {
    let key = ClaimKey::new("m", uid, "p");
    ledger.adopt(&Adoption { key, space: "s".into(), owner: Owner::default(), blocks }).unwrap();
}

fn ledger_with(claims: &[(&str, &str)]) -> Ledger {
    let mut ledger = Ledger::new(Retention::default(), Time(0));
    for (uid, address) in claims {
        adopt(&mut ledger, uid, vec![address.parse().unwrap()]);
    }
    ledger
}

fn situation(service: &Value, ledger: &Ledger, families: &[Family]) -> Situation {
    let offer =
        Offer { name: "pool".into(), ready: true, families: families.into(), ..Offer::default() };
    Situation {
        service: (!service.is_null()).then(|| object(service.clone())),
        claims: ledger.claims().map(Arc::clone).collect(),
        offers: vec![offer],
        exposed: Some([].into()),
        namespace_labels: Some(Default::default()),
        ..Situation::default()
    }
}

fn steps(situation: &Situation) -> String {
    let steps = plan(&Settings::default(), situation).into_iter().map(|step| match step {
        Step::Release(key, blocks) => format!("Release {} {blocks:?}", key.uid),
        Step::Assign(it) => {
            let wants = it.wants.iter().map(|want| format!(" + {want}"));
            let problem = it.problem.map(|problem| format!(" {}", problem.reason));
            format!("Keep {:?}{}", it.keep, wants.chain(problem).collect::<String>())
        }
        other => format!("{other:?}"),
    });
    steps.collect::<Vec<_>>().join("; ")
}

#[test]
fn a_preferred_pool_that_is_only_new_is_waited_for() {
    let mut situation = situation(&service(&[], &[]), &ledger_with(&[]), &[Family::V4]);
    situation.offers.push(Offer {
        name: "new".into(),
        ready: false,
        ..situation.offers[0].clone()
    });
    assert_eq!(steps(&situation), "Keep [] + an IPv4 address");
    situation.offers.reverse();
    assert_eq!(steps(&situation), "Wait");
}

#[test]
fn no_pool_is_missed_or_chosen_before_the_namespace_is_seen() {
    let mut situation = situation(&service(&[], &[]), &ledger_with(&[]), &[Family::V4]);
    situation.offers[0].namespaces =
        serde_json::from_value(json!({"matchLabels": {"public": "yes"}})).unwrap();
    assert_eq!(steps(&situation), "Keep [] NoMatchingPool");
    situation.namespace_labels = None;
    assert_eq!(steps(&situation), "Wait");
}

#[test]
fn each_service_gets_the_steps_that_it_needs() {
    let dual = ("/spec/ipFamilies", json!(["IPv4", "IPv6"]));
    let prefer = ("/spec/ipFamilyPolicy", json!("PreferDualStack"));
    let deleted = ("/metadata/deletionTimestamp", json!("2026-01-01T00:00:00Z"));
    let named = |text: &str| ("/spec/loadBalancerIP", json!(text));
    let annotated = |key: &str, text: &str| {
        ("/metadata/annotations", json!({format!("cadastre.dev/load-balancer-{key}"): text}))
    };
    let (a, b, six) = ("192.0.2.1", "192.0.2.2", "fd00::1");
    let (own, old) = (&[("new", a)][..], &[("old", a)][..]);
    for (service, claims, expected) in [
        (
            service(&[], &[("/metadata/finalizers", json!([]))]),
            &[][..],
            "Finalizer(true); Keep [] + an IPv4 address",
        ),
        (service(&[], &[]), own, "Keep [] + an IPv4 address"),
        (service(&[a], &[]), own, "Keep [192.0.2.1]"),
        (service(&[a], &[]), &[], "Adopt([192.0.2.1/32]); Keep [192.0.2.1]"),
        (
            service(&[a], &[]),
            old,
            "Adopt([192.0.2.1/32]); Release old [192.0.2.1/32]; Keep [192.0.2.1]",
        ),
        (service(&[a, six], &[]), &[("new", a), ("new", six)], "Keep [192.0.2.1]"),
        (
            service(&[a], &[]),
            &[("new", a), ("new", six)],
            "Release new [fd00::1/128]; Keep [192.0.2.1]",
        ),
        (service(&[a], &[named(b)]), own, "Keep [192.0.2.1] + 192.0.2.2/32"),
        (service(&[], &[named(b)]), own, "Release new [192.0.2.1/32]; Keep [] + 192.0.2.2/32"),
        (service(&[], &[named(b), annotated("ips", " 192.0.2.2 ")]), &[], "Keep [] + 192.0.2.2/32"),
        (service(&[], &[named(a), annotated("ips", b)]), &[], "Keep [] InvalidAddressRequest"),
        (service(&[], &[annotated("ips", "192.0.2.0/24")]), &[], "Keep [] InvalidAddressRequest"),
        (service(&[a], &[named(six)]), own, "Keep [192.0.2.1] InvalidAddressRequest"),
        (service(&[], &[annotated("pool", "other")]), &[], "Keep [] NoMatchingPool"),
        (service(&[a], &[annotated("pool", "other")]), own, "Keep [192.0.2.1]"),
        (service(&[], std::slice::from_ref(&dual)), &[], "Keep [] NoMatchingPool"),
        (service(&[], &[dual, prefer]), &[], "Keep [] + an IPv4 address"),
        (service(&[a], &[deleted]), own, "Finalizer(false)"),
        (
            service(&[], &[("/spec/type", json!("ClusterIP"))]),
            own,
            "Release new [192.0.2.1/32]; Finalizer(false)",
        ),
        (service(&[a], &[("/spec/loadBalancerClass", Value::Null)]), own, "Finalizer(false)"),
        (service(&[], &[("/spec/type", json!(7))]), own, ""),
        (Value::Null, old, "Release old [192.0.2.1/32]"),
    ] {
        assert_eq!(
            steps(&situation(&service, &ledger_with(claims), &[Family::V4])),
            expected,
            "{service}"
        );
    }
}

#[test]
fn nothing_is_let_go_while_its_vip_may_be_in_ovn() {
    let ledger = ledger_with(&[("old", "192.0.2.1")]);
    let deleted = [
        ("/metadata/deletionTimestamp", json!("2026-01-01T00:00:00Z")),
        ("/metadata/uid", json!("old")),
    ];
    for exposed in [None, Some(["192.0.2.1".parse().unwrap()].into())] {
        for (service, expected) in [
            (Value::Null, ""),
            (service(&["192.0.2.1"], &deleted), ""),
            (service(&[], &[]), "Wait"),
        ] {
            let situation = Situation {
                exposed: exposed.clone(),
                ..situation(&service, &ledger, &Family::ALL)
            };
            assert_eq!(steps(&situation), expected, "{service}");
        }
    }
}

#[test]
fn an_observer_adds_no_finalizer_and_a_new_pool_is_waited_for() {
    let service = service(&[], &[("/metadata/finalizers", json!([]))]);
    let mut situation = situation(&service, &ledger_with(&[]), &Family::ALL);
    (situation.mode, situation.offers[0].ready) = (Mode::Observe, false);
    assert_eq!(steps(&situation), "Wait");
}

#[test]
fn only_a_cidr_loses_its_first_and_last_address() {
    for (addresses, whole, expected) in [
        ("10.0.0.0/29", false, "[10.0.0.1-10.0.0.6]"),
        ("10.0.0.0/29", true, "[10.0.0.0/29]"),
        ("10.0.0.0-10.0.0.7", false, "[10.0.0.0/29]"),
        ("10.0.0.0/31", false, "[10.0.0.0/31]"),
        ("FD00::/126", false, "[fd00::1-fd00::2]"),
    ] {
        let spec =
            serde_json::from_value(json!({"addresses": [addresses], "useFirstAndLast": whole}));
        let pool = ledger_pool(PoolKey::default(), &spec.unwrap()).unwrap();
        assert_eq!(format!("{:?}", pool.addresses().ranges()), expected);
    }
}

/// Takes one plan's steps on a real ledger, and says whether they changed anything.
fn take_turn(service: &mut Value, ledger: &mut Ledger) -> bool {
    let (before, situation) = (service.clone(), situation(service, ledger, &Family::ALL));
    for step in plan(&Settings::default(), &situation) {
        match step {
            Step::Adopt(blocks) => {
                adopt(ledger, service["metadata"]["uid"].as_str().unwrap(), blocks)
            }
            Step::Release(key, blocks) => {
                assert!(
                    blocks.iter().all(|it| key.uid != service["metadata"]["uid"].as_str().unwrap()
                        || !carried(service).contains(&it.first()))
                );
                ledger.release(&key, &blocks).unwrap();
            }
            Step::Assign(it) if !it.wants.is_empty() => {
                let key = ClaimKey::new("m", service["metadata"]["uid"].as_str().unwrap(), "p");
                let (space, owner) = ("s".into(), Owner::default());
                let wants = it.wants.clone();
                let claim = ledger.allocate(&Allocation {
                    key,
                    space,
                    owner,
                    pools: it.pools.clone(),
                    wants,
                });
                carry(service, it.addresses(&it.granted(&claim.unwrap()), &Family::ALL));
            }
            Step::Assign(it) => carry(service, it.keep),
            Step::Finalizer(_) | Step::Wait | Step::Disown => {}
        }
    }
    *service != before || !ledger.take_changes().is_empty()
}

fn carry(service: &mut Value, addresses: Vec<IpAddr>) {
    service["status"]["loadBalancer"]["ingress"] =
        addresses.iter().map(|ip| json!({"ip": ip})).collect();
}

fn carried(service: &Value) -> Vec<IpAddr> {
    object::<crate::objects::Service>(service.clone()).body.as_ref().unwrap().ingress()
}

#[test]
fn after_any_edits_the_ledger_holds_just_what_the_service_carries() {
    let (mut random, mut ledger) = (StdRng::seed_from_u64(5), ledger_with(&[]));
    let ranges = ["192.0.2.0/29", "fd00::/125"].map(|cidr| cidr.parse::<Block>().unwrap());
    ledger.put_pool(Pool::drawing(PoolKey::new("s", "m", "pool"), ranges)).unwrap();
    let edits = [
        ("/metadata/uid", json!(["one", "two"])),
        ("/spec/ipFamilies", json!([["IPv4"], ["IPv4", "IPv6"]])),
        ("/spec/loadBalancerIP", json!(["", "192.0.2.0", "192.0.2.1", "192.0.2.5"])),
        ("/status/loadBalancer/ingress", json!([[], [{"ip": "192.0.2.3"}]])),
    ];
    let mut service = service(&[], &[]);
    for _ in 0..500 {
        for (path, values) in edits.sample(&mut random, 2) {
            let value = values.as_array().unwrap().choose(&mut random).unwrap();
            *service.pointer_mut(path).unwrap() = value.clone();
        }
        assert!((0..4).any(|_| !take_turn(&mut service, &mut ledger)), "{service} does not rest");
        let claimed: Vec<IpAddr> = ledger.claims().flat_map(|it| addresses_of(it)).collect();
        assert_eq!(claimed, carried(&service));
        assert_eq!(claimed.len(), service["spec"]["ipFamilies"].as_array().unwrap().len());
    }
}
