//! `kubectl cadastre`, as people and scripts use it.

mod backups;
mod cluster;
mod delegation;
mod own_pools;
mod reserve;
mod shell;
mod watch;

use std::ops::Deref;

use cadastre_tests::{Allocator, Output};
use serde_json::{Value, json};

/// An allocator, and the plugin pointed at it. A command is one string, split at spaces.
struct Cli(Allocator);

impl Deref for Cli {
    type Target = Allocator;

    fn deref(&self) -> &Allocator {
        &self.0
    }
}

impl Cli {
    async fn start() -> Self {
        Self(Allocator::start().await)
    }

    async fn feed(&self, line: &str, input: &str) -> Output {
        self.cli_program().args(line.split(' ')).stdin(input).run().await
    }

    /// What it prints, with one space between columns.
    async fn ok(&self, line: &str) -> String {
        squeezed(&self.feed(line, "").await.success())
    }

    async fn json(&self, line: &str) -> Value {
        self.feed(&format!("{line} -o json"), "").await.json()
    }

    async fn prints(&self, line: &str, text: &str) {
        assert_has(&self.ok(line).await, text);
    }

    async fn refuses(&self, line: &str, cause: &str) {
        let output = self.feed(line, "").await;
        assert_eq!(output.code, Some(2), "{line}: {output:?}");
        assert_has(&output.failure(), cause);
    }

    /// The value at `pointer` in each item of a list.
    async fn each(&self, line: &str, pointer: &str) -> Value {
        let list = self.json(line).await;
        let items = list["items"].as_array().unwrap().iter();
        items.map(|item| item.pointer(pointer).unwrap().clone()).collect()
    }
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
