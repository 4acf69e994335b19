# On the hub: a /16 of pod space for each cluster in Frankfurt, and one more whenever it is 80% full.
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata:
  name: pods
spec:
  delegateTo: node-ipam
  datacenters:
    frankfurt:
      type: prefix
      poolCidr: 10.4.0.0/14
      allocationPrefix: 16
      growth: {atPercent: 80, maxPrefixes: 4}
---
# The tenant, which stands for the cluster of the same name.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    cadastre.dev/datacenter: frankfurt
