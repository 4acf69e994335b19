//! Finding the holders that have addresses in common.

use cadastre_ledger::Range;

/// The groups of two or more holders that have the same key.
pub fn shared<K: Ord, T>(held: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut held: Vec<(K, T)> = held.into_iter().collect();
    held.sort_by(|a, b| a.0.cmp(&b.0));
    let mut held = held.into_iter().peekable();
    let mut groups = Vec::new();
    while let Some((key, first)) = held.next() {
        let others = std::iter::from_fn(|| held.next_if(|(next, _)| *next == key));
        let mut holders: Vec<T> = others.map(|(_, holder)| holder).collect();
        if !holders.is_empty() {
            holders.insert(0, first);
            groups.push((key, holders));
        }
    }
    groups
}

/// The groups of two or more ranges that hang together by overlapping.
pub fn overlapping<T>(held: impl IntoIterator<Item = (Range, T)>) -> Vec<Vec<(Range, T)>> {
    let mut held: Vec<(Range, T)> = held.into_iter().collect();
    held.sort_by_key(|(range, _)| *range);
    let (mut groups, mut reach) = (Vec::<Vec<_>>::new(), None);
    for (range, holder) in held {
        // Every IPv4 address sorts before every IPv6 one.
        match groups.last_mut() {
            Some(group) if Some(range.first()) <= reach => group.push((range, holder)),
            _ => groups.push(vec![(range, holder)]),
        }
        reach = reach.max(Some(range.last()));
    }
    groups.retain(|group| group.len() > 1);
    groups
}
