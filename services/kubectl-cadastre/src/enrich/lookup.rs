//! Fetching the tenures that a log needs, each about once, and judging by them.
//!
//! What is held is for one window of time. A log that leaves it gets a much longer one, so that a sorted
//! log slides through history in a few steps.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cadastre_history::{Coverage, Extract, Selection, State, Subject, Tenure, When, Window, judge};
use cadastre_ledger::{AddressSet, Block, Time};
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{RwLock, RwLockReadGuard};

use crate::sources::Past;

/// Past this, what has been fetched is dropped, and fetched again as it is needed.
const MEMORY: usize = 600 << 20;
/// How far ahead the clock of a log that is being written may be, for its rows to be waited for.
const AHEAD: Duration = Duration::from_secs(3);
const GROWTH: i64 = 16;
const REQUESTS_AT_ONCE: usize = 3;

/// The tenures of Nodes' blocks, pools and the like.
struct Ranges {
    by_block: HashMap<Block, Vec<Tenure>>,
    lengths: BTreeSet<u8>,
}

/// Enough to judge some rows.
#[derive(Clone)]
pub struct Known {
    coverage: Arc<Coverage>,
    ranges: Arc<Ranges>,
    extract: Arc<RwLock<Extract>>,
}

pub struct Judge<'a> {
    known: &'a Known,
    extract: RwLockReadGuard<'a, Extract>,
}

impl Known {
    pub fn read(&self) -> Judge<'_> {
        Judge { known: self, extract: self.extract.read() }
    }
}

impl Judge<'_> {
    /// Makes [`Judge::judge`] quicker for these, if it comes soon.
    pub fn prefetch(&self, questions: impl Iterator<Item = (Block, Window)>) {
        self.extract.prefetch(questions);
    }

    /// Leaves in `holders`, which must be empty, who had `address` or may have.
    pub fn judge<'a>(
        &'a self,
        address: Block,
        time: Window,
        holders: &mut Vec<Tenure<&'a str>>,
    ) -> State {
        let Known { coverage, ranges, .. } = self.known;
        let seen = self.extract.find(address, time, holders);
        if !holders.iter().any(|it| it.used_as.is_own_address()) {
            let around =
                ranges.lengths.iter().filter_map(|len| Block::containing(address.first(), *len));
            let around = around.filter_map(|block| ranges.by_block.get(&block)).flatten();
            holders
                .extend(around.filter(|it| it.bounds.possible().overlaps(time)).map(Tenure::map));
        }
        judge(coverage, address, When::Past(time), seen, holders)
    }
}

struct Loaded {
    known: Known,
    window: Window,
    at: Time,
    /// No address outside this has had a tenure.
    reach: AddressSet,
    fetched: HashSet<Block>,
}

pub struct Lookup {
    past: Past,
    cluster: String,
    loaded: Option<Loaded>,
    stride: Stride,
}

/// How a log has moved through time.
#[derive(Default)]
struct Stride {
    /// All of its times so far.
    hull: Option<Window>,
    has_gone_back: bool,
    has_gone_on: bool,
}

impl Stride {
    /// The window to hold for rows of the time `needed`, when `held` is held.
    fn window(&mut self, needed: Window, held: Option<Window>) -> Window {
        let hull = *self.hull.insert(self.hull.map_or(needed, |it| it.join(needed)));
        let length = hull.until.0 - hull.from.0 + 1000;
        let widen = |Window { from, until }, before, after| Window {
            from: Time(from.0 - before),
            until: Time(until.0 + after),
        };
        let (little, much) = (length / 64, length * GROWTH);
        let Some(held) = held else { return widen(needed, little, little) };
        self.has_gone_back |= needed.from < held.from;
        self.has_gone_on |= needed.until > held.until;
        match (self.has_gone_back, self.has_gone_on) {
            _ if held.contains(needed) => held,
            (true, true) => widen(hull, length, length),
            (true, false) => widen(needed, much, little),
            (false, _) => widen(needed, little, much),
        }
    }
}

impl Lookup {
    pub fn new(past: Past, cluster: String) -> Self {
        Self { past, cluster, loaded: None, stride: Stride::default() }
    }

    /// Fetches what is still missing to judge some addresses at some times.
    pub async fn prepare(
        &mut self,
        (times, addresses): &(Vec<Window>, &[Option<Block>]),
    ) -> anyhow::Result<Known> {
        let (now, held) = (Time::now(), self.loaded.as_ref().map(|it| it.window));
        let mut window = match times.iter().copied().reduce(Window::join) {
            Some(needed) => self.stride.window(needed, held),
            None => held.unwrap_or(Window::at(now)),
        };
        // What has only just happened is not stored yet.
        let newest = times
            .iter()
            .filter(|it| it.from <= now + AHEAD)
            .map(|it| it.until.min(now + AHEAD))
            .max();
        let settled = newest.map_or(Time(0), |it| it + When::SETTLING);
        let is_good = |it: &Loaded| {
            it.window == window && it.at >= settled && it.known.extract.read().bytes() < MEMORY
        };
        let mut loaded = match self.loaded.take().filter(is_good) {
            Some(loaded) => loaded,
            None => {
                if let Ok(wait) = u64::try_from(settled.0 - now.0) {
                    tokio::time::sleep(Duration::from_millis(wait)).await;
                    // A log that is being written is fetched for anew each time, so keep that small.
                    window = times.iter().copied().reduce(Window::join).unwrap_or(window);
                    self.stride = Stride::default();
                }
                self.load(window).await?
            }
        };
        let Loaded { known, reach, fetched, .. } = &mut loaded;
        let mut new = Vec::new();
        for address in addresses.iter().flatten() {
            if !fetched.contains(address) && reach.contains(*address) {
                fetched.insert(*address);
                new.push(*address);
            }
        }
        if !new.is_empty() {
            self.fetch(new, window, known).await?;
        }
        Ok(self.loaded.insert(loaded).known.clone())
    }

    async fn load(&mut self, window: Window) -> anyhow::Result<Loaded> {
        let at = Time::now();
        // Coverage first: a tenure that lasts is known only up to the heartbeat.
        let coverage = self.past.coverage(window, &self.cluster).await?;
        let selection =
            Selection { subject: Subject::Ranges, window, cluster: self.cluster.as_str().into() };
        let mut ranges = Ranges { by_block: HashMap::default(), lengths: BTreeSet::new() };
        for tenure in self.past.tenures(&selection, usize::MAX).await? {
            ranges.lengths.insert(tenure.block.prefix_len());
            ranges.by_block.entry(tenure.block).or_default().push(tenure);
        }
        let reach = coverage.clusters().iter().flat_map(|it| it.reach.ranges()).copied().collect();
        let known =
            Known { coverage: coverage.into(), ranges: ranges.into(), extract: Arc::default() };
        Ok(Loaded { known, window, at, reach, fetched: HashSet::default() })
    }

    async fn fetch(
        &self,
        mut addresses: Vec<Block>,
        window: Window,
        known: &mut Known,
    ) -> anyhow::Result<()> {
        addresses.sort_unstable();
        let each = addresses.len().div_ceil(2 * REQUESTS_AT_ONCE).clamp(128, 4096);
        let requests = stream::iter(addresses.chunks(each)).map(|some| {
            let (past, some, cluster, extract) =
                (self.past.clone(), some.to_vec(), self.cluster.clone(), known.extract.clone());
            tokio::spawn(async move { past.extract(some, window, &cluster, &extract).await })
        });
        requests.buffer_unordered(REQUESTS_AT_ONCE).map(|it| it?).try_collect::<()>().await?;
        let later = self.past.horizons(&self.cluster).await?;
        known.coverage = known.coverage.trimmed_as(&later).into();
        Ok(())
    }
}

#[test]
fn any_order_of_times_takes_few_windows() {
    let orders: [fn(i64) -> i64; 4] =
        [|it| it, |it| -it, |it| it % 1000, |it| if it % 2 == 0 { it } else { -it }];
    for (number, order) in orders.into_iter().enumerate() {
        let (mut stride, mut windows) = (Stride::default(), Vec::new());
        for step in 0..10_000 {
            let needed = Window::at(Time(order(step) * 60_000));
            let window = stride.window(needed, windows.last().copied());
            assert!(window.contains(needed));
            windows.push(window);
        }
        windows.dedup();
        assert!(windows.len() <= 12, "order {number} took {}", windows.len());
    }
}
