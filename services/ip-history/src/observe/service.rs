//! A Service's addresses.

use cadastre_controller::Meta;
use cadastre_history::{Feed, Sighting, Use};
use k8s_openapi::api::core::v1::LoadBalancerStatus;
use serde::Deserialize;

use super::object::{Kind, addresses};

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    spec: Spec,
    status: Status,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancerStatus,
}

impl Kind for Service {
    const FEED: Feed = Feed::Services;
    const NAME: &str = "Service";

    fn show(&self, _: &Meta, Sighting { holds, .. }: &mut Sighting) {
        let ingress = self.status.load_balancer.ingress.iter().flatten();
        holds.extend(addresses(&self.spec.cluster_ips, Use::ClusterIp));
        holds.extend(addresses(ingress.filter_map(|it| it.ip.as_ref()), Use::LoadBalancer));
        holds.extend(addresses(&self.spec.external_ips, Use::ExternalIp));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        super::object::{example, holds},
        *,
    };

    #[test]
    fn a_service_has_every_address_that_it_shows() {
        let service = example::<Service>(json!({
            "spec": {"clusterIPs": ["10.96.0.9", "fd00::9"], "externalIPs": ["192.0.2.1"], "loadBalancerIP": "192.0.2.7"},
            "status": {"loadBalancer": {"ingress": [{"hostname": "lb.example"}, {"ip": "192.0.2.2"}]}},
        }));
        let expected = [
            "10.96.0.9 clusterIP",
            "fd00::9 clusterIP",
            "192.0.2.2 loadBalancer",
            "192.0.2.1 externalIP",
        ];
        assert_eq!(holds(&service), expected);
        assert_eq!(example::<Service>(json!({"spec": {"clusterIPs": ["None"]}})).holds, []);
    }
}
