//! The names of routes, which are all that shows whose they are: routes cannot carry tags.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use cadastre_ledger::Block;

const SEPARATOR: &str = "____";
/// ARM's limit.
const LONGEST: usize = 80;
/// With the hash and the longest prefix, this much of a Node's name just fits.
const KEPT: usize = 32;

/// The name to write for a route. `taken` says whether another route has a name.
pub fn name(node: &str, prefix: Block, taken: impl Fn(&str) -> bool) -> String {
    let suffix = squeezed(&prefix.to_string());
    let plain = format!("{node}{SEPARATOR}{suffix}");
    if plain.len() <= LONGEST && !taken(&plain) {
        plain
    } else {
        format!("{}{SEPARATOR}{suffix}", shortened(node))
    }
}

/// Nodes, by each way in which a route's name can start.
pub struct NodeNames<'a>(HashMap<String, &'a str>);

impl<'a> NodeNames<'a> {
    pub fn new(nodes: impl Iterator<Item = &'a str>) -> Self {
        Self(nodes.flat_map(|node| [(shortened(node), node), (node.into(), node)]).collect())
    }

    /// The Node for which we, or Azure's provider, would have given a route this name. `spelled` is its
    /// prefix as the table has it. The Node need not exist, unless the name says nothing else.
    pub fn node(&self, name: &str, spelled: &str, prefix: Block) -> Option<String> {
        let name = name.to_lowercase();
        let Some((stem, suffix)) = name.split_once(SEPARATOR) else {
            return self.0.get(&name).filter(|node| **node == name).map(|node| node.to_string());
        };
        let could_be_node =
            stem.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
        let fits = [spelled, &prefix.to_string()].into_iter().any(|cidr| squeezed(cidr) == suffix);
        (could_be_node && fits).then(|| self.0.get(stem).copied().unwrap_or(stem).into())
    }
}

/// This loses information, so a prefix is never read from a name.
fn squeezed(cidr: &str) -> String {
    cidr.to_lowercase().replace(['.', ':', '/'], "")
}

fn shortened(node: &str) -> String {
    let hash = digest(&SHA256, node.as_bytes());
    let hex: String = hash.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hex}", &node[..node.floor_char_boundary(KEPT)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_a_route_controller_would_write_are_recognised() {
        let nodes = NodeNames::new(["node-1", "node-10"].into_iter());
        for (name, spelled, expected) in [
            ("node-1____102440024", "10.244.0.0/24", Some("node-1")),
            ("NODE-10____102440024", "10.244.0.0/24", Some("node-10")),
            ("gone____102440024", "10.244.0.0/24", Some("gone")),
            ("node-1____FD00244064", "FD00:244:0::/64", Some("node-1")),
            ("node-1____fd0024464", "FD00:244:0::/64", Some("node-1")),
            ("Node-1", "10.244.0.0/24", Some("node-1")),
            ("gone", "10.244.0.0/24", None),
            ("node-1-firewall", "10.244.0.0/24", None),
            ("node-1____102440024", "10.244.0.0/16", None),
            ("node-1____102440024-old", "10.244.0.0/24", None),
            ("my_route____102440024", "10.244.0.0/24", None),
        ] {
            let prefix = Block::from_kubernetes(spelled).unwrap();
            assert_eq!(nodes.node(name, spelled, prefix).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn every_name_fits_and_leads_back_to_its_node() {
        let nodes: Vec<_> = (1..=253).map(|length| "n".repeat(length)).collect();
        let node_names = NodeNames::new(nodes.iter().map(String::as_str));
        for cidr in ["10.244.255.0/24", "fdff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128"] {
            for node in &nodes {
                let name = name(node, cidr.parse().unwrap(), |_| false);
                assert!(name.len() <= LONGEST, "{name}");
                assert_eq!(
                    node_names.node(&name, cidr, cidr.parse().unwrap()).as_ref(),
                    Some(node)
                );
            }
        }
    }

    #[test]
    fn written_names_never_change() {
        let (node, prefix) =
            ("aks-nodepool1-12355964-vmss000000", "10.244.0.0/24".parse().unwrap());
        assert_eq!(name(node, prefix, |_| false), "aks-nodepool1-12355964-vmss000000____102440024");
        assert_eq!(
            name(node, prefix, |_| true),
            "aks-nodepool1-12355964-vmss00000-d8d416d8____102440024"
        );
    }
}
