//! ip-history against a real API server, SQLite and PostgreSQL, and the plugin's commands that ask it.

mod asking;
mod churn;
mod faults;
mod objects;
mod sharing;
mod store;

use anyhow::ensure;
use cadastre_history::{Answer, Feed, State, Window};
use cadastre_ledger::Time;
use cadastre_tests::{Cluster, IpHistory, Output, Postgres, Program, eventually};
use jiff::Timestamp;

/// With it, a replica that was killed need not wait for its own Lease.
const ALONE: &str = "--leader-elect=false";

/// `held cart-1`, `uncertain cart-1 cart-2` or `free`.
fn gist(answer: &Answer) -> String {
    let names = answer.holders.iter().map(|it| format!(" {}", it.holder.name));
    answer.state.as_str().to_owned() + &String::from_iter(names)
}

async fn ask(history: &IpHistory, address: &str, at: Time) -> Answer {
    history.client().whois(address.parse().unwrap(), Some(at), "").await.unwrap()
}

/// Waits for a moment of which the answer is `expected`, and gives it.
async fn moment_of(history: &IpHistory, address: &str, expected: &str) -> Time {
    let (client, block) = (history.client(), address.parse().unwrap());
    eventually(&format!("{address} to be {expected}"), async || {
        let now = Time::now();
        let answer = gist(&client.whois(block, Some(now), "").await?);
        ensure!(answer == expected, "it is {answer}");
        Ok(now)
    })
    .await
}

/// Waits until all that has happened by `time` is stored.
async fn recorded_past(history: &IpHistory, time: Time) {
    eventually("the record to catch up", async || {
        let coverage = history.client().coverage(Window::ALWAYS, "").await?;
        Ok(ensure!(
            Feed::KUBERNETES.iter().all(|it| coverage.heartbeat("kubernetes", *it) > Some(time))
        ))
    })
    .await;
}

fn rfc3339(time: Time) -> String {
    Timestamp::from_millisecond(time.0).map(|it| format!("{it:.3}")).unwrap()
}

async fn run(program: Program, line: &str) -> Output {
    program.args(line.split(' ')).run().await
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let squeezed = Vec::from_iter(text.split(' ').filter(|it| !it.is_empty())).join(" ");
    parts.iter().for_each(|part| assert!(squeezed.contains(part), "expected {part:?} in:\n{text}"));
}
