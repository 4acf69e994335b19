//! Services to VIPs, with a row for each Service.

use cadastre_client::Writer;
use cadastre_ledger::{Block, Pool, PoolKey};
use cadastre_tests::{Ovn, Program, Service, eventually_eq, node_with_cidrs, workspace};
use serde_json::json;

use super::{Lab, transactions};

#[tokio::test]
async fn ovn_follows_services_through_every_change() {
    let lab = Lab::start(Ovn::start()).await;
    lab.ovn.nbctl("lb-add theirs 192.0.2.200:80 10.16.0.9:80 -- ls-lb-add pods theirs").await;
    let theirs = lab.ovn.nbctl("list Load_Balancer theirs").await;
    let sync = observes_and_then_programs(&lab).await;
    changes_leave_nothing_stale(&lab, &sync).await;
    drift_is_repaired(&lab, &sync).await;
    external_ips_capture_nothing(&lab).await;
    local_policies_are_reported(&lab).await;
    terminating_backends_serve_only_when_none_is_ready(&lab).await;
    lab.assert_at_rest(&sync).await;
    assert_eq!(sync.metric("cadastre_ovn_transactions_total", &[("result", "refused")]).await, 0.0);

    sync.kill();
    let docs = std::fs::read_to_string(workspace().join("docs/lb-sync.md")).unwrap();
    let removal = docs.split("```sh").last().unwrap().split("```").next().unwrap();
    let shell = Program::new("sh").args(["-ec", removal]).env("OVN_NB_DB", lab.ovn.address());
    shell
        .env("KUBECONFIG", lab.cluster.kubeconfig())
        .env("KUBECACHEDIR", lab.cluster.dir())
        .run()
        .await
        .success();
    assert_eq!(lab.ovn.nbctl("list Load_Balancer").await, theirs);
}

async fn observes_and_then_programs(lab: &Lab) -> Service {
    let ports = json!([
        {"name": "http", "port": 80},
        {"name": "dns", "port": 53, "protocol": "UDP"},
        {"name": "signal", "port": 53, "protocol": "SCTP"},
    ]);
    let addresses = ["10.96.0.10", "fd00:96::10"];
    lab.service(
        "web",
        json!({"clusterIPs": addresses, "ipFamilyPolicy": "RequireDualStack", "ports": ports}),
    )
    .await;
    lab.backends("web", &["10.16.0.4", "10.16.0.3"]).await;
    lab.backends("web", &["fd00:16::3"]).await;
    lab.service("headless", json!({"clusterIP": "None"})).await;
    lab.service("alias", json!({"type": "ExternalName", "externalName": "example.org"})).await;
    lab.service("gone", json!({"clusterIP": "10.96.0.11", "type": "NodePort"})).await;

    let observer = lab.lb_sync(&["--mode=observe"]).await;
    observer.wait_for_metric("cadastre_vips_out_of_sync", &[], 7.0).await;
    assert_eq!((transactions(&observer).await, lab.cluster.writes().len()), (0.0, 0));
    drop(observer);

    let sync = lab.lb_sync(&[]).await;
    assert_eq!(
        lab.ovn.vips().await,
        [
            "cadastre/default/gone/tcp@pods 10.96.0.11:80=",
            "cadastre/default/web/sctp@pods 10.96.0.10:53=",
            "cadastre/default/web/sctp@pods [fd00:96::10]:53=",
            "cadastre/default/web/tcp@pods 10.96.0.10:80=10.16.0.3:8080,10.16.0.4:8080",
            "cadastre/default/web/tcp@pods [fd00:96::10]:80=[fd00:16::3]:8080",
            "cadastre/default/web/udp@pods 10.96.0.10:53=10.16.0.3:5353,10.16.0.4:5353",
            "cadastre/default/web/udp@pods [fd00:96::10]:53=[fd00:16::3]:5353",
            "theirs@pods 192.0.2.200:80=10.16.0.9:80",
        ]
    );
    assert_eq!(transactions(&sync).await, 1.0);
    for (protocol, vip, backends) in [
        ("tcp", "10.96.0.10:80", Some("10.16.0.3:8080,10.16.0.4:8080")),
        ("udp", "[fd00:96::10]:53", Some("[fd00:16::3]:5353")),
        ("tcp", "10.96.0.10:53", None),
    ] {
        assert_eq!(lab.ovn.trace(protocol, vip).await.as_deref(), backends, "{vip}");
    }
    assert!(lab.cluster.wait_for_event("gone", "NotHonoured").await.contains("NodePorts"));
    sync
}

async fn changes_leave_nothing_stale(lab: &Lab, sync: &Service) {
    let spec = json!({
        "ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv4"], "clusterIPs": ["10.96.0.10"],
        "ports": [{"name": "http", "port": 81}],
        "sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 77}},
    });
    lab.edit("web", json!({"spec": spec})).await;
    lab.ovn
        .wait_for_vips(
            "/web/",
            &["cadastre/default/web/tcp@pods 10.96.0.10:81=10.16.0.3:8080,10.16.0.4:8080"],
        )
        .await;
    assert_eq!(
        lab.column("cadastre/default/web/tcp", "options").await,
        "affinity_timeout=77 reject=true"
    );
    eventually_eq("one more transaction", 2.0, async || transactions(sync).await).await;

    sync.kill();
    lab.delete("gone").await;
    lab.service("heir", json!({"clusterIP": "10.96.0.11"})).await;
    lab.cluster.kubectl(&["delete", "endpointslice", "web-ipv4"]).await.success();
    sync.restart();
    let expected = [
        "cadastre/default/heir/tcp@pods 10.96.0.11:80=",
        "cadastre/default/web/tcp@pods 10.96.0.10:81=",
    ];
    lab.ovn.wait_for_vips("cadastre/", &expected).await;

    let mut named =
        json!(cadastre_tests::ovn::slice("heir", json!([{"port": 80}]), &["example.org"]));
    (named["addressType"], named["metadata"]["name"]) = ("FQDN".into(), "named".into());
    lab.cluster.apply_json(named).await;
    lab.backends("heir", &["10.16.0.3"]).await;
    assert!(lab.cluster.wait_for_event("heir", "BackendLeftOut").await.contains("example.org"));
    lab.ovn
        .wait_for_vips("/heir/", &["cadastre/default/heir/tcp@pods 10.96.0.11:80=10.16.0.3:8080"])
        .await;
}

async fn drift_is_repaired(lab: &Lab, sync: &Service) {
    let (row, sound) = (
        "cadastre/default/heir/tcp",
        "cadastre/default/heir/tcp@pods 10.96.0.11:80=10.16.0.3:8080",
    );
    for drift in [
        format!("--may-exist lb-add {row} 10.96.0.11:80 10.16.0.9:1"),
        format!("lb-add {row} 10.96.0.99:80 10.16.0.9:1"),
        format!("ls-lb-del pods {row}"),
        format!(
            "set Load_Balancer {row} protocol=udp options:reject=false selection_fields=ip_src"
        ),
        format!("lb-del {row}"),
    ] {
        let before = transactions(sync).await;
        lab.ovn.nbctl(&drift).await;
        eventually_eq(&drift, before + 1.0, async || transactions(sync).await).await;
        lab.ovn.wait_for_vips("/heir/", &[sound]).await;
        assert_eq!(lab.column(row, "protocol,options,selection_fields").await, "tcp\nreject=true");
    }
    lab.ovn.nbctl("ls-add later -- ls-add unrelated").await;
    lab.ovn.wait_for_vips("/heir/", &[&sound.replace("@pods", "@later+pods")]).await;
    lab.ovn.nbctl("ls-del later").await;
}

async fn external_ips_capture_nothing(lab: &Lab) {
    lab.cluster.create(&node_with_cidrs("worker", &["10.244.0.0/24"])).await;
    let pool = Pool::drawing(
        PoolKey::new("default", "admin", "vpn"),
        ["172.16.0.0/24".parse::<Block>().unwrap()],
    );
    let writer = Writer { manager: "admin".into(), ..Writer::default() };
    lab.allocator.client().put_pools(&writer, &[pool]).await.unwrap().all().unwrap();
    for (name, address, reason, owner) in [
        ("cluster-ip", "10.96.0.10", "AddressWithheld", "Service default/web"),
        ("service-range", "10.96.7.7", "AddressWithheld", "ServiceCIDR kubernetes"),
        ("pod-range", "10.244.0.7", "AddressWithheld", "Node worker"),
        ("ledger", "172.16.0.7", "AddressWithheld", "pool vpn"),
        ("row", "192.0.2.200", "VIPConflict", "theirs"),
    ] {
        lab.service(name, json!({"externalIPs": [address]})).await;
        let note = lab.cluster.wait_for_event(name, reason).await;
        assert!(note.contains(owner), "{note}");
        lab.ovn.wait_for_vips(&format!("/{name}/tcp@pods {address}"), &[]).await;
    }

    // The older comes second.
    lab.service("incumbent", json!({"externalIPs": ["192.0.2.1"]})).await;
    let kept = ["cadastre/default/incumbent/tcp@pods 192.0.2.1:80="];
    lab.ovn.wait_for_vips(" 192.0.2.1:", &kept).await;
    lab.edit("heir", json!({"spec": {"externalIPs": ["192.0.2.1"]}})).await;
    for name in ["heir", "incumbent"] {
        lab.cluster.wait_for_event(name, "VIPConflict").await;
    }
    lab.ovn.wait_for_vips(" 192.0.2.1:", &kept).await;
    lab.delete("incumbent").await;
    lab.ovn
        .wait_for_vips(
            " 192.0.2.1:",
            &["cadastre/default/heir/tcp@pods 192.0.2.1:80=10.16.0.3:8080"],
        )
        .await;
}

async fn local_policies_are_reported(lab: &Lab) {
    let policies = ["internalTrafficPolicy", "externalTrafficPolicy"];
    lab.service("local", json!({"type": "NodePort", policies[0]: "Local", policies[1]: "Local"}))
        .await;
    let note = lab.cluster.wait_for_event("local", "NotHonoured").await;
    for policy in policies {
        assert!(note.contains(&format!("{policy}: Local")), "{note}");
    }
}

async fn terminating_backends_serve_only_when_none_is_ready(lab: &Lab) {
    lab.service("drain", json!({"clusterIP": "10.96.0.12"})).await;
    let ready = json!({"ready": true});
    let starting = json!({"ready": false, "serving": false, "terminating": false});
    let draining = json!({"ready": false, "serving": true, "terminating": true});
    let drained = json!({"ready": false, "serving": false, "terminating": true});
    for (conditions, backends) in [
        ([&ready, &draining], "10.16.0.3:8080"),
        ([&starting, &draining], "10.16.0.4:8080"),
        ([&starting, &drained], ""),
    ] {
        let addresses = ["10.16.0.3", "10.16.0.4"];
        let mut slice =
            json!(cadastre_tests::ovn::slice("drain", json!([{"port": 8080}]), &addresses));
        for (at, conditions) in conditions.into_iter().enumerate() {
            slice["endpoints"][at]["conditions"] = conditions.clone();
        }
        lab.cluster.apply_json(slice).await;
        let expected = format!("cadastre/default/drain/tcp@pods 10.96.0.12:80={backends}");
        lab.ovn.wait_for_vips("/drain/", &[&expected]).await;
    }
}
