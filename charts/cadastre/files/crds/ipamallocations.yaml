---
# Generated from shared/crds by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipamallocations.cadastre.dev
spec:
  group: cadastre.dev
  names:
    categories:
    - cadastre
    kind: IPAMAllocation
    plural: ipamallocations
    singular: ipamallocation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dc
      name: Datacenter
      type: string
    - jsonPath: .spec.cidr
      name: CIDR
      type: string
    - jsonPath: .spec.additionalCidrs
      name: Additional
      priority: 1
      type: string
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One tenant's slice of the IPAMPool of the same name. pool-ipam writes it.
        properties:
          spec:
            description: The addresses that the tenant holds.
            properties:
              additionalCidrs:
                description: "For type prefix: those that it has grown by, in the order in which they were granted."
                items:
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: "write a CIDR such as 10.244.0.0/16 or fd00::/48, without leading zeros or ::ffff:"
                    rule: isCIDR(self.trim())
                  - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                    rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
                maxItems: 256
                type: array
              addresses:
                description: "For type range: runs written first-last, in the order in which they were granted."
                items:
                  maxLength: 83
                  type: string
                  x-kubernetes-validations:
                  - message: "write an address, a CIDR or a range such as 10.0.0.10-10.0.0.20, without leading zeros or ::ffff:"
                    rule: "self.contains('-') ? isIP(self.substring(0, self.indexOf('-')).trim()) && isIP(self.substring(self.indexOf('-') + 1).trim()) : isIP(self.trim()) || isCIDR(self.trim())"
                  - message: both ends of a range must be IPv4, or both IPv6
                    rule: "!self.contains('-') || !self.contains(':') || !self.contains('.')"
                  - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                    rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
                maxItems: 4096
                minItems: 1
                type: array
              cidr:
                description: "For type prefix: the prefix."
                maxLength: 49
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "write a CIDR such as 10.244.0.0/16 or fd00::/48, without leading zeros or ::ffff:"
                  rule: isCIDR(self.trim())
                - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                  rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
              dc:
                description: The datacenter that the addresses are in.
                maxLength: 253
                minLength: 1
                type: string
              type:
                description: Whether it is one prefix or some runs of addresses.
                enum:
                - prefix
                - range
                type: string
            required:
            - dc
            - type
            type: object
            x-kubernetes-validations:
            - message: type prefix needs cidr, and no addresses
              rule: self.type != 'prefix' || has(self.cidr) && !has(self.addresses)
            - message: type range needs addresses, and no cidr
              rule: self.type != 'range' || has(self.addresses) && !has(self.cidr)
            - message: additionalCidrs is for type prefix
              rule: self.type == 'prefix' || !has(self.additionalCidrs)
        required:
        - spec
        title: IPAMAllocation
        type: object
    served: true
    storage: true
