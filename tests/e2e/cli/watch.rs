//! `watch`.

use cadastre_tests::{Process, eventually_eq};

use super::*;

/// Each JSON event's type, and the name of its pool or owner.
fn events(watch: &Process) -> Vec<String> {
    let log = watch.log();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let describe = |event: Value| {
        let name = event.pointer("/pool/name").or(event.pointer("/claim/owner/name"));
        format!("{} {}", event["type"], name.unwrap_or(&Value::Null)).replace('"', "")
    };
    events.map(describe).collect()
}

#[tokio::test]
async fn a_watch_shows_each_change_and_starts_again_after_a_restart() {
    let cli = Cli::start().await;
    cli.ok("pools create p 10.0.0.0/24").await;
    let [json, table, yaml] = ["watch --initial -o json", "watch", "watch -o yaml --space other"]
        .map(|line| cli.cli_program().args(line.split(' ')).spawn());
    for watch in [&json, &table, &yaml] {
        watch.wait_for_log("Watching").await;
    }
    for line in ["allocate a --pool p", "release a", "reserve lan 10.1.0.0/24 --space other"] {
        cli.ok(line).await;
    }
    let mut expected = vec!["put p", "put a", "removed a", "put lan"];
    eventually_eq("the changes", expected.clone(), async || events(&json)).await;
    table.wait_for_log("lan (admin)").await;
    assert_has(&squeezed(&table.log()), "removed claim default 10.0.0.0/32 a (admin)");
    assert!(!table.log().contains("10.0.0.0/24"));
    yaml.wait_for_log("name: lan").await;
    assert_eq!(yaml.log().matches("---\ntype: put\n").count(), 1);

    cli.restart();
    expected.extend(["reset null", "put p", "put lan"]);
    eventually_eq("a fresh start", expected.clone(), async || events(&json)).await;
    cli.ok("pools delete p").await;
    expected.push("removed p");
    eventually_eq("the next change", expected, async || events(&json)).await;
}
