//! All that lb-sync keeps of each kind of object.

mod endpoints;
mod network;
mod service;

use std::net::IpAddr;

use cadastre_ledger::Block;
pub use endpoints::{Endpoint, Pod, Slice};
pub use network::{Namespace, Node, ServiceCidr, Subnet, Vpc};
use serde::Deserialize;
pub use service::{CONDITION, Condition, Port, Role, Service, annotation};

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

#[cfg(test)]
pub fn object<T: cadastre_controller::Lean>(
    json: serde_json::Value,
) -> std::sync::Arc<cadastre_controller::Object<T>> {
    cadastre_controller::Object::decode(&json.to_string()).unwrap().into()
}
