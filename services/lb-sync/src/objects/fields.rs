//! Values that several kinds have.

use std::net::IpAddr;

use cadastre_ledger::Block;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    /// As OVN spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        }
    }
}

/// One address, read as Kubernetes reads it.
pub fn address(text: &str) -> Option<IpAddr> {
    Block::from_kubernetes(text).ok().filter(|_| !text.contains('/')).map(Block::first)
}
