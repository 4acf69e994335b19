//! What really happened, and whether an answer of `whois` agrees. It knows nothing of the ledger.

use std::collections::HashMap;

use cadastre_ledger::{Block, Name};

use crate::scenario::Millis;

/// How long a change to an object may take to show in an answer.
const LAG: Millis = 5000;
const NEVER: Millis = Millis::MAX;

type Span = (Millis, Millis);

/// Holders go by the UID of their claims.
#[derive(Default)]
pub struct Truth {
    tenures: HashMap<Block, Vec<(Name, Span)>>,
    /// When each waited for addresses, and so could rightly have a claim that it did not carry.
    waits: HashMap<Name, Vec<Span>>,
}

impl Truth {
    pub fn begin(&mut self, block: Block, holder: &Name, now: Millis) {
        self.tenures.entry(block).or_default().push((holder.clone(), (now, NEVER)));
    }

    pub fn end(&mut self, block: Block, holder: &Name, now: Millis) {
        let mut tenures = self.tenures.entry(block).or_default().iter_mut().rev();
        if let Some((_, span)) = tenures.find(|(it, span)| it == holder && span.1 == NEVER) {
            span.1 = now;
        }
    }

    pub fn set_waiting(&mut self, holder: &Name, is_waiting: bool, now: Millis) {
        match self.waits.get_mut(holder).and_then(|it| it.last_mut()).filter(|it| it.1 == NEVER) {
            Some(span) if !is_waiting => span.1 = now,
            None if is_waiting => self.waits.entry(holder.clone()).or_default().push((now, NEVER)),
            _ => {}
        }
    }

    /// What is wrong with saying that `holders` had `block` at that time, and if `is_complete` nobody else.
    /// With each comes when its claim was made.
    pub fn fault(
        &self,
        block: Block,
        at: Millis,
        holders: &[(Name, Millis)],
        is_complete: bool,
    ) -> Option<String> {
        let tenures = self.tenures.get(&block).map_or(&[][..], Vec::as_slice);
        let is_near = |span: &Span| span.0 <= at && at - LAG <= span.1;
        for (holder, claimed) in holders {
            let own = || tenures.iter().filter(|(it, _)| it == holder).map(|(_, span)| span);
            // One that gave it up and took it again, all within a gap, counts as having kept it.
            let is_between = own().any(|it| it.1 <= at) && own().any(|it| it.0 >= at);
            // A grant from a watch that lags may be for one that has left. Its release takes a while too.
            let is_new = at - claimed <= LAG;
            let waited =
                self.waits.get(holder).into_iter().flatten().any(|it| is_new || is_near(it));
            if !own().any(is_near) && !is_between && !waited {
                return Some(format!(
                    "{holder} did not have it; it did in {:?}",
                    Vec::from_iter(own())
                ));
            }
        }
        let missed = |(it, span): &&(Name, Span)| {
            span.0 < at - LAG && at < span.1 && holders.iter().all(|(holder, _)| holder != it)
        };
        let (holder, span) = tenures.iter().find(missed).filter(|_| is_complete)?;
        Some(format!("{holder} had it in {span:?}"))
    }
}
