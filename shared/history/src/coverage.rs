//! Coverage: when each cluster was being watched.

use cadastre_ledger::{AddressSet, Block, Name, Time};

use crate::{
    tenure::Feed,
    window::{NEVER, When, Window},
};

/// When one feed was being recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    /// From the first list, or from where history is trimmed, until the last heartbeat.
    pub window: Window,
    /// In order, and apart.
    gaps: Vec<Window>,
}

impl Kept {
    pub fn new(window: Window, mut gaps: Vec<Window>) -> Self {
        gaps.sort_unstable();
        gaps.dedup_by(|next, kept| {
            let meets = next.overlaps(*kept);
            if meets {
                *kept = kept.join(*next);
            }
            meets
        });
        Self { window, gaps }
    }

    pub fn gaps(&self) -> &[Window] {
        &self.gaps
    }

    /// The times at which it was not, as far as they touch `asked`.
    fn missing(&self, asked: Window) -> impl Iterator<Item = Window> {
        let Window { from, until } = self.window;
        let before = (asked.from < from).then_some(Window { until: from, ..Window::ALWAYS });
        let after = (asked.until > until).then_some(Window { from: until, until: NEVER });
        let within = &self.gaps[self.gaps.partition_point(|gap| gap.until <= asked.from)..];
        let within = within.iter().copied().take_while(move |gap| gap.from < asked.until);
        before.into_iter().chain(within).chain(after)
    }
}

/// When one cluster was being watched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watched {
    pub cluster: Name,
    /// The ranges in or near which it has had addresses.
    pub reach: AddressSet,
    /// By [`Feed::index`]. `None` if it has never been listed.
    pub feeds: [Option<Kept>; 4],
}

/// A time at which something was not being watched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blind {
    pub window: Window,
    /// Empty if nothing has been recorded at all.
    pub cluster: Name,
    /// `None` for more than one of a cluster's Pods, Nodes and Services.
    pub feed: Option<Feed>,
}

impl Watched {
    /// Whether more than its ledger is recorded.
    pub(crate) fn has_objects(&self) -> bool {
        Feed::KUBERNETES.iter().any(|feed| self.feeds[feed.index()].is_some())
    }

    fn missing(&self, feed: Feed, when: When) -> impl Iterator<Item = Window> {
        let kept = self.feeds[feed.index()].as_ref();
        let missing = kept.into_iter().flat_map(move |it| it.missing(when.needs(it.window.until)));
        missing.chain(kept.is_none().then_some(Window::ALWAYS))
    }

    pub(crate) fn vouches(&self, feed: Feed, when: When) -> bool {
        self.missing(feed, when).next().is_none()
    }

    fn missing_objects(&self, when: When) -> impl Iterator<Item = (Feed, Window)> {
        let each = move |feed| self.missing(feed, when).map(move |window| (feed, window));
        Feed::KUBERNETES.into_iter().flat_map(each)
    }
}

/// When each cluster was being watched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(Vec<Watched>);

impl FromIterator<Watched> for Coverage {
    fn from_iter<I: IntoIterator<Item = Watched>>(clusters: I) -> Self {
        let mut clusters = Vec::from_iter(clusters);
        clusters.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        Self(clusters)
    }
}

impl Coverage {
    pub fn clusters(&self) -> &[Watched] {
        &self.0
    }

    pub fn of(&self, cluster: &str) -> Option<&Watched> {
        Some(&self.0[self.0.binary_search_by(|it| it.cluster.as_str().cmp(cluster)).ok()?])
    }

    /// Up to when a tenure that lasts is known to have lasted.
    pub fn heartbeat(&self, cluster: &str, feed: Feed) -> Option<Time> {
        Some(self.of(cluster)?.feeds[feed.index()].as_ref()?.window.until)
    }

    /// How far back history reaches.
    pub fn known_since(&self) -> Option<Time> {
        self.0.iter().flat_map(|it| &it.feeds).flatten().map(|it| it.window.from).min()
    }

    /// This, without the time that a `later` one has trimmed.
    pub fn trimmed_as(&self, later: &Self) -> Self {
        let mut clusters = self.0.clone();
        for Watched { cluster, feeds, .. } in &mut clusters {
            let later = later.of(cluster).map_or(&[][..], |it| &it.feeds);
            for (kept, later) in
                feeds.iter_mut().zip(later).filter_map(|(a, b)| a.as_mut().zip(b.as_ref()))
            {
                kept.window.from = kept.window.from.max(later.window.from);
            }
        }
        Self(clusters)
    }

    /// The gaps that could hide a Pod, Node or Service with an address in `block`.
    ///
    /// They are those of the clusters that have had addresses near it. If none has, any might have,
    /// but for one that was not yet or no longer recorded while another was.
    pub(crate) fn hiding(
        &self,
        block: Block,
        when: When,
    ) -> impl Iterator<Item = (&Watched, Feed, Window)> {
        let clusters = || self.0.iter().filter(|it| it.has_objects());
        let is_reached = clusters().any(|it| it.reach.overlaps(block));
        let is_one_whole =
            !is_reached && clusters().any(|it| it.missing_objects(when).next().is_none());
        clusters()
            .filter(move |it| !is_reached || it.reach.overlaps(block))
            .flat_map(move |it| it.missing_objects(when).map(move |(feed, gap)| (it, feed, gap)))
            .filter(move |(.., gap)| !is_one_whole || gap.ends().iter().all(Option::is_some))
    }

    /// Who was not watching at `when`: of those that could have had `block`, or else of all.
    pub fn blind(&self, block: Option<Block>, when: When) -> Vec<Blind> {
        let all = self.0.iter().filter(|it| it.has_objects());
        let all =
            all.flat_map(|it| it.missing_objects(when).map(move |(feed, gap)| (it, feed, gap)));
        let mut gaps: Vec<_> = match block {
            Some(block) => self.hiding(block, when).collect(),
            None => all.collect(),
        };
        gaps.sort_by_key(|(watched, _, gap)| (&watched.cluster, *gap));
        // The three watches stop and start together, a few milliseconds apart.
        let mut blind = Vec::<Blind>::new();
        for (Watched { cluster, .. }, feed, window) in gaps {
            match blind.last_mut().filter(|it| it.cluster == *cluster && it.window.overlaps(window))
            {
                Some(last) => {
                    (last.window, last.feed) =
                        (last.window.join(window), last.feed.filter(|it| *it == feed));
                }
                None => blind.push(Blind { window, cluster: cluster.clone(), feed: Some(feed) }),
            }
        }
        if !self.0.iter().any(Watched::has_objects) {
            blind = self.blind_to_ledger(when);
        }
        if self.known_since().is_none() {
            blind = vec![Blind { window: Window::ALWAYS, cluster: Name::default(), feed: None }];
        }
        blind
    }

    /// The ledger's gaps, unless somebody was following it.
    pub(crate) fn blind_to_ledger(&self, when: When) -> Vec<Blind> {
        let followers = || self.0.iter().filter(|it| it.feeds[Feed::Ledger.index()].is_some());
        if followers().any(|it| it.vouches(Feed::Ledger, when)) {
            return Vec::new();
        }
        let blind = |it: &Watched, window| Blind {
            window,
            cluster: it.cluster.clone(),
            feed: Some(Feed::Ledger),
        };
        followers()
            .flat_map(|it| it.missing(Feed::Ledger, when).map(move |gap| blind(it, gap)))
            .collect()
    }
}
