//! The chart's alerts and dashboard. That their metrics are really exported is `make test-cluster`'s part.

use std::{collections::BTreeSet, fs};

use cadastre_tests::{Program, scratch_dir, workspace};
use serde_json::{Value, json};

const UNIT_TESTS: &str = "tests/e2e/alerts.test.yaml";

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

/// The entries of `inner` in each entry of `outer`.
fn nested(document: &Value, outer: &str, inner: &str) -> Vec<Value> {
    let entries = document[outer].as_array().unwrap();
    entries.iter().filter_map(|it| it[inner].as_array()).flatten().cloned().collect()
}

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap()
}

#[tokio::test]
async fn the_alerts_pass_their_unit_tests() {
    let promtool = Program::tool("promtool").args(["test", "rules"]);
    promtool.arg(workspace().join(UNIT_TESTS)).run().await.success();
}

#[test]
fn each_alert_has_a_runbook_entry_and_is_tested_both_firing_and_quiet() {
    let rules = nested(&yaml("charts/cadastre/files/alerts.yaml"), "groups", "rules");
    let alerts: BTreeSet<_> = rules.iter().map(|rule| rule["alert"].as_str().unwrap()).collect();
    assert!(!alerts.is_empty());

    let cases = nested(&yaml(UNIT_TESTS), "tests", "alert_rule_test");
    for quiet in [true, false] {
        let tested = cases.iter().filter(|case| (case["exp_alerts"] == json!([])) == quiet);
        let tested: BTreeSet<_> = tested.map(|case| case["alertname"].as_str().unwrap()).collect();
        assert_eq!(tested, alerts, "the alerts that {UNIT_TESTS} tests with quiet={quiet}");
    }

    let runbook = read("docs/runbook.md");
    let entries: BTreeSet<_> = runbook.lines().filter_map(|it| it.strip_prefix("### ")).collect();
    assert_eq!(entries, alerts, "the entries of docs/runbook.md");
    for rule in &rules {
        let anchor = rule["alert"].as_str().unwrap().to_lowercase();
        assert_eq!(rule["annotations"]["runbook"], format!("docs/runbook.md#{anchor}"));
    }
}

#[tokio::test]
async fn the_dashboards_queries_are_valid() {
    let dashboard = read("charts/cadastre/files/dashboard.json").replace("$__rate_interval", "1m");
    let targets = nested(&serde_json::from_str(&dashboard).unwrap(), "panels", "targets");
    assert!(!targets.is_empty());
    let rules: Vec<_> = (targets.iter().enumerate())
        .map(|(at, target)| json!({"record": format!("query_{at}"), "expr": target["expr"]}))
        .collect();
    let dir = scratch_dir();
    let file = dir.path().join("rules.json");
    fs::write(&file, json!({"groups": [{"name": "panels", "rules": rules}]}).to_string()).unwrap();
    Program::tool("promtool").args(["check", "rules"]).arg(file).run().await.success();
}
