//! Ranges that go by one name.

use std::str::FromStr;

use cadastre_ledger::{AddressSet, Block, Range, parse_list};

use super::object::{Id, PoolPart};

/// Ranges with the place where they were found.
#[derive(Clone, Debug)]
pub struct Network {
    /// `cluster-cidr`, or the name of a pool or ServiceCIDR.
    pub name: String,
    /// `--cluster-cidr`, `kubeadm-config` or `NodeCIDRPool zone-b`.
    pub source: String,
    /// The pool or ServiceCIDR, if it is one.
    pub object: Option<Id>,
    pub parts: Vec<PoolPart>,
}

impl Network {
    pub fn new(name: &str, source: &str, blocks: impl IntoIterator<Item = Block>) -> Self {
        let part = |block: Block| PoolPart { ranges: vec![block.into()], ..PoolPart::default() };
        let parts = blocks.into_iter().map(part).collect();
        Self { name: name.into(), source: source.into(), object: None, parts }
    }

    pub fn of_object((id, parts): (&Id, &[PoolPart])) -> Self {
        let (name, source) = (id.name.to_string(), id.to_string());
        Self { name, source, object: Some(id.clone()), parts: parts.to_vec() }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range> {
        self.parts.iter().flat_map(|part| part.ranges.iter().copied())
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.ranges().flat_map(Range::blocks)
    }

    /// Its ranges less its exclusions.
    pub fn addresses(&self) -> AddressSet {
        let exclusions = self.parts.iter().flat_map(|part| part.exclusions.iter().copied());
        self.ranges().collect::<AddressSet>().without(&exclusions.collect())
    }
}

/// A network outside the cluster. It parses from `[NAME=]CIDR[,CIDR]`.
#[derive(Clone, Debug)]
pub struct NamedNetwork {
    /// What findings and the map call it.
    pub name: String,
    /// Its addresses.
    pub ranges: Vec<Range>,
}

impl FromStr for NamedNetwork {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (name, ranges) = text.rsplit_once('=').unwrap_or((text, text));
        let ranges = parse_list(ranges)?;
        anyhow::ensure!(!ranges.is_empty(), "give a CIDR, as in vpn=10.8.0.0/16");
        Ok(Self { name: name.trim().into(), ranges })
    }
}
