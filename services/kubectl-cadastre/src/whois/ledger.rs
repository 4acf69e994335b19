//! The allocator's part of an answer.

use std::sync::Arc;

use cadastre_ledger::{AddressSet, Answer, Block, Cause, Claim, Lookup, Name, Pool, Unknown};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    output::{Table, counted, few},
    tenures::{during, second},
    views::{self, moment},
};

/// The first of these that is true of any part of the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Held,
    /// Only ip-history says this.
    Uncertain,
    Unknown,
    Reserved,
    Resting,
    Free,
    Excluded,
    Unmanaged,
}

#[derive(Serialize)]
pub struct Gap<'a> {
    pub reason: &'static str,
    message: String,
    manager: Option<&'a Name>,
    from: Option<Timestamp>,
    until: Option<Timestamp>,
    before: Option<views::Claim>,
    after: Option<views::Claim>,
}

impl<'a> From<&'a Unknown> for Gap<'a> {
    fn from(unknown: &'a Unknown) -> Self {
        Self {
            reason: unknown.cause.as_str(),
            message: explain(unknown),
            manager: Some(&unknown.manager).filter(|manager| !manager.is_empty()),
            from: unknown.from.map(moment),
            until: unknown.until.map(moment),
            before: unknown.before.as_deref().map(Into::into),
            after: unknown.after.as_deref().map(Into::into),
        }
    }
}

#[derive(Serialize)]
pub struct Path<'a> {
    space: &'a Name,
    pools: Vec<views::Pool>,
    claims: Vec<views::Claim>,
    resting: Vec<Rest>,
    truncated: bool,
}

#[derive(Serialize)]
struct Rest {
    block: Block,
    until: Timestamp,
}

impl<'a> From<&'a Lookup> for Path<'a> {
    fn from(path: &'a Lookup) -> Self {
        let resting =
            path.resting.iter().map(|it| Rest { block: it.block, until: moment(it.until) });
        Self {
            space: &path.space,
            pools: views::all(&path.pools),
            claims: views::all(&path.claims),
            resting: resting.collect(),
            truncated: path.truncated,
        }
    }
}

/// What follows "is" or "was".
pub fn verdict(block: Block, state: State, answer: &Answer) -> String {
    let (parents, claims): (Vec<_>, Vec<_>) = certain_claims(answer).partition(|parent| {
        let is_child = |it: &Arc<Claim>| {
            let mut here = it.blocks().filter(|held| held.contains(block));
            it.space == parent.space && here.any(|held| parent.delegates(held, &it.key.manager))
        };
        parent.delegate().is_some() && certain_claims(answer).any(is_child)
    });
    let verdict = match (state, &claims[..]) {
        (State::Held, [claim]) => {
            let within = parents.iter().rev().map(|it| format!(", within {it}"));
            let delegate = claim.delegate().filter(|_| claim.delegated().overlaps(block));
            let delegated = delegate.map(|it| format!(", and delegated to {it}"));
            format!("held by {claim}{}", String::from_iter(within.chain(delegated)))
        }
        (State::Held, _) => format!("held by {}", counted(claims.len(), "claim")),
        (State::Unknown | State::Uncertain, _) => "unknown".into(),
        (State::Reserved, _) => "reserved".into(),
        (State::Resting, _) => "released, and resting".into(),
        (State::Free, _) => "free".into(),
        (State::Excluded, _) => "excluded from its pool".into(),
        (State::Unmanaged, _) => "in no pool, and held by nobody".into(),
    };
    let partly = if is_uniform(block, state, answer) { "" } else { "in part " };
    format!("{partly}{verdict}")
}

/// The sentences that go under the verdict.
pub fn remarks(answer: &Answer) -> Vec<String> {
    let mut lines = Vec::from_iter(answer.unknowns.iter().map(explain));
    let names_nobody = certain_claims(answer).all(|it| it.delegate().is_some());
    if let Some(Unknown { before, after, .. }) = answer.unknowns.first().filter(|_| names_nobody) {
        lines.extend(before.iter().map(|it| format!("Last seen before: {it}.")));
        lines.extend(after.iter().map(|it| format!("First seen after: {it}.")));
    }
    lines
}

fn explain(Unknown { cause, manager, from, until, .. }: &Unknown) -> String {
    let (is, does) = if until.is_some() { ("was", "did") } else { ("is", "does") };
    during(*from, *until)
        + &match cause {
            Cause::Trimmed => {
                return format!(
                    "History only goes back to {}.",
                    until.map(second).unwrap_or_default()
                );
            }
            Cause::Restored if manager.is_empty() => {
                "the record was lost: the ledger was restored from an older copy.".into()
            }
            Cause::Restored => {
                format!("the ledger {does} not have {manager}'s claims, which were lost.")
            }
            Cause::AllocatorDown => "no allocator is known to have kept this ledger.".into(),
            Cause::ClockStep => {
                "nothing can be dated: the allocator's clock stepped over this time.".into()
            }
            Cause::ClockBehind => {
                "nothing can be dated: the allocator's clock showed this time twice.".into()
            }
            Cause::ManagerAway => format!("{manager} {is} not keeping its record."),
            Cause::Unrecorded => format!("{manager} {is} behind with a change to this address."),
            Cause::StaleReplica => "this replica cannot confirm that its copy is current.".into(),
            Cause::OutOfScope => {
                return "Something is there that this cluster's certificate may not see.".into();
            }
        }
}

fn certain_claims(answer: &Answer) -> impl Iterator<Item = &Arc<Claim>> {
    let unconfirmed = || answer.unknowns.iter().flat_map(|it| &it.unconfirmed);
    let claims = answer.paths.iter().flat_map(|path| &path.claims);
    claims.filter(move |claim| unconfirmed().all(|it| it.key != claim.key))
}

fn pools(answer: &Answer) -> impl Iterator<Item = &Pool> {
    answer.paths.iter().flat_map(|path| &path.pools).map(AsRef::as_ref)
}

pub fn state(block: Block, answer: &Answer) -> State {
    let any = |has: fn(&Lookup) -> bool| answer.paths.iter().any(has);
    let inside = |reserved| {
        pools(answer).any(|pool| pool.reserved == reserved && pool.addresses().overlaps(block))
    };
    let states = [
        (certain_claims(answer).next().is_some(), State::Held),
        (!answer.unknowns.is_empty(), State::Unknown),
        (inside(true), State::Reserved),
        (any(|path| !path.resting.is_empty()), State::Resting),
        (inside(false), State::Free),
        (any(|path| !path.pools.is_empty()), State::Excluded),
    ];
    states.into_iter().find(|(holds, _)| *holds).map_or(State::Unmanaged, |(_, state)| state)
}

/// Whether `state` is true of every address of the block.
fn is_uniform(block: Block, state: State, answer: &Answer) -> bool {
    let paths = answer.paths.iter();
    let covered: AddressSet = match state {
        State::Unknown | State::Uncertain | State::Unmanaged => return true,
        State::Held => certain_claims(answer).flat_map(|it| it.blocks()).collect(),
        State::Resting => paths.flat_map(|it| &it.resting).map(|it| it.block).collect(),
        State::Excluded => pools(answer).flat_map(|it| it.ranges.clone()).collect(),
        State::Reserved | State::Free => pools(answer)
            .filter(|pool| pool.reserved == (state == State::Reserved))
            .flat_map(|pool| pool.addresses().ranges().to_vec())
            .collect(),
    };
    covered.contains(block)
}

pub fn add_rows(table: &mut Table, block: Block, paths: &[Lookup]) {
    let since = |time| format!("since {:.0}", moment(time));
    for Lookup { space, pools, claims, resting, .. } in paths {
        let add_pool = |table: &mut Table, pool: &Pool, delegated: &AddressSet| {
            let what = match pool.addresses_given(delegated).overlaps(block) {
                false => "excluded",
                true if pool.reserved => "reserved",
                true => "pool",
            };
            let given = pool.extent_given(delegated);
            let ranges = if pool.delegated { given.ranges() } else { &pool.ranges };
            let here = ranges.iter().filter(|it| it.blocks().any(|it| it.overlaps(block)));
            let (name, manager, time) = (&pool.key.name, &pool.key.manager, since(pool.since));
            table.row(&[space, &few(here), &what, name, manager, &time, &pool.description]);
        };
        pools
            .iter()
            .filter(|it| !it.delegated)
            .for_each(|it| add_pool(table, it, AddressSet::EMPTY));
        for claim in claims {
            let (name, key) = (views::holder(claim), &claim.key);
            let delegate = claim.delegate().filter(|_| claim.delegated().overlaps(block));
            let note = delegate.map_or(key.purpose.to_string(), |it| {
                format!("{}, delegated to {it}", key.purpose)
            });
            for held in claim.holdings.iter().filter(|held| held.block.overlaps(block)) {
                table.row(&[
                    space,
                    &held.block,
                    &"claim",
                    &name,
                    &key.manager,
                    &since(held.since),
                    &note,
                ]);
            }
            let below = pools.iter().filter(|it| it.delegated && Some(&it.key.manager) == delegate);
            below.for_each(|it| add_pool(table, it, claim.delegated()));
        }
        for rest in resting {
            let time = format!("until {:.0}", moment(rest.until));
            table.row(&[space, &rest.block, &"resting", &"", &"", &time, &""]);
        }
    }
}
