//! When ip-repair must not act, or not yet. The built-in loop is off, so nothing else does either.

use std::time::Instant;

use cadastre_tests::stays;
use kube::api::PostParams;

use super::*;

const REFUSE_ONE_ADDRESS: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [ipaddresses]}
  validations: [{expression: "object.metadata.name != '10.96.1.1'", message: refused by the test}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
"#;

#[tokio::test]
async fn it_observes_then_repairs_at_a_measured_pace() {
    let builder = Cluster::builder().without_builtin_ip_repair();
    let (cluster, allocator) = tokio::join!(builder.start(), Allocator::start());
    let flags = ["--leader-elect=false", "--mode=observe", "--orphan-grace-period=1s"];
    let repair = cluster.controller("ip-repair", &allocator.url(), &flags);
    let lab = Lab { repair, allocator, cluster };
    observe_mode_reports_and_writes_nothing(&lab).await;
    one_failing_object_does_not_fail_the_first_pass(&lab).await;
    an_orphan_gets_its_grace_and_a_second_look(&lab).await;
    a_fight_slows_down(&lab).await;
    deletions_are_capped(&lab).await;
}

async fn observe_mode_reports_and_writes_nothing(lab: &Lab) {
    lab.create_service("refused", &["10.96.1.1"]).await;
    lab.create_service("web", &["10.96.1.2"]).await;
    lab.cluster.create(&record("10.96.1.3", "services/gone", API_SERVER)).await;
    eventually("ip-repair to wait for a range", async || {
        let answer = format!("{:?}", lab.repair.get("/readyz").await);
        ensure!(answer.contains("a ServiceCIDR"), "{answer}");
        Ok(())
    })
    .await;

    lab.cluster.create_service_cidr("main", &["10.96.0.0/16"]).await;
    lab.repair.ready().await;
    // The third is the Service `kubernetes`.
    lab.wait_for_findings(MISSING, 3).await;
    lab.wait_for_findings(ORPHAN, 1).await;
    lab.repair.wait_for_log("ClusterIP 10.96.1.2 has no IPAddress; not repaired").await;
    lab.wait_for_claims(&["kubernetes 10.96.0.1", "refused 10.96.1.1", "web 10.96.1.2"]).await;
    assert_eq!(lab.cluster.writes(), []);
}

async fn one_failing_object_does_not_fail_the_first_pass(lab: &Lab) {
    lab.cluster.apply(REFUSE_ONE_ADDRESS).await;
    let probe = record("10.96.1.1", "pods/probe", "other");
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    eventually_eq("the policy to bite", true, async || {
        lab.cluster.api().create(&dry_run, &probe).await.is_err()
    })
    .await;

    lab.repair.restart_with(&["--mode=enforce", "--orphan-grace-period=8s"]);
    lab.repair.ready().await;
    assert!(lab.cluster.ip_address("10.96.1.2").await.is_some(), "ready means a full pass");
    lab.wait_for_warning("refused", MISSING, "refused by the test").await;
    lab.wait_for_findings(MISSING, 1).await;

    lab.cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "refuse"]).await.success();
    lab.cluster.wait_for_repair("10.96.1.1", "refused").await;
    lab.wait_for_findings(MISSING, 0).await;
}

async fn an_orphan_gets_its_grace_and_a_second_look(lab: &Lab) {
    let began = Instant::now();
    lab.cluster.create(&record("10.96.2.1", "services/late", API_SERVER)).await;
    lab.cluster.create(&record("10.96.2.2", "services/never", API_SERVER)).await;
    lab.create_service("late", &["10.96.2.1"]).await;
    lab.wait_until_deleted("10.96.2.2").await;
    assert!(began.elapsed() >= Duration::from_secs(8));
    assert_eq!(lab.verbs_on("10.96.2.1"), [""; 0]);
}

async fn a_fight_slows_down(lab: &Lab) {
    lab.create_service("contested", &["10.96.3.1"]).await;
    // Ten rounds, unless the machine is too slow to fit them into a minute.
    eventually("ip-repair to stop fighting", async || {
        if lab.cluster.ip_address("10.96.3.1").await.is_some() {
            lab.cluster.delete_ip_address("10.96.3.1").await;
        }
        ensure!(lab.repair.metric(DELAYED, &[("cause", "repeated")]).await > 0.0);
        Ok(())
    })
    .await;
    assert!(lab.verbs_on("10.96.3.1").len() >= 10);
    lab.wait_for_warning("contested", MISSING, "keeps undoing it").await;
}

async fn deletions_are_capped(lab: &Lab) {
    let addresses = Vec::from_iter((1..=5).map(|host| format!("10.96.4.{host}")));
    lab.repair.kill();
    lab.cluster.create_all(addresses.iter().map(|it| record(it, "pods/web", API_SERVER))).await;
    lab.repair.restart_with(&["--max-deletions-per-minute=2"]);
    lab.wait_for_findings(ORPHAN, 3).await;
    lab.repair.wait_for_metric("cadastre_ip_repairs_total", &[("reason", ORPHAN)], 2.0).await;

    lab.cluster.delete_ip_address("10.96.1.2").await;
    lab.cluster.wait_for_repair("10.96.1.2", "web").await;
    stays(A_WHILE, "no more deletions", async || {
        ensure!(addresses.iter().flat_map(|address| lab.verbs_on(address)).count() == 2);
        Ok(())
    })
    .await;
}
