//! `kubectl cadastre cleanup`.

use cadastre_tests::Allocator;

use super::*;

const OBJECTS: &str = "
apiVersion: v1
kind: Service
metadata: {name: web, finalizers: [cadastre.dev/load-balancer, example.com/other]}
spec: {ports: [{port: 80}]}
---
apiVersion: cadastre.dev/v1
kind: NodeCIDRPool
metadata: {name: spare, finalizers: [cadastre.dev/pool-in-use]}
spec: {ipv4: {cidrs: [10.245.0.0/16], maskSize: 24}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bystander}
";

#[tokio::test]
async fn cleanup_waits_for_the_uninstall_and_removes_only_what_is_ours() {
    let cluster = Cluster::start().await;
    cluster.install_crds().await;
    cluster.apply(OBJECTS).await;
    let allocator = Allocator::replica(&cluster.kubeconfig(), "default", &[]);
    let controller = cluster.controller("ip-repair", &allocator.url(), &[]);
    controller.wait_for_metric("cadastre_session_open", &[], 1.0).await;
    let cleanup = async |flags: &[&str]| {
        let cli = Program::binary("kubectl-cadastre").env("KUBECONFIG", cluster.kubeconfig());
        cli.arg("cleanup").args(flags).run().await
    };
    let get = async |args: &[&str]| cluster.kubectl(&[&["get"], args].concat()).await.success();
    let finalizers =
        async || get(&["service/web", "nodecidrpool/spare", "-ojsonpath={..finalizers[*]}"]).await;
    let untouched = finalizers().await;

    assert!(cleanup(&[]).await.failure().contains("uninstall Cadastre first"));
    controller.terminate().await;
    assert!(cleanup(&["--delete-ledger"]).await.failure().contains("default/cadastre-allocator"));
    allocator.terminate().await;
    let plan = cleanup(&["--dry-run", "--output=json"]).await.json();
    let planned: Vec<_> = items(&plan["items"]).iter().map(|step| text(&step["name"])).collect();
    assert_eq!(planned, ["spare", "web", "cadastre-ip-repair"]);
    assert_eq!(finalizers().await, untouched);

    cleanup(&[]).await.success();
    assert_eq!(finalizers().await, "example.com/other");
    assert!(get(&["configmaps", "-oname"]).await.contains("configmap/cadastre-ledger\n"));

    cleanup(&["--delete-ledger"]).await.success();
    assert_eq!(get(&["configmaps", "-oname"]).await, "configmap/bystander\n");
    assert!(!get(&["leases", "-A", "-oname"]).await.contains("cadastre"));
    assert!(items(&cleanup(&["--delete-ledger", "-ojson"]).await.json()["items"]).is_empty());
}
