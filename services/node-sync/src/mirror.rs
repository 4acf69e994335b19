//! What the ledger should have of Nodes.

use std::convert::Infallible;

use cadastre_claims::Controller;
use cadastre_ledger::Block;

use crate::node::Node;

pub struct Mirror;

impl Controller for Mirror {
    type Owner = Node;
    type Related = ();
    type Write = Infallible;

    fn carried(&self, node: &Node) -> Vec<Block> {
        node.blocks()
    }
}
