//! Every case of the built-in loop, with that loop off. The API server then makes no IPAddresses.

use base64::{Engine, prelude::BASE64_STANDARD};
use cadastre_tests::{http_client, repair_reason, stays};
use k8s_openapi::api::networking::v1::ServiceCIDR;
use kube::ResourceExt;

use super::*;

#[tokio::test]
async fn every_fault_is_repaired_or_reported() {
    let flags = ["--orphan-grace-period=1s", "--sweep-period=1s"];
    let lab = Lab::start(cluster_without_builtin_loop().await, &flags).await;
    tokio::join!(
        missing(&lab),
        wrong_parents(&lab),
        wrong_labels(&lab),
        orphans(&lab),
        changes_of_type(&lab),
        terminating(&lab),
        out_of_range(&lab),
        invalid(&lab),
        duplicate(&lab),
    );
    lab.cluster.assert_at_rest().await;
    lab.assert_no_service_was_written();
    assert_eq!(lab.repair.metric("cadastre_findings", &[]).await, 0.0);
    let relabelled = [("reason", "IPAddressWrongLabels")];
    assert_eq!(lab.repair.metric("cadastre_ip_repairs_total", &relabelled).await, 3.0);
}

/// Puts a Service that the API server would refuse straight into the cluster's etcd, as a bad restore could.
async fn smuggle(lab: &Lab, name: &str, cluster_ip: &str, created: &str) {
    let mut service = serde_json::to_value(cluster_ip_service(name, &[cluster_ip])).unwrap();
    service["metadata"]["uid"] = format!("uid-of-{name}").into();
    service["metadata"]["creationTimestamp"] = created.into();
    let put = json!({
        "key": BASE64_STANDARD.encode(format!("/registry/services/specs/default/{name}")),
        "value": BASE64_STANDARD.encode(service.to_string()),
    });
    let request = http_client().post(format!("{}/v3/kv/put", lab.cluster.etcd_url()));
    request.json(&put).send().await.unwrap().error_for_status().unwrap();
}

async fn missing(lab: &Lab) {
    lab.create_service("dual", &["10.96.1.1", "fd00:96::101"]).await;
    for address in ["10.96.1.1", "fd00:96::101"] {
        lab.cluster.wait_for_repair(address, "dual").await;
        lab.cluster.delete_ip_address(address).await;
        let made = lab.cluster.wait_for_repair(address, "dual").await;
        assert_eq!(made.labels(), record(address, "services/dual", API_SERVER).labels());
        assert_eq!(repair_reason(&made), Some(MISSING));
        lab.wait_for_warning("dual", MISSING, address).await;
    }
}

async fn wrong_parents(lab: &Lab) {
    lab.create_service("bystander", &["10.96.2.9"]).await;
    for (address, parent, reason, name) in [
        ("10.96.2.1", "pods/web", ORPHAN, "after-pod"),
        ("fd00:96::202", "services/gone", ORPHAN, "after-gone"),
        ("10.96.2.3", "services/bystander", WRONG_REFERENCE, "after-bystander"),
    ] {
        // Another manager's, so it stays until a Service has its address.
        lab.cluster.create(&record(address, parent, "other")).await;
        lab.create_service(name, &[address]).await;
        lab.cluster.wait_for_repair(address, name).await;
        lab.wait_for_warning(address, reason, "deleted it").await;
        lab.wait_for_warning(name, MISSING, "wrong parent").await;
    }
}

async fn wrong_labels(lab: &Lab) {
    let address = "fd00:96::301";
    lab.create_service("labelled", &[address]).await;
    let mut expected = lab.cluster.wait_for_repair(address, "labelled").await;
    expected.labels_mut().insert("team".into(), "shop".into());
    for labels in [
        json!({MANAGED_BY: "other", "team": "shop"}),
        json!({FAMILY: "IPv4"}),
        json!({MANAGED_BY: null, FAMILY: null}),
    ] {
        lab.patch_record(address, json!({"labels": labels})).await;
        eventually_eq("the labels", expected.labels().clone(), async || {
            lab.cluster.ip_address(address).await.unwrap().labels().clone()
        })
        .await;
    }
    assert_eq!(lab.cluster.ip_address(address).await.unwrap().uid(), expected.uid());
    lab.wait_for_warning(address, "IPAddressWrongLabels", "default/labelled").await;
}

async fn orphans(lab: &Lab) {
    let foreign = [("10.96.4.8", "pods/web"), ("10.96.4.9", "services/gone")];
    lab.cluster.create_all(foreign.map(|(address, parent)| record(address, parent, "other"))).await;
    for (address, parent, reason, why) in [
        ("10.96.4.1", "pods/web", ORPHAN, "is not a Service"),
        ("10.96.4.2", "services/no such?", ORPHAN, "is not a Service"),
        ("fd00:96::403", "services/gone", ORPHAN, "does not exist"),
        ("10.96.4.4", "services/kubernetes", WRONG_REFERENCE, "does not have that address"),
    ] {
        lab.cluster.create(&record(address, parent, API_SERVER)).await;
        lab.wait_until_deleted(address).await;
        lab.wait_for_warning(address, reason, why).await;
    }
    for (address, _) in foreign {
        assert_eq!(lab.verbs_on(address), [""; 0]);
    }
}

async fn changes_of_type(lab: &Lab) {
    lab.create_service("headless", &["None"]).await;
    lab.create_service("changing", &["10.96.5.1", "fd00:96::501"]).await;
    lab.cluster.wait_for_repair("10.96.5.1", "changing").await;
    lab.cluster.wait_for_repair("fd00:96::501", "changing").await;

    lab.patch_service("changing", to_stacks("SingleStack")).await;
    lab.wait_until_deleted("fd00:96::501").await;
    assert_eq!(lab.verbs_on("10.96.5.1"), ["create"]);
    lab.patch_service("changing", to_external_name()).await;
    lab.wait_until_deleted("10.96.5.1").await;
    lab.patch_service("changing", to_cluster_ip(Some("10.96.5.2"))).await;
    lab.cluster.wait_for_repair("10.96.5.2", "changing").await;
    assert_eq!(lab.cluster.events("headless").await, []);
}

/// A finalizer keeps a Service's address in use, and a wrong IPAddress in the way.
async fn terminating(lab: &Lab) {
    let (address, hold) = ("10.96.6.1", json!({"finalizers": ["example.com/hold"]}));
    lab.cluster.create(&record(address, "pods/web", "other")).await;
    lab.patch_record(address, hold.clone()).await;
    lab.create_service("held", &[address]).await;
    lab.wait_for_warning("held", MISSING, "waits for a finalizer").await;

    lab.patch_service("held", json!({"metadata": hold})).await;
    lab.delete_service("held").await;
    lab.patch_record(address, json!({"finalizers": null})).await;
    lab.cluster.wait_for_repair(address, "held").await;
    lab.patch_service("held", json!({"metadata": {"finalizers": null}})).await;
    lab.wait_until_deleted(address).await;
}

async fn out_of_range(lab: &Lab) {
    const REASON: &str = "ClusterIPOutOfRange";
    // The second is the last address of the ServiceCIDR.
    let strays = [("far", "10.96.200.1"), ("broadcast", "10.96.127.255")];
    for (name, address) in strays {
        lab.create_service(name, &[address]).await;
        lab.wait_for_warning(name, REASON, address).await;
        assert_eq!(lab.cluster.ip_address(address).await, None);
    }
    lab.cluster.create_service_cidr("wider", &["10.96.0.0/16"]).await;
    for (name, address) in strays {
        lab.cluster.wait_for_repair(address, name).await;
    }
    lab.wait_for_findings(REASON, 0).await;

    lab.cluster.api::<ServiceCIDR>().delete("wider", &Default::default()).await.unwrap();
    lab.wait_for_findings(REASON, 2).await;
    stays(A_WHILE, "their IPAddresses to stay", async || {
        ensure!(strays.iter().all(|(_, address)| lab.verbs_on(address) == ["create"]));
        Ok(())
    })
    .await;
    for (name, address) in strays {
        lab.delete_service(name).await;
        lab.wait_until_deleted(address).await;
    }
}

async fn invalid(lab: &Lab) {
    smuggle(lab, "invalid", "10.96.8.256", "2020-01-01T00:00:00Z").await;
    lab.wait_for_warning("invalid", "ClusterIPNotValid", "10.96.8.256").await;
    lab.patch_service("invalid", to_external_name()).await;
}

async fn duplicate(lab: &Lab) {
    let address = "10.96.9.1";
    lab.create_service("incumbent", &[address]).await;
    lab.cluster.wait_for_repair(address, "incumbent").await;
    smuggle(lab, "elder", address, "2020-01-01T00:00:00Z").await;
    lab.wait_for_warning(
        "incumbent",
        DUPLICATE,
        "default/elder, which is older; this Service keeps",
    )
    .await;
    lab.wait_for_warning("elder", DUPLICATE, "default/incumbent, which is younger; that Service")
        .await;
    assert_eq!(lab.verbs_on(address), ["create"]);

    lab.delete_service("incumbent").await;
    lab.cluster.wait_for_repair(address, "elder").await;
    lab.wait_for_findings(DUPLICATE, 0).await;
}
