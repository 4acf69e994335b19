//! `claims`.

use cadastre_client::ClaimStatus;
use cadastre_ledger::Name;
use serde::Serialize;

use crate::{
    flags::Selection,
    globals::Globals,
    output::{Table, age, few},
    views,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Only claims that lie in a pool of this name
    #[arg(long, value_name = "NAME")]
    pool: Option<Name>,
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    claim: views::Claim,
    pools: &'a [Name],
    contested: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let client = globals.connect.allocator().await?;
        let mut claims = client.claims(&self.selection.filter()).await?;
        claims.retain(|it| self.pool.as_ref().is_none_or(|pool| it.pools.contains(pool)));
        claims.sort_by_cached_key(|it| (it.claim.space.clone(), it.claim.blocks().next()));
        let items = claims.iter().map(|ClaimStatus { claim, pools, contested }| Listed {
            claim: claim.as_ref().into(),
            pools,
            contested: *contested,
        });
        globals.output.list(items, "No claims.", || table(&claims))
    }
}

fn table(claims: &[ClaimStatus]) -> Table {
    let mut table =
        Table::new(&["SPACE", "BLOCKS", "OWNER", "PURPOSE", "MANAGER", "POOLS", "STATE", "AGE"]);
    for ClaimStatus { claim, pools, contested } in claims {
        table.row(&[
            &claim.space,
            &few(claim.blocks()),
            &views::holder(claim),
            &claim.key.purpose,
            &claim.key.manager,
            &few(pools),
            &if *contested { "conflict" } else { "held" },
            &claim.holdings.iter().map(|it| it.since).min().map(age).unwrap_or_default(),
        ]);
    }
    table
}
