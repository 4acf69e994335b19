//! Turning what watches hear into tenures and coverage.
//!
//! A change happened between the time that its feed has vouched for and the time at which it is
//! heard. Every bound follows from those two, so a slow watch makes edges wider, and not wrong.

use std::{collections::BTreeMap, time::Duration};

use cadastre_ledger::{AddressSet, Block, Name, Time};
use foldhash::HashMap;

use crate::{
    coverage::Watched,
    reach::Reach,
    sighting::{Hold, Sighting},
    tenure::{Bounds, Feed, Holder, Tenure, Use},
    vouch::Vouch,
    window::{NEVER, Window},
};

/// How long a kubelet or a load balancer's controller is allowed for reporting a change.
const STATUS_LAG: Duration = Duration::from_secs(2);
/// The least that a kubelet gives the containers of a Pod that was deleted by force.
const LINGER: Duration = Duration::from_secs(2);
/// How long after its last container a Pod may keep its sandbox, where its end was not seen.
const TEARDOWN: Duration = Duration::from_secs(30);

/// What is to be stored, all or nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// Each takes the place of the one with its block, `earliest` and id.
    pub tenures: Vec<Tenure>,
    pub feeds: Vec<(Feed, Window)>,
    pub gaps: Vec<(Feed, Window)>,
    /// Set if it has grown.
    pub reach: Option<AddressSet>,
}

/// A tenure that lasts, without its holder.
struct Open {
    block: Block,
    used_as: Use,
    network: Name,
    bounds: Bounds,
}

impl Open {
    fn is(&self, hold: &Hold) -> bool {
        (self.block, self.used_as, &self.network) == (hold.block, hold.used_as, &hold.network)
            && hold.since.is_none_or(|since| since == self.bounds.since)
    }
}

/// A holder that has addresses, or has had.
struct Entry {
    holder: Holder,
    open: Vec<Open>,
    /// When a Pod may have lost its sandbox, if it has no new one yet.
    vacant_since: Time,
    is_listed: bool,
}

#[derive(Default)]
struct Unstored(BTreeMap<(Block, Time, u32), Tenure>);

impl Unstored {
    fn put(&mut self, holder: &Holder, Open { block, used_as, network, bounds }: &Open) {
        let (bounds, block, used_as) = (*bounds, *block, *used_as);
        let tenure =
            Tenure { bounds, block, used_as, network: network.clone(), holder: holder.clone() };
        self.0.insert((block, bounds.earliest, tenure.id()), tenure);
    }

    /// Ends a tenure that was there up to `known`, and gone by `latest`.
    fn close(&mut self, holder: &Holder, mut open: Open, known: Time, latest: Time) -> Time {
        let bounds = &mut open.bounds;
        bounds.until = if bounds.leaving == NEVER { known } else { known.max(bounds.leaving) };
        bounds.leaving = bounds.leaving.min(bounds.until);
        bounds.latest = latest.max(bounds.earliest);
        self.put(holder, &open);
        open.bounds.leaving
    }
}

/// The record of one cluster.
pub struct Recorder {
    cluster: Name,
    vouches: [Vouch; 4],
    entries: [HashMap<Name, Box<Entry>>; 4],
    reach: Reach,
    unstored: Unstored,
    gaps: Vec<(Feed, Window)>,
}

fn status_lag(feed: Feed) -> Duration {
    if feed == Feed::Ledger { Duration::ZERO } else { STATUS_LAG }
}

fn linger(feed: Feed) -> Duration {
    if feed == Feed::Pods { LINGER } else { Duration::ZERO }
}

impl Recorder {
    /// One that goes on from what is stored. [`Recorder::restore`] gives it the tenures that last.
    pub fn new(Watched { cluster, reach, feeds }: Watched) -> Self {
        let vouches = feeds.map(|kept| Vouch::resumed(kept.map(|it| it.window)));
        let (entries, unstored, gaps) = Default::default();
        Self {
            cluster,
            vouches,
            entries,
            reach: Reach { ranges: reach, has_grown: false },
            unstored,
            gaps,
        }
    }

    pub fn restore(&mut self, Tenure { bounds, block, used_as, network, holder }: Tenure) {
        let entry = self.entries[used_as.feed().index()].entry(holder.key());
        let entry = entry.or_insert_with(|| Entry::new(holder));
        entry.open.reserve_exact(1);
        entry.open.push(Open { block, used_as, network, bounds });
    }

    /// A list is asked for.
    pub fn listing(&mut self, feed: Feed, now: Time) {
        self.vouches[feed.index()].listing(now);
        self.entries[feed.index()].values_mut().for_each(|entry| entry.is_listed = false);
    }

    /// The list is whole. What it did not have went at some time since the feed last vouched.
    pub fn listed(&mut self, feed: Feed, now: Time) {
        let known = self.vouches[feed.index()].until(now) - status_lag(feed);
        for (_, entry) in self.entries[feed.index()].extract_if(|_, entry| !entry.is_listed) {
            entry.end(&mut self.unstored, known, now + linger(feed));
        }
        // A Pod that came and went unseen may still be running.
        let gap = self.vouches[feed.index()].listed(now);
        self.gaps.extend(gap.map(|gap| (feed, Window { until: gap.until + linger(feed), ..gap })));
    }

    /// Whether changes can arrive. Those that happen meanwhile must still come.
    pub fn set_connected(&mut self, feed: Feed, connected: bool, now: Time) {
        self.vouches[feed.index()].set_connected(connected, now);
    }

    /// Changes from `since` on may not have been heard yet.
    pub fn doubt(&mut self, feed: Feed, since: Time) {
        self.vouches[feed.index()].doubt(since);
    }

    /// Changes may have been lost, so nothing more is vouched for until the next list.
    pub fn broke(&mut self, feed: Feed) {
        self.vouches[feed.index()].broke();
    }

    /// Call it several times a second. `is_held_up` if this process or its connection has been.
    pub fn tick(&mut self, now: Time, is_held_up: bool) {
        for vouch in &mut self.vouches {
            if is_held_up { vouch.hold_up(now) } else { vouch.tick(now) }
        }
    }

    /// A list or a watch shows a holder.
    pub fn see(&mut self, feed: Feed, sighting: Sighting, now: Time) {
        let Sighting { mut holder, mut holds, not_before, leaving, mut former } = sighting;
        let (key, vouch) = (holder.key(), &self.vouches[feed.index()]);
        let (entries, vouched) = (&mut self.entries[feed.index()], vouch.until(now));
        let known = vouched - status_lag(feed);
        let is_known = entries.contains_key(&key);
        let mut earliest = match is_known {
            true => known,
            false if holds.is_empty() && former.is_empty() => return,
            false if vouch.is_listing() => not_before.min(now),
            // The API server's clock may be ahead of ours.
            false => not_before.min(vouched),
        };
        holder.cluster = self.cluster.clone();
        let entry = &mut **entries.entry(key).or_insert_with(|| Entry::new(holder));
        entry.is_listed = true;

        // A quick Pod can first show its address in the status that says that it has finished.
        let finished = leaving.unwrap_or(not_before) + TEARDOWN;
        let is_news = !vouch.is_listing() || vouch.window.is_none() || finished >= vouched;
        former.retain(|hold| {
            is_news
                && (!is_known || !entry.open.is_empty())
                && !entry.open.iter().any(|it| it.is(hold))
        });
        let latest = if vouch.is_listing() { finished.min(now) } else { now };
        for Hold { block, used_as, network, .. } in former.iter().cloned() {
            let (never_sure, latest) = (Time(earliest.0 - 1), latest.max(earliest));
            let bounds = Bounds {
                earliest,
                since: earliest,
                leaving: never_sure,
                until: never_sure,
                latest,
            };
            self.unstored.put(&entry.holder, &Open { block, used_as, network, bounds });
            self.reach.extend_to(block);
        }

        // A start in the future is from before a step of the clock.
        let lasts = |it: &Open| {
            holds.iter().any(|hold| it.is(hold) && (hold.since.is_some() || it.bounds.since <= now))
        };
        for mut ended in entry.open.extract_if(.., |it| !lasts(it)) {
            // Its own word for when it ended holds even if the watch was late.
            let said = leaving.filter(|it| holds.is_empty() && *it < known);
            ended.bounds.leaving = ended.bounds.leaving.min(said.unwrap_or(NEVER));
            let left = self.unstored.close(&entry.holder, ended, known, now);
            if feed == Feed::Pods {
                entry.vacant_since = entry.vacant_since.min(left);
            }
        }
        let leaving = leaving.map_or(NEVER, |it| it.min(vouched));
        for open in &mut entry.open {
            if (open.bounds.leaving == NEVER) != (leaving == NEVER) {
                open.bounds.leaving = leaving;
                self.unstored.put(&entry.holder, open);
            }
        }

        holds.sort_unstable();
        holds.dedup();
        holds.retain(|hold| !entry.open.iter().any(|it| it.is(hold)));
        if !holds.is_empty() {
            earliest = earliest.min(std::mem::replace(&mut entry.vacant_since, NEVER));
        }
        entry.open.reserve_exact(holds.len());
        for Hold { block, used_as, network, since } in holds {
            let (earliest, since) = since.map_or((earliest, now), |since| (since, since));
            let bounds = Bounds { earliest, since, leaving, until: NEVER, latest: NEVER };
            let open = Open { block, used_as, network, bounds };
            self.unstored.put(&entry.holder, &open);
            entry.open.push(open);
            if feed != Feed::Ledger || block.is_address() {
                self.reach.extend_to(block);
            }
        }
    }

    /// A watch shows that a holder has gone, and how it last was. The ledger may know when it `ended`.
    pub fn gone(&mut self, feed: Feed, last: Sighting, ended: Option<Time>, now: Time) {
        let key = last.holder.key();
        self.see(feed, last, now);
        let Some(entry) = self.entries[feed.index()].remove(&key) else { return };
        let vouched = self.vouches[feed.index()].until(now);
        let is_leaving = entry.open.iter().any(|it| it.bounds.leaving != NEVER);
        let known = if is_leaving { vouched - STATUS_LAG } else { vouched };
        let latest = now + linger(feed);
        entry.end(&mut self.unstored, ended.unwrap_or(known), ended.unwrap_or(latest));
    }

    /// What has changed since the last call. If it cannot be stored, start again from what is.
    pub fn take(&mut self) -> Commit {
        let windows = Feed::ALL.into_iter().zip(&self.vouches);
        Commit {
            tenures: std::mem::take(&mut self.unstored.0).into_values().collect(),
            feeds: windows.filter_map(|(feed, vouch)| Some((feed, vouch.window?))).collect(),
            gaps: std::mem::take(&mut self.gaps),
            reach: std::mem::take(&mut self.reach.has_grown).then(|| self.reach.ranges.clone()),
        }
    }

    /// Whether the feed has listed, and lost nothing since.
    pub fn is_whole(&self, feed: Feed) -> bool {
        self.vouches[feed.index()].is_whole()
    }

    /// The holders that it takes to exist.
    pub fn holders(&self, feed: Feed) -> impl Iterator<Item = &Holder> {
        self.entries[feed.index()].values().map(|entry| &entry.holder)
    }

    /// Whether [`Recorder::see`] would start and end no tenure.
    pub fn agrees(&self, feed: Feed, Sighting { holder, holds, .. }: &Sighting) -> bool {
        let entry = self.entries[feed.index()].get(&holder.key());
        let open = entry.map_or(&[][..], |entry| &entry.open);
        holds.iter().all(|hold| open.iter().any(|it| it.is(hold)))
            && open.iter().all(|it| holds.iter().any(|hold| it.is(hold)))
    }

    /// How many tenures of the feed last.
    pub fn open(&self, feed: Feed) -> usize {
        self.entries[feed.index()].values().map(|entry| entry.open.len()).sum()
    }

    /// The addresses that several running Pods have on one network, with those Pods.
    pub fn duplicates(&self) -> Vec<(Block, Vec<Holder>)> {
        let mut running = Vec::new();
        for entry in self.entries[Feed::Pods.index()].values() {
            let open = entry.open.iter().filter(|it| it.bounds.leaving == NEVER);
            running.extend(open.map(|it| (it, &entry.holder)));
        }
        running.sort_unstable_by_key(|(it, holder)| (it.block, &it.network, &holder.uid));
        let sharing =
            running.chunk_by(|(a, _), (b, _)| a.block == b.block && a.network == b.network);
        let pods = |all: &[(&Open, &Holder)]| all.iter().map(|(_, it)| Holder::clone(it)).collect();
        sharing.filter(|all| all.len() > 1).map(|all| (all[0].0.block, pods(all))).collect()
    }
}

impl Entry {
    fn new(holder: Holder) -> Box<Self> {
        Box::new(Self { holder, open: Vec::new(), vacant_since: NEVER, is_listed: false })
    }

    fn end(self, unstored: &mut Unstored, known: Time, latest: Time) {
        for open in self.open {
            unstored.close(&self.holder, open, known, latest);
        }
    }
}
