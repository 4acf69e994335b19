//! `IPAMPool`: a slice of a datacenter's addresses for each tenant. Its spec is a superset of
//! Kubermatic's, so these types read both.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CidrText, LabelSelector, PoolStatus, RangeText, cel::rule};

/// The label that makes a Namespace a tenant, and names its datacenter.
pub const DATACENTER_LABEL: &str = "cadastre.dev/datacenter";

/// The annotation that names a tenant's cluster, where that is not the tenant's own name.
pub const CLUSTER_NAME_ANNOTATION: &str = "cadastre.dev/cluster-name";

/// What each tenant gets, and from where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "cadastre.dev",
    version = "v1",
    kind = "IPAMPool",
    plural = "ipampools",
    status = "PoolStatus",
    category = "cadastre",
    doc = "Gives each tenant in a datacenter an IPAMAllocation with a slice of that datacenter's addresses."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "has(self.delegateTo) || self.datacenters.all(d, !has(self.datacenters[d].growth))",
        "growth needs delegateTo, as only then is it known how full a tenant's prefixes are",
    ),
]))]
pub struct IPAMPoolSpec {
    /// The settings for each datacenter, by name. Removing a datacenter deletes its allocations.
    #[schemars(extend("maxProperties" = 64))]
    pub datacenters: BTreeMap<String, Datacenter>,
    /// Only tenants with these labels are served. One that stops matching keeps what it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_selector: Option<LabelSelector>,
    /// Delegates each allocation to this service of the tenant's cluster. The cluster has the tenant's
    /// name, unless the tenant has the annotation cadastre.dev/cluster-name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    // Or else null would be among its values, which kubectl refuses.
    #[schemars(with = "DelegateTo")]
    pub delegate_to: Option<DelegateTo>,
}

/// The service that draws from an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum DelegateTo {
    NodeIpam,
    LbSync,
}

impl DelegateTo {
    /// As its manager's name ends.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NodeIpam => "node-ipam",
            Self::LbSync => "lb-sync",
        }
    }
}

/// When a tenant gets one more prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    /// How full all its prefixes together must be.
    #[schemars(range(min = 1, max = 100))]
    pub at_percent: i64,
    /// The most that it gets, counting the first. Lowering it takes nothing back.
    #[schemars(range(min = 1, max = 256))]
    pub max_prefixes: i64,
}

// Variants with doc comments would be generated as a `oneOf`.
/// The shape of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum AllocationType {
    Prefix,
    Range,
}

/// A pool's settings for one datacenter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "self.type != 'range' || has(self.allocationRange)",
        "type range needs allocationRange, the number of addresses for each tenant",
    ),
    rule(
        "self.type != 'prefix' || has(self.allocationPrefix)",
        "type prefix needs allocationPrefix, the prefix length for each tenant, such as 28",
    ),
    rule(
        "self.type != 'prefix' || !has(self.allocationPrefix) || !isCIDR(self.poolCidr) \
         || self.allocationPrefix >= cidr(self.poolCidr).prefixLength() \
         && (self.allocationPrefix <= 32 || self.poolCidr.contains(':'))",
        "allocationPrefix must be from the length of poolCidr up to 32 for IPv4, or 128 for IPv6",
    ),
    rule(
        "!has(self.additionalCidrs) \
         || self.additionalCidrs.all(c, c.contains(':') == self.poolCidr.contains(':'))",
        "additionalCidrs must be of the family of poolCidr; for dual stack, make a pool for each family",
    ),
    rule(
        "!has(self.tenantSizes) || self.tenantSizes.all(t, self.tenantSizes[t] >= 1 \
         && (self.type == 'range' || self.tenantSizes[t] <= (self.poolCidr.contains(':') ? 128 : 32)))",
        "each of tenantSizes must be a number of addresses for type range, or a prefix length for type prefix",
    ),
    rule(
        "self.type == 'range' || !has(self.skipNetworkAndBroadcast) || !self.skipNetworkAndBroadcast",
        "skipNetworkAndBroadcast is for type range; to keep a prefix out, use excludePrefixes",
    ),
    rule(
        "self.type == 'prefix' || !has(self.growth)",
        "growth is for type prefix; for type range, raise allocationRange",
    ),
]))]
pub struct Datacenter {
    /// Whether a tenant gets one prefix, or a number of addresses.
    pub r#type: AllocationType,
    /// Where the addresses come from.
    pub pool_cidr: CidrText,
    /// More CIDRs of the same family. The lowest free addresses of all go first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub additional_cidrs: Vec<CidrText>,
    /// For type prefix: the length of each tenant's prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 128))]
    pub allocation_prefix: Option<i64>,
    /// For type range: how many addresses each tenant gets. Lowering it takes nothing back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub allocation_range: Option<i64>,
    /// For type prefix: CIDRs, of any size, that are not handed out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclude_prefixes: Vec<CidrText>,
    /// For type range: addresses, CIDRs and ranges (first-last) that are not handed out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclude_ranges: Vec<RangeText>,
    /// Other sizes for some tenants, by name, in place of allocationRange or allocationPrefix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 1024))]
    pub tenant_sizes: BTreeMap<String, i64>,
    /// For type range: leaves out the first address of each CIDR and, for IPv4, the last. A CIDR of
    /// one or two addresses has neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_network_and_broadcast: Option<bool>,
    /// For type prefix, with delegateTo: gives a tenant more prefixes as its cluster fills them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
}
