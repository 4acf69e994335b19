use serde_json::{Value, json};

use super::*;
use crate::survey::samples::*;

fn drawn(objects: &[Value]) -> Atlas {
    sketch::atlas(&[&snapshot(objects)], &SurveyFlags::default())
}

#[test]
fn the_tree_shows_each_pool_with_its_conflicts_first() {
    let atlas = drawn(&[
        kubeadm("networking: {podSubnet: '10.244.0.0/21,fd00::/48'}"),
        service_cidr("kubernetes", "10.244.4.0/24"),
        service("d/web", "10.244.4.1"),
        node("a", &["10.244.0.0/24", "fd00::/64"]),
        node("b", &["10.244.1.0/24"]),
        node("c\n\x1b[2J", &["10.244.1.0/24"]),
        node("far", &["10.9.0.0/24"]),
    ]);
    let expected = r"files
├─ 10.244.0.0/21  cluster-cidr (files/nodes)
│  │ !!!!████▓▓▓▓···················· 25% of 2048 addresses used, 4 claims
│  ├─ 10.244.1.0/24  Node b  ! conflict
│  ├─ 10.244.1.0/24  Node c\n\u{1b}[2J  ! conflict
│  └─ and 2 more
├─ 10.244.4.0/24  kubernetes (files/services, reserved)
│  │ █······························· <1% of 256 addresses used, 1 claim
│  └─ 10.244.4.1  Service d/web
├─ fd00::/48  cluster-cidr (files/nodes)
│  │ █······························· <1% of 1.21e24 addresses used, 1 claim
│  └─ fd00::/64  Node a
└─ outside any pool: 1 claim
   └─ 10.9.0.0/24  Node far

! conflict  █ used  ▓ reserved  ▒ resting  · free";
    assert_eq!(tree::Tree { atlas: &atlas, claims: 2 }.to_string(), expected);
}

#[test]
fn runs_cover_a_pool_once() {
    let pool = with(node_pool("p", "10.0.0.0/22"), "spec exclusions", json!(["10.0.0.0/24"]));
    let atlas = serde_json::to_value(drawn(&[pool, node("a", &["10.0.2.0/24"])])).unwrap();
    let runs = json!([
        ["10.0.0.0/24", "excluded"],
        ["10.0.1.0/24", "free"],
        ["10.0.2.0/24", "used"],
        ["10.0.3.0/24", "free"],
    ]);
    let pool = &atlas["spaces"][0]["pools"][0];
    assert_eq!((&pool["runs"], &pool["usage"]["size"]), (&runs, &json!("768")));
    assert_eq!(atlas["notRead"], json!(["services: the files hold none"]));
}

#[test]
fn a_range_that_is_not_known_is_guessed_and_says_so() {
    let atlas = drawn(&[node("a", &["10.244.0.0/24"]), node("b", &["10.244.5.0/24"])]);
    let pool = &atlas.spaces[0].pools[0];
    assert_eq!(pool.ranges[0].to_string(), "10.244.0.0/21");
    assert!(pool.name.contains("guessed"), "{}", pool.name);
}
