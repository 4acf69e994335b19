//! What one address needs, as a pure function of what was observed.

pub mod findings;
#[cfg(test)]
mod tests;

use std::{net::IpAddr, sync::Arc};

use cadastre_controller::{Key, Meta, Object};

use crate::objects::{IpAddress, Labels, Parent, Service, addresses_of, cluster_ips, parent_of};

/// Event reasons. All but `NOT_CANONICAL` and `WRONG_LABELS` are the built-in loop's.
pub mod reason {
    pub const MISSING: &str = "ClusterIPNotAllocated";
    pub const DUPLICATE: &str = "ClusterIPAlreadyAllocated";
    pub const OUT_OF_RANGE: &str = "ClusterIPOutOfRange";
    pub const NOT_VALID: &str = "ClusterIPNotValid";
    pub const NOT_CANONICAL: &str = "ClusterIPNotCanonical";
    pub const UNREADABLE: &str = "UnknownError";
    pub const ORPHAN: &str = "IPAddressNotAllocated";
    pub const WRONG_REFERENCE: &str = "IPAddressWrongReference";
    pub const WRONG_LABELS: &str = "IPAddressWrongLabels";

    pub const OF_SERVICES: &[&str] =
        &[MISSING, DUPLICATE, OUT_OF_RANGE, NOT_VALID, NOT_CANONICAL, UNREADABLE];
    pub const OF_RECORDS: &[&str] = &[ORPHAN, WRONG_REFERENCE, WRONG_LABELS];
}

/// What is known about one address.
pub struct Situation {
    pub address: IpAddr,
    pub in_range: bool,
    /// Its IPAddress.
    pub record: Option<Arc<Object<IpAddress>>>,
    /// Every Service that has the address, the IPAddress's parent if that exists, and perhaps others.
    pub services: Vec<Arc<Object<Service>>>,
}

impl Situation {
    /// The Services that have the address, oldest first.
    pub fn holders(&self) -> Vec<&Object<Service>> {
        let mut holders: Vec<_> = self.services.iter().map(Arc::as_ref).collect();
        holders.retain(|service| addresses_of(service).any(|address| address == self.address));
        holders.sort_by(|a, b| a.meta.seniority().cmp(&b.meta.seniority()));
        holders
    }

    /// The holder that the IPAddress belongs to: the one that it names, or else the oldest.
    pub fn keeper(&self) -> Option<&Object<Service>> {
        let holders = self.holders();
        holders.iter().find(|holder| self.names(holder)).or(holders.first()).copied()
    }

    fn names(&self, service: &Object<Service>) -> bool {
        self.record.as_deref().and_then(parent_of) == Some(&service.meta.key())
    }

    fn parent(&self) -> Option<&Object<Service>> {
        self.services.iter().map(Arc::as_ref).find(|service| self.names(service))
    }
}

/// The writes that put one address right, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub caution: Option<Caution>,
}

/// Why a plan is not simply carried out.
#[derive(Clone, Debug, PartialEq)]
pub enum Caution {
    /// The Service of the IPAddress with this UID may still be on its way into the store.
    Orphan(String),
    /// The wrong IPAddress has been deleted, but a finalizer holds it.
    Finalizer,
    /// The built-in loop will undo the repair.
    Misspelled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// The Service to create an IPAddress for, or the version of the IPAddress to change.
    pub subject: Meta,
    pub reason: &'static str,
    /// What is wrong, for people.
    pub fault: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Relabel,
    Delete,
}

pub fn plan(situation: &Situation) -> Plan {
    if situation.parent().is_some_and(|parent| parent.body.is_err()) {
        return Plan::default();
    }
    match situation.keeper() {
        Some(keeper) if situation.in_range => protect(situation, keeper),
        Some(_) => None,
        None => clear_away(situation),
    }
    .unwrap_or_default()
}

/// Gives a live ClusterIP its IPAddress, whoever manages the one that is there.
fn protect(situation: &Situation, keeper: &Object<Service>) -> Option<Plan> {
    let address = situation.address;
    let mut plan = Plan::default();
    if cluster_ips(keeper).any(|ip| ip.address == Some(address) && ip.is_misspelled()) {
        plan.caution = Some(Caution::Misspelled);
    }
    let create = |fault: &str| Step {
        action: Action::Create,
        subject: keeper.meta.clone(),
        reason: reason::MISSING,
        fault: format!("ClusterIP {address} {fault}"),
    };
    let Some(record) = &situation.record else {
        plan.steps.push(create("has no IPAddress"));
        return Some(plan);
    };
    let body = record.body.as_ref().ok()?;
    if !situation.names(keeper) {
        if record.meta.is_terminating() {
            plan.caution = Some(Caution::Finalizer);
        } else {
            plan.steps.push(deletion(situation, &record.meta, &body.parent));
        }
        plan.steps.push(create("has an IPAddress with the wrong parent"));
    } else if body.labels != Labels::of(address) {
        plan.steps.push(Step {
            action: Action::Relabel,
            subject: record.meta.clone(),
            reason: reason::WRONG_LABELS,
            fault: format!(
                "IPAddress {address} of Service {} lacks the API server's labels",
                keeper.meta.key()
            ),
        });
    }
    Some(plan).filter(|plan| !plan.steps.is_empty())
}

/// Deletes an IPAddress of the API server's whose address no Service has.
fn clear_away(situation: &Situation) -> Option<Plan> {
    let record = situation.record.as_ref().filter(|record| !record.meta.is_terminating())?;
    let body = record.body.as_ref().ok().filter(|body| body.labels.name_the_api_server())?;
    Some(Plan {
        steps: vec![deletion(situation, &record.meta, &body.parent)],
        caution: parent_of(record).map(|_| Caution::Orphan(record.meta.uid.clone())),
    })
}

fn deletion(situation: &Situation, record: &Meta, parent: &Parent) -> Step {
    let service = |key: &Key, which| format!("Service {key}, which {which}");
    let (reason, parent) = match (parent, situation.parent()) {
        (Parent::Other(what), _) => (reason::ORPHAN, format!("{what}, which is not a Service")),
        (Parent::Service(key), None) => (reason::ORPHAN, service(key, "does not exist")),
        (Parent::Service(key), Some(_)) => {
            (reason::WRONG_REFERENCE, service(key, "does not have that address"))
        }
    };
    let fault = format!("IPAddress {} names {parent}", situation.address);
    Step { action: Action::Delete, subject: record.clone(), reason, fault }
}
