//! What becomes of a Node whose VM is off or gone.

use std::time::Duration;

use cadastre_controller::Finding;
use k8s_openapi::api::core::v1::Taint;

use super::{Plan, Step, reason};
use crate::node::{Node, Origin, SHUTDOWN};

/// What a look at a Node's VM showed.
#[derive(Clone, Debug, PartialEq)]
pub enum VmState {
    /// There was no need to look.
    NotAsked,
    Running,
    ShutDown,
    /// For this long.
    Missing(Duration),
    Unreadable(String),
}

pub fn lifecycle(node: &Node, vm: VmState, grace: Duration) -> Plan {
    let Origin::Vm(id) = &node.origin else { return Ok(vec![]) };
    let tainted = node.has_taint(SHUTDOWN);
    let step = match vm {
        _ if node.ready => tainted.then(|| Step::SetTaints(node.taints_without(SHUTDOWN))),
        VmState::ShutDown if !tainted => {
            let taint =
                Taint { key: SHUTDOWN.into(), effect: "NoSchedule".into(), ..Taint::default() };
            Some(Step::SetTaints(node.taints.iter().cloned().chain([taint]).collect()))
        }
        VmState::NotAsked | VmState::Running | VmState::ShutDown => None,
        VmState::Missing(time) if time >= grace => Some(Step::Retire(id.clone())),
        // A new VM is often missing from a list for a moment, which is no cause for alarm.
        VmState::Missing(time) if time < grace / 4 => None,
        VmState::Missing(_) => {
            let note =
                format!("the VM {id} is missing; if that lasts {grace:?}, this Node is deleted");
            return Err(Finding::new(reason::NOT_FOUND, note));
        }
        VmState::Unreadable(why) => return Err(Finding::new(reason::CHECK_FAILED, why)),
    };
    Ok(Vec::from_iter(step))
}
