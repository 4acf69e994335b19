use cadastre_pools::{Phase, PoolKind};

use super::*;

/// What tenant `b` ends with, where tenant `a` and perhaps `b` had something already.
fn outcome(pool: Value, other: &str, own: &str) -> String {
    let mut world = World::new();
    world.pool(pool).tenant("b", "x");
    if !other.is_empty() {
        world.tenancy("a", State::Skipped).written("a", other);
    }
    if !own.is_empty() {
        world.written("b", own);
    }
    world.settle().of("b")
}

/// Writes out the addresses that begin with a dot.
fn full(text: &str) -> String {
    format!(" {text}").replace(" .", " 192.168.1.").replace("-.", "-192.168.1.").trim().into()
}

#[test]
fn kubermatics_worked_examples_come_out_the_same() {
    let holes = ["192.168.1.9", "192.168.1.11", "192.168.1.15-192.168.1.17"];
    let subnets = ["192.168.1.8/29", "192.168.1.16/29"];
    for (pool, other, own, expected) in [
        (range("192.168.1.0/28", 8, &[]), "", "", ".0-.7"),
        (range("192.168.1.0/28", 8, &[]), ".0-.7", "", ".8-.15"),
        (range("192.168.1.0/27", 8, &holes), ".0-.7", "", ".8-.8 .10-.10 .12-.14 .18-.20"),
        (range("192.168.1.0/27", 10, &holes[..1]), "", ".0-.7", ".0-.7 .8-.8 .10-.10"),
        (range("192.168.1.0/27", 4, &[]), "", ".0-.7", ".0-.7"),
        (range("192.168.1.0/27", 2, &[]), "", ".5", ".5 .0-.0"),
        (prefix("192.168.1.0/27", 29, &subnets), ".0/29", "", ".24/29"),
        (prefix("192.168.1.0/26", 29, &[]), "", ".0/30", ".0/29"),
    ] {
        assert_eq!(outcome(pool.clone(), &full(other), &full(own)), full(expected), "{pool}");
    }
}

#[test]
fn where_kubermatic_falls_short_the_tenant_is_served_or_told() {
    let with = |mut pool: Value, field: &str, value: Value| {
        pool[field] = value;
        pool
    };
    let skipping = |pool| with(pool, "skipNetworkAndBroadcast", true.into());
    let more = |pool| with(pool, "additionalCidrs", json!(["10.0.0.0/30"]));
    for (pool, other, own, expected) in [
        (
            range("10.0.0.0/8", 70_000, &["10.0.0.0-10.127.255.255"]),
            "",
            "",
            "10.128.0.0-10.129.17.111",
        ),
        (range("FD00::/8", 1 << 32, &["fd00::/9"]), "", "", "fd80::-fd80::ffff:ffff"),
        (prefix("fd00::/16", 112, &["FD00:0::1/32"]), "", "", "fd00:1::/112"),
        (prefix("192.168.1.77/24", 28, &["192.168.1.3/30"]), "", "", ".16/28"),
        (range("192.168.1.0/28", 9, &[]), ".0-.7", "", "AllocationNotAvailable"),
        (prefix("192.168.1.0/24", 28, &[]), ".8/29", ".0/29", ".0/29 AllocationCannotGrow"),
        (prefix("192.168.1.0/24", 28, &[]), "", ".8/29", ".0/28"),
        (prefix("192.168.1.0/24", 29, &[]), "", ".0/28", ".0/28"),
        (prefix("192.168.1.0/28", 29, &[]), ".64/29", "", ".0/29"),
        (range("192.168.1.0/30", 9, &[]), "", ".0-.7", ".0-.7 AllocationIncompatible"),
        (range("192.168.1.0/24", 9, &[]), "", ".0/29", ".0/29 AllocationIncompatible"),
        (
            range("192.168.1.0/24", 9, &["192.168.1.1"]),
            "",
            ".0-.7",
            ".0-.7 .8-.8 AllocationIncompatible",
        ),
        (range("192.168.1.0/24", 9, &[]), ".7-.9", ".0-.7", ".0-.7 AllocationDuplicate"),
        (range("192.168.1.0/24", 2, &[]), ".0-.1 .9-.3", "", ".2-.3"),
        (range("192.168.1.0/24", 9, &[]), "", ".0-.1 .9-.3", ".0-.1 .9-.3 AllocationUnreadable"),
        (range("192.168.1.0/24", 2, &["nonsense"]), "", ".0-.0", ".0-.0 PoolInvalid"),
        (prefix("192.168.1.0/24", 23, &[]), "", "", "PoolInvalid"),
        (with(range("192.168.1.0/24", 2, &[]), "type", "prefix".into()), "", "", "PoolInvalid"),
        (
            with(range("192.168.1.0/24", 2, &[]), "type", "new".into()),
            "",
            ".0-.1",
            ".0-.1 PoolInvalid",
        ),
        (with(range("192.168.1.0/24", 2, &[]), "tenantSizes", json!({"b": 3})), "", "", ".0-.2"),
        (skipping(more(range("192.168.1.0/24", 3, &[]))), "", "", "10.0.0.1-10.0.0.2 .1-.1"),
        (skipping(range("fd00::/126", 3, &[])), "", "", "fd00::1-fd00::3"),
        (skipping(range("192.168.1.0/31", 2, &[])), "", "", ".0-.1"),
    ] {
        assert_eq!(outcome(pool.clone(), &full(other), &full(own)), full(expected), "{pool}");
    }
}

/// `a` has 10.0.0.0/29, and `b` the next.
fn two_tenants() -> World {
    let mut world = World::new();
    world.pool(prefix("10.0.0.0/24", 29, &[])).tenant("a", "x").tenant("b", "x").settle();
    world
}

#[test]
fn an_allocation_goes_only_with_its_tenant_or_its_datacenter() {
    let spec = json!({"datacenters": {"x": prefix("10.0.0.0/24", 29, &[])}});
    let mut picky = spec.clone();
    picky["tenantSelector"] = json!({"matchLabels": {"tier": "gold"}});
    let deleted = json!({"name": "p", "uid": "p", "deletionTimestamp": "2026-01-01T00:00:00Z"});
    type Change<'a> = &'a dyn Fn(&mut World) -> &mut World;
    fn elsewhere(world: &mut World) -> &mut World {
        world.named_pool("p", json!({"datacenters": {"y": prefix("10.9.0.0/24", 29, &[])}}))
    }
    // What b has after the change, and then after its allocation has been deleted.
    let cases: [(Change, _, _); 11] = [
        (&|it| it.tenancy("a", State::Gone), "10.0.0.8/29", "10.0.0.8/29"),
        (&|it| it.tenancy("b", State::Gone), "", ""),
        (&|it| it.tenancy("b", State::Lapsed), "10.0.0.8/29 AllocationOrphaned", ""),
        (&elsewhere, "", ""),
        (&|it| elsewhere(it.tenant("b", "y")), "10.9.0.0/29", "10.9.0.0/29"),
        (&|it| it.tenant("b", "y"), "10.0.0.8/29 AllocationIncompatible", ""),
        (&|it| it.named_pool("p", picky.clone()), "10.0.0.8/29", ""),
        (&|it| it.pool_object(json!({"metadata": deleted, "spec": spec})), "10.0.0.8/29", ""),
        (
            &|it| it.pool(prefix("10.0.0.0/24", 28, &[])),
            "10.0.0.8/29 AllocationCannotGrow",
            "10.0.0.8/29 AllocationCannotGrow",
        ),
        (
            &|it| it.pool(prefix("10.1.0.0/24", 29, &[])),
            "10.0.0.8/29 AllocationIncompatible",
            "10.1.0.0/29",
        ),
        (&|it| it.written("b", "10.0.0.0/29"), "10.0.0.0/29 AllocationDuplicate", "10.0.0.8/29"),
    ];
    for (n, (change, kept, afterwards)) in cases.into_iter().enumerate() {
        let mut world = two_tenants();
        assert_eq!(change(&mut world).settle().of("b"), kept, "case {n}");
        assert_eq!(world.delete("b").settle().of("b"), afterwards, "case {n}");
        assert_eq!(world.cluster.ledger.claim_count(), world.cluster.objects.len(), "case {n}");
    }
}

#[test]
fn a_skipped_tenant_keeps_its_claim_and_an_unmarked_allocation_is_never_deleted() {
    let mut world = two_tenants();
    world.tenancy("a", State::Skipped).delete("a").written("stranger", "10.0.0.16/29");
    assert_eq!(world.tenant("c", "x").settle().of("c"), "10.0.0.24/29");
    assert_eq!(world.of("a"), "");
    assert_eq!(world.tenant("a", "x").settle().of("a"), "10.0.0.0/29");

    let allocations = world.cluster.objects;
    let mut world = World::with("--tenants=kubermatic", false);
    for (key, allocation) in allocations {
        world.cluster.set(&key, allocation);
    }
    assert_eq!(world.pool(prefix("10.0.0.0/24", 29, &[])).settle().cluster.objects.len(), 4);
    assert_eq!(world.of("stranger"), "10.0.0.16/29 AllocationOrphaned");
}

#[test]
fn a_claim_is_kept_while_a_create_may_still_land() {
    let mut world = World::with("--write-grace=90s", false);
    world
        .pool(prefix("10.0.0.0/24", 29, &[]))
        .tenant("a", "x")
        .written("a", "10.0.0.0/29")
        .settle();
    world.delete("a").tenancy("a", State::Gone).tenant("c", "x");
    assert_eq!(world.settle().of("c"), "10.0.0.8/29");
    world.cluster.now += Duration::from_secs(90);
    assert_eq!(world.settle().tenant("d", "x").settle().of("d"), "10.0.0.0/29");
}

#[test]
fn a_growth_that_was_claimed_is_published_if_it_still_fits_and_else_withdrawn() {
    for (size, excluded, expected) in [
        (4, &[][..], ".0-.1 .2-.3"),
        (3, &[], ".0-.1 .2-.2"),
        (2, &[], ".0-.1"),
        (4, &["192.168.1.2"], ".0-.1 .3-.4"),
    ] {
        let mut world = World::new();
        world.pool(range("192.168.1.0/24", 2, &[])).tenant("a", "x").settle();
        world.cluster.refuses_writes = true;
        world.pool(range("192.168.1.0/24", 4, &[])).settle();
        world.cluster.refuses_writes = false;
        assert_eq!(
            world.pool(range("192.168.1.0/24", size, excluded)).settle().of("a"),
            full(expected)
        );
        assert_eq!(world.steps.starts_with("fence"), expected != ".0-.1 .2-.3", "{}", world.steps);
    }
}

#[test]
fn an_observer_mirrors_and_changes_no_object() {
    let mut world = World::with("", true);
    world.pool(prefix("10.0.0.0/24", 28, &[])).tenant("a", "x").tenant("b", "x");
    world.written("a", "10.0.0.0/29").settle().written("a", "10.0.0.64/28");
    let before = world.cluster.objects.clone();
    world.settle().named_pool("p", json!({"datacenters": {}})).settle();
    assert_eq!(world.cluster.objects, before);
    let blocks: Vec<_> = world.cluster.ledger.claims().flat_map(|claim| claim.blocks()).collect();
    assert_eq!(format!("{blocks:?}"), "[10.0.0.64/28]");
}

#[test]
fn a_stale_owner_is_replaced_and_other_owners_stay() {
    let (mut world, key) = (two_tenants(), Key::new("a", "p"));
    let owner =
        |kind, uid| json!({"apiVersion": "cadastre.dev/v1", "kind": kind, "name": "p", "uid": uid});
    let mut allocation = world.cluster.objects[&key].clone();
    allocation["metadata"]["ownerReferences"] =
        json!([owner("IPAMPool", "old"), owner("Backup", "b")]);
    world.cluster.set(&key, allocation);
    assert_eq!(
        world.settle().cluster.objects[&key]["metadata"]["ownerReferences"],
        json!([owner("Backup", "b"), owner("IPAMPool", "p")])
    );
}

#[test]
fn a_pool_has_the_conditions_that_it_has_earned() {
    for (own, expected) in [
        (range("10.1.0.0/24", 8, &[]), "Serving"),
        (range("10.1.0.0/28", 8, &[]), "Serving NoRoom"),
        (range("10.0.0.0/16", 8, &[]), "Serving SharedAddresses"),
        (range("10.0.0.0/16", 8, &["10.0.0.0/24"]), "Serving"),
        (range("10.1.0.0/24", 8, &["10.1.0.2-10.1.0.1"]), "InvalidSpec"),
    ] {
        let mut world = two_tenants();
        let spec = json!({"datacenters": {"x": own}});
        world.named_pool("q", spec.clone()).settle();
        let usage = world.cluster.ledger.usage(&cadastre_ledger::PoolKey::new("x", "m", "q"));
        let usage: Vec<_> = usage.into_iter().map(|usage| (Some("x".into()), usage)).collect();
        let pool = world.planner.describe(&decode(&json!({"metadata": {}, "spec": spec}))).unwrap();
        let phase = if let Phase::Invalid(_) = pool.phase { "InvalidSpec" } else { "Serving" };
        let warnings = world.planner.warnings("q", &usage);
        assert_eq!(
            warnings.iter().fold(phase.to_owned(), |all, it| all + " " + it.reason),
            expected,
            "{own}"
        );
    }
}
