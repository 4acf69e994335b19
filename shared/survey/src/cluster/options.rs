//! What the user says of a cluster, besides what it shows.

use cadastre_ledger::{Block, Family};

use super::{NamedNetwork, Network};

/// What both a check and a map take into account.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Networks that the cluster should stay clear of.
    pub networks: Vec<NamedNetwork>,
    /// Its own ranges.
    pub ranges: RangeOptions,
}

/// Each that is set wins over what the cluster shows.
#[derive(Clone, Debug, Default)]
pub struct RangeOptions {
    /// The range of pod CIDRs: at most one CIDR of each family.
    pub cluster_cidr: Option<Vec<Block>>,
    /// The range of ClusterIPs, likewise.
    pub service_cluster_ip_range: Option<Vec<Block>>,
    /// The prefix length of a Node's IPv4 block.
    pub mask_size_ipv4: Option<u8>,
    /// The prefix length of a Node's IPv6 block.
    pub mask_size_ipv6: Option<u8>,
}

impl RangeOptions {
    pub(crate) fn cluster_cidr(&self) -> Option<Network> {
        network("cluster-cidr", self.cluster_cidr.as_deref())
    }

    pub(crate) fn service_range(&self) -> Option<Network> {
        network("service-cluster-ip-range", self.service_cluster_ip_range.as_deref())
    }

    pub(crate) fn mask(&self, family: Family) -> Option<u8> {
        match family {
            Family::V4 => self.mask_size_ipv4,
            Family::V6 => self.mask_size_ipv6,
        }
    }
}

fn network(flag: &str, cidrs: Option<&[Block]>) -> Option<Network> {
    Some(Network::new(flag, &format!("--{flag}"), cidrs?.iter().copied()))
}
