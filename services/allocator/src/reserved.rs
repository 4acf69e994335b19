//! `--reserved FILE`: reservations that hold even when the ledger is lost.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use anyhow::{Context, ensure};
use cadastre_api::{limits, or_default};
use cadastre_ledger::{ALL_SPACES, Pool, PoolKey, Range};
use serde::Deserialize;

/// The manager of the file's pools. Nobody can write as it through the API.
pub const MANAGER: &str = "allocator";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reservations {
    reserved: Option<Vec<Reservation>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reservation {
    name: String,
    #[serde(default)]
    space: String,
    #[serde(default, rename = "allSpaces")]
    all_spaces: bool,
    ranges: Vec<Range>,
    #[serde(default)]
    exclusions: Vec<Range>,
    #[serde(default)]
    description: String,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Pool>> {
    let read = || {
        let (mut text, limit) = (String::new(), limits::MESSAGE_BYTES);
        File::open(path)?.take(limit as u64 + 1).read_to_string(&mut text)?;
        ensure!(text.len() <= limit, "it is past the limit of {limit} bytes");
        parse(&text)
    };
    read().with_context(|| format!("cannot use --reserved {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<Vec<Pool>> {
    let file: Reservations = serde_saphyr::from_str(text)?;
    let mut keys = BTreeSet::new();
    let pool = |Reservation { name, space, all_spaces, ranges, exclusions, description }| {
        ensure!(!all_spaces || space.is_empty(), "{name} has both space and allSpaces; remove one");
        let space = if all_spaces { ALL_SPACES.into() } else { or_default(space) };
        let key = PoolKey::new(space, MANAGER, name);
        ensure!(keys.insert(key.clone()), "{} is listed twice in space {}", key.name, key.space);
        let pool = Pool { exclusions, description, ..Pool::reserved(key, ranges) };
        pool.check()?;
        Ok(pool)
    };
    file.reserved.unwrap_or_default().into_iter().map(pool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "reserved:\n- name: lan\n  ranges: [10.0.0.0/24, 'fd00::1-fd00::9']\n";

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse(CLEAN).unwrap();
        assert_eq!(format!("{:?}", clean[0].ranges), "[10.0.0.0/24, fd00::1-fd00::9]");
        for text in [
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("---\n# ours\n{}\n\n", CLEAN.replace("fd00::1-", "FD00:0::1 - ")),
            r#"{"reserved": [{"name": "lan", "ranges": ["10.0.0.0/24", "fd00::1-fd00::9"]}]}"#
                .into(),
        ] {
            assert_eq!(parse(&text).unwrap(), clean, "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            (CLEAN.replace("0.0/24", "0.7/24"), "write 10.0.0.0/24"),
            (CLEAN.replace("ranges", "range"), "unknown field"),
            (format!("{CLEAN}- {{name: lan, ranges: [10.1.0.0/24]}}"), "listed twice"),
            (format!("{CLEAN}  space: a\n  allSpaces: true"), "remove one"),
            ("reserved: [{name: lan, ranges: []}]".into(), "at least one range"),
        ] {
            let error = parse(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
