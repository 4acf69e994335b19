//! `export`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::{
    Globals,
    archive::{self, Summary},
    output,
};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write; a file that exists is replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let export = globals.connect.allocator().await?.export().await?;
        let text = archive::write(&export)?;
        let Some(path) = self.file.filter(|path| path.as_os_str() != "-") else {
            return output::write(text.as_bytes());
        };
        save(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        let summary = Summary::from(&export);
        globals.output.print(&summary, || format!("Exported {summary} to {}.", path.display()))
    }
}

fn save(path: &Path, text: &str) -> std::io::Result<()> {
    // A device or a pipe is written to, and a link is followed: neither may be replaced.
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return std::fs::write(path, text);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
