# A cluster with one of each fault. The test adds statuses, and what the API server would refuse.
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    networking: {podSubnet: "10.244.0.0/21,fd00:244::/56"}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: kubernetes}
spec: {cidrs: [10.96.0.0/24]}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: late}
spec: {cidrs: [10.244.7.0/28]}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: tiny}
spec: {cidrs: ["fd00:97::/126"]}
---
apiVersion: cadastre.dev/v1
kind: IPAMAllocation
metadata: {name: metallb, namespace: default}
spec: {type: range, dc: oslo, addresses: [198.51.100.0-198.51.100.7]}
---
apiVersion: cadastre.dev/v1
kind: IPAMAllocation
metadata: {name: metallb, namespace: kube-public}
spec: {type: range, dc: oslo, addresses: [198.51.100.7-198.51.100.9]}
