//! `allocate`.

use anyhow::ensure;
use cadastre_client::{Client, Held};
use cadastre_ledger::{Allocation, Block, ClaimKey, Family, Name, Owner, Want};
use serde::Serialize;

use crate::{
    flags::Author,
    globals::Globals,
    output::{Table, note},
    views,
};

#[derive(clap::Args)]
pub struct Args {
    /// Who will hold the addresses; asking again for the same owner gives the same ones
    owner: Name,

    /// Your pools, in the order in which to try them
    #[arg(long = "pool", required = true, value_name = "NAME", value_delimiter = ',')]
    pools: Vec<String>,

    /// A prefix length (/26), a number of addresses (3), or an address or CIDR
    /// [default, without --ipv6: one address of each family that the pools have]
    #[arg(long, value_name = "WANT", value_parser = |text: &str| want(Family::V4, text))]
    ipv4: Option<Want>,

    /// The same, for IPv6
    #[arg(long, value_name = "WANT", value_parser = |text: &str| want(Family::V6, text))]
    ipv6: Option<Want>,

    /// What the addresses are for; an owner has one claim for each purpose
    #[arg(long, value_name = "NAME", default_value = "default")]
    purpose: Name,

    /// What sort of thing the owner is, such as VM
    #[arg(long, value_name = "NAME")]
    kind: Option<Name>,

    #[command(flatten)]
    author: Author,
}

#[derive(Serialize)]
struct Granted {
    #[serde(flatten)]
    claim: views::Claim,
    contested: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let client = globals.connect.allocator().await?.consistent();
        let pools: Vec<Name> = self.pools.iter().map(|name| name.trim().into()).collect();
        let mut wants: Vec<Want> = self.ipv4.into_iter().chain(self.ipv6).collect();
        if wants.is_empty() {
            wants = self.one_of_each_family(&client, &pools).await?;
        }
        let allocation = Allocation {
            key: ClaimKey::new(&self.author.manager, self.owner.clone(), self.purpose),
            space: self.author.space.as_str().into(),
            owner: Owner::new(self.kind.unwrap_or_default(), "", self.owner),
            pools,
            wants,
        };
        let Held { claim, contested } =
            client.allocate(&self.author.writer(), &[allocation]).await?.one()?;
        if contested {
            note("warning: this claim is part of a conflict; see `kubectl cadastre conflicts`");
        }
        globals.output.print(&Granted { claim: claim.as_ref().into(), contested }, || {
            let mut table = Table::new(&["BLOCK", "OWNER", "PURPOSE"]);
            for block in claim.blocks() {
                table.row(&[&block, &views::holder(&claim), &claim.key.purpose]);
            }
            table
        })
    }

    async fn one_of_each_family(
        &self,
        client: &Client,
        names: &[Name],
    ) -> anyhow::Result<Vec<Want>> {
        let mut pools = client.pools(&self.author.filter(), false).await?;
        pools.retain(|it| names.contains(&it.pool.key.name));
        for key in names.iter().map(|name| self.author.pool(name.clone())) {
            let exists = pools.iter().any(|it| it.pool.key == key);
            ensure!(exists, cadastre_ledger::Error::PoolNotFound { pool: key.into() });
        }
        let ranges = || pools.iter().flat_map(|it| &it.pool.ranges);
        let families = Family::ALL.into_iter().filter(|it| ranges().any(|r| r.family() == *it));
        Ok(families.map(|family| Want::Count(family, 1)).collect())
    }
}

fn want(family: Family, text: &str) -> anyhow::Result<Want> {
    let text = text.trim();
    if let Some(length) = text.strip_prefix('/') {
        let length = length.parse().ok().filter(|length| *length <= family.width());
        let absent = || anyhow::anyhow!("{family} prefixes run from /0 to /{}", family.width());
        return length.map(|length| Want::Prefix(family, length)).ok_or_else(absent);
    }
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(Want::Count(family, text.parse()?));
    }
    let block: Block = text.parse()?;
    ensure!(block.family() == family, "that is {}, not {family}", block.family());
    Ok(Want::Named(block))
}
