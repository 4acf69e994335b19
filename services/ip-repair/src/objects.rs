//! All that ip-repair keeps of a Service, an IPAddress and a ServiceCIDR.

use std::{net::IpAddr, time::Duration};

use cadastre_controller::{Key, Object};
use cadastre_ledger::{Block, Family, Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

/// The `managed-by` label of the API server's IPAddresses. Its loop deletes a Service's with any other.
const API_SERVER: &str = "ipallocator.k8s.io";
const SERVICES: &str = "services";

/// A Service's ClusterIPs: none if it is headless or an ExternalName.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireService")]
pub struct Service {
    pub cluster_ips: Vec<ClusterIp>,
    /// The last time that anyone wrote to its spec, if managedFields says.
    pub spec_written: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterIp {
    pub text: Name,
    /// What Kubernetes reads the text as, if anything.
    pub address: Option<IpAddr>,
}

impl ClusterIp {
    pub fn new(text: &str) -> Self {
        let block = Block::from_kubernetes(text).ok().filter(|_| !text.contains('/'));
        Self { text: text.into(), address: block.map(Block::first) }
    }

    /// Whether the text differs from the name of its IPAddress.
    pub fn is_misspelled(&self) -> bool {
        self.address.is_some_and(|address| self.text != address.to_string())
    }
}

/// The ClusterIPs that a Service is known to have.
pub fn cluster_ips(service: &Object<Service>) -> impl Iterator<Item = &ClusterIp> {
    service.body.iter().flat_map(|body| &body.cluster_ips)
}

/// Those of them that are addresses.
pub fn addresses_of(service: &Object<Service>) -> impl Iterator<Item = IpAddr> {
    cluster_ips(service).filter_map(|ip| ip.address)
}

pub fn blocks_of(service: &Object<Service>) -> Vec<Block> {
    addresses_of(service).map(Block::from).collect()
}

/// Since when a Service has certainly had its ClusterIPs. That is its creation, unless it has been
/// edited since: it may have been an ExternalName, or of one family.
pub fn held_since(service: &Object<Service>) -> Option<Time> {
    let written = service.body.as_ref().ok()?.spec_written?;
    // Both are cut to the second.
    Some(Time::from(written.max(service.meta.creation_timestamp)) + Duration::from_secs(1))
}

/// An IPAddress. Its name is the address.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireIpAddress")]
pub struct IpAddress {
    pub parent: Parent,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parent {
    Service(Key),
    /// Described for people.
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
pub struct Labels {
    #[serde(rename = "ipaddress.kubernetes.io/managed-by")]
    pub managed_by: Option<Name>,
    #[serde(rename = "ipaddress.kubernetes.io/ip-family")]
    pub family: Option<Name>,
}

impl Labels {
    /// Exactly those that the API server writes.
    pub fn of(address: IpAddr) -> Self {
        let family = Family::of(address).as_str();
        Self { managed_by: Some(API_SERVER.into()), family: Some(family.into()) }
    }

    pub fn name_the_api_server(&self) -> bool {
        self.managed_by.as_deref() == Some(API_SERVER)
    }
}

/// The Service that an IPAddress is known to name.
pub fn parent_of(record: &Object<IpAddress>) -> Option<&Key> {
    match &record.body.as_ref().ok()?.parent {
        Parent::Service(key) => Some(key),
        Parent::Other(_) => None,
    }
}

/// Where the IPAddress of `address` is found.
pub fn record_key(address: IpAddr) -> Key {
    Key::cluster(address.to_string())
}

/// The spec of an IPAddress that belongs to `service`.
pub fn spec_for(service: &Key) -> Value {
    let Key { namespace, name } = service;
    json!({"parentRef": {"group": "", "resource": SERVICES, "namespace": namespace, "name": name}})
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct ServiceCidr {
    spec: ServiceCidrSpec,
}

#[derive(Debug, PartialEq, Deserialize)]
struct ServiceCidrSpec {
    cidrs: Vec<String>,
}

/// The ranges of a ServiceCIDR. Like the API server, it passes over one that does not parse.
pub fn ranges_of(cidr: &Object<ServiceCidr>) -> impl Iterator<Item = Block> {
    let texts = cidr.body.iter().flat_map(|body| &body.spec.cidrs);
    texts.filter_map(|text| Block::from_kubernetes(text).ok())
}

#[derive(Deserialize)]
struct WireService {
    #[serde(default)]
    metadata: WireServiceMetadata,
    spec: WireServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireServiceMetadata {
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    time: Option<Timestamp>,
    fields_v1: ManagedRoot,
}

#[derive(Default, Deserialize)]
struct ManagedRoot {
    #[serde(rename = "f:spec")]
    spec: Option<IgnoredAny>,
}

/// The API server fills `clusterIPs` from `clusterIP`, so the list says it all.
#[derive(Deserialize)]
struct WireServiceSpec {
    #[serde(default, rename = "clusterIPs")]
    cluster_ips: Vec<Name>,
}

impl From<WireService> for Service {
    fn from(wire: WireService) -> Self {
        let set = wire.spec.cluster_ips.iter().filter(|text| !matches!(text.as_str(), "" | "None"));
        let writers = wire.metadata.managed_fields.iter().filter(|it| it.fields_v1.spec.is_some());
        let times: Option<Vec<Timestamp>> = writers.map(|it| it.time).collect();
        Self {
            cluster_ips: set.map(|text| ClusterIp::new(text)).collect(),
            spec_written: times.and_then(|times| times.into_iter().max()),
        }
    }
}

#[derive(Deserialize)]
struct WireIpAddress {
    metadata: WireMetadata,
    spec: WireIpAddressSpec,
}

#[derive(Deserialize)]
struct WireMetadata {
    #[serde(default)]
    labels: Labels,
}

#[derive(Deserialize)]
struct WireIpAddressSpec {
    #[serde(rename = "parentRef")]
    parent: WireParent,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireParent {
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

impl From<WireIpAddress> for IpAddress {
    fn from(wire: WireIpAddress) -> Self {
        let WireParent { group, resource, namespace, name } = wire.spec.parent;
        let key = Key::new(namespace, name);
        let parent = match (group.as_str(), resource.as_str()) {
            ("", SERVICES) if is_label(&key.namespace) && is_label(&key.name) => {
                Parent::Service(key)
            }
            ("", _) => Parent::Other(format!("{resource} {key}")),
            _ => Parent::Other(format!("{resource}.{group} {key}")),
        };
        Self { parent, labels: wire.metadata.labels }
    }
}

/// Whether a Service could have this name or namespace. A parent's may be any text, which must not
/// reach a URL.
fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_ips_are_read_as_kubernetes_reads_them() {
        for (text, meaning, misspelled) in [
            ("10.96.9.1", Some("10.96.9.1"), false),
            ("fd00:96::a", Some("fd00:96::a"), false),
            ("010.096.009.001", Some("10.96.9.1"), true),
            ("FD00:96:0::A", Some("fd00:96::a"), true),
            ("::ffff:10.96.9.3", Some("10.96.9.3"), true),
            ("10.96.9.1/32", None, false),
            ("10.96.9.256", None, false),
            ("fe80::1%eth0", None, false),
            (" 10.96.9.1", None, false),
        ] {
            let ip = ClusterIp::new(text);
            assert_eq!(ip.address.map(|it| it.to_string()).as_deref(), meaning, "{text}");
            assert_eq!(ip.is_misspelled(), misspelled, "{text}");
        }
    }

    #[test]
    fn headless_and_external_name_services_have_no_cluster_ip() {
        for spec in [json!({"clusterIPs": ["None"]}), json!({"type": "ExternalName"})] {
            let service: Service = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(service.cluster_ips, []);
        }
    }

    #[test]
    fn a_service_has_had_its_addresses_since_its_spec_was_last_written() {
        let write = |second: u8, part: &str| json!({"time": format!("1970-01-01T00:00:{second}Z"), "fieldsV1": {part: {}}});
        for (writes, expected) in [
            (json!([]), None),
            (json!([write(10, "f:spec"), write(30, "f:status")]), Some(11_000)),
            (json!([write(20, "f:spec"), write(10, "f:spec")]), Some(21_000)),
            (json!([write(10, "f:spec"), {"fieldsV1": {"f:spec": {}}}]), None),
        ] {
            let metadata =
                json!({"creationTimestamp": "1970-01-01T00:00:10Z", "managedFields": writes});
            let service = Object::decode(&json!({"metadata": metadata, "spec": {}}).to_string());
            assert_eq!(held_since(&service.unwrap()), expected.map(Time), "{writes}");
        }
    }

    #[test]
    fn only_a_namespaced_core_service_is_a_service() {
        let other = |text: &str| Parent::Other(text.into());
        for (group, resource, namespace, expected) in [
            ("", "services", "shop", Parent::Service(Key::new("shop", "web"))),
            ("", "services", "", other("services web")),
            ("", "services", "a b?", other("services a b?/web")),
            ("", "pods", "shop", other("pods shop/web")),
            ("knative.dev", "services", "shop", other("services.knative.dev shop/web")),
        ] {
            let parent = json!({"group": group, "resource": resource, "namespace": namespace, "name": "web"});
            let wire = json!({"metadata": {}, "spec": {"parentRef": parent}});
            assert_eq!(serde_json::from_value::<IpAddress>(wire).unwrap().parent, expected);
        }
    }
}
