//! The commands that concern a cluster and its controllers.

use cadastre_tests::{Cluster, eventually_eq, node};
use k8s_openapi::api::core::v1::Namespace;

use super::*;

#[tokio::test]
async fn crds_rebind_and_a_forced_release_work_on_a_real_cluster() {
    let (cluster, cli) = tokio::join!(Cluster::start(), Cli::start());
    for format in ["table", "json"] {
        let crds = cli.cli(&["crds", "-o", format]).await.success();
        let apply = cluster.kubectl_program().args(["apply", "--server-side", "-f", "-"]);
        let applied = apply.stdin(crds).run().await.success();
        assert_eq!(applied.matches("serverside-applied").count(), cadastre_crds::all().len());
    }

    let ipam = cluster.controller("node-ipam", &cli.url(), &["--cluster-cidr=10.244.0.0/16"]);
    cluster.create(&node("a")).await;
    cluster.wait_for_pod_cidrs("a").await;
    cli.refuses("release a", "--force").await;
    cli.refuses("release a --manager kubernetes/node-ipam", "force").await;
    cli.prints("release a --force", "10.244.0.0/24 Node a pod-cidr").await;
    let managers = async || cli.each("claims", "/manager").await;
    eventually_eq("node-ipam to adopt it again", json!(["kubernetes/node-ipam"]), managers).await;
    ipam.terminate().await;

    let uid = cluster.api::<Namespace>().get("kube-system").await.unwrap().metadata.uid.unwrap();
    let rebind = format!("rebind --kubeconfig {}", cluster.kubeconfig().display());
    cli.prints(&rebind, &format!("was already pinned to UID {uid}")).await;
    cli.prints("rebind --uid other", &format!("now pinned to UID other, not {uid}")).await;
    let context = cluster.kubectl(&["config", "current-context"]).await.success();
    let pin = |uid| json!({"name": "kubernetes", "uid": uid});
    assert_eq!(
        cli.json(&format!("{rebind} --context {}", context.trim())).await,
        json!({"cluster": pin(uid.as_str()), "previous": pin("other")})
    );
    cli.prints(&format!("{rebind} --cluster-name prod"), "kubernetes is now named prod").await;
    assert_eq!(managers().await, json!(["prod/node-ipam"]));

    cli.refuses(&format!("{rebind} --context absent"), "absent").await;
    cli.refuses(&format!("{rebind} --context a --context b"), "one --context").await;
    cli.refuses("rebind --kubeconfig /nonexistent", "/nonexistent").await;
    cli.prints("rebind --cluster-name prod --remove", "unpinned").await;
    assert_eq!(cli.client().status().await.unwrap().clusters, []);
}
