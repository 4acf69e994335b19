# For node-ipam and route-sync. No kubelet stands behind these.
apiVersion: v1
kind: Node
metadata: {name: node-1}
status: {addresses: [{type: InternalIP, address: 10.0.0.1}]}
---
apiVersion: v1
kind: Node
metadata: {name: node-2}
status: {addresses: [{type: InternalIP, address: 10.0.0.2}]}
---
apiVersion: v1
kind: Node
metadata: {name: node-3}
status: {addresses: [{type: InternalIP, address: 10.0.0.3}]}
---
# For pool-ipam: a /28 for each tenant in Oslo.
apiVersion: cadastre.dev/v1
kind: IPAMPool
metadata: {name: tenants}
spec:
  datacenters:
    oslo: {type: prefix, poolCidr: 198.51.100.0/24, allocationPrefix: 28}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {cadastre.dev/datacenter: oslo}
---
# For lb-sync and ip-repair.
apiVersion: cadastre.dev/v1
kind: LoadBalancerPool
metadata: {name: public}
spec: {addresses: [203.0.113.10-203.0.113.29]}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: LoadBalancer
  loadBalancerClass: cadastre.dev/ovn
  clusterIP: 10.96.0.80
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web
  namespace: shop
  labels: {kubernetes.io/service-name: web}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [10.244.0.5]}, {addresses: [10.244.2.5]}]
---
# For ip-history. samples.sh reports its address, as a kubelet would.
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: shop}
spec:
  nodeName: node-1
  containers: [{name: web, image: web}]
