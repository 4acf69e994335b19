//! Real packets, between network namespaces.

use anyhow::ensure;
use cadastre_tests::{Ovn, eventually, eventually_eq};
use serde_json::json;

use super::Lab;

#[tokio::test]
async fn tcp_and_udp_reach_backends_over_both_families_while_the_allocator_is_down() {
    let lab = Lab::start(Ovn::start()).await;
    lab.allocator.kill();
    let (chassis, _sync) = tokio::join!(lab.ovn.chassis(), lab.lb_sync(&[]));
    let spec = json!({
        "clusterIPs": ["10.96.0.10", "fd00:96::10"], "ipFamilyPolicy": "RequireDualStack",
        "externalIPs": ["192.0.2.1"],
        "ports": [{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}],
    });
    lab.service("web", spec).await;
    let hosts = ["10.96.0.10", "[fd00:96::10]", "192.0.2.1"];
    for host in hosts {
        eventually(&format!("{host} to refuse"), async || {
            let answer = chassis.ask(&format!("TCP:{host}:80")).await;
            Ok(ensure!(answer.stderr.contains("Connection refused"), "{answer:?}"))
        })
        .await;
    }

    let wait_for = async |address: String, pod: u8| {
        eventually_eq(&address, format!("p{pod}\n"), async || chassis.ask(&address).await.stdout)
            .await;
    };
    for pod in [3, 4] {
        lab.backends("web", &[&format!("10.16.0.{pod}")]).await;
        lab.backends("web", &[&format!("fd00:16::{pod}")]).await;
        for (host, source) in hosts.into_iter().zip(4000..) {
            wait_for(format!("TCP:{host}:80"), pod).await;
            // The source port stays, so the second time it is the same flow that has to move.
            wait_for(format!("UDP:{host}:53,sourceport={source}"), pod).await;
        }
    }

    lab.backends("web", &["10.16.0.3", "10.16.0.4"]).await;
    for pod in [3, 4] {
        wait_for("TCP:10.96.0.10:80".into(), pod).await;
    }
}
