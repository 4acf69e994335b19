//! Fails if files of a crate import each other, directly or in a longer circle.
//!
//! A file imports another when it names an item that the other defines, through whatever
//! re-exports. Declaring a module, re-exporting, linking from docs and `#[cfg(test)]` code do not
//! count, and a file of tests may take helpers from the modules above it. Types are not inferred,
//! so a method call is not traced to the file of its `impl`.

mod circles;
mod modules;
mod resolve;
mod scope;
#[cfg(test)]
mod tests;

use std::{env, path::PathBuf, process::ExitCode};

fn main() -> anyhow::Result<ExitCode> {
    let folder = PathBuf::from(env::args_os().nth(1).unwrap_or_else(|| ".".into()));
    let circles = circles::under(&folder)?;
    for circle in &circles {
        println!("{circle}");
    }
    Ok(if circles.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
