use std::fs;

use crate::circles;

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    circles::under(folder.path()).unwrap()
}

/// Whether `b.rs` closes a circle with an `a.rs` that imports it.
fn closes_a_circle(root: &str, b: &str) -> bool {
    let (root, b) = (format!("mod a; mod b; {root}"), format!("{b} pub struct B;"));
    let a = "pub struct A(crate::b::B); pub fn make() {} define!(Generated);";
    !circles_in(&[("lib.rs", &root), ("a.rs", a), ("b.rs", &b)]).is_empty()
}

#[test]
fn a_direct_circle_is_named() {
    let found = circles_in(&[
        ("main.rs", "mod a; struct Flags; fn main() { a::run() }"),
        ("a.rs", "use super::Flags; pub fn run() {}"),
    ]);
    let circle = "  a.rs takes Flags from main.rs\n  main.rs takes run from a.rs";
    assert_eq!(found, [format!("a circle of 2 files:\n{circle}")]);
}

#[test]
fn a_longer_circle_is_named_once() {
    let found = circles_in(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b/mod.rs", "mod c; pub struct B(self::c::C);"),
        ("b/c.rs", "pub struct C(super::super::a::A);"),
    ]);
    let circle = [
        "a circle of 3 files:",
        "a.rs takes B from b/mod.rs",
        "b/mod.rs takes C from b/c.rs",
        "b/c.rs takes A from a.rs",
    ];
    assert_eq!(found, [circle.join("\n  ")]);
}

#[test]
fn a_circle_is_followed_through_reexports_globs_and_macros() {
    for (root, b) in [
        ("pub use a::A;", "use crate::A;"),
        ("pub use a::A as Other;", "fn f(_: crate::Other) {}"),
        ("pub use a::*;", "use crate::A;"),
        ("pub use a::*; pub use b::*;", "use super::*; fn f() { make() }"),
        ("pub use a::Generated;", "use crate::Generated;"),
        ("", "use crate::a::{self}; fn f() { a::make() }"),
        ("", "pub use crate::a::A; fn f(_: A) {}"),
        ("", "fn f() { assert!(0..crate::a::make()) }"),
        ("", "mod inline { use crate::a::A; }"),
    ] {
        assert!(closes_a_circle(root, b), "{root} {b}");
    }
}

#[test]
fn reexports_links_and_unit_tests_are_not_imports() {
    for b in [
        "pub use crate::a::A;",
        "/// See [`crate::a::A`].\n",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "use crate::a::*; fn f(make: u8) -> u8 { make }",
        "use crate::a::*; use other::A; fn f(_: A) {}",
    ] {
        assert!(!closes_a_circle("pub use {a::A, b::B};", b), "{b}");
    }
}

#[test]
fn a_file_of_tests_may_take_helpers_from_its_parent() {
    let found = circles_in(&[
        ("main.rs", "mod a; fn helper() { a::sample() }"),
        ("a.rs", "pub fn sample() {} #[tokio::test] async fn works() { super::helper() }"),
    ]);
    assert_eq!(found, [""; 0]);
}
