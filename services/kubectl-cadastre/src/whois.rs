//! `whois`: the path down the tree to an address, now or in the past.

use std::{fmt::Write, sync::Arc};

use cadastre_ledger::{AddressSet, Answer, Block, Cause, Claim, Lookup, Name, Pool, Time, Unknown};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, Zoned, civil, tz::TimeZone};
use serde::Serialize;

use crate::{
    globals::Globals,
    output::{Table, counted, few},
    views::{self, moment},
};

#[derive(clap::Args)]
pub struct Args {
    /// An address or a CIDR
    address: Block,

    /// A past time: 2026-03-01T03:00:00Z, "2026-03-01 03:00" or 03:00 on your clock, or 90m or 2d ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| past_time(text, &Zoned::now()))]
    at: Option<Timestamp>,

    /// Only this address space
    #[arg(long, env = "CADASTRE_SPACE", value_name = "NAME")]
    space: Option<String>,
}

/// The first of these that is true of any part of the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum State {
    Held,
    Unknown,
    Reserved,
    Resting,
    Free,
    Excluded,
    Unmanaged,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    block: Block,
    at: Option<Timestamp>,
    state: State,
    /// Why the state is unknown.
    reason: Option<&'static str>,
    known_since: Timestamp,
    paths: Vec<Path<'a>>,
    gaps: Vec<Gap<'a>>,
}

#[derive(Serialize)]
struct Gap<'a> {
    reason: &'static str,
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
struct Path<'a> {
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

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let Self { address: block, at, .. } = self;
        let space = self.space.as_deref().unwrap_or_default();
        let client = globals.connect.allocator().await?;
        let answer = client.whois(space, block, at.map(Time::from)).await?;
        let paths = answer.paths.iter().map(|path| Path {
            space: &path.space,
            pools: views::all(&path.pools),
            claims: views::all(&path.claims),
            resting: (path.resting.iter())
                .map(|it| Rest { block: it.block, until: moment(it.until) })
                .collect(),
            truncated: path.truncated,
        });
        let (state, known_since) = (state(block, &answer), moment(answer.known_since));
        let gaps: Vec<Gap> = answer.unknowns.iter().map(Into::into).collect();
        let reason = gaps.first().filter(|_| state == State::Unknown).map(|gap| gap.reason);
        let report = Report { block, at, state, reason, known_since, paths: paths.collect(), gaps };
        globals.output.print(&report, || self.describe(state, &answer))
    }

    fn describe(&self, state: State, answer: &Answer) -> String {
        let block = self.address;
        let name = if block.is_address() { block.first().to_string() } else { block.to_string() };
        let (when, is) = match self.at {
            Some(at) => (format!("At {at:.0}, "), "was"),
            None => (String::new(), "is"),
        };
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
            (State::Unknown, _) => "unknown".into(),
            (State::Reserved, _) => "reserved".into(),
            (State::Resting, _) => "released, and resting".into(),
            (State::Free, _) => "free".into(),
            (State::Excluded, _) => "excluded from its pool".into(),
            (State::Unmanaged, _) => "in no pool, and held by nobody".into(),
        };
        let partly = if is_uniform(block, state, answer) { "" } else { "in part " };
        let mut text = format!("{when}{name} {is} {partly}{verdict}.\n");
        for unknown in &answer.unknowns {
            let _ = writeln!(text, "{}", explain(unknown));
        }
        if let Some(Unknown { before, after, .. }) =
            answer.unknowns.first().filter(|_| claims.iter().all(|it| it.delegate().is_some()))
        {
            before.iter().for_each(|it| text += &format!("Last seen before: {it}.\n"));
            after.iter().for_each(|it| text += &format!("First seen after: {it}.\n"));
        }
        if !answer.paths.is_empty() {
            let _ = write!(text, "\n{}", table(block, &answer.paths));
        }
        if answer.paths.iter().any(|path| path.truncated) {
            text += "\nThere is more than is shown; ask about a narrower prefix.";
        }
        text
    }
}

fn explain(Unknown { cause, manager, from, until, .. }: &Unknown) -> String {
    let [from, until] = [from, until].map(|time| time.map(|it| format!("{:.0}", moment(it))));
    let when = match (&from, &until) {
        (Some(from), Some(until)) => format!("From {from} to {until}, "),
        (Some(from), None) => format!("Since {from}, "),
        (None, Some(until)) => format!("Until {until}, "),
        (None, None) => "So far, ".into(),
    };
    let (is, does) = if until.is_some() { ("was", "did") } else { ("is", "does") };
    when + &match cause {
        Cause::Trimmed => {
            return format!("History only goes back to {}.", until.unwrap_or_default());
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

fn state(block: Block, answer: &Answer) -> State {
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
        State::Unknown | State::Unmanaged => return true,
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

fn table(block: Block, paths: &[Lookup]) -> Table {
    let mut table = Table::new(&["SPACE", "BLOCK", "WHAT", "NAME", "MANAGER", "TIME", "NOTE"]);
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
            .for_each(|it| add_pool(&mut table, it, AddressSet::EMPTY));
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
            below.for_each(|it| add_pool(&mut table, it, claim.delegated()));
        }
        for rest in resting {
            let time = format!("until {:.0}", moment(rest.until));
            table.row(&[space, &rest.block, &"resting", &"", &"", &time, &""]);
        }
    }
    table
}

/// Reads `--at`. A time of day is the last time that the clock showed it.
fn past_time(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = |zone: &TimeZone, time: civil::DateTime| {
        let found = zone.to_ambiguous_timestamp(time).unambiguous();
        found.map_err(|_| "the clocks changed then; add the offset, as in +01:00".to_owned())
    };
    // Without a colon, 0300 could be a time of day, or a number that lacks its unit.
    let clock = text.parse::<civil::Time>().ok().filter(|_| text.get(2..3) == Some(":"));
    let at = if let Ok(at) = text.parse::<Timestamp>() {
        at
    } else if let Ok(time) = text.parse::<civil::DateTime>() {
        local(now.time_zone(), time)?
    } else if let Some(time) = clock.filter(|_| !text.contains(['+', '-'])) {
        let day = if time <= now.time() { Ok(now.date()) } else { now.date().yesterday() };
        local(now.time_zone(), day.map_err(|it| it.to_string())?.to_datetime(time))?
    } else {
        let ago = text.parse::<Span>().ok().filter(|_| !text.contains(':'));
        ago.and_then(|ago| ago.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|ago| now.timestamp().checked_sub(ago).ok())
            .ok_or("write a time such as 2026-03-01T03:00:00Z or 03:00, or an age such as 90m")?
    };
    // Some slack, for a time that was copied from another machine's clock.
    if at.duration_since(now.timestamp()) > SignedDuration::from_mins(1) {
        return Err("that is in the future".into());
    }
    Ok(at)
}

#[test]
fn times_are_read_as_people_mean_them() {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let now = "2026-11-02T09:00:00Z".parse::<Timestamp>().unwrap().to_zoned(zone);
    for (text, meaning) in [
        ("2026-11-01T03:00:00Z", Ok("2026-11-01T03:00:00Z")),
        ("2026-11-01 03:00+05:30", Ok("2026-10-31T21:30:00Z")),
        ("2026-11-01 03:00", Ok("2026-11-01T02:00:00Z")),
        ("2026-11-01", Ok("2026-10-31T23:00:00Z")),
        ("03:00", Ok("2026-11-02T02:00:00Z")),
        ("23:30:10", Ok("2026-11-01T22:30:10Z")),
        ("90m", Ok("2026-11-02T07:30:00Z")),
        ("-1h30m", Ok("2026-11-02T07:30:00Z")),
        ("2 days ago", Ok("2026-10-31T09:00:00Z")),
        ("2026-10-25 02:30", Err("clocks changed")),
        ("2026-11-03", Err("future")),
        ("03:00+05:00", Err("write a time")),
        ("3:00:00", Err("write a time")),
        ("10", Err("write a time")),
        ("01/02/2026", Err("write a time")),
    ] {
        match (past_time(text, &now), meaning) {
            (Ok(at), Ok(meaning)) => assert_eq!(at.to_string(), meaning, "{text}"),
            (Err(error), Err(cause)) => assert!(error.contains(cause), "{text}: {error}"),
            (read, _) => panic!("{text} gave {read:?}"),
        }
    }
}
