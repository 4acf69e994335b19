//! `allocate`.

use std::fmt::Display;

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

    /// Let this manager, such as shop/node-ipam, draw from the claim; '' ends that [default: as it is]
    #[arg(long, value_name = "MANAGER")]
    delegate: Option<String>,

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
        let delegate = match self.delegate {
            Some(delegate) => Some(delegate.trim().into()),
            // What the claim grows by is delegated as the rest of it is.
            None => {
                let parents = client.delegations(&self.author.filter(), "", false).await?;
                let own = parents.iter().find(|it| it.claim.key == allocation.key);
                own.and_then(|it| it.claim.delegate().cloned())
            }
        };
        let Held { claim, contested } = client
            .allocate_for(&self.author.writer(), &[allocation], delegate.as_deref())
            .await?
            .one()?;
        if contested {
            note("warning: this claim is part of a conflict; see `kubectl cadastre conflicts`");
        }
        globals.output.print(&Granted { claim: claim.as_ref().into(), contested }, || {
            let (columns, delegate) = claim.delegate().map_or((3, ""), |it| (4, it));
            let mut table = Table::new(&["BLOCK", "OWNER", "PURPOSE", "DELEGATED TO"][..columns]);
            for block in claim.blocks() {
                let cells: [&dyn Display; _] =
                    [&block, &views::holder(&claim), &claim.key.purpose, &delegate];
                table.row(&cells[..columns]);
            }
            table
        })
    }

    async fn one_of_each_family(
        &self,
        client: &Client,
        names: &[Name],
    ) -> anyhow::Result<Vec<Want>> {
        let mut pools = client.pools(&self.author.filter(), true).await?;
        pools.retain(|it| names.contains(&it.pool.key.name));
        for key in names.iter().map(|name| self.author.pool(name.clone())) {
            let exists = pools.iter().any(|it| it.pool.key == key);
            ensure!(exists, cadastre_ledger::Error::PoolNotFound { pool: key.into() });
        }
        let has =
            |family: &Family| pools.iter().flat_map(|it| &it.usage).any(|it| it.family == *family);
        // With nothing delegated there is none, and the allocator says so.
        let is_empty = !Family::ALL.iter().any(has);
        let families =
            Family::ALL.into_iter().filter(|it| has(it) || is_empty && *it == Family::V4);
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
