//! `map`: the address space as a tree in the terminal, or as a web page.

mod atlas;
mod page;
mod sketch;
#[cfg(test)]
mod tests;
mod tree;

use std::path::PathBuf;

use anyhow::{Context, Result};

use self::atlas::Atlas;
use crate::survey::{Kind, Site, SurveyFlags, fetch_ledger};
use crate::{Globals, output};

#[derive(clap::Args)]
pub struct Args {
    /// Write one self-contained web page; - is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// What to draw [default: the files; else the allocator, if there is one; else the cluster]
    #[arg(long, value_name = "SOURCE", conflicts_with = "files")]
    from: Option<Source>,

    /// How many claims of each pool the tree lists. Those in conflict come first
    #[arg(long, value_name = "COUNT", default_value_t = 5)]
    claims: usize,

    #[command(flatten)]
    survey: SurveyFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Source {
    Allocator,
    Cluster,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let atlas = self.atlas(globals).await?;
        match &self.html {
            None => {
                globals.output.print(&atlas, || tree::Tree { atlas: &atlas, claims: self.claims })
            }
            Some(path) if path.as_os_str() == "-" => {
                output::write(page::render(&atlas)?.as_bytes())
            }
            Some(path) => {
                std::fs::write(path, page::render(&atlas)?)
                    .with_context(|| format!("cannot write {}", path.display()))?;
                output::note(format!("Wrote {}. Open it in a browser.", path.display()));
                Ok(())
            }
        }
    }

    async fn atlas(&self, globals: &Globals) -> Result<Atlas> {
        let (connect, flags) = (&globals.connect, &self.survey);
        let of_allocator = |ledger| Atlas::of("the allocator".into(), &ledger);
        if self.from == Some(Source::Allocator) {
            return Ok(of_allocator(fetch_ledger(&connect.allocator().await?).await?));
        }
        let mut sites = Site::chosen(flags, connect)?;
        // These flags describe a cluster, and would mean nothing to a ledger.
        let described = flags.ranges.name_a_range() || !flags.networks.is_empty();
        if let [site] = &sites[..]
            && (self.from.is_none() && site.is_live() && !described)
            && let Some(ledger) = site.ledger().await
        {
            match ledger {
                Err(error) if connect.allocator.is_none() => {
                    output::note(format!("Drawing the cluster, not a ledger: {error:#}"));
                }
                ledger => {
                    let hint =
                        "cannot read the ledger; --from=cluster draws the cluster without it";
                    return Ok(of_allocator(ledger.context(hint)?));
                }
            }
        }
        for site in &mut sites {
            let name = site.snapshot.name.clone();
            site.read(Kind::all()).await.with_context(|| format!("cannot draw {name}"))?;
        }
        Ok(sketch::atlas(&sites.iter().map(|site| &site.snapshot).collect::<Vec<_>>(), flags))
    }
}
