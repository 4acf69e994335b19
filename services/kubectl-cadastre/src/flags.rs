//! Flags that several commands take.

use cadastre_api::ADMIN_MANAGER;
use cadastre_client::{Filter, Writer};
use cadastre_ledger::{ALL_SPACES, Name, PoolKey, Range, parse_list};
use clap::builder::NonEmptyStringValueParser;

/// Narrows a list.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Selection {
    /// Only this address space
    #[arg(long, env = "CADASTRE_SPACE", value_name = "NAME")]
    space: Option<String>,

    /// Only what this manager owns, such as admin or kubernetes/node-ipam
    #[arg(long, value_name = "NAME")]
    manager: Option<String>,
}

impl Selection {
    pub fn filter(&self) -> Filter {
        let Self { space, manager } = self;
        Filter {
            space: space.clone().unwrap_or_default(),
            manager: manager.clone().unwrap_or_default(),
        }
    }
}

/// Where, and as whom, a command writes.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Author {
    /// The address space
    #[arg(long, env = "CADASTRE_SPACE", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub space: String,

    /// The manager to write as
    #[arg(long, env = "CADASTRE_MANAGER", value_name = "NAME", default_value = ADMIN_MANAGER)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub manager: String,

    /// Write as that manager even if it is a controller, or has a certificate of its own
    #[arg(long)]
    pub force: bool,
}

impl Author {
    pub fn writer(&self) -> Writer {
        Writer { manager: self.manager.clone(), session: String::new(), force: self.force }
    }

    /// For `--all-spaces`.
    pub fn widen_if(&mut self, all_spaces: bool) {
        if all_spaces {
            self.space = ALL_SPACES.into();
        }
    }

    /// Selects its own pools or claims.
    pub fn filter(&self) -> Filter {
        Filter { space: self.space.clone(), manager: self.manager.clone() }
    }

    pub fn pool(&self, name: impl Into<Name>) -> PoolKey {
        PoolKey::new(&self.space, &self.manager, name)
    }
}

/// The ranges in arguments that may each list several, with commas.
pub fn ranges(arguments: &[String]) -> anyhow::Result<Vec<Range>> {
    Ok(parse_list(&arguments.join(","))?)
}
