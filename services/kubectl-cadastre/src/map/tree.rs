//! The map in a terminal.

use std::fmt::{self, Formatter};

use cadastre_ledger::{AddressSet, Count};
use cadastre_survey::map::{AddressMap, MapClaim, MapPool, Space, Usage};
use cadastre_survey::plain;

use crate::output::{amount, counted, few};
use crate::terminal::escape;

const BAR: usize = 32;

pub struct Tree<'a> {
    pub map: &'a AddressMap,
    /// How many claims to list under each pool.
    pub claims: usize,
}

/// Some lines, and what hangs under them.
struct Branch {
    lines: Vec<String>,
    branches: Vec<Branch>,
}

impl Branch {
    fn leaf(line: String) -> Self {
        Self { lines: vec![line], branches: Vec::new() }
    }

    fn draw(&self, f: &mut Formatter<'_>, first: &str, rest: &str) -> fmt::Result {
        let stem = if self.branches.is_empty() { "  " } else { "│ " };
        for (at, line) in self.lines.iter().enumerate() {
            let (lead, stem) = if at == 0 { (first, "") } else { (rest, stem) };
            writeln!(f, "{lead}{stem}{}", escape(line))?;
        }
        for (at, branch) in self.branches.iter().enumerate() {
            let (fork, on) = if at + 1 < self.branches.len() {
                ("├─ ", "│  ")
            } else {
                ("└─ ", "   ")
            };
            branch.draw(f, &format!("{rest}{fork}"), &format!("{rest}{on}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Tree<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for space in &self.map.spaces {
            self.space(space).draw(f, "", "")?;
            writeln!(f)?;
        }
        for gap in &self.map.not_read {
            writeln!(f, "Not read: {}", escape(gap))?;
        }
        f.write_str(match self.map.spaces.is_empty() {
            true => "There is no pool or claim to draw.",
            false => "! conflict  █ used  ▓ reserved  ▒ resting  · free",
        })
    }
}

impl Tree<'_> {
    fn space(&self, space: &Space) -> Branch {
        // What is drawn from a delegated pool hangs under its parents.
        let mut branches: Vec<_> = (space.pools.iter().filter(|it| !it.delegated))
            .map(|pool| self.pool(space, pool))
            .collect();
        let pooled: AddressSet = space
            .pools
            .iter()
            .filter(|it| !it.delegated)
            .flat_map(|it| it.ranges.iter().copied())
            .collect();
        let strays: Vec<_> = space
            .claims
            .iter()
            .filter(|it| it.parents.is_empty() && (it.orphaned || !pooled.overlaps(it.range)))
            .collect();
        if !strays.is_empty() {
            let lines = vec![format!("outside any pool: {}", counted(strays.len(), "claim"))];
            branches.push(Branch { lines, branches: self.holders(space, strays) });
        }
        Branch { lines: vec![space.name.to_string()], branches }
    }

    fn pool(&self, space: &Space, pool: &MapPool) -> Branch {
        let extent: AddressSet = pool.ranges.iter().copied().collect();
        let holders: Vec<_> = space
            .claims
            .iter()
            .filter(|it| it.parents.is_empty() && !it.orphaned && extent.overlaps(it.range))
            .collect();
        let reserved = if pool.reserved { ", reserved" } else { "" };
        let title = format!("{}  {} ({}{reserved})", few(&pool.ranges), pool.name, pool.manager);
        let Usage { size, conflict, used, .. } = pool.usage;
        let figures = format!(
            "{} {} of {} addresses used, {}",
            bar(&pool.usage),
            percent(conflict + used, size),
            amount(size),
            counted(holders.len(), "claim")
        );
        Branch { lines: vec![title, figures], branches: self.holders(space, holders) }
    }

    fn holders(&self, space: &Space, mut holders: Vec<&MapClaim>) -> Vec<Branch> {
        holders.sort_by_key(|holder| !holder.conflict);
        let more = holders.split_off(self.claims.min(holders.len()));
        let width = holders.iter().map(|it| plain(it.range).len()).max().unwrap_or(0);
        let line = |holder: &&MapClaim| {
            let flag = if holder.conflict { "  ! conflict" } else { "" };
            let mut line = format!("{:width$}  {}{flag}", plain(holder.range), holder.owner);
            let Some((delegate, used)) = holder.delegate.as_ref().zip(holder.used) else {
                return Branch::leaf(line);
            };
            line +=
                &format!("  delegated to {delegate}, {} full", percent(used, holder.range.size()));
            let (extent, depth) = (AddressSet::from_iter([holder.range]), holder.parents.len());
            let is_child = |it: &&MapClaim| {
                it.manager == *delegate && it.parents.len() > depth && extent.contains(it.range)
            };
            Branch {
                lines: vec![line],
                branches: self.holders(space, space.claims.iter().filter(is_child).collect()),
            }
        };
        let more =
            (!more.is_empty() && self.claims > 0).then(|| format!("and {} more", more.len()));
        holders.iter().map(line).chain(more.map(Branch::leaf)).collect()
    }
}

/// Whatever is there at all gets a character, however large the pool.
fn bar(usage: &Usage) -> String {
    let Usage { size, conflict, used, reserved, resting, free } = *usage;
    let width = |count: Count| match count {
        Count::ZERO => 0,
        _ => ((count.as_f64() / size.as_f64() * BAR as f64).round() as usize).max(1),
    };
    let mut parts = [('!', conflict), ('█', used), ('▓', reserved), ('▒', resting), ('·', free)]
        .map(|(mark, count)| (mark, width(count)));
    // The widest part takes up the rounding.
    let total: usize = parts.iter().map(|(_, width)| width).sum();
    if let Some((_, widest)) = parts.iter_mut().max_by_key(|(_, width)| *width) {
        *widest = *widest + BAR - total;
    }
    parts.into_iter().flat_map(|(mark, width)| std::iter::repeat_n(mark, width)).collect()
}

fn percent(part: Count, whole: Count) -> String {
    match 100.0 * part.as_f64() / whole.as_f64() {
        _ if part == Count::ZERO => "0%".into(),
        ..1.0 => "<1%".into(),
        share => format!("{}%", share.floor()),
    }
}
