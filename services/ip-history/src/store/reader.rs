//! The questions that the store answers.

use std::collections::BTreeMap;

use cadastre_history::{
    Answer, Coverage, Feed, Kept, NEVER, Selection, Subject, Tenure, Watched, When, Window,
};
use cadastre_ledger::{Block, Family, Name, Range, Time};

use super::{
    engine::{
        Engine, Result, StoreError,
        Value::{self, Number, Text},
    },
    rows::{self, COLUMNS, OPEN, PROBE, PROBE_ONE, SHELVES},
};

/// Rows of three kinds from one snapshot: clusters, then their feeds, then those feeds' gaps.
const COVERAGE: &str = "
    SELECT CAST(0 AS bigint) AS part, name, CAST(0 AS bigint), horizon, horizon, reach
        FROM cadastre_history_clusters WHERE $1 IN ('', name)
    UNION ALL SELECT 1, cluster, feed, since, until, '' FROM cadastre_history_feeds WHERE $1 IN ('', cluster)
    UNION ALL SELECT 2, cluster, feed, since, until, '' FROM cadastre_history_gaps
        WHERE $1 IN ('', cluster) AND until >= $2 AND since <= $3
    ORDER BY part";

const SEEN: &str = "SELECT id FROM cadastre_history_tenures
    WHERE shelf IN (0, 1, 2) AND block = $1 AND ($2 = '' OR cluster = $2) LIMIT 1";

/// One connection. Where a method takes a cluster, an empty name means all.
pub struct Reader(pub(super) Box<dyn Engine>);

impl Reader {
    /// When the clusters were watched, with only the gaps that touch `window`.
    pub fn coverage(&mut self, window: Window, cluster: &str) -> Result<Coverage> {
        type Feeds = [(Option<Window>, Vec<Window>); 4];
        let mut clusters = BTreeMap::<Name, (Watched, Time, Feeds)>::new();
        // No name has one, and PostgreSQL takes no such text.
        let asked = cluster.replace('\0', " ");
        self.0.each(
            COVERAGE,
            &[Text(&asked), window.from.into(), window.until.into()],
            &mut |row| {
                let [
                    Number(part),
                    Text(cluster),
                    Number(feed),
                    Number(from),
                    Number(until),
                    Text(reach),
                ] = *row
                else {
                    return Err(StoreError::damaged());
                };
                let window = Window { from: Time(from), until: Time(until) };
                match (part, clusters.get_mut(cluster).zip(Feed::from_number(feed))) {
                    (0, _) => {
                        let reach: Result<_, _> =
                            reach.split_whitespace().map(Range::from_printed).collect();
                        let reach = reach.map_err(|_| StoreError::damaged())?;
                        let watched =
                            Watched { cluster: cluster.into(), reach, ..Watched::default() };
                        clusters.insert(cluster.into(), (watched, window.from, Feeds::default()));
                    }
                    (1, Some(((_, horizon, feeds), feed))) => {
                        feeds[feed.index()].0 =
                            Some(Window { from: window.from.max(*horizon), ..window });
                    }
                    (_, Some(((.., feeds), feed))) => feeds[feed.index()].1.push(window),
                    (_, None) => {}
                }
                Ok(())
            },
        )?;
        if clusters.is_empty() && !cluster.is_empty() {
            return Err(StoreError::NoCluster(cluster.into()));
        }
        let whole = |(watched, _, feeds): (Watched, Time, Feeds)| Watched {
            feeds: feeds.map(|(window, gaps)| Some(Kept::new(window?, gaps))),
            ..watched
        };
        Ok(clusters.into_values().map(whole).collect())
    }

    /// Visits the tenures in `stretches` of keys, with the place of each one's stretch.
    fn scan(
        &mut self,
        stretches: impl Iterator<Item = [Block; 2]>,
        window: Window,
        cluster: &str,
        mut visit: impl FnMut(usize, &Tenure<&str>) -> Result<()>,
    ) -> Result<()> {
        let stretches = Vec::from_iter(stretches);
        let probe =
            if stretches.iter().all(|[first, last]| first == last) { PROBE_ONE } else { PROBE };
        let probes =
            stretches.into_iter().flat_map(|it| rows::probes(it, window, cluster)).collect();
        let sql = format!("SELECT {COLUMNS} FROM cadastre_history_tenures WHERE {probe}");
        self.0.each_for(&sql, &probes, &mut |probe, row| visit(probe / SHELVES, &rows::read(row)?))
    }

    /// Visits the selected tenures, in no order.
    pub fn list(
        &mut self,
        selection: &Selection,
        mut visit: impl FnMut(&Tenure<&str>) -> Result<()>,
    ) -> Result<()> {
        let Selection { subject, window, cluster } = selection;
        let stretches: Vec<_> = match subject {
            Subject::Block(block) => rows::around(*block).chain(rows::inside(*block)).collect(),
            Subject::Ranges => {
                Family::ALL.iter().flat_map(|it| rows::inside(Block::all(*it)).skip(1)).collect()
            }
            Subject::Named(named) => {
                let select = format!(
                    "SELECT {COLUMNS} FROM cadastre_history_tenures WHERE earliest <= $4 AND latest >= $3"
                );
                let sql = format!(
                    "{select} AND shelf = {OPEN} AND (name = $1 OR lower(workload) = $2)
                    UNION ALL {select} AND shelf <> {OPEN} AND name = $1
                    UNION ALL {select} AND shelf <> {OPEN} AND lower(workload) = $2 AND name <> $1"
                );
                let [name, workload] =
                    [&named.name, &*named.workload()].map(|it| it.replace('\0', " "));
                let parameters =
                    [Text(&name), Text(&workload), window.from.into(), window.until.into()];
                return self.0.each(&sql, &parameters, &mut |row| match rows::read(row)? {
                    tenure if selection.matches(&tenure) => visit(&tenure),
                    _ => Ok(()),
                });
            }
        };
        self.scan(stretches.into_iter(), *window, cluster, |_, tenure| visit(tenure))
    }

    /// Visits the tenures of exactly these addresses, with each address's place. Gives the places of those
    /// that have tenures only at other times.
    pub fn extract(
        &mut self,
        addresses: &[Block],
        window: Window,
        cluster: &str,
        mut visit: impl FnMut(u32, &Tenure<&str>) -> Result<()>,
    ) -> Result<Vec<u32>> {
        let mut is_found = vec![false; addresses.len()];
        self.scan(addresses.iter().map(|it| [*it; 2]), window, cluster, |place, tenure| {
            is_found[place] = true;
            visit(place as u32, tenure)
        })?;
        let others = Vec::from_iter((0..addresses.len()).filter(|place| !is_found[*place]));
        let (asked, mut seen) =
            (others.iter().map(|it| [Value::Block(addresses[*it]), Text(cluster)]), Vec::new());
        self.0.each_for(SEEN, &asked.collect(), &mut |place, _| {
            seen.push(others[place] as u32);
            Ok(())
        })?;
        Ok(seen)
    }

    /// Who had an address.
    pub fn whois(&mut self, address: Block, when: When, cluster: &str) -> Result<Answer> {
        let asked = match when {
            When::Now(now) => Window { from: now - When::PRESENT, until: NEVER },
            When::Past(window) => window,
        };
        // Coverage first: a tenure that lasts is known only up to the heartbeat.
        let (coverage, mut path) = (self.coverage(asked, cluster)?, Vec::new());
        let mut keep = |tenure: &Tenure<&str>| {
            path.push(tenure.map());
            Ok(())
        };
        self.scan(rows::around(address), when.window(), cluster, |_, it| keep(it))?;
        let seen = !self.extract(&[address], when.window(), cluster, |_, it| keep(it))?.is_empty();
        let mut answer = Answer::new(&coverage, address, when, seen, path);
        if let Some(unknown) = answer.unknown_time() {
            let mut near = Vec::new();
            self.extract(&[address], unknown, cluster, |_, tenure| {
                near.push(tenure.map());
                Ok(())
            })?;
            answer.add_neighbours(when.window().from, &near);
        }
        Ok(answer)
    }
}
