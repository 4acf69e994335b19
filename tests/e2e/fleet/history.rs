//! ip-history in a cluster whose certificates a hub signs.

use cadastre_tests::{Cluster, IpHistory, Program};

use super::{member::Member, *};

#[tokio::test]
async fn it_serves_and_follows_the_hub_with_one_certificate_that_reads_only_its_cluster() {
    let (hub, cluster) = tokio::join!(Hub::start(&[]), Cluster::start());
    let values = hub.add("shop").await;
    fs::write(&values, fs::read_to_string(&values).unwrap() + "\nipHistory: {enabled: true}\n")
        .unwrap();
    let member = Member::install(cluster, &values).await;
    let tls =
        write_credentials(&member.cluster.dir().join("tls"), &member.mounted("ip-history").await);
    let program =
        IpHistory::program(&member.cluster).arg("--cluster-name=shop").flag("--tls-dir", &tls);
    let history =
        IpHistory::spawn(program.flag("--allocator", hub.allocator.address().to_string()));
    member.cluster.run_pod("cart-1", "node-1", &["10.244.0.5"]).await;

    let whois =
        |dir: &Path| history.cli_program().flag("--tls-dir", dir).args(["whois", "10.244.0.5"]);
    let names_the_pod = async |whois: Program| {
        let output = whois.run().await;
        Ok(ensure!(output.stdout.contains("held by Pod default/cart-1"), "{output:?}"))
    };
    for dir in [tls.clone(), hub.dir.path().join("admin")] {
        eventually("the Pod's name", async || names_the_pod(whois(&dir)).await).await;
    }
    let refused = whois(&tls).arg("--cluster=bank").run().await.failure();
    assert!(refused.contains("only the history of its own cluster"), "{refused}");
    eventually("the ledger to be recorded", async || {
        let metric = "cadastre_history_recorded_until_timestamp_seconds";
        Ok(ensure!(history.metric(metric, &[("feed", "ledger")]).await > 0.0))
    })
    .await;
}
