# Addresses for the Services of the namespace default, and a Service that asks for one.
apiVersion: cadastre.dev/v1
kind: LoadBalancerPool
metadata:
  name: public
spec:
  addresses:
    - 192.0.2.0/28
    - 198.51.100.10-198.51.100.20
    - 2001:db8:1::/120
  exclusions: [192.0.2.1]
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: default}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  type: LoadBalancer
  loadBalancerClass: cadastre.dev/ovn
  allocateLoadBalancerNodePorts: false
  ipFamilyPolicy: PreferDualStack
  selector: {app: shop}
  ports:
    - {port: 443, targetPort: 8443}
