//! Direct gRPC clients, which have no session and record all that they are told.

use std::{
    collections::{HashMap, VecDeque},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use cadastre_client::{Client, Release, Writer};
use cadastre_ledger::{
    Allocation, Claim, ClaimKey, Family, Owner, Pool, PoolKey, Range, Want, parse_list,
};
use cadastre_tests::eventually;
use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    answers::{DIRECT_MANAGER, NEVER, Tenure, now},
    checker::{Entry, Holding},
};

/// The batches that a client keeps before it frees its oldest.
const KEPT: usize = 6;
/// Leaves the controllers some of the CPU.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Clients {
    pub history: Mutex<Vec<Entry>>,
    granted: AtomicUsize,
    /// When each holder asked, was served, let go and was released.
    lifetimes: Mutex<HashMap<String, Lifetime>>,
    /// When each loss of the ledger began and ended.
    losses: Mutex<Vec<(i64, i64)>>,
}

#[derive(Default)]
struct Lifetime {
    asked: i64,
    held: Option<(i64, Vec<String>)>,
    let_go: Option<i64>,
    /// Unset also if an unanswered request could land after the release.
    released: Option<i64>,
}

pub fn holding(claim: &Claim) -> Holding {
    Holding {
        holder: claim.owner.name.to_string(),
        addresses: claim.blocks().map(|block| block.to_string()).collect(),
        since: claim.holdings.first().map(|it| it.since.0),
    }
}

pub fn writer() -> Writer {
    Writer { manager: DIRECT_MANAGER.into(), ..Writer::default() }
}

/// Freed space is drawn again at once, so that a mistake soon has two holders.
pub fn pool(name: &str) -> Pool {
    let ranges = parse_list::<Range>("172.16.0.0/12,fd00:172::/32").expect("ranges");
    let pool = Pool::drawing(PoolKey::new("default", DIRECT_MANAGER, name), ranges);
    Pool { reuse_delay: Duration::ZERO, ..pool }
}

fn allocation(holder: &str, random: &mut StdRng) -> Allocation {
    let wants = match random.random_range(0..3) {
        0 => vec![Want::Count(Family::V4, random.random_range(1..4))],
        1 => vec![Want::Prefix(Family::V4, random.random_range(26..=32))],
        _ => vec![Want::Prefix(Family::V4, 28), Want::Prefix(Family::V6, 64)],
    };
    let (key, owner) =
        (ClaimKey::new(DIRECT_MANAGER, holder, "chaos"), Owner::new("Thing", "", holder));
    Allocation { key, space: "default".into(), owner, pools: vec!["shared".into()], wants }
}

impl Clients {
    /// How many claims have been acknowledged so far.
    pub fn granted(&self) -> usize {
        self.granted.load(Ordering::Relaxed)
    }

    pub fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        let (mut lifetimes, mut losses) = (self.lifetimes.lock(), self.losses.lock());
        for entry in entries {
            match &entry {
                Entry::Asking(it) => lifetimes.entry(it.clone()).or_default().asked = now(),
                Entry::Holds(it) => {
                    let lifetime = lifetimes.entry(it.holder.clone()).or_default();
                    lifetime.held.get_or_insert((now(), it.addresses.clone()));
                }
                Entry::LetsGo(it) => lifetimes.entry(it.clone()).or_default().let_go = Some(now()),
                Entry::LossBegins => losses.push((now(), NEVER)),
                Entry::LossEnds => losses.last_mut().expect("a loss").1 = now(),
                Entry::Stepping(_) => {}
            }
            self.history.lock().push(entry);
        }
    }

    /// Those of some recent holder.
    pub fn some_addresses(&self, random: &mut StdRng) -> Option<Vec<String>> {
        let history = self.history.lock();
        match history[history.len().saturating_sub(5000)..].choose(random)? {
            Entry::Holds(holding) => Some(holding.addresses.clone()),
            _ => None,
        }
    }

    /// Who held what, and when. A loss can take any earlier claim, or bring it back.
    pub fn tenures(&self) -> Vec<Tenure> {
        let (lifetimes, losses) = (self.lifetimes.lock(), self.losses.lock());
        let mut tenures = Vec::new();
        for (name, Lifetime { asked, held, let_go, released }) in lifetimes.iter() {
            let holder = (DIRECT_MANAGER.to_owned(), name.clone());
            let lost = losses.iter().find(|(_, end)| asked <= end).map(|(begin, _)| *begin);
            if let Some((since, addresses)) = held.clone() {
                let possibly = (*asked, released.unwrap_or(NEVER));
                let certainly = (since, let_go.unwrap_or(NEVER).min(lost.unwrap_or(NEVER)));
                tenures.push(Tenure { holder: holder.clone(), addresses, possibly, certainly });
            }
            // It may also have claims that it was never told of.
            let is_plain = released.is_some_and(|released| lost.is_none_or(|lost| released < lost));
            if let Some(from) = if is_plain { lost } else { Some(*asked) } {
                let (possibly, certainly) = ((from, NEVER), (NEVER, 0));
                tenures.push(Tenure { holder, addresses: Vec::new(), possibly, certainly });
            }
        }
        tenures
    }

    /// One client: draws batches, asks for each again, and frees it.
    pub async fn churn(&self, client: Client, mut random: StdRng, stop: &CancellationToken) {
        let (mut kept, mut doubtful) = (VecDeque::new(), Vec::new());
        while !stop.is_cancelled() {
            let holders: Vec<String> = (0..random.random_range(1..80))
                .map(|_| format!("{:016x}", random.random::<u64>()))
                .collect();
            let batch: Vec<_> = holders.iter().map(|it| allocation(it, &mut random)).collect();
            self.record(holders.into_iter().map(Entry::Asking));
            let tries = self.ask(&client, &batch).await;
            self.granted.fetch_add(batch.len(), Ordering::Relaxed);
            kept.push_back((batch, tries));
            if kept.len() > KEPT
                && let Some((batch, tries)) = kept.pop_front()
            {
                let tries = tries.max(self.ask(&client, &batch).await);
                self.record(batch.iter().map(|it| Entry::LetsGo(it.key.uid.to_string())));
                release(&client, &batch).await;
                for claim in batch.iter().filter(|_| tries == 1) {
                    self.lifetimes.lock().entry(claim.key.uid.to_string()).or_default().released =
                        Some(now());
                }
                doubtful.extend(batch.into_iter().filter(|_| tries > 1));
            }
            sleep(PAUSE).await;
        }
        // Without a session, an Allocate that went unanswered can land after its Release.
        release(&client, &doubtful).await;
    }

    /// Asks until every item is granted, and says how many tries that took.
    async fn ask(&self, client: &Client, batch: &[Allocation]) -> usize {
        let mut tries = 0;
        eventually("a grant", async || {
            if tries > 0 {
                // A wipe takes the pool too.
                client.put_pools(&writer(), &[pool("shared")]).await?;
            }
            tries += 1;
            let granted = client.allocate(&writer(), batch).await?.all()?;
            self.record(granted.iter().map(|held| Entry::Holds(holding(&held.claim))));
            Ok(tries)
        })
        .await
    }
}

async fn release(client: &Client, batch: &[Allocation]) {
    let all: Vec<_> =
        batch.iter().map(|it| Release { key: it.key.clone(), blocks: vec![] }).collect();
    eventually("a release", async || Ok(client.release(&writer(), &all).await?.all()?)).await;
}
