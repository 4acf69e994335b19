use cadastre_survey::{Options, map::of_clusters, read_files};

use super::tree::Tree;

const OBJECTS: &str = r#"
- apiVersion: v1
  kind: ConfigMap
  metadata: {namespace: kube-system, name: kubeadm-config}
  data: {ClusterConfiguration: "networking: {podSubnet: '10.244.0.0/21,fd00::/48'}"}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.244.4.0/24]}}
- {apiVersion: v1, kind: Service, metadata: {namespace: d, name: web}, spec: {clusterIPs: [10.244.4.1]}}
- {apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podCIDRs: [10.244.0.0/24, "fd00::/64"]}}
- {apiVersion: v1, kind: Node, metadata: {name: b}, spec: {podCIDRs: [10.244.1.0/24]}}
- {apiVersion: v1, kind: Node, metadata: {name: "c\n\e[2J"}, spec: {podCIDRs: [10.244.1.0/24]}}
- {apiVersion: v1, kind: Node, metadata: {name: far}, spec: {podCIDRs: [10.9.0.0/24]}}
"#;

#[test]
fn the_tree_shows_each_pool_with_its_conflicts_first() {
    let snapshot = read_files(&["-".into()], |_| Ok(OBJECTS.as_bytes())).unwrap();
    let map = of_clusters(&[&snapshot], &Options::default());
    let expected = r"files
├─ 10.244.0.0/21  cluster-cidr (files/nodes)
│  │ !!!!████▓▓▓▓···················· 25% of 2048 addresses used, 4 claims
│  ├─ 10.244.1.0/24  Node b  ! conflict
│  ├─ 10.244.1.0/24  Node c\n\u{1b}[2J  ! conflict
│  └─ and 2 more
├─ 10.244.4.0/24  kubernetes (files/services, reserved)
│  │ █······························· <1% of 256 addresses used, 1 claim
│  └─ 10.244.4.1  Service d/web
├─ fd00::/48  cluster-cidr (files/nodes)
│  │ █······························· <1% of 1.21e24 addresses used, 1 claim
│  └─ fd00::/64  Node a
└─ outside any pool: 1 claim
   └─ 10.9.0.0/24  Node far

! conflict  █ used  ▓ reserved  ▒ resting  · free";
    assert_eq!(Tree { map: &map, claims: 2 }.to_string(), expected);
}
