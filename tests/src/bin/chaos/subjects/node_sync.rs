//! VMs come and go in the stand-in for Azure. Their Nodes register, and only node-sync deletes them.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use anyhow::ensure;
use async_trait::async_trait;
use cadastre_tests::{
    Cluster, Program,
    arm::{Arm, Vm},
};
use k8s_openapi::api::core::v1::Node;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    Subject,
    workload::{NODES, same},
};
use crate::objects::{list, name, text};

const SCALE_SET: &str = "fleet";

pub struct NodeSync {
    arm: Rc<Arm>,
    running: RefCell<BTreeSet<u32>>,
}

pub fn internal_ips(node: &Value) -> Vec<String> {
    let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
    addresses.filter(|it| it["type"] == "InternalIP").map(|it| text(&it["address"])).collect()
}

fn vm(n: u32) -> Vm {
    Vm::uniform(SCALE_SET, n, &[&format!("192.168.1.{n}"), &format!("fd00:168:1::{n}")])
}

impl NodeSync {
    pub fn new(arm: Rc<Arm>) -> Self {
        Self { arm, running: RefCell::default() }
    }
}

/// What its kubelet does whenever it finds that it has no Node.
async fn register(cluster: &Cluster, vm: &Vm) {
    let taint =
        json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"});
    let node = json!({
        "metadata": {"name": vm.node_name()},
        "spec": {"providerID": format!("azure://{}", vm.id()), "taints": [taint]},
    });
    let node: Node = serde_json::from_value(node).expect("a Node");
    cluster.api().create(&Default::default(), &node).await.ok();
}

#[async_trait(?Send)]
impl Subject for NodeSync {
    fn name(&self) -> &'static str {
        "node-sync"
    }

    fn program(&self) -> Program {
        self.arm.point(Program::binary(self.name())).args([
            "--node-monitor-period=1s",
            "--node-deletion-grace-period=2s",
            "--max-node-deletions-per-minute=1000",
        ])
    }

    async fn churn(&self, cluster: &Cluster, random: &mut StdRng) -> anyhow::Result<()> {
        let n = random.random_range(1..20);
        if !random.random_bool(0.2) {
            return Ok(());
        }
        if self.running.borrow_mut().remove(&n) {
            self.arm.delete_vm(&vm(n));
        } else {
            self.running.borrow_mut().insert(n);
            self.arm.put_vm(&vm(n));
            register(cluster, &vm(n)).await;
        }
        Ok(())
    }

    fn path(&self) -> Option<&'static str> {
        Some(NODES)
    }

    fn addresses(&self, node: &Value) -> Vec<String> {
        internal_ips(node)
    }

    async fn finished(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let running: Vec<Vm> = self.running.borrow().iter().copied().map(vm).collect();
        for vm in &running {
            register(cluster, vm).await;
        }
        let mut nodes = list(cluster, NODES).await?;
        nodes.retain(|node| name(node).starts_with(SCALE_SET));
        for node in &nodes {
            ensure!(!node["spec"]["taints"].to_string().contains("uninit"), "{} waits", name(node));
        }
        same(running.iter().map(Vm::node_name).collect(), nodes.iter().map(name).collect())
    }
}
