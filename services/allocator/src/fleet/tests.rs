//! Scope and limits, on a ledger in which the hub has given `shop` and `bank` a slice each.

use std::sync::Arc;

use cadastre_api::{Refusal, v1::Reason};
use cadastre_certificates::Membership;
use cadastre_ledger::{
    Adoption, Allocation, Areas, Block, Cause, Change, Claim, ClaimKey, Cluster, Controller, Count,
    Ledger, Name, Owner, Pool, PoolKey, Question, Range, Record, Time, Want,
};

use super::{limit::Sizes, *};

const LIMIT: u128 = 512;
const SHOP: &str = "shop/node-ipam";
const BANK: &str = "bank/node-ipam";

fn block(text: &str) -> Block {
    text.parse().unwrap()
}

fn fact(manager: &str, name: &str, space: &str, text: &str) -> Adoption {
    let (key, owner) = (ClaimKey::new(manager, name, "p"), Owner::new("Thing", "", name));
    Adoption { key, space: space.into(), owner, blocks: vec![block(text)] }
}

fn shop() -> Arc<Scope> {
    let membership = Membership::new("shop", &["dc"], Time(1000)).unwrap();
    Scope { membership, expires: Time(9000) }.into()
}

fn limit() -> Sizes {
    Sizes([Count::from(LIMIT); 2])
}

fn guard() -> Guard {
    Guard::new(Some(shop()), limit())
}

fn fleet() -> Ledger {
    let mut ledger = Ledger::new(Default::default(), Time(1000));
    ledger.found("id");
    ledger.note_member(&shop().member()).unwrap();
    let key = |manager, name| PoolKey::new("dc", manager, name);
    ledger.put_pool(Pool::drawing(key("hub/pool-ipam", "pods"), [block("10.0.0.0/8")])).unwrap();
    ledger.put_pool(Pool::reserved(key("admin", "lan"), [block("192.0.2.0/24")])).unwrap();
    for (manager, slice, node) in
        [(SHOP, "10.1.0.0/16", "10.1.0.0/24"), (BANK, "10.2.0.0/16", "10.2.0.0/24")]
    {
        let name = &manager[..4];
        ledger.adopt_for(&fact("hub/pool-ipam", name, "dc", slice), Some(manager)).unwrap();
        ledger.put_pool(Pool::delegated(key(manager, "own"))).unwrap();
        ledger.adopt(&fact(manager, &format!("{name}-node"), "dc", node)).unwrap();
    }
    ledger.take_changes();
    ledger
}

fn reason<T>(outcome: Result<T, Refusal>) -> Option<Reason> {
    outcome.err().map(|refusal| refusal.reason)
}

#[test]
fn a_certificate_writes_only_as_its_own_managers() {
    let all = shop();
    let one = Scope { membership: all.membership.for_service("node-ipam").unwrap(), ..*all };
    for (manager, expected) in [
        (SHOP, [true, true]),
        ("shop/lb-sync", [true, false]),
        ("shop/x/node-ipam", [false, false]),
        ("shop2/node-ipam", [false, false]),
        ("shop", [false, false]),
        ("admin", [false, false]),
    ] {
        assert_eq!([all.writes_as(manager), one.writes_as(manager)], expected, "{manager}");
    }
}

#[test]
fn what_is_outside_the_delegation_is_recorded_up_to_the_limit() {
    let (mut ledger, mut batch) = (fleet(), guard());
    let past = Some(Reason::OutsideLimit);
    for (space, text, expected) in [
        ("dc", "10.0.0.0/8", past),
        ("dc", "10.1.128.0/17", None),
        ("dc", "172.16.0.0/24", None),
        ("dc", "172.16.0.0/25", None),
        ("dc", "172.17.0.0/23", past),
        ("dc", "172.17.0.0/24", None),
        ("dc", "172.18.0.1", past),
        ("dc", "fd00::/119", None),
        ("dc", "::/0", past),
        ("cluster.shop", "0.0.0.0/0", None),
        ("cluster.bank", "10.96.0.1", Some(Reason::Forbidden)),
        ("*", "10.1.0.1", Some(Reason::Forbidden)),
    ] {
        // A batch that has kept count agrees with one that counts afresh.
        for guard in [&mut batch, &mut guard()] {
            let adopted = guard.adopt(&mut ledger, &fact(SHOP, text, space, text), None);
            assert_eq!(reason(adopted), expected, "{text} in {space}");
        }
    }
    let found = outside(&ledger, &shop().member());
    assert_eq!(
        format!("{:?}", found[&(SHOP.into(), "dc".into())].ranges()),
        "[172.16.0.0/24, 172.17.0.0/24, fd00::/119]"
    );
    let inside = fact(SHOP, "gift", "dc", "10.1.1.0/24");
    assert_eq!(reason(batch.adopt(&mut ledger, &inside, Some(BANK))), Some(Reason::Forbidden));
    batch.adopt(&mut ledger, &inside, Some("shop/lb-sync")).unwrap();
}

#[test]
fn pools_count_whole_and_an_edit_counts_only_as_what_it_becomes() {
    let (mut ledger, mut batch) = (fleet(), guard());
    let key = |name| PoolKey::new("dc", SHOP, name);
    for (pool, fits) in [
        (Pool::reserved(key("a"), [block("172.16.0.0/12")]), false),
        (Pool::drawing(key("a"), [block("172.16.0.0/23")]), true),
        (Pool::reserved(key("b"), [block("172.17.0.0/32")]), false),
        (Pool::drawing(key("a"), [block("172.18.0.0/23")]), true),
        (Pool::reserved(key("b"), [block("10.1.128.0/17")]), true),
        (Pool { ranges: vec![block("0.0.0.0/0").into()], ..Pool::delegated(key("c")) }, true),
    ] {
        let expected = (!fits).then_some(Reason::OutsideLimit);
        assert_eq!(reason(batch.put_pool(&mut ledger, pool.clone())), expected, "{pool:?}");
    }
    let Adoption { key, space, owner, .. } = fact(SHOP, "new", "dc", "::1");
    let wants = vec![Want::Named(block("172.18.0.1"))];
    let mut wish = Allocation { key, space, owner, pools: vec!["a".into()], wants };
    let mut lowered = Guard::new(Some(shop()), Sizes::default());
    assert_eq!(reason(lowered.allocate(&mut ledger, &wish, None)), Some(Reason::OutsideLimit));
    batch.allocate(&mut ledger, &wish, None).unwrap();
    (wish.key.uid, wish.pools) = ("other".into(), vec!["own".into()]);
    wish.wants = vec![Want::Named(block("10.1.9.0/24"))];
    lowered.allocate(&mut ledger, &wish, None).unwrap();
}

#[test]
fn a_refusal_names_nothing_of_another_cluster() {
    let mut ledger = fleet();
    let Adoption { key, space, owner, .. } = fact(SHOP, "shop-node", "dc", "::1");
    let wish = |want| Allocation {
        key: key.clone(),
        space: space.clone(),
        owner: owner.clone(),
        pools: vec!["own".into()],
        wants: vec![want],
    };
    ledger.adopt(&fact(BANK, "bank-stray", "dc", "10.1.1.0/24")).unwrap();
    let wider = Want::Prefix(cadastre_ledger::Family::V4, 23);
    let overlap = Pool::drawing(PoolKey::new("dc", SHOP, "a"), [block("10.9.0.0/24")]);
    ledger.pin(Cluster { name: "bank".into(), uid: "1".into() }).unwrap();
    let pin = ledger.pin(Cluster { name: "shop".into(), uid: "1".into() });
    for (refusal, expected) in [
        (
            guard().allocate(&mut ledger, &wish(Want::Named(block("10.2.0.7"))), None).err(),
            Reason::AddressHeld,
        ),
        (guard().allocate(&mut ledger, &wish(wider), None).err(), Reason::CannotGrow),
        (guard().put_pool(&mut ledger, overlap).err(), Reason::PoolOverlap),
        (pin.err().map(|error| refusal_for(Some(&shop()), error)), Reason::WrongCluster),
    ] {
        let text = format!("{refusal:?}");
        assert_eq!(refusal.unwrap().reason, expected);
        assert!(!text.contains("bank") && !text.contains("pool-ipam"), "{text}");
    }
}

#[test]
fn a_lookup_hides_what_is_anothers_and_never_calls_it_free() {
    let mut ledger = fleet();
    ledger.adopt(&fact("bank/ip-repair", "bank-db", "cluster.bank", "172.20.0.1")).unwrap();
    ledger.adopt(&fact(BANK, "bank-stray", "dc", "10.1.5.0/24")).unwrap();
    ledger.enrol(Controller { manager: BANK.into(), ..Default::default() }).unwrap();
    for (text, claims, is_hidden) in [
        ("10.1.0.7", 2, false),
        ("10.1.9.7", 1, false),
        ("10.1.5.7", 1, true),
        ("10.2.0.7", 0, true),
        ("10.3.0.7", 0, true),
        ("10.0.0.0/8", 2, true),
        ("172.20.0.1", 0, true),
        ("192.0.2.1", 0, false),
    ] {
        let question = Question { block: block(text), space: "", at: None, limit: 100 };
        let answer = narrow(&shop(), ledger.answer(question, &[]), block(text));
        let seen: usize = answer.paths.iter().map(|path| path.claims.len()).sum();
        let hides = answer.unknowns.iter().any(|it| it.cause == Cause::OutOfScope);
        assert_eq!((seen, hides), (claims, is_hidden), "{text}");
        assert!(!format!("{answer:?}").contains("bank"), "{answer:?}");
    }
}

#[test]
fn a_list_and_a_watch_have_only_its_own_and_their_parents() {
    let (mut ledger, scope) = (fleet(), shop());
    ledger.adopt_for(&fact("zone/x", "more", "dc", "11.0.0.0/24"), Some(SHOP)).unwrap();
    let all = Vec::from_iter(scope.claims_after(&ledger, &ClaimKey::default()).cloned());
    assert_eq!(Vec::from_iter(all.iter().map(|it| &*it.key.uid)), ["shop", "shop-node", "more"]);
    for (at, claim) in all.iter().enumerate() {
        assert!(scope.claims_after(&ledger, &claim.key).eq(&all[at + 1..]));
    }

    ledger.take_changes();
    ledger.adopt(&fact(BANK, "another", "dc", "10.2.1.0/24")).unwrap();
    ledger.adopt_for(&fact("zone/x", "more", "dc", "11.0.0.0/24"), Some(BANK)).unwrap();
    let gone = Change::Remove(Record::Claim(Arc::<Claim>::clone(&all[2])));
    assert_eq!(scope.seen_of(&ledger.take_changes()), Ok(vec![gone]));
    ledger.retire("shop").unwrap();
    assert_eq!(reason(scope.seen_of(&ledger.take_changes())), Some(Reason::Forbidden));
}

#[test]
fn what_is_unrecorded_reaches_no_further_than_what_could_be_recorded() {
    let pairs = [("dc", "10.0.0.0/8"), ("dc", "172.16.0.0/24"), ("x", "10.0.0.1"), ("", "::/0")];
    let areas = |pairs: &[(&str, &str)]| -> Areas {
        pairs.iter().map(|(space, it)| (Name::from(*space), Range::from(block(it)))).collect()
    };
    let kept = [("dc", "10.1.0.0/16"), ("dc", "172.16.0.0/24"), ("cluster.shop", "::/0")];
    assert_eq!(confine(&shop(), limit(), &fleet(), &areas(&pairs)), areas(&kept));
}

#[test]
fn a_retirement_frees_all_at_once_and_outlasts_a_restore_and_a_new_addition() {
    let (mut ledger, old) = (fleet(), shop());
    ledger.retire("shop").unwrap();
    let path = &ledger.lookup(block("10.1.0.7"), None, 10)[0];
    assert_eq!((path.claims.len(), path.resting.len(), path.pools.len()), (1, 0, 1));

    let membership = Membership { added: ledger.next_added("shop"), ..old.membership.clone() };
    let new = Scope { membership, expires: Time(9000) };
    ledger.note_member(&new.member()).unwrap();
    let mut restored = fleet();
    restored.succeed(&ledger);
    for ledger in [&ledger, &restored] {
        assert_eq!([old.check(ledger).is_ok(), new.check(ledger).is_ok()], [false, true]);
    }

    ledger.pin(Cluster { name: "shop".into(), uid: "1".into() }).unwrap();
    ledger.rebind(Cluster { name: "store".into(), uid: "1".into() }).unwrap();
    assert!(new.check(&ledger).is_err());
    assert_eq!(ledger.member("store").unwrap().spaces, ["dc"]);
}
