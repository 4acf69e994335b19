//! The judge. It reads addresses as text with `ipnet`, and knows nothing of the ledger.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
};

use ipnet::IpNet;

/// The first and last address. IPv4 is placed in `::ffff:0:0/96`, which no pool here uses.
pub type Span = (u128, u128);

pub fn number(address: &str) -> u128 {
    bits(address.parse().unwrap_or_else(|_| panic!("{address:?} is no address")))
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

/// Reads an address, a CIDR or `first-last`.
fn span(text: &str) -> Span {
    if let Some((first, last)) = text.split_once('-') {
        return (number(first), number(last));
    }
    match text.parse::<IpNet>() {
        Ok(net) => (bits(net.addr()), bits(net.broadcast())),
        Err(_) => (number(text), number(text)),
    }
}

/// The same addresses give the same spans, however they are cut up.
pub fn spans(texts: &[String]) -> Vec<Span> {
    let mut spans: Vec<Span> = texts.iter().map(|text| span(text)).collect();
    spans.sort_unstable();
    spans.dedup_by(|next, last| {
        let adjacent = last.1 + 1 == next.0;
        last.1 = if adjacent { next.1 } else { last.1 };
        adjacent
    });
    spans
}

/// What someone holds, or a claim says that they do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub holder: String,
    pub addresses: Vec<String>,
    /// When the allocator says that it began, where that is known. A claim that was lost and then
    /// drawn again may get the same addresses, but not the same time.
    pub since: Option<i64>,
}

/// One line of a history, which is in the order in which things happened.
#[derive(Clone, Debug)]
pub enum Entry {
    /// A first request for this holder is about to be sent.
    Asking(String),
    /// The allocator has acknowledged this, or an object shows it.
    Holds(Holding),
    /// The holder has stopped using its addresses.
    LetsGo(String),
    /// The ledger is about to be wiped or rolled back.
    LossBegins,
    /// Every allocator that takes writes has the ledger that was left.
    LossEnds,
    /// Says whether a step of the allocator's clock lasts, after which claims are dated again.
    Stepping(bool),
}

/// What a history comes to.
#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    /// How many holders were ever served.
    pub grants: usize,
    holding: HashMap<String, Holding>,
    /// By first address.
    taken: BTreeMap<u128, (u128, String)>,
    /// Holders that asked before a loss was over. The promise does not cover them.
    excused: HashSet<String>,
    /// Holders that asked during a step of the clock.
    undated: HashSet<String>,
}

impl Verdict {
    /// Finds addresses that had two holders at once, and holders whose addresses changed.
    pub fn of(history: &[Entry]) -> Self {
        let (mut verdict, mut asked, mut losing) = (Self::default(), Vec::new(), false);
        let mut stepping = false;
        for entry in history {
            match entry {
                Entry::Asking(holder) if stepping => {
                    verdict.undated.insert(holder.clone());
                    asked.push(holder.clone());
                }
                Entry::Stepping(lasts) => stepping = *lasts,
                Entry::Asking(holder) if losing => drop(verdict.excused.insert(holder.clone())),
                Entry::Asking(holder) => asked.push(holder.clone()),
                Entry::Holds(holding) => verdict.take(&verdict.dated(holding)),
                Entry::LetsGo(holder) => verdict.let_go(holder),
                Entry::LossBegins => {
                    verdict.excused.extend(asked.drain(..));
                    (verdict.holding, verdict.taken, losing) =
                        (HashMap::new(), BTreeMap::new(), true);
                }
                Entry::LossEnds => losing = false,
            }
        }
        verdict
    }

    fn dated(&self, holding: &Holding) -> Holding {
        Holding {
            since: holding.since.filter(|_| !self.undated.contains(&holding.holder)),
            ..holding.clone()
        }
    }

    fn take(&mut self, new: &Holding) {
        if self.excused.contains(&new.holder) {
            return;
        }
        if let Some(old) = self.holding.get(&new.holder) {
            if old != new {
                self.violations.push(format!("lost: {old:?} became {new:?}"));
            }
            return;
        }
        self.grants += 1;
        for (first, last) in spans(&new.addresses) {
            match self.taken.range(..=last).next_back() {
                Some((_, (end, other))) if *end >= first => {
                    let old = &self.holding[other];
                    self.violations.push(format!("two holders at once: {old:?} and {new:?}"));
                }
                _ => drop(self.taken.insert(first, (last, new.holder.clone()))),
            }
        }
        self.holding.insert(new.holder.clone(), new.clone());
    }

    fn let_go(&mut self, holder: &str) {
        for (first, _) in self.holding.remove(holder).iter().flat_map(|it| spans(&it.addresses)) {
            if self.taken.get(&first).is_some_and(|(_, taker)| taker == holder) {
                self.taken.remove(&first);
            }
        }
    }

    /// How the ledger differs from what is held at the end of the history.
    pub fn compare(&self, claims: &[Holding]) -> Vec<String> {
        let covered = claims.iter().filter(|claim| !self.excused.contains(&claim.holder));
        differences(
            &self.holding.values().cloned().collect::<Vec<_>>(),
            &covered.map(|claim| self.dated(claim)).collect::<Vec<_>>(),
        )
    }
}

/// What is in use and not claimed, and what is claimed and not in use.
pub fn differences(in_use: &[Holding], claims: &[Holding]) -> Vec<String> {
    let mut balance: BTreeMap<_, (i32, &Holding)> = BTreeMap::new();
    for (side, sign) in [(in_use, 1), (claims, -1)] {
        for it in side {
            balance.entry((&it.holder, spans(&it.addresses), it.since)).or_insert((0, it)).0 +=
                sign;
        }
    }
    let describe = |(count, holding): (i32, &Holding)| match count {
        0 => None,
        1.. => Some(format!("lost: {holding:?} is in use but not in the ledger")),
        _ => Some(format!("leaked: {holding:?} is in the ledger but not in use")),
    };
    balance.into_values().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::{Entry::*, *};

    fn holding(holder: &str, addresses: &str) -> Holding {
        let addresses = addresses.split(' ').map(Into::into).collect();
        Holding { holder: holder.into(), addresses, since: None }
    }

    fn holds(holder: &str, addresses: &str) -> Entry {
        Holds(holding(holder, addresses))
    }

    fn kinds(violations: &[String]) -> Vec<&str> {
        violations.iter().filter_map(|it| it.split(':').next()).collect()
    }

    #[test]
    fn a_history_is_faulted_for_exactly_what_is_wrong_with_it() {
        let a = || [Asking("a".into()), holds("a", "10.0.0.0/24 fd00::/64")];
        let twice = "two holders at once";
        for (then, expected) in [
            (vec![holds("b", "10.0.1.0/24 fd00:0:0:1::/64")], vec![]),
            (vec![holds("b", "10.0.0.255")], vec![twice]),
            (vec![holds("b", "9.255.255.0-10.0.0.0")], vec![twice]),
            (vec![holds("b", "fd00::/56")], vec![twice]),
            (vec![LetsGo("a".into()), holds("b", "10.0.0.0/24")], vec![]),
            (vec![holds("a", "10.0.0.0/24 fd00::/64")], vec![]),
            (vec![holds("a", "10.0.1.0/24 fd00::/64")], vec!["lost"]),
            (vec![LossBegins, LossEnds, holds("b", "10.0.0.1"), holds("a", "10.0.0.1")], vec![]),
            (
                vec![LossBegins, LossEnds, holds("b", "10.0.0.1"), holds("c", "10.0.0.1")],
                vec![twice],
            ),
        ] {
            assert_eq!(
                kinds(&Verdict::of(&[&a()[..], &then].concat()).violations),
                expected,
                "{then:?}"
            );
        }
    }

    #[test]
    fn the_ledger_must_end_with_what_is_held_and_nothing_else() {
        let verdict = Verdict::of(&[holds("a", "10.0.0.0-10.0.0.2")]);
        let same = holding("a", "10.0.0.2 10.0.0.0/31");
        for (claims, expected) in [
            (vec![same.clone()], vec![]),
            (vec![], vec!["lost"]),
            (vec![same.clone(), holding("b", "10.0.0.9")], vec!["leaked"]),
            (vec![same.clone(), same.clone()], vec!["leaked"]),
            (vec![Holding { since: Some(1), ..same }], vec!["lost", "leaked"]),
        ] {
            assert_eq!(kinds(&verdict.compare(&claims)), expected, "{claims:?}");
        }
    }
}
