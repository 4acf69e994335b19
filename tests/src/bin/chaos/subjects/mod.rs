//! The controllers in the campaign, each with the objects that keep it busy.

mod node_ipam;

use async_trait::async_trait;
use cadastre_tests::{Cluster, Program};
use rand::rngs::StdRng;
use serde_json::Value;

#[async_trait(?Send)]
pub trait Subject {
    fn name(&self) -> &'static str;

    /// Its command line, less what the rig adds.
    fn program(&self) -> Program;

    fn has_session(&self) -> bool {
        true
    }

    /// Makes one change. It may fail, as the API server comes and goes.
    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()>;

    /// The API path of the objects that carry the addresses which it claims.
    fn path(&self) -> Option<&'static str>;

    /// The addresses that one of those objects carries.
    fn addresses(&self, object: &Value) -> Vec<String>;

    /// The name of the claim's owner.
    fn owner<'a>(&self, object: &'a Value) -> &'a Value {
        &object["metadata"]["name"]
    }

    /// Fails while it has work left.
    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()>;
}

pub async fn all(_cluster: &Cluster) -> Vec<Box<dyn Subject>> {
    vec![Box::new(node_ipam::NodeIpam)]
}
