//! Finding the circles among a crate's imports, and putting them into words.

use std::{
    collections::{BTreeSet, VecDeque},
    path::Path,
};

use anyhow::{Result, ensure};

use crate::{
    modules,
    resolve::{self, Imports},
};

/// Describes, for each import under `folder` that lies on a circle, the shortest such circle.
pub fn under(folder: &Path) -> Result<Vec<String>> {
    let roots = modules::crate_roots(folder)?;
    ensure!(!roots.is_empty(), "there is no crate under {}", folder.display());
    let mut found = Vec::new();
    for root in roots {
        let modules = modules::read_crate(&root)?;
        let imports = resolve::imports(&modules);
        let circles: BTreeSet<_> = imports
            .iter()
            .flat_map(|(from, files)| files.keys().map(move |to| (*from, *to)))
            .filter_map(|(from, to)| shortest_chain(&imports, to, from))
            .map(from_lowest)
            .collect();
        found.extend(circles.iter().map(|circle| describe(circle, &imports, folder)));
    }
    Ok(found)
}

fn shortest_chain<'a>(imports: &Imports<'a>, from: &'a Path, to: &Path) -> Option<Vec<&'a Path>> {
    let (mut chains, mut reached) = (VecDeque::from([vec![from]]), BTreeSet::from([from]));
    while let Some(chain) = chains.pop_front() {
        let last = *chain.last()?;
        if last == to {
            return Some(chain);
        }
        let next = imports.get(last).into_iter().flat_map(|files| files.keys().copied());
        let next = next.filter(|file| reached.insert(*file));
        chains.extend(next.map(|file| [&chain[..], &[file]].concat()));
    }
    None
}

/// Gives a circle one spelling, wherever it was entered.
fn from_lowest(mut circle: Vec<&Path>) -> Vec<&Path> {
    let lowest = (0..circle.len()).min_by_key(|place| circle[*place]).unwrap_or(0);
    circle.rotate_left(lowest);
    circle
}

fn describe(circle: &[&Path], imports: &Imports, folder: &Path) -> String {
    let short = |file: &Path| file.strip_prefix(folder).unwrap_or(file).display().to_string();
    let steps = circle.iter().zip(circle.iter().cycle().skip(1)).map(|(from, to)| {
        let names = Vec::from_iter(imports[from][to].iter().copied()).join(", ");
        format!("  {} takes {names} from {}", short(from), short(to))
    });
    format!("a circle of {} files:\n{}", circle.len(), Vec::from_iter(steps).join("\n"))
}
