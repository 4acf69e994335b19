# Eight load balancer addresses for each tenant in Frankfurt, and a /28 for each in Oslo.
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata:
  name: metallb
spec:
  datacenters:
    frankfurt:
      type: range
      poolCidr: 192.0.2.0/24
      allocationRange: 8
      excludeRanges: [192.0.2.1, 192.0.2.240-192.0.2.250]
      skipNetworkAndBroadcast: true
      tenantSizes:
        shop: 16
    oslo:
      type: prefix
      poolCidr: 198.51.100.0/24
      additionalCidrs: [203.0.113.0/24]
      allocationPrefix: 28
      excludePrefixes: [198.51.100.0/27]
  tenantSelector:
    matchExpressions:
      - {key: tier, operator: NotIn, values: [sandbox]}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    cadastre.dev/datacenter: frankfurt
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels:
    cadastre.dev/datacenter: oslo
