//! A Service's VPC, and its backends there.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use cadastre_ledger::Family;

use super::{Plan, Situation, reason};
use crate::{
    objects::{Endpoint, Port, Service, Slice},
    settings::Settings,
};

/// An Event names only this many.
const NAMED: usize = 5;

pub struct Backends<'a> {
    pub vpc: &'a str,
    situation: &'a Situation,
}

fn slices(situation: &Situation) -> impl Iterator<Item = &Slice> {
    situation.slices.iter().flat_map(|slice| &slice.body)
}

fn vpc_of<'a>(situation: &'a Situation, endpoint: &Endpoint) -> Option<&'a str> {
    situation.pod_vpcs.get(endpoint.pod.as_ref()?).map(String::as_str)
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.take(NAMED).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

impl<'a> Backends<'a> {
    pub fn choose(
        settings: &'a Settings,
        service: &'a Service,
        situation: &'a Situation,
        plan: &mut Plan,
    ) -> Self {
        let (mut ready_in, mut bad) = (BTreeMap::<&str, usize>::new(), BTreeSet::new());
        for endpoint in slices(situation).flat_map(|slice| &slice.endpoints) {
            if let Some(vpc) = vpc_of(situation, endpoint) {
                *ready_in.entry(vpc).or_default() += usize::from(endpoint.ready);
            }
            bad.extend(endpoint.address.as_ref().err().map(String::as_str));
        }
        if !bad.is_empty() {
            let note = format!(
                "left out, as not an IP address of its slice's type: {}",
                list(bad.into_iter())
            );
            plan.report(reason::BACKEND, note);
        }
        for port in slices(situation).flat_map(|slice| &slice.bad_ports).take(NAMED) {
            plan.report(reason::BACKEND, format!("left out, as not a port number: {port}"));
        }

        // While the VPC that it is in has a ready Pod, a Service stays there.
        let annotated = service.metadata.annotations.vpc.trim();
        let rank =
            |(vpc, ready): &(&&str, &usize)| (**ready == 0, **vpc != annotated, Reverse(**ready));
        let vpc = match ready_in.iter().min_by_key(rank) {
            Some((vpc, _)) => vpc,
            None if annotated.is_empty() => settings.default_vpc.as_str(),
            None => annotated,
        };
        if ready_in.len() > 1 {
            let all = list(ready_in.keys().copied());
            let note = format!("its Pods are in the VPCs {all}; only those in {vpc:?} get traffic");
            plan.report(reason::SEVERAL_VPCS, note);
        }
        Self { vpc, situation }
    }

    /// Those of one family and port, as OVN wants them.
    pub fn of(&self, family: Family, port: &Port) -> String {
        let (mut ready, mut draining) = (BTreeSet::new(), BTreeSet::new());
        let matches =
            |it: &&Port| it.name == port.name && it.protocol == port.protocol && it.port != 0;
        for slice in slices(self.situation) {
            let Some(target) = slice.ports.iter().find(matches) else { continue };
            for endpoint in &slice.endpoints {
                // In this VPC, the address of a Pod in another could be anybody's.
                let here = vpc_of(self.situation, endpoint).is_none_or(|vpc| vpc == self.vpc);
                let address =
                    endpoint.address.iter().filter(|it| here && Family::of(**it) == family);
                let backend = address.map(|address| SocketAddr::new(*address, target.port));
                if endpoint.ready {
                    ready.extend(backend);
                } else if endpoint.draining {
                    draining.extend(backend);
                }
            }
        }
        let chosen = if ready.is_empty() { draining } else { ready };
        chosen.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
    }
}
