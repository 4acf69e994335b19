//! The backup's CronJob and its alerts, and history's retention.

use std::fs;

use cadastre_tests::{Allocator, scratch_dir};
use serde_json::json;

use super::*;

const ON: &str = "backup.enabled=true";
const RULES: &str = "monitoring.prometheusRule.enabled=true";
const EXTERNAL: &str = "allocator.enabled=false,allocator.externalURLs={a:1,b:2}";

async fn with(settings: &[&str]) -> Rendered {
    Rendered::of(helm("template", &[&[ON], settings].concat())).await
}

fn pod(rendered: &Rendered) -> &Value {
    &rendered.get("CronJob", "cadastre-backup")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
}

fn args(rendered: &Rendered) -> Vec<&str> {
    texts(&pod(rendered)["containers"][0]["args"])
}

fn volume<'a>(rendered: &'a Rendered, name: &str) -> Option<&'a Value> {
    items(&pod(rendered)["volumes"]).iter().find(|it| it["name"] == name)
}

#[tokio::test]
async fn the_job_is_a_confined_reader_that_has_no_access_to_kubernetes() {
    let (off, on) = (Rendered::of(helm("template", &[])).await, with(&[]).await);
    let added: Vec<_> = on.0.iter().filter(|it| !off.0.contains(it)).collect();
    let kinds: Vec<_> = added.iter().map(|it| text(&it["kind"])).collect();
    assert_eq!(kinds, ["ServiceAccount", "PersistentVolumeClaim", "CronJob"]);
    assert_eq!(added[0]["automountServiceAccountToken"], false);
    assert_eq!(added[1]["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(added[2]["spec"]["concurrencyPolicy"], "Forbid");

    let pod = pod(&on);
    assert_eq!(volume(&on, "tls").unwrap()["secret"]["secretName"], "cadastre-reader-tls");
    assert_eq!(pod["serviceAccountName"], "cadastre-backup");
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    let confined = &on.pod("allocator")["containers"][0]["securityContext"];
    assert_eq!(&pod["containers"][0]["securityContext"], confined);
    assert!(pod["hostNetwork"].is_null() && pod["priorityClassName"].is_null());
    assert!(!pod["tolerations"].to_string().contains("not-ready"));
}

#[tokio::test]
async fn the_job_follows_its_values_and_the_certificates() {
    let own = with(&[
        "backup.storage.existingClaim=nfs,backup.hostNetwork=true,backup.extraArgs={--output=json}",
        "defaults.nodeSelector.role=infra,backup.tolerations[0].key=node.example.com/slow",
        "tls.mode=existing,tls.secretNames.reader=mine,allocator.grpcPort=7000,backup.keep=1000000",
    ])
    .await;
    assert!(own.all(&["PersistentVolumeClaim"]).is_empty());
    assert_eq!(volume(&own, "backups").unwrap()["persistentVolumeClaim"]["claimName"], "nfs");
    assert_eq!(volume(&own, "tls").unwrap()["secret"]["secretName"], "mine");
    assert_eq!(pod(&own)["dnsPolicy"], "ClusterFirstWithHostNet");
    assert_eq!(pod(&own)["nodeSelector"]["role"], "infra");
    assert_eq!(pod(&own)["tolerations"], json!([{"key": "node.example.com/slow"}]));
    assert_eq!(
        args(&own).join(" "),
        "export /backups --keep=1000000 --allocator=cadastre-allocator.cadastre-system.svc:7000 \
         --tls-dir=/etc/cadastre/tls --output=json"
    );

    let issuer = "tls.mode=certManager,tls.certManager.issuerRef.name=fleet";
    let external = with(&[EXTERNAL, issuer]).await;
    assert!(args(&external).contains(&"--allocator=a:1,b:2"));
    let certificate = &external.get("Certificate", "cadastre-reader")["spec"];
    assert_eq!(
        certificate["secretName"],
        volume(&external, "tls").unwrap()["secret"]["secretName"]
    );
    assert!(!external.names("Certificate").contains(&"cadastre-admin"));

    for rendered in [own, external] {
        Program::binary("kubectl-cadastre")
            .args(args(&rendered))
            .arg("--help")
            .run()
            .await
            .success();
    }
}

#[tokio::test]
async fn without_tls_the_jobs_command_keeps_as_many_exports_as_it_is_told() {
    let (allocator, dir) = (Allocator::start().await, scratch_dir());
    let external =
        format!("allocator.enabled=false,allocator.externalURLs={{{}}}", allocator.url());
    let rendered = with(&[&external, "tls.mode=disabled,backup.keep=2"]).await;
    assert!(volume(&rendered, "tls").is_none());
    let folder = dir.path().to_str().unwrap();
    for _ in 0..3 {
        let args = args(&rendered).into_iter().map(|it| if it == "/backups" { folder } else { it });
        Program::binary("kubectl-cadastre").args(args).run().await.success();
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[tokio::test]
async fn historys_retention_reaches_the_allocator() {
    let rendered =
        with(&["allocator.historyRetention=720h30m,allocator.historyMaxEntries=2000000"]).await;
    let args = rendered.args("allocator");
    assert!(args.contains(&"--history-retention=720h30m"), "{args:?}");
    assert!(args.contains(&"--history-max-entries=2000000"), "{args:?}");
    Program::binary("allocator").args(args).arg("--help").run().await.success();
}

/// `helm upgrade --reuse-values` puts the older release's values in place of the chart's values.yaml.
#[tokio::test]
async fn values_from_before_there_were_backups_still_render_and_can_turn_them_on() {
    let dir = scratch_dir();
    let chart = dir.path().join("cadastre");
    let mut copy = std::process::Command::new("cp");
    assert!(
        copy.arg("-R")
            .arg(workspace().join("charts/cadastre"))
            .arg(&chart)
            .status()
            .unwrap()
            .success()
    );
    let file = chart.join("values.yaml");
    let mut values: Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    for (parent, key) in [("", "backup"), ("/monitoring/prometheusRule", "maxExportAge")] {
        values.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap();
    }
    fs::write(file, values.to_string()).unwrap();

    for settings in [&[RULES][..], &[RULES, ON], &[ON, "backup.storage.size=1Gi"]] {
        let reused = Rendered::of(helm_of(&chart, "template", settings)).await;
        let fresh = Rendered::of(helm("template", settings)).await;
        assert!(reused.0 == fresh.0, "{settings:?}");
        // A flag would override a retention that was set in `extraEnv`.
        assert!(!reused.args("allocator").concat().contains("history"));
    }
}

#[tokio::test]
async fn promised_exports_are_missed_even_if_there_never_was_one_or_only_one() {
    for (settings, minutes) in [
        (ON, 180),
        ("backup.enabled=true,backup.schedule=0 3 * * *", 26 * 60),
        (
            "backup.enabled=true,backup.schedule=@weekly,monitoring.prometheusRule.maxExportAge=2h",
            120,
        ),
        ("monitoring.prometheusRule.maxExportAge=90m", 90),
    ] {
        let rendered = Rendered::of(helm("template", &[RULES, settings])).await;
        let groups = items(&rendered.get("PrometheusRule", "cadastre-alerts")["spec"]["groups"]);
        let rules = groups.iter().flat_map(|group| items(&group["rules"]));
        let rules: Vec<_> = rules.filter(|it| text(&it["alert"]).contains("Export")).collect();
        let series = |cluster, values| {
            let name = format!("cadastre_last_export_timestamp_seconds{{cluster='{cluster}'}}");
            json!({"series": name, "values": values})
        };
        let firing = |at: u32, labels: &[&str]| {
            let samples: Vec<_> =
                labels.iter().map(|it| json!({"labels": it, "value": 1})).collect();
            let expr = "count by (alertname, cluster) (ALERTS{alertstate='firing'})";
            json!({"expr": expr, "eval_time": format!("{at}m"), "exp_samples": samples})
        };
        let test = json!({"rule_files": ["rules.json"], "tests": [{
            "interval": "1m",
            "input_series": [
                series("never", "0x1600"),
                series("once", "1x1600"),
                series("always", "1+60x1600"),
            ],
            "promql_expr_test": [
                firing(minutes - 1, &[]),
                firing(minutes + 20, &[
                    "{alertname='CadastreExportMissing', cluster='never'}",
                    "{alertname='CadastreExportTooOld', cluster='once'}",
                ]),
            ],
        }]});
        let dir = scratch_dir();
        let rules = json!({"groups": [{"name": "exports", "rules": rules}]});
        fs::write(dir.path().join("rules.json"), rules.to_string()).unwrap();
        fs::write(dir.path().join("test.json"), test.to_string()).unwrap();
        let promtool = Program::tool("promtool").args(["test", "rules"]);
        promtool.arg(dir.path().join("test.json")).run().await.success();
    }
}
