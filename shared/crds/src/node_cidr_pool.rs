//! `NodeCIDRPool`: more ranges for the pod CIDRs of Nodes.

use cadastre_ledger::Family;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CidrText, DurationText, NodeSelector, PoolStatus, RangeText, cel::rule};

/// The Node label that asks for a mask size other than the pool's.
pub fn mask_size_label(family: Family) -> &'static str {
    match family {
        Family::V4 => "cadastre.dev/node-cidr-mask-size-ipv4",
        Family::V6 => "cadastre.dev/node-cidr-mask-size-ipv6",
    }
}

/// Which Nodes get pod CIDRs from which ranges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "cadastre.dev",
    version = "v1",
    kind = "NodeCIDRPool",
    plural = "nodecidrpools",
    status = "PoolStatus",
    category = "cadastre",
    validation = Rule::new("self.metadata.name != 'cluster-cidr'")
        .message("the name cluster-cidr stands for node-ipam's --cluster-cidr; choose another"),
    doc = "Ranges from which node-ipam gives Nodes their pod CIDRs. Editing it renumbers no Node."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.ipv4) || has(self.ipv6)", "give ipv4, ipv6 or both"),
]))]
pub struct NodeCIDRPoolSpec {
    /// The IPv4 ranges. With ipv6 too, a Node gets a block of each family, or neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = NodeRanges::rules(Family::V4)))]
    pub ipv4: Option<NodeRanges>,
    /// The IPv6 ranges.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = NodeRanges::rules(Family::V6)))]
    pub ipv6: Option<NodeRanges>,
    /// Addresses, CIDRs and ranges (first-last). No block that touches one is handed out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclusions: Vec<RangeText>,
    /// The Nodes that it serves. Without one, it serves all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<NodeSelector>,
    /// Pools are tried from the highest priority down, then by name. --cluster-cidr comes last.
    #[serde(default)]
    pub priority: i32,
    /// How long a deleted Node's blocks rest, unless nothing else in the pool is free. The default is
    /// node-ipam's --reuse-delay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse_delay: Option<DurationText>,
    /// Serves no more Nodes. Those that it has served keep their blocks.
    #[serde(default)]
    pub drain: bool,
}

/// The ranges of one family, and the size of a Node's block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRanges {
    /// Where blocks come from, lowest first. More can be added at any time.
    #[schemars(length(min = 1, max = 256))]
    pub cidrs: Vec<CidrText>,
    /// The prefix length of a Node's block, such as 24 for IPv4 or 64 for IPv6.
    #[schemars(range(min = 1, max = 128))]
    pub mask_size: i32,
    /// The shortest prefix (the largest block) that a Node may ask for with the label
    /// cadastre.dev/node-cidr-mask-size-ipv4 or -ipv6. The default is maskSize.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 128))]
    pub min_mask_size: Option<i32>,
    /// The longest prefix (the smallest block) that a Node may ask for. The default is maskSize.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 128))]
    pub max_mask_size: Option<i32>,
}

impl NodeRanges {
    fn rules(family: Family) -> [serde_json::Value; 4] {
        let (width, colons) = (family.width(), family == Family::V6);
        [
            rule(
                &format!("self.cidrs.all(c, c.contains(':') == {colons})"),
                &format!("these cidrs must be {family}; move the others to their own family"),
            ),
            rule(
                &format!("(has(self.maxMaskSize) ? self.maxMaskSize : self.maskSize) <= {width}"),
                &format!("an {family} mask size must be at most {width}"),
            ),
            rule(
                "self.cidrs.all(c, !isCIDR(c) || cidr(c).prefixLength() <= self.maskSize)",
                "each CIDR must hold at least one block; raise maskSize, or use larger CIDRs",
            ),
            rule(
                "(!has(self.minMaskSize) || self.minMaskSize <= self.maskSize) \
                 && (!has(self.maxMaskSize) || self.maxMaskSize >= self.maskSize)",
                "keep minMaskSize <= maskSize <= maxMaskSize, as in 22, 24 and 26",
            ),
        ]
    }
}
