//! What is wrong with a Service that only its owner can put right.

use std::{cmp::Ordering, net::IpAddr};

use cadastre_controller::{Finding, Object};

use super::{Situation, reason};
use crate::objects::{Service, cluster_ips};

/// `situation_of` tells what is known about each of the Service's addresses.
pub fn findings(
    service: &Object<Service>,
    situation_of: impl Fn(IpAddr) -> Situation,
) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut find = |reason, note| found.push(Finding::new(reason, note));
    if let Err(error) = &service.body {
        find(reason::UNREADABLE, format!("cannot read this Service's ClusterIPs: {error}"));
    }
    for ip in cluster_ips(service) {
        let text = &ip.text;
        let Some(address) = ip.address else {
            let note = format!("ClusterIP {text:?} is not an IP address; recreate the Service");
            find(reason::NOT_VALID, note);
            continue;
        };
        if ip.is_misspelled() {
            let note = format!(
                "ClusterIP {address} is spelled {text:?}; the API server's repair loop does not \
                 recognise that spelling and keeps deleting the IPAddress, so another Service can be \
                 given this address; recreate the Service with the spelling {address}"
            );
            find(reason::NOT_CANONICAL, note);
        }
        let situation = situation_of(address);
        if !situation.in_range {
            let note = format!(
                "ClusterIP {address} is not a usable address of any ServiceCIDR; add one that covers \
                 it, or recreate the Service"
            );
            find(reason::OUT_OF_RANGE, note);
        }
        if let Some(note) = duplicate(service, &situation) {
            find(reason::DUPLICATE, note);
        }
    }
    found
}

/// Names the keeper to the others, and the oldest other to the keeper.
fn duplicate(service: &Object<Service>, situation: &Situation) -> Option<String> {
    let mut others = situation.holders();
    others.retain(|other| other.meta.key() != service.meta.key());
    let keeper = situation.keeper()?;
    let (other, advice) = if keeper.meta.key() == service.meta.key() {
        (*others.first()?, "this Service keeps the address, so recreate the other")
    } else {
        (keeper, "that Service keeps the address, so recreate this one")
    };
    let age = match other.meta.creation_timestamp.cmp(&service.meta.creation_timestamp) {
        Ordering::Less => "is older",
        Ordering::Equal => "was created in the same second",
        Ordering::Greater => "is younger",
    };
    let more = match others.len() {
        0 | 1 => String::new(),
        count => format!(", and to {} more", count - 1),
    };
    let (address, other) = (situation.address, other.meta.key());
    Some(format!(
        "ClusterIP {address} also belongs to Service {other}, which {age}{more}; {advice}"
    ))
}
