---
# Generated from shared/crds by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipampools.cadastre.dev
spec:
  group: cadastre.dev
  names:
    categories:
    - cadastre
    kind: IPAMPool
    plural: ipampools
    singular: ipampool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.ranges
      name: Ranges
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.free
      name: Free
      type: string
    - jsonPath: .status.holders
      name: Holders
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Gives each tenant in a datacenter an IPAMAllocation with a slice of that
          datacenter's addresses.
        properties:
          spec:
            description: What each tenant gets, and from where.
            properties:
              datacenters:
                additionalProperties:
                  description: A pool's settings for one datacenter.
                  properties:
                    additionalCidrs:
                      description: More CIDRs of the same family. The lowest free addresses of all go first.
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
                    allocationPrefix:
                      description: "For type prefix: the length of each tenant's prefix."
                      format: int64
                      maximum: 128.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    allocationRange:
                      description: "For type range: how many addresses each tenant gets. Lowering it takes nothing back."
                      format: int64
                      minimum: 1.0
                      nullable: true
                      type: integer
                    excludePrefixes:
                      description: "For type prefix: CIDRs, of any size, that are not handed out."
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
                    excludeRanges:
                      description: "For type range: addresses, CIDRs and ranges (first-last) that are not handed out."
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
                      maxItems: 256
                      type: array
                    growth:
                      description: "For type prefix, with delegateTo: gives a tenant more prefixes as its cluster fills them."
                      nullable: true
                      properties:
                        atPercent:
                          description: How full all its prefixes together must be.
                          format: int64
                          maximum: 100.0
                          minimum: 1.0
                          type: integer
                        maxPrefixes:
                          description: The most that it gets, counting the first. Lowering it takes nothing back.
                          format: int64
                          maximum: 256.0
                          minimum: 1.0
                          type: integer
                      required:
                      - atPercent
                      - maxPrefixes
                      type: object
                    poolCidr:
                      description: Where the addresses come from.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: "write a CIDR such as 10.244.0.0/16 or fd00::/48, without leading zeros or ::ffff:"
                        rule: isCIDR(self.trim())
                      - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                        rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
                    skipNetworkAndBroadcast:
                      description: |-
                        For type range: leaves out the first address of each CIDR and, for IPv4, the last. A CIDR of
                        one or two addresses has neither.
                      nullable: true
                      type: boolean
                    tenantSizes:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: >-
                        Other sizes for some tenants, by name, in place of allocationRange or
                        allocationPrefix.
                      maxProperties: 1024
                      type: object
                    type:
                      description: Whether a tenant gets one prefix, or a number of addresses.
                      enum:
                      - prefix
                      - range
                      type: string
                  required:
                  - poolCidr
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: type range needs allocationRange, the number of addresses for each tenant
                    rule: self.type != 'range' || has(self.allocationRange)
                  - message: >-
                      type prefix needs allocationPrefix, the prefix length for each tenant, such as
                      28
                    rule: self.type != 'prefix' || has(self.allocationPrefix)
                  - message: >-
                      allocationPrefix must be from the length of poolCidr up to 32 for IPv4, or 128
                      for IPv6
                    rule: >-
                      self.type != 'prefix' || !has(self.allocationPrefix) || !isCIDR(self.poolCidr)
                      || self.allocationPrefix >= cidr(self.poolCidr).prefixLength() &&
                      (self.allocationPrefix <= 32 || self.poolCidr.contains(':'))
                  - message: >-
                      additionalCidrs must be of the family of poolCidr; for dual stack, make a pool
                      for each family
                    rule: "!has(self.additionalCidrs) || self.additionalCidrs.all(c, c.contains(':') == self.poolCidr.contains(':'))"
                  - message: >-
                      each of tenantSizes must be a number of addresses for type range, or a prefix
                      length for type prefix
                    rule: "!has(self.tenantSizes) || self.tenantSizes.all(t, self.tenantSizes[t] >= 1 && (self.type == 'range' || self.tenantSizes[t] <= (self.poolCidr.contains(':') ? 128 : 32)))"
                  - message: >-
                      skipNetworkAndBroadcast is for type range; to keep a prefix out, use
                      excludePrefixes
                    rule: >-
                      self.type == 'range' || !has(self.skipNetworkAndBroadcast) ||
                      !self.skipNetworkAndBroadcast
                  - message: growth is for type prefix; for type range, raise allocationRange
                    rule: self.type == 'prefix' || !has(self.growth)
                description: >-
                  The settings for each datacenter, by name. Removing a datacenter deletes its
                  allocations.
                maxProperties: 64
                type: object
              delegateTo:
                description: |-
                  Delegates each allocation to this service of the tenant's cluster. The cluster has the tenant's
                  name, unless the tenant has the annotation cadastre.dev/cluster-name.
                enum:
                - node-ipam
                - lb-sync
                type: string
              tenantSelector:
                description: >-
                  Only tenants with these labels are served. One that stops matching keeps what
                  it has.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements on labels.
                    items:
                      description: A requirement on one key.
                      properties:
                        key:
                          description: The key that it is about.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: How the key relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Lt
                          type: string
                        values:
                          description: Some for In and NotIn, one number for Gt and Lt, and none otherwise.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need at least one value
                        rule: "!(self.operator in ['In', 'NotIn']) || has(self.values) && size(self.values) > 0"
                      - message: Exists and DoesNotExist take no values; remove them, or use In or NotIn
                        rule: "!(self.operator in ['Exists', 'DoesNotExist']) || !has(self.values) || size(self.values) == 0"
                      - message: Gt and Lt need one value, a whole number in quotes
                        rule: "!(self.operator in ['Gt', 'Lt']) || has(self.values) && size(self.values) == 1 && self.values[0].matches('^-?[0-9]{1,18}$')"
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                type: object
            required:
            - datacenters
            type: object
            x-kubernetes-validations:
            - message: >-
                growth needs delegateTo, as only then is it known how full a tenant's prefixes
                are
              rule: >-
                has(self.delegateTo) || self.datacenters.all(d,
                !has(self.datacenters[d].growth))
          status:
            description: How the pool stands.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  Ready says whether the pool hands out addresses. Any other condition that is
                  True is a warning.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              free:
                default: ""
                description: "The addresses that can still be handed out, for display: IPv4, then IPv6."
                type: string
              holders:
                default: 0
                description: How many Nodes, tenants or Services hold addresses from it.
                format: int64
                type: integer
              ranges:
                default: ""
                description: Its first few ranges, for display.
                type: string
              usage:
                default: []
                description: Exact counts of addresses, for each family and datacenter.
                items:
                  description: Counts of addresses. They are strings because IPv6 counts exceed 64 bits.
                  properties:
                    datacenter:
                      description: Set for an IPAMPool.
                      nullable: true
                      type: string
                    family:
                      description: IPv4 or IPv6.
                      type: string
                    free:
                      description: Neither held nor reserved.
                      type: string
                    size:
                      description: The ranges less the exclusions.
                      type: string
                    used:
                      description: Held by anyone, through this pool or another.
                      type: string
                  required:
                  - family
                  - free
                  - size
                  - used
                  type: object
                type: array
              used:
                default: ""
                description: "The addresses in use, for display: IPv4, then IPv6."
                type: string
            type: object
        required:
        - spec
        title: IPAMPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
