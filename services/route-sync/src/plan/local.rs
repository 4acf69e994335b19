//! What a copy that runs on one Node says of that Node. Every other Node has a copy of its own.

use std::collections::HashSet;

use cadastre_controller::Finding;
use cadastre_ledger::Family;

use super::{Plan, Route, RouteStatus, Step, Verdict, reason};

impl Plan {
    /// The verdict on the Node whose table this is, given the steps that the kernel has refused.
    ///
    /// A peer that cannot be routed to is reported. It fails this Node only if no route of its family
    /// can be installed, since one misplaced Node must not make all the others unschedulable.
    pub fn local_verdict(&self, name: &str, refused: &[(Step, String)]) -> Option<Verdict> {
        let mut verdict = self.verdicts.get(name)?.clone();
        let failures: Vec<(&Route, &String)> =
            refused.iter().filter_map(|(step, why)| Some((step.route()?, why))).collect();
        let failed: HashSet<&Route> = failures.iter().map(|(route, _)| *route).collect();
        if self.steps.iter().filter_map(Step::route).any(|route| !failed.contains(route)) {
            verdict.status = verdict.status.max(RouteStatus::Pending);
        }
        let is_older = |peer: &str| {
            self.verdicts.get(peer).is_some_and(|it| it.meta.seniority() < verdict.meta.seniority())
        };
        let cut_off = Family::ALL.into_iter().find_map(|family| {
            let of_family = |route: &Route| route.prefix.family() == family;
            let mut wanted = self.in_sync.iter().chain(self.steps.iter().filter_map(Step::route));
            let reaches_none = !wanted.any(|route| of_family(route) && !failed.contains(route));
            let lost: Vec<_> = failures.iter().filter(|(route, _)| of_family(route)).collect();
            // Of just two Nodes that cannot reach each other, the newcomer is the misplaced one.
            let (first, why) = lost.first()?;
            (reaches_none && (lost.len() > 1 || is_older(&first.node))).then(|| (*why).clone())
        });

        // What is wrong with a peer itself, its own copy reports.
        let in_the_way = self.blocked.iter().filter(|it| it.by_table).map(|it| &it.why);
        let mut problems = failures.iter().map(|(_, why)| *why).chain(in_the_way);
        match (cut_off, problems.next(), problems.count()) {
            (Some(why), ..) => verdict.status = verdict.status.max(RouteStatus::Failed(why)),
            (None, Some(why), 0) => verdict.findings.push(Finding::new(reason::FAILED, why)),
            (None, Some(why), more) => {
                let note = format!("{why} (and {more} more)");
                verdict.findings.push(Finding::new(reason::FAILED, note));
            }
            (None, None, _) => {}
        }
        Some(verdict)
    }
}
