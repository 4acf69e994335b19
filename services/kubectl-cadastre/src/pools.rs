//! `pools`, `pools create` and `pools delete`.

use std::time::Duration;

use anyhow::{bail, ensure};
use cadastre_client::{Filter, PoolStatus};
use cadastre_ledger::{ALL_SPACES, Pool, PoolKey};
use serde::Serialize;

use crate::{
    delegations::Delegations,
    flags::{self, Author, Selection},
    globals::Globals,
    output::{Table, amount, few},
    terminal::escape,
    usage::{Used, percent},
    views,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Create a pool to allocate from
    Create(Create),
    /// Delete pools or reservations; their claims stay
    Delete(Delete),
}

#[derive(clap::Args)]
struct Create {
    /// The pool's name
    name: String,

    /// CIDRs, addresses or first-last ranges, of either family
    #[arg(required_unless_present = "delegated", value_name = "RANGE")]
    ranges: Vec<String>,

    /// Draw only from what is delegated to the manager, within the ranges if there are any
    #[arg(long)]
    delegated: bool,

    /// Ranges to leave out
    #[arg(long, value_name = "RANGE")]
    exclude: Vec<String>,

    /// How long released addresses are drawn only if nothing else fits
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = cadastre_runtime::flags::duration)]
    reuse_delay: Duration,

    /// A note for people
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    /// Overwrite a pool of this name; its claims stay
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    author: Author,
}

#[derive(clap::Args)]
struct Delete {
    /// The pools' names
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,

    /// Lift reservations that were made with --all-spaces
    #[arg(long)]
    all_spaces: bool,

    /// Pass over a name that does not exist
    #[arg(long)]
    ignore_not_found: bool,

    #[command(flatten)]
    author: Author,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    pool: views::Pool,
    usage: Vec<Used>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        match self.change {
            Some(Change::Create(create)) => create.run(globals).await,
            Some(Change::Delete(delete)) => delete.run(globals).await,
            None => list(&self.selection, globals).await,
        }
    }
}

async fn list(selection: &Selection, globals: &Globals) -> anyhow::Result<()> {
    let (client, filter) = (globals.connect.allocator().await?, selection.filter());
    let mut pools = client.pools(&filter, true).await?;
    if !["", ALL_SPACES].contains(&filter.space.as_str()) {
        let shared =
            client.pools(&Filter { space: ALL_SPACES.into(), ..filter.clone() }, true).await?;
        pools.extend(shared.into_iter().filter(|it| it.pool.reserved));
    }
    let delegations = Delegations::fetch(&client, &filter, false).await?;
    let items = pools.iter().map(|it| Listed {
        pool: (&it.pool).into(),
        usage: it.usage.iter().map(Used::from).collect(),
    });
    globals.output.list(items, "No pools.", || table(&pools, &delegations))
}

/// A row for each family of each pool.
fn table(pools: &[PoolStatus], delegations: &Delegations) -> Table {
    let mut table =
        Table::new(&["SPACE", "MANAGER", "NAME", "TYPE", "RANGES", "SIZE", "USED", "FREE", "FULL"]);
    for PoolStatus { pool, usage } in pools {
        let (PoolKey { space, manager, name }, mut ranges) = (&pool.key, pool.ranges.clone());
        let kind = if pool.delegated {
            "delegated"
        } else if pool.reserved {
            "reserved"
        } else {
            "drawing"
        };
        if pool.delegated {
            ranges = pool.extent_given(&delegations.given_to(&pool.key)).ranges().to_vec();
        }
        if usage.is_empty() {
            table.row(&[space, manager, name, &kind, &"nothing is delegated", &0, &0, &0, &""]);
        }
        for usage in usage {
            // Resting space is drawn when nothing else fits, so it is as good as free.
            let free = usage.free + usage.resting;
            let if_drawing = |text| if pool.reserved { String::new() } else { text };
            table.row(&[
                space,
                manager,
                name,
                &kind,
                &few(ranges.iter().filter(|range| range.family() == usage.family)),
                &amount(usage.size),
                &amount(usage.used),
                &if_drawing(amount(free)),
                &if_drawing(percent(usage.size - free, usage.size)),
            ]);
        }
    }
    table
}

impl Create {
    async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let pool = Pool {
            exclusions: flags::ranges(&self.exclude)?,
            reuse_delay: self.reuse_delay,
            delegated: self.delegated,
            description: self.description.unwrap_or_default(),
            ..Pool::drawing(self.author.pool(self.name), flags::ranges(&self.ranges)?)
        };
        pool.check()?;
        let client = globals.connect.allocator().await?.consistent();
        let own = client.pools(&self.author.filter(), false).await?;
        let done = match own.iter().find(|old| old.pool.key == pool.key) {
            None => "created",
            Some(old) if old.pool.same_as(&pool) => "unchanged",
            Some(_) if self.replace => "replaced",
            Some(old) => bail!(
                "pool {} exists, as {}; pass --replace to overwrite it",
                pool.key,
                few(&old.pool.ranges)
            ),
        };
        let pool = client.put_pools(&self.author.writer(), &[pool]).await?.one()?;
        globals.output.print(&views::Pool::from(&pool), || format!("pool {} {done}", pool.key.name))
    }
}

impl Delete {
    async fn run(mut self, globals: &Globals) -> anyhow::Result<()> {
        self.author.widen_if(self.all_spaces);
        let client = globals.connect.allocator().await?.consistent();
        let own = client.pools(&self.author.filter(), false).await?;
        let keys: Vec<_> = self.names.iter().map(|name| self.author.pool(name)).collect();
        for key in &keys {
            ensure!(
                self.ignore_not_found || own.iter().any(|it| it.pool.key == *key),
                "there is no pool {} in space {}, so nothing was deleted",
                escape(key),
                key.space
            );
        }
        let deleted = client.delete_pools(&self.author.writer(), &keys).await?.all()?;
        let deleted = || deleted.iter().flatten();
        globals.output.list(deleted().map(views::Pool::from), "Nothing to delete.", || {
            let mut table = Table::new(&["DELETED", "RANGES"]);
            deleted().for_each(|pool| table.row(&[&pool.key.name, &few(&pool.ranges)]));
            table
        })
    }
}
