//! `import`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use cadastre_client::Reason;

use crate::{
    archive::{self, Summary},
    globals::Globals,
    input,
};

#[derive(clap::Args)]
pub struct Args {
    /// What `export` wrote, or - for standard input
    file: PathBuf,

    /// Overwrite a ledger that has pools or claims; stop the controllers first
    #[arg(long)]
    replace: bool,

    /// Only check that the file is whole; this needs no allocator
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let export = (input::open(&self.file).map_err(Into::into).and_then(archive::read))
            .with_context(|| format!("cannot import {}", self.file.display()))?;
        let summary = Summary::from(&export);
        if self.dry_run {
            return globals.output.print(&summary, || format!("A whole export of {summary}."));
        }
        match globals.connect.allocator().await?.import(&export, self.replace).await {
            Err(error) if error.reason() == Some(Reason::NotEmpty) => {
                bail!("{error}; stop the controllers, and pass --replace")
            }
            outcome => outcome?,
        };
        globals.output.print(&summary, || format!("Imported {summary}."))
    }
}
