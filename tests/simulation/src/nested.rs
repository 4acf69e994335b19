//! The three shapes that delegate to each other: what their users do, and what is promised of them.

use std::collections::BTreeSet;

use cadastre_claims::Key;
use cadastre_ledger::{Block, Ledger};
use rand::RngExt;

use crate::{
    cluster::{Cluster, Stored},
    controllers::{Body, Shape},
    world::World,
};

/// How long a grant that the ledger has confirmed can be on its way to its owner.
const LATEST_LANDING: i64 = 10_000;

impl World {
    /// Someone does something to a slice of the fleet or of a region.
    pub fn work_on_parent(&mut self, shape: Shape) {
        let key = Key::new(
            self.random.random_range(0..if shape == Shape::Fleet { 4 } else { 10 }).to_string(),
            "o",
        );
        let delegate = match (shape, self.random.random_range(0..8)) {
            (_, 0) => None,
            (Shape::Fleet, 2..) => Some(Shape::Regions),
            _ => Some(Shape::Leaves),
        };
        let stored = self.cluster.objects[shape as usize].get(&key).map(Stored::draft);
        let mut draft = match (stored, self.random.random_range(0..10)) {
            (None, _) => self.draft(&key, Body::default()),
            (Some(_), 0..3) => return self.put(shape, &key, None, false),
            (Some(mut draft), 3) => {
                draft.body.carried.truncate(1);
                return self.put(shape, &key, Some(draft), false);
            }
            (Some(draft), 4..6) => draft,
            (Some(draft), _) => return self.put(shape, &key, Some(draft), false),
        };
        draft.body.delegate = delegate;
        draft.body.was_for_leaves |= delegate == Some(Shape::Leaves);
        self.put(shape, &key, Some(draft), false);
    }

    /// A grant may lie inside a level above, and must keep off all else.
    pub fn judge_nested_grant(&mut self, shape: Shape, key: &Key, block: Block) {
        if Shape::NESTED.iter().any(|it| self.recovering[*it as usize].is_some()) {
            self.nested_lost_at = self.now;
        }
        // The documented limit: a lost ledger lacks children without a parent until their controller is back.
        if self.now < self.nested_lost_at + LATEST_LANDING {
            return;
        }
        let is_rival = |(other, body): &(Shape, &Body)| {
            let is_above = match (other, shape) {
                (Shape::Regions, Shape::Leaves) => body.was_for_leaves,
                _ => (*other as usize) < shape as usize,
            };
            *other != shape && !is_above && body.carried.iter().any(|it| it.overlaps(block))
        };
        let rival = bodies(&self.cluster).map(|(shape, _, body)| (shape, body)).find(is_rival);
        if let Some(other) = rival.map(|it| it.0) {
            self.violated(format!(
                "a duplicate: {key} was given {block}, which is in use in {other:?}"
            ));
        }
    }
}

fn bodies(cluster: &Cluster) -> impl Iterator<Item = (Shape, &str, &Body)> {
    Shape::NESTED.into_iter().flat_map(|shape| {
        cluster.objects[shape as usize]
            .values()
            .map(move |it| (shape, it.object.meta.uid.as_str(), &it.body))
    })
}

/// At rest, the ledger reports just those owners that overlap another without being its parent or child.
pub fn false_conflicts(cluster: &Cluster, ledger: &Ledger) -> Option<String> {
    let held = bodies(cluster).flat_map(|(shape, uid, it)| {
        it.carried.iter().map(move |block| (shape, uid, *block, it.delegate))
    });
    let held: Vec<(Shape, &str, Block, Option<Shape>)> = held.collect();
    let is_parent =
        |a: usize, b: usize| held[a].3 == Some(held[b].0) && held[a].2.contains(held[b].2);
    let all = || 0..held.len();
    let is_above =
        |a, b| is_parent(a, b) || all().any(|middle| is_parent(a, middle) && is_parent(middle, b));
    let clash = |a: usize, b: usize| {
        a != b && held[a].2.overlaps(held[b].2) && !is_above(a, b) && !is_above(b, a)
    };
    let real: BTreeSet<&str> =
        all().filter(|a| all().any(|b| clash(*a, b))).map(|at| held[at].1).collect();

    let conflicts = ledger.conflicts();
    let nested = conflicts.iter().filter(|it| Shape::Fleet.range().contains(it.block));
    let reported: BTreeSet<&str> =
        nested.flat_map(|it| &it.claims).map(|it| it.key.uid.as_str()).collect();
    (reported != real)
        .then(|| format!("conflicts are reported for {reported:?}, and are those of {real:?}"))
}
