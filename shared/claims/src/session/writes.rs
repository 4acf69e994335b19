//! The writes that wait for the allocator, and the order in which they go.

use cadastre_ledger::Allocation;

use crate::{Fact, Release};

/// Those of one kind share a call, and the kinds take turns. No allocation goes before a pool or an
/// adoption that was asked for earlier. `T` says who waits for each.
pub struct Writes<T> {
    declarations: Vec<T>,
    adoptions: Vec<(Fact, T)>,
    releases: Vec<(Release, T)>,
    allocations: Vec<Asked<T>>,
    /// How many allocations have been asked for.
    count: u64,
    /// That count when the first of `declarations`, and of `adoptions`, was.
    facts_since: [Option<u64>; 2],
    /// The kind whose turn it is.
    turn: usize,
}

struct Asked<T> {
    number: u64,
    rank: i64,
    allocation: Allocation,
    tag: T,
}

pub enum Batch<T> {
    Declare(Vec<T>),
    Adopt(Vec<(Fact, T)>),
    Release(Vec<(Release, T)>),
    Allocate(Vec<(Allocation, T)>),
}

impl<T> Default for Writes<T> {
    fn default() -> Self {
        let (declarations, adoptions, releases, allocations, facts_since) = Default::default();
        Self { declarations, adoptions, releases, allocations, count: 0, facts_since, turn: 0 }
    }
}

impl<T> Writes<T> {
    pub fn declare(&mut self, tag: T) {
        self.facts_since[0].get_or_insert(self.count);
        self.declarations.push(tag);
    }

    pub fn has_declaration(&self) -> bool {
        !self.declarations.is_empty()
    }

    pub fn adopt(&mut self, adoption: Fact, tag: T) {
        self.facts_since[1].get_or_insert(self.count);
        self.adoptions.push((adoption, tag));
    }

    pub fn release(&mut self, release: Release, tag: T) {
        self.releases.push((release, tag));
    }

    pub fn allocate(&mut self, allocation: Allocation, rank: i64, tag: T) {
        self.allocations.push(Asked { number: self.count, rank, allocation, tag });
        self.count += 1;
    }

    /// Drops the releases and allocations that nobody waits for any more.
    pub fn retain(&mut self, is_awaited: impl Fn(&T) -> bool) {
        self.releases.retain(|(_, tag)| is_awaited(tag));
        self.allocations.retain(|it| is_awaited(&it.tag));
    }

    pub fn next_batch(&mut self, may_allocate: bool) -> Option<Batch<T>> {
        for kind in (self.turn..4).chain(0..self.turn) {
            if let Some(batch) = self.take(kind, may_allocate) {
                self.turn = (kind + 1) % 4;
                return Some(batch);
            }
        }
        self.turn = 0;
        None
    }

    fn take(&mut self, kind: usize, may_allocate: bool) -> Option<Batch<T>> {
        use std::mem::take;
        match kind {
            0 => self.facts_since[0].take().map(|_| Batch::Declare(take(&mut self.declarations))),
            1 => self.facts_since[1].take().map(|_| Batch::Adopt(take(&mut self.adoptions))),
            2 => (!self.releases.is_empty()).then(|| Batch::Release(take(&mut self.releases))),
            _ => {
                let limit = self.facts_since.iter().flatten().min().unwrap_or(&self.count);
                let ready = self.allocations.partition_point(|it| it.number < *limit);
                (may_allocate && ready > 0).then(|| {
                    let mut batch: Vec<_> = self.allocations.drain(..ready).collect();
                    batch.sort_by_key(|it| it.rank);
                    Batch::Allocate(batch.into_iter().map(|it| (it.allocation, it.tag)).collect())
                })
            }
        }
    }

    pub fn into_tags(self) -> impl Iterator<Item = T> {
        (self.declarations.into_iter())
            .chain(self.adoptions.into_iter().map(|(_, tag)| tag))
            .chain(self.releases.into_iter().map(|(_, tag)| tag))
            .chain(self.allocations.into_iter().map(|it| it.tag))
    }
}

#[cfg(test)]
mod tests {
    use cadastre_ledger::Adoption;

    use super::*;

    #[test]
    fn an_allocation_follows_earlier_facts_and_is_not_starved_by_later_ones() {
        let (key, space, owner) = Default::default();
        let fact = Adoption { key, space, owner, blocks: vec![] };
        let Adoption { key, space, owner, .. } = fact.clone();
        let wish = Allocation { key, space, owner, pools: vec![], wants: vec![] };
        let next = |writes: &mut Writes<&str>| match writes.next_batch(true) {
            Some(Batch::Adopt(all)) => all.iter().map(|it| it.1).collect(),
            Some(Batch::Allocate(all)) => all.iter().map(|it| it.1).collect(),
            _ => String::new(),
        };
        let mut writes = Writes::default();
        writes.allocate(wish.clone(), 9, "any ");
        writes.adopt(fact.clone().into(), "first fact");
        writes.allocate(wish.clone(), 1, "named ");
        assert_eq!(next(&mut writes), "first fact");
        writes.adopt(fact.into(), "second fact");
        writes.allocate(wish, 0, "late");
        let rest = [(); 4].map(|()| next(&mut writes));
        assert_eq!(rest, ["named any ", "second fact", "late", ""]);
    }
}
