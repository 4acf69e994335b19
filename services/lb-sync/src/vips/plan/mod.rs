//! What OVN should hold for one Service, and the edits that get it there. Both layouts go the same
//! way: choose the VPC, [`contest`] each VIP, find its [`backends`], name its row, and [`diff`].

mod backends;
mod contest;
mod diff;
#[cfg(test)]
mod model;
mod rows;
#[cfg(test)]
mod tests;
mod types;

use std::{collections::BTreeMap, net::SocketAddr};

use cadastre_controller::{Finding, Key};
use cadastre_ledger::Family;

use self::{
    backends::Backends,
    contest::{Contest, Verdict},
    diff::diff,
    rows::{LONGEST_AFFINITY, Wanted},
};
pub use self::{
    rows::{Networks, networks, tidy},
    types::{ExternalOwner, Plan, Situation, reason},
};
use super::northbound::Northbound;
use crate::{
    objects::{Role, Service},
    settings::{Layout, Settings},
};

pub fn plan(settings: &Settings, key: &Key, situation: &Situation, ovn: Northbound) -> Plan {
    let mut plan = Plan { complete: true, ..Plan::default() };
    let rows = match situation.service.as_deref().map(|object| (object, &object.body)) {
        Some((_, Err(error))) => {
            let note = format!("it cannot be decoded, so its VIPs stay as they are: {error}");
            return Plan { findings: vec![Finding::new(reason::FAILED, note)], ..Plan::default() };
        }
        Some((object, Ok(service))) if service.is_proxied() => {
            plan.caveat = caveat(settings, service);
            plan.want(&Contest { settings, object, service, situation, ovn })
        }
        _ => Vec::new(),
    };
    plan.status.tally.wanted += rows.iter().map(|row| row.vips.len()).sum::<usize>();
    diff(key, &rows, ovn, &mut plan);
    plan
}

impl Plan {
    fn want<'a>(&mut self, contest: &Contest<'a>) -> Vec<Wanted<'a>> {
        let &Contest { settings, object, service, situation, .. } = contest;
        let backends = Backends::choose(settings, service, situation, self);
        let Some(network) = situation.networks.get(backends.vpc) else {
            let note = format!("there is no Vpc {:?} yet, so it has no VIP", backends.vpc);
            self.report(reason::NO_VPC, note);
            return Vec::new();
        };
        self.status.vpc = Some((backends.vpc.into(), service.metadata.annotations.vpc.clone()));

        let mut rows = BTreeMap::new();
        for (address, role) in service.addresses() {
            let admitted = contest.for_address(address, role, self);
            for port in &service.spec.ports {
                let vip = SocketAddr::new(address, port.port);
                let findings = self.findings.len();
                let verdict = match admitted {
                    Verdict::Serve => contest.for_vip(vip, port.protocol, role, self),
                    other => other,
                };
                let members = backends.of(Family::of(address), port);
                // A shared row cannot refuse connections for one VIP alone, so an empty one goes. But
                // one that is contested stays, as it is all that shows who the incumbent is.
                let contested = self.findings.len() > findings;
                if verdict == Verdict::Withhold
                    || members.is_empty() && settings.layout == Layout::VpcShared && !contested
                {
                    continue;
                }
                if verdict == Verdict::Wait {
                    self.status.tally.wanted += 1;
                    self.status.tally.out_of_sync += 1;
                    continue;
                }
                if role == Role::LoadBalancer {
                    self.status.exposed.insert(address);
                }
                let key = object.meta.key();
                let row =
                    || network.row(settings, &key, port.protocol, service.affinity(), contest.ovn);
                rows.entry(port.protocol).or_insert_with(row).vips.insert(vip.to_string(), members);
            }
        }
        rows.into_values().collect()
    }
}

fn caveat(settings: &Settings, service: &Service) -> Option<String> {
    let spec = &service.spec;
    let timeout_ignored = service.affinity().is_some_and(|timeout| match settings.layout {
        Layout::PerService => timeout > LONGEST_AFFINITY,
        Layout::VpcShared => timeout != rows::SHARED_AFFINITY,
    });
    let ignored = [
        (spec.ports.iter().any(|port| port.node_port != 0), "NodePorts"),
        (spec.internal_traffic_policy == "Local", "internalTrafficPolicy: Local"),
        (spec.external_traffic_policy == "Local", "externalTrafficPolicy: Local"),
        (!spec.traffic_distribution.is_empty(), "trafficDistribution"),
        (timeout_ignored, "this affinity timeout"),
    ];
    let ignored: Vec<&str> = ignored.iter().filter(|it| it.0).map(|it| it.1).collect();
    (!ignored.is_empty()).then(|| format!("lb-sync does not honour {}", ignored.join(", ")))
}
