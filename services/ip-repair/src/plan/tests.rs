use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{findings::findings, *};
use crate::objects::ClusterIp;

const IP: &str = "10.96.0.9";

fn address() -> IpAddr {
    IP.parse().unwrap()
}

/// Its name is also its UID.
fn service(name: &str, created: i64, ips: &[&str]) -> Arc<Object<Service>> {
    let meta = Meta {
        namespace: "shop".into(),
        name: name.into(),
        uid: name.into(),
        creation_timestamp: Timestamp::from_second(created).unwrap(),
        ..Meta::default()
    };
    let cluster_ips = ips.iter().map(|text| ClusterIp::new(text)).collect();
    let body = Ok(Service { cluster_ips, spec_written: None });
    Arc::new(Object { meta, body })
}

fn unreadable(name: &str) -> Arc<Object<Service>> {
    Arc::new(Object { meta: service(name, 0, &[]).meta.clone(), body: Err("broken".into()) })
}

/// The parent `pod` is not a Service.
fn record(parent: &str, labels: Labels) -> Object<IpAddress> {
    let parent = match parent {
        "pod" => Parent::Other("pods shop/pod".into()),
        name => Parent::Service(Key::new("shop", name)),
    };
    let meta = Meta { name: IP.into(), uid: "record".into(), ..Meta::default() };
    Object { meta, body: Ok(IpAddress { parent, labels }) }
}

fn managed(parent: &str) -> Option<Object<IpAddress>> {
    Some(record(parent, Labels::of(address())))
}

fn foreign(parent: &str) -> Option<Object<IpAddress>> {
    Some(record(parent, Labels { managed_by: Some("other".into()), ..Labels::of(address()) }))
}

fn terminating(mut record: Option<Object<IpAddress>>) -> Option<Object<IpAddress>> {
    record.as_mut().unwrap().meta.deletion_timestamp = Some(Timestamp::UNIX_EPOCH);
    record
}

fn situation(record: Option<Object<IpAddress>>, services: &[&Arc<Object<Service>>]) -> Situation {
    let services = services.iter().copied().cloned().collect();
    Situation { address: address(), in_range: true, record: record.map(Arc::new), services }
}

fn outline(plan: &Plan) -> String {
    let steps = plan.steps.iter().map(|step| match step.action {
        Action::Create => format!("create for {}", step.subject.name),
        action => format!("{action:?} {}", step.reason),
    });
    let caution = plan.caution.iter().map(|caution| format!("{caution:?}"));
    steps.chain(caution).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_fault_has_its_repair() {
    let (old, young) = (&service("old", 1, &[IP]), &service("young", 2, &["fd00::9", IP]));
    let (apart, odd) = (&service("apart", 0, &["10.96.0.1"]), &service("odd", 3, &["10.96.0.09"]));
    let broken = &unreadable("broken");
    let wrong_family = Labels { family: Some("IPv6".into()), ..Labels::of(address()) };
    for (record, services, expected) in [
        (None, &[][..], ""),
        (managed("old"), &[old], ""),
        (managed("young"), &[old, young], ""),
        (managed("odd"), &[odd], ""),
        (None, &[apart], ""),
        (None, &[young, old], "create for old"),
        (None, &[odd], "create for odd, Misspelled"),
        (managed("pod"), &[old], "Delete IPAddressNotAllocated, create for old"),
        (foreign("pod"), &[old], "Delete IPAddressNotAllocated, create for old"),
        (managed("gone"), &[old], "Delete IPAddressNotAllocated, create for old"),
        (managed("apart"), &[apart, old], "Delete IPAddressWrongReference, create for old"),
        (terminating(foreign("pod")), &[old], "create for old, Finalizer"),
        (foreign("old"), &[old], "Relabel IPAddressWrongLabels"),
        (Some(record("old", Labels::default())), &[old], "Relabel IPAddressWrongLabels"),
        (Some(record("young", wrong_family)), &[old, young], "Relabel IPAddressWrongLabels"),
        (managed("pod"), &[], "Delete IPAddressNotAllocated"),
        (managed("gone"), &[], "Delete IPAddressNotAllocated, Orphan(\"record\")"),
        (managed("apart"), &[apart], "Delete IPAddressWrongReference, Orphan(\"record\")"),
        (terminating(managed("gone")), &[], ""),
        (foreign("pod"), &[], ""),
        (foreign("gone"), &[], ""),
        (Some(record("gone", Labels::default())), &[], ""),
        (managed("broken"), &[broken], ""),
        (managed("broken"), &[broken, old], ""),
    ] {
        let situation = situation(record, services);
        assert_eq!(outline(&plan(&situation)), expected, "{:?}", situation.record);
    }
}

#[test]
fn nothing_is_written_for_a_cluster_ip_out_of_range() {
    for record in [None, managed("gone"), foreign("web")] {
        let inside = situation(record, &[&service("web", 0, &[IP])]);
        assert_eq!(plan(&Situation { in_range: false, ..inside }), Plan::default());
    }
}

#[test]
fn one_plan_settles_any_situation_and_harms_no_one() {
    let mut random = StdRng::seed_from_u64(4);
    for _ in 0..5000 {
        let mut services = Vec::new();
        for name in ["a", "b", "c"] {
            let ips: [&[&str]; 4] = [&[IP], &["::ffff:10.96.0.9"], &["10.96.0.1"], &[]];
            let made = service(name, random.random_range(0..2), ips.choose(&mut random).unwrap());
            services.extend(random.random_bool(0.6).then_some(made));
        }
        let parent = ["a", "b", "c", "pod"].choose(&mut random).unwrap();
        let records = [None, managed(parent), foreign(parent)];
        let record = records.choose(&mut random).unwrap().clone().map(Arc::new);
        let before = Situation { address: address(), in_range: true, record, services };
        let held = !before.holders().is_empty();
        let incumbent = before.holders().into_iter().any(|holder| before.names(holder));

        let mut record = before.record.as_deref().cloned();
        for step in plan(&before).steps {
            let body = record.take().map(|record| record.body.unwrap());
            record = match (step.action, body) {
                (Action::Create, None) => managed(&step.subject.name),
                (Action::Relabel, Some(_)) => managed(parent),
                (Action::Delete, Some(body)) => {
                    assert!(!incumbent && (held || body.labels.name_the_api_server()));
                    None
                }
                impossible => panic!("{impossible:?}"),
            };
        }
        let after = Situation { record: record.map(Arc::new), ..before };
        assert_eq!(plan(&after), Plan::default());
        assert_eq!(after.keeper().is_some_and(|keeper| after.names(keeper)), held);
    }
}

#[test]
fn holders_of_a_duplicate_learn_of_each_other() {
    let [old, young, twin] =
        [("old", 1), ("young", 2), ("twin", 2)].map(|(name, at)| service(name, at, &[IP]));
    let (keeps, loses) = ("this Service keeps", "that Service keeps");
    for (told, parent, all, expected, advice) in [
        (&old, "old", &[&old, &young][..], "shop/young, which is younger;", keeps),
        (&young, "old", &[&old, &young], "shop/old, which is older;", loses),
        (&old, "young", &[&old, &young], "shop/young, which is younger;", loses),
        (&young, "gone", &[&old, &young], "shop/old, which is older;", loses),
        (&young, "young", &[&twin, &young], "shop/twin, which was created in the same", keeps),
        (&twin, "old", &[&old, &twin, &young], "shop/old, which is older, and to 1 more;", loses),
    ] {
        let found = findings(told, |_| situation(managed(parent), all));
        let [finding] = &found[..] else { panic!("{found:?}") };
        assert_eq!(finding.reason, reason::DUPLICATE);
        assert!(finding.note.contains(expected) && finding.note.contains(advice), "{finding:?}");
    }
}

#[test]
fn a_service_is_told_what_only_its_owner_can_fix() {
    for (service, in_range, expected) in [
        (service("a", 0, &[IP]), true, &[][..]),
        (service("a", 0, &[]), false, &[]),
        (service("a", 0, &["nonsense", IP]), false, &[reason::NOT_VALID, reason::OUT_OF_RANGE]),
        (service("a", 0, &["010.96.0.9"]), true, &[reason::NOT_CANONICAL]),
        (unreadable("a"), true, &[reason::UNREADABLE]),
    ] {
        let found = findings(&service, |_| Situation { in_range, ..situation(None, &[&service]) });
        assert_eq!(Vec::from_iter(found.iter().map(|finding| finding.reason)), expected);
    }
}
