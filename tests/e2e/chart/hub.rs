//! The chart on a hub. A cluster that joins one is in `fleet`, since its values come from a real hub.

use cadastre_tests::{Allocator, Authority, scratch_dir};
use serde_json::json;

use super::*;

const HUB: &str = "hub.enabled=true,hub.service.type=LoadBalancer,hub.service.port=443";

#[tokio::test]
async fn a_hub_gets_the_authority_a_service_and_its_limits() {
    let plain = Rendered::of(helm("template", &[])).await;
    assert!(!plain.pod("allocator").to_string().contains("cadastre-ca"));
    assert_eq!(plain.names("Service"), ["cadastre-allocator"]);
    // As `helm upgrade --reuse-values` leaves the values of a release that had none of these.
    let older = "hub=null,nodeIpam.delegated=null,ipRepair.space=null,tls.bootstrap=null";
    assert!(Rendered::of(helm("template", &[older])).await.0 == plain.0);

    let more =
        "hub.maxOutsideIPv4=0,hub.certificateLifetime=2000h,hub.service.spec.loadBalancerClass=a/b";
    let reserved =
        "reserved[0].name=lan,reserved[0].ranges={192.0.2.0/24},reserved[0].allSpaces=true";
    let hub = Rendered::of(helm("template", &[HUB, more, reserved])).await;
    let volumes = items(&hub.pod("allocator")["volumes"]);
    assert!(volumes.iter().any(|it| it["secret"]["secretName"] == "cadastre-ca"));
    let args = hub.args("allocator");
    assert!(args.contains(&"--max-outside-ipv4=0"), "{args:?}");
    Program::binary("allocator").args(args).arg("--help").run().await.success();
    let spec = &hub.get("Service", "cadastre-hub")["spec"];
    assert_eq!(spec["ports"], json!([{"name": "grpc", "port": 443, "targetPort": "grpc"}]));
    assert_eq!([&spec["type"], &spec["loadBalancerClass"]], ["LoadBalancer", "a/b"]);
    let pod = &hub.get("Deployment", "cadastre-allocator")["spec"]["template"]["metadata"];
    let file: Value =
        serde_saphyr::from_str(text(&pod["annotations"]["cadastre.dev/reserved"])).unwrap();
    assert_eq!(
        file["reserved"],
        json!([{"name": "lan", "ranges": ["192.0.2.0/24"], "allSpaces": true}])
    );
}

#[tokio::test]
async fn adding_a_cluster_takes_the_hubs_address_from_the_chart() {
    let cluster = Cluster::start().await;
    cluster.kubectl(&["create", "namespace", NAMESPACE]).await.success();
    let (authority, dir) = (Authority::generate(), scratch_dir());
    let tls = format!("--tls-dir={}", authority.signing_server().display());
    let allocator = Allocator::replica(&cluster.kubeconfig(), NAMESPACE, &[&tls]);
    let add = async |settings: &str| {
        let rendered = Rendered::of(helm("template", &[settings])).await;
        for object in rendered.all(&["ConfigMap", "Service"]) {
            cluster.apply_json(object.clone()).await;
        }
        Program::binary("kubectl-cadastre")
            .env("KUBECONFIG", cluster.kubeconfig())
            .flag("--tls-dir", authority.client("root", "cadastre:admins"))
            .args(["clusters", "add", "shop", "--space=dc", "--replace", "--output=json"])
            .flag("--file", dir.path().join("values.yaml"))
            .run()
            .await
    };
    allocator.wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;
    assert!(add("hub.enabled=true").await.failure().contains("hub.service.type or hub.address"));
    assert!(add(HUB).await.failure().contains("has no address yet"));
    let status = r#"--patch={"status": {"loadBalancer": {"ingress": [{"ip": "2001:db8::1"}]}}}"#;
    let patch = ["patch", "service/cadastre-hub", "-n", NAMESPACE, "--subresource=status", status];
    cluster.kubectl(&patch).await.success();
    assert_eq!(add(HUB).await.json()["hub"], json!(["https://[2001:db8::1]:443"]));
    let named = add("hub.enabled=true,hub.address=hub.example.com:7420").await;
    assert_eq!(named.json()["hub"], json!(["https://hub.example.com:7420"]));
}
