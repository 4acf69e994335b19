//! `release`.

use std::sync::Arc;

use anyhow::{bail, ensure};
use cadastre_api::ADMIN_MANAGER;
use cadastre_client::{Filter, Release, Writer};
use cadastre_ledger::{AddressSet, Block, Claim, Name};
use serde::Serialize;

use crate::{
    globals::Globals,
    output::{Table, few, note},
    views,
};

#[derive(clap::Args)]
pub struct Args {
    /// The owner's name, namespace/name or UID
    owner: String,

    /// Free only these addresses or CIDRs [default: all that the claim holds]
    #[arg(value_name = "BLOCK", value_delimiter = ',')]
    blocks: Vec<Block>,

    /// Which of the owner's claims, if it has several
    #[arg(long, value_name = "NAME")]
    purpose: Option<Name>,

    /// Look only in this address space
    #[arg(long, env = "CADASTRE_SPACE", value_name = "NAME")]
    space: Option<String>,

    /// The claim's manager [default: admin; with --force, whichever it has]
    #[arg(long, env = "CADASTRE_MANAGER", value_name = "NAME")]
    manager: Option<String>,

    /// Free another manager's claim; a running controller adopts again what is still in use
    #[arg(long)]
    force: bool,

    /// Succeed even if the owner holds nothing
    #[arg(long)]
    ignore_not_found: bool,
}

#[derive(Default, Serialize)]
struct Outcome {
    released: Vec<Block>,
    /// What is left of the claim.
    claim: Option<views::Claim>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let client = globals.connect.allocator().await?.consistent();
        let filter = Filter {
            space: self.space.clone().unwrap_or_default(),
            manager: self.manager.clone().unwrap_or_default(),
        };
        let claims: Vec<_> = client.claims(&filter).await?.into_iter().map(|it| it.claim).collect();
        let Some(claim) = self.choose(&claims)? else {
            return globals.output.print(&Outcome::default(), || "Nothing to release.");
        };
        let held = claim.addresses();
        if let Some(block) = self.blocks.iter().find(|it| !held.overlaps(**it)) {
            ensure!(self.ignore_not_found, "{claim} holds {}, not {block}", few(claim.blocks()));
        }

        if let Some(delegate) = claim.delegate() {
            note(format!(
                "What {delegate} has drawn from it stays taken until that is released too."
            ));
        }
        let manager = claim.key.manager.to_string();
        let writer = Writer { manager, session: String::new(), force: self.force };
        let release = Release { key: claim.key.clone(), blocks: self.blocks };
        let left = client.release(&writer, &[release]).await?.one()?.map(|held| held.claim);
        let kept: AddressSet = left.iter().flat_map(|claim| claim.blocks()).collect();
        let outcome = Outcome {
            released: held.without(&kept).blocks().collect(),
            claim: left.as_deref().map(Into::into),
        };
        globals.output.print(&outcome, || {
            let mut table = Table::new(&["RELEASED", "OWNER", "PURPOSE"]);
            for block in &outcome.released {
                table.row(&[block, &views::holder(claim), &claim.key.purpose]);
            }
            table
        })
    }

    fn names(&self, claim: &Claim) -> bool {
        let (asked, owner) = (self.owner.as_str(), &claim.owner);
        let named = claim.key.uid == asked
            || (!asked.is_empty() && owner.name == asked)
            || asked.split_once('/') == Some((&owner.namespace, &owner.name));
        named && self.purpose.as_ref().is_none_or(|purpose| *purpose == claim.key.purpose)
    }

    /// The one claim that is meant. It never guesses between several.
    fn choose<'a>(&self, claims: &'a [Arc<Claim>]) -> anyhow::Result<Option<&'a Claim>> {
        let (meant, others): (Vec<&Claim>, Vec<_>) =
            claims.iter().map(AsRef::as_ref).filter(|claim| self.names(claim)).partition(|claim| {
                self.force || self.manager.is_some() || claim.key.manager == ADMIN_MANAGER
            });
        match (&meant[..], &others[..]) {
            ([claim], _) => Ok(Some(claim)),
            ([], [other, ..]) => bail!(
                "the claim of {other} is not yours; its manager releases it once the owner is \
                 gone, or --force does so now"
            ),
            ([], []) => {
                let address = self.owner.parse::<Block>().ok();
                let holds = |claim: &&Arc<Claim>| {
                    claim.blocks().any(|held| address.is_some_and(|it| it.overlaps(held)))
                };
                if let Some(claim) = claims.iter().find(holds) {
                    bail!("name the owner first, as in `release {} {}`", claim.key.uid, self.owner);
                }
                ensure!(
                    self.ignore_not_found,
                    "{:?} has no such claim; a reservation is lifted with `pools delete`",
                    self.owner
                );
                Ok(None)
            }
            _ => {
                let mut table = Table::new(&["OWNER", "UID", "PURPOSE", "MANAGER", "BLOCKS"]);
                for claim in meant {
                    let (key, blocks) = (&claim.key, few(claim.blocks()));
                    table.row(&[&claim.owner, &key.uid, &key.purpose, &key.manager, &blocks]);
                }
                bail!("several claims match; choose one by UID, --purpose or --manager\n{table}")
            }
        }
    }
}
