//! The flags that every command takes.

use cadastre_client::Replicas;

use crate::{connect, output};

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Global options")]
pub struct Globals {
    #[command(flatten)]
    pub connect: connect::Connect,

    /// ip-history's replicas [default: the one in the kubeconfig's cluster, else http://127.0.0.1:7430]
    #[arg(long, global = true, env = "CADASTRE_HISTORY_URL", value_name = "URL[,URL…]")]
    #[arg(value_parser = |urls: &str| Replicas::parse(urls).map_err(|_| "write it as in http://127.0.0.1:7430"))]
    pub history_url: Option<Replicas>,

    /// Whether `--namespace` was on the command line, and not in a variable.
    #[arg(skip)]
    pub is_namespace_typed: bool,

    /// How to print the result
    #[arg(short, long, global = true, env = "CADASTRE_OUTPUT", value_name = "FORMAT")]
    #[arg(default_value = "table", ignore_case = true)]
    pub output: output::Format,
}
