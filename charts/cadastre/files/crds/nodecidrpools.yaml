---
# Generated from shared/crds by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodecidrpools.cadastre.dev
spec:
  group: cadastre.dev
  names:
    categories:
    - cadastre
    kind: NodeCIDRPool
    plural: nodecidrpools
    singular: nodecidrpool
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
          Ranges from which node-ipam gives Nodes their pod CIDRs. Editing it renumbers
          no Node.
        properties:
          spec:
            description: Which Nodes get pod CIDRs from which ranges.
            properties:
              drain:
                default: false
                description: Serves no more Nodes. Those that it has served keep their blocks.
                type: boolean
              exclusions:
                description: >-
                  Addresses, CIDRs and ranges (first-last). No block that touches one is handed
                  out.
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
              ipv4:
                description: The IPv4 ranges. With ipv6 too, a Node gets a block of each family, or neither.
                nullable: true
                properties:
                  cidrs:
                    description: Where blocks come from, lowest first. More can be added at any time.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: "write a CIDR such as 10.244.0.0/16 or fd00::/48, without leading zeros or ::ffff:"
                        rule: isCIDR(self.trim())
                      - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                        rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
                    maxItems: 256
                    minItems: 1
                    type: array
                  maskSize:
                    description: The prefix length of a Node's block, such as 24 for IPv4 or 64 for IPv6.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    type: integer
                  maxMaskSize:
                    description: >-
                      The longest prefix (the smallest block) that a Node may ask for. The default is
                      maskSize.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minMaskSize:
                    description: |-
                      The shortest prefix (the largest block) that a Node may ask for with the label
                      cadastre.dev/node-cidr-mask-size-ipv4 or -ipv6. The default is maskSize.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                required:
                - cidrs
                - maskSize
                type: object
                x-kubernetes-validations:
                - message: these cidrs must be IPv4; move the others to their own family
                  rule: self.cidrs.all(c, c.contains(':') == false)
                - message: an IPv4 mask size must be at most 32
                  rule: "(has(self.maxMaskSize) ? self.maxMaskSize : self.maskSize) <= 32"
                - message: each CIDR must hold at least one block; raise maskSize, or use larger CIDRs
                  rule: self.cidrs.all(c, !isCIDR(c) || cidr(c).prefixLength() <= self.maskSize)
                - message: keep minMaskSize <= maskSize <= maxMaskSize, as in 22, 24 and 26
                  rule: >-
                    (!has(self.minMaskSize) || self.minMaskSize <= self.maskSize) &&
                    (!has(self.maxMaskSize) || self.maxMaskSize >= self.maskSize)
              ipv6:
                description: The IPv6 ranges.
                nullable: true
                properties:
                  cidrs:
                    description: Where blocks come from, lowest first. More can be added at any time.
                    items:
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: "write a CIDR such as 10.244.0.0/16 or fd00::/48, without leading zeros or ::ffff:"
                        rule: isCIDR(self.trim())
                      - messageExpression: "'%s has host bits set; write %s'.format([self, string(cidr(self.trim()).masked())])"
                        rule: "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()"
                    maxItems: 256
                    minItems: 1
                    type: array
                  maskSize:
                    description: The prefix length of a Node's block, such as 24 for IPv4 or 64 for IPv6.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    type: integer
                  maxMaskSize:
                    description: >-
                      The longest prefix (the smallest block) that a Node may ask for. The default is
                      maskSize.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minMaskSize:
                    description: |-
                      The shortest prefix (the largest block) that a Node may ask for with the label
                      cadastre.dev/node-cidr-mask-size-ipv4 or -ipv6. The default is maskSize.
                    format: int32
                    maximum: 128.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                required:
                - cidrs
                - maskSize
                type: object
                x-kubernetes-validations:
                - message: these cidrs must be IPv6; move the others to their own family
                  rule: self.cidrs.all(c, c.contains(':') == true)
                - message: an IPv6 mask size must be at most 128
                  rule: "(has(self.maxMaskSize) ? self.maxMaskSize : self.maskSize) <= 128"
                - message: each CIDR must hold at least one block; raise maskSize, or use larger CIDRs
                  rule: self.cidrs.all(c, !isCIDR(c) || cidr(c).prefixLength() <= self.maskSize)
                - message: keep minMaskSize <= maskSize <= maxMaskSize, as in 22, 24 and 26
                  rule: >-
                    (!has(self.minMaskSize) || self.minMaskSize <= self.maskSize) &&
                    (!has(self.maxMaskSize) || self.maxMaskSize >= self.maskSize)
              nodeSelector:
                description: The Nodes that it serves. Without one, it serves all.
                nullable: true
                properties:
                  nodeSelectorTerms:
                    description: A Node must match one of these.
                    items:
                      description: Requirements that must all be met. A term without any matches no Node.
                      properties:
                        matchExpressions:
                          description: Requirements on the Node's labels.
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
                        matchFields:
                          description: Requirements on the Node's metadata.name.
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
                          x-kubernetes-validations:
                          - message: >-
                              matchFields takes only the key metadata.name, with In or NotIn; for labels use
                              matchExpressions
                            rule: self.all(r, r.key == 'metadata.name' && r.operator in ['In', 'NotIn'])
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                required:
                - nodeSelectorTerms
                type: object
              priority:
                default: 0
                description: >-
                  Pools are tried from the highest priority down, then by name. --cluster-cidr
                  comes last.
                format: int32
                type: integer
              reuseDelay:
                description: |-
                  How long a deleted Node's blocks rest, unless nothing else in the pool is free. The default is
                  node-ipam's --reuse-delay.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration of at most 8760h, such as 0s, 90s, 10m or 1h30m
                  rule: >-
                    self.matches('^(0|([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?)$') && self != ''
                    && duration(self) <= duration('8760h')
            type: object
            x-kubernetes-validations:
            - message: give ipv4, ipv6 or both
              rule: has(self.ipv4) || has(self.ipv6)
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
        title: NodeCIDRPool
        type: object
        x-kubernetes-validations:
        - message: the name cluster-cidr stands for node-ipam's --cluster-cidr; choose another
          rule: self.metadata.name != 'cluster-cidr'
    served: true
    storage: true
    subresources:
      status: {}
