//! The flags that every command takes.

use crate::{connect, output};

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Global options")]
pub struct Globals {
    #[command(flatten)]
    pub connect: connect::Connect,

    /// How to print the result
    #[arg(short, long, global = true, env = "CADASTRE_OUTPUT", value_name = "FORMAT")]
    #[arg(default_value = "table", ignore_case = true)]
    pub output: output::Format,
}
