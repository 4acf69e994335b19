# More pod space for the Nodes of one zone. A Node gets a /24, or asks for anything from /22 to /26
# with the label cadastre.dev/node-cidr-mask-size-ipv4.
apiVersion: cadastre.dev/v1
kind: NodeCIDRPool
metadata:
  name: zone-b
spec:
  priority: 10
  nodeSelector:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: In, values: [b]}
  ipv4:
    cidrs: [10.245.0.0/16]
    maskSize: 24
    minMaskSize: 22
    maxMaskSize: 26
  exclusions: [10.245.0.0/24]
  reuseDelay: 30m
