//! The chart with the PostgreSQL store.

use cadastre_tests::{Allocator, Postgres, Service, node};
use serde_json::json;

use super::*;

const ON_POSTGRES: &str = "allocator.store=postgres,allocator.database.secretName=ledger";

#[tokio::test]
async fn the_url_comes_from_a_secret_and_the_allocator_gets_no_permissions() {
    let rendered = Rendered::of(helm("template", &[ON_POSTGRES])).await;
    let from_secret = json!({"secretKeyRef": {"name": "ledger", "key": "uri"}});
    let variables = items(&rendered.pod("allocator")["containers"][0]["env"]);
    assert!(variables.contains(&json!({"name": "CADASTRE_DATABASE", "valueFrom": from_secret})));
    assert!(rendered.args("allocator").contains(&"--store=postgres"));
    assert!(!rendered.names("Role").contains(&"cadastre-allocator"));

    let from_before = helm("template", &["allocator.store=null,allocator.database=null"]);
    assert!(Rendered::of(from_before).await.0 == Rendered::of(helm("template", &[])).await.0);
}

#[tokio::test]
async fn controllers_and_the_plugin_find_the_leader_among_the_services_endpoints() {
    let (cluster, postgres) = tokio::join!(Cluster::start(), Postgres::start());
    let admin = "access.admins[0].kind=ServiceAccount,access.admins[0].name=cadastre-allocator";
    let admin = format!("{admin},access.admins[0].namespace={NAMESPACE}");
    let chart = |verb| helm(verb, &[ON_POSTGRES, "tls.mode=disabled", &admin]);
    run_in(&cluster, chart("install").arg("--create-namespace")).await.success();
    let kubeconfig = async |account| {
        let token = cluster.kubectl(&["create", "token", "-n", NAMESPACE, account]).await.success();
        cluster.kubeconfig_for(cluster.url(), token.trim())
    };

    // The follower has the lower port, and so is tried first.
    let mut replicas = [(); 2].map(|()| Allocator::on_postgres(&postgres.url(), &[]));
    replicas.sort_by_key(Allocator::address);
    replicas[0].terminate().await;
    replicas[1].wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;
    replicas[0].restart();
    replicas[0].ready().await;
    for replica in &replicas {
        add_endpoint(&cluster, "cadastre-allocator", replica.address().port()).await;
    }

    let ipam = Program::binary("node-ipam")
        .args(Rendered::of(chart("template")).await.args("node-ipam"))
        .flag("--kubeconfig", kubeconfig("cadastre-node-ipam").await);
    let _ipam = Service::spawn(ipam);
    cluster.create(&node("a")).await;
    assert_eq!(cluster.wait_for_pod_cidrs("a").await, ["10.244.0.0/24"]);

    let cli = Program::binary("kubectl-cadastre");
    let cli = cli.env("KUBECONFIG", kubeconfig("cadastre-allocator").await);
    cli.args(["reserve", "vpn", "172.16.0.0/24"]).run().await.success();
}
