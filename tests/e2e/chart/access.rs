//! cert-issuer and `kubectl cadastre`, each under the chart's RBAC.

use std::{collections::BTreeMap, time::Duration};

use cadastre_tests::{Allocator, Service, eventually, scratch_dir, stays};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::*;

/// Not the default, which `make test-cluster` covers.
const ELSEWHERE: &str = "network";

async fn kubeconfig(cluster: &Cluster, account: &str) -> PathBuf {
    let token = cluster.kubectl(&["create", "token", "-n", ELSEWHERE, account]).await.success();
    cluster.kubeconfig_for(cluster.url(), token.trim())
}

async fn files(cluster: &Cluster, name: &str) -> anyhow::Result<BTreeMap<String, Vec<u8>>> {
    let secret = Api::<Secret>::namespaced(cluster.client(), ELSEWHERE).get(name).await?;
    Ok(secret.data.unwrap_or_default().into_iter().map(|(key, it)| (key, it.0)).collect())
}

async fn cli(kubeconfig: &Path, args: &[&str]) -> Output {
    Program::binary("kubectl-cadastre").env("KUBECONFIG", kubeconfig).args(args).run().await
}

#[tokio::test]
async fn certificates_are_made_and_renewed_and_rbac_decides_who_gets_which() {
    let cluster = Cluster::start().await;
    // With no Pod to forward a port to, the plugin must dial the address on the Lease.
    let mut settings = vec!["access.portForward=false".to_owned()];
    for (role, account) in [("admins", "alice"), ("readers", "bob")] {
        let subject = [("kind", "ServiceAccount"), ("name", account), ("namespace", ELSEWHERE)];
        settings.extend(subject.map(|(key, value)| format!("access.{role}[0].{key}={value}")));
    }
    let chart = |verb| helm(verb, &[&settings.join(",")]).args(["--namespace", ELSEWHERE]);
    run_in(&cluster, chart("install").arg("--create-namespace")).await.success();
    let kubectl = async |args: &[&str]| {
        cluster.kubectl(&[args, &["--namespace", ELSEWHERE]].concat()).await.success()
    };
    kubectl(&["create", "secret", "generic", "cadastre-ip-repair-tls", "--from-literal=a=b"]).await;

    let issuer = Program::binary("cert-issuer")
        .args(Rendered::of(chart("template")).await.args("cert-issuer"))
        .flag("--kubeconfig", kubeconfig(&cluster, "cadastre-cert-issuer").await)
        .arg("--check-period=200ms");
    let issuer = Service::spawn(issuer);
    issuer.ready().await;
    assert!(files(&cluster, "cadastre-ip-repair-tls").await.unwrap().keys().eq(["a"]));
    let served = files(&cluster, "cadastre-allocator-tls").await.unwrap();
    stays(Duration::from_secs(1), "the same certificate", async || {
        anyhow::ensure!(files(&cluster, "cadastre-allocator-tls").await? == served);
        Ok(())
    })
    .await;

    let tls = scratch_dir();
    served.iter().for_each(|(name, pem)| std::fs::write(tls.path().join(name), pem).unwrap());
    let flag = format!("--tls-dir={}", tls.path().display());
    let account = kubeconfig(&cluster, "cadastre-allocator").await;
    let allocator = Allocator::replica(&account, ELSEWHERE, &[&flag]);
    allocator.wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;

    let mut users = Vec::new();
    for account in ["alice", "bob", "carol"] {
        kubectl(&["create", "serviceaccount", account]).await;
        users.push(kubeconfig(&cluster, account).await);
    }
    let [alice, bob, carol] = &users[..] else { unreachable!() };
    let reserve = ["-n", ELSEWHERE, "reserve", "vpn", "172.16.0.0/24"];
    assert!(cli(bob, &reserve).await.failure().contains("may only read"));
    assert!(cli(carol, &reserve).await.failure().contains("Role cadastre-reader"));
    cli(alice, &reserve).await.success();
    assert!(cli(bob, &["pools", "-n", ELSEWHERE]).await.success().contains("vpn"));
    assert!(cli(bob, &["pools"]).await.failure().contains("--namespace"));
    // A cluster admin is told nothing, and finds it.
    assert!(cli(&cluster.kubeconfig(), &["pools"]).await.success().contains("vpn"));

    kubectl(&["delete", "secret", "cadastre-reader-tls"]).await;
    eventually("a new certificate", async || files(&cluster, "cadastre-reader-tls").await).await;

    // A year is less than a third of this, so all are due. The allocator still serves its old one.
    let expiry = async || {
        let metric = "cadastre_certificate_expiry_timestamp_seconds";
        issuer.metric(metric, &[("certificate", "reader")]).await
    };
    let before = expiry().await;
    issuer.restart_with(&["--lifetime=30000h"]);
    issuer.ready().await;
    assert!(expiry().await > before + 20_000.0 * 3600.0);
    assert!(cli(bob, &["pools", "-n", ELSEWHERE]).await.success().contains("vpn"));
}
