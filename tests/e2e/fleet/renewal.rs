//! A cluster's certificates outlive the one in its values.

use cadastre_tests::Cluster;

use super::{
    member::{Member, apply},
    *,
};

#[tokio::test]
async fn certificates_renew_through_a_restart_and_an_upgrade_with_the_old_values() {
    let lifetime = "--cluster-certificate-lifetime=24s";
    let flags = [lifetime, "--cluster-silence=1s"];
    let (hub, cluster) = tokio::join!(Hub::start(&flags), Cluster::start());
    let values = hub.add("shop").await;
    let (first, shop) = (bootstrap(&values), Member::install(cluster, &values).await);
    let expiry = async |name| {
        let metric = "cadastre_certificate_expiry_timestamp_seconds";
        shop.issuer.metric(metric, &[("certificate", name)]).await
    };
    let early = shop.mounted("node-ipam").await;

    eventually("the first certificates to expire", async || {
        Ok(ensure!(jiff::Timestamp::now().as_second() > early.expiry()?))
    })
    .await;
    assert!(hub.client(first.clone()).status().await.is_err());
    hub.client(shop.mounted("node-ipam").await).status().await.unwrap();
    for name in ["shop", "shop/node-ipam", "ca"] {
        assert!(expiry(name).await > early.expiry().unwrap() as f64, "{name}");
    }

    shop.issuer.kill();
    apply(&shop.cluster, &values).await;
    let lost = ["delete", "secret", "-n", crate::chart::NAMESPACE, "cadastre-ip-repair-tls"];
    shop.cluster.kubectl(&lost).await.success();
    shop.issuer.restart();
    shop.issuer.ready().await;
    hub.client(shop.mounted("ip-repair").await).status().await.unwrap();

    hub.retire("shop").await;
    apply(&shop.cluster, &hub.add("shop").await).await;
    eventually("a certificate from the new values", async || {
        Ok(hub.client(shop.mounted("node-ipam").await).status().await?)
    })
    .await;
}
