//! Reading the networks in a spreadsheet, or in NetBox's export of prefixes or IP ranges.

use std::{
    collections::BTreeMap,
    io::Read,
    net::{IpAddr, Ipv4Addr},
};

use anyhow::{Context, bail, ensure};
use cadastre_api::limits;
use cadastre_ledger::{Block, Pool, PoolKey, Range, limits::check_count};
use serde::Serialize;

use super::columns::{self, Columns, Networks, Row};
use crate::output::counted;

const FILE_BYTES: usize = 16 << 20;
const ERRORS_SHOWN: usize = 50;

#[derive(Debug, Default, PartialEq)]
pub struct Sheet {
    /// By space and first range.
    pub pools: Vec<Pool>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub row: usize,
    pub reason: Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Skip {
    /// NetBox's word for a prefix that only groups others. Its free space is meant to be used.
    Container,
    /// A heading, a note or a comment.
    NoNetwork,
}

/// Reads the value of `--vrf`.
pub fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.rsplit_once('=').filter(|(_, space)| !space.is_empty());
    pair.map(|(vrf, space)| (vrf.into(), space.into())).ok_or("write VRF=SPACE")
}

/// Reads every row or fails. `home` has the manager, and the space of rows that name none.
pub fn read(input: impl Read, home: &PoolKey, vrfs: &[(String, String)]) -> anyhow::Result<Sheet> {
    let mut bytes = Vec::new();
    input.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= FILE_BYTES, "it is past the limit of 16 MiB");
    let text = str::from_utf8(&bytes).context("it is not UTF-8 text; save it as \"CSV UTF-8\"")?;
    let (header, columns, rows) = columns::split(text)?;
    for (vrf, _) in vrfs {
        let used = rows.iter().any(|row| row.cell(columns.space) == vrf);
        ensure!(used, "--vrf names {vrf:?}, which no row has");
    }

    let reader = Reader { header, columns, home, vrfs };
    let (mut pools, mut skipped, mut errors) = (BTreeMap::new(), Vec::new(), Vec::new());
    for row in &rows {
        match reader.pool(row) {
            Ok(Ok(pool)) => merge(&mut pools, pool),
            Ok(Err(reason)) => skipped.push(Skipped { row: row.number, reason }),
            Err(error) => errors.push(format!("\n  row {}: {error:#}", row.number)),
        }
    }
    if !errors.is_empty() {
        let more = if errors.len() > ERRORS_SHOWN { "\n  and more" } else { "" };
        let shown = errors[..errors.len().min(ERRORS_SHOWN)].concat();
        bail!("{} cannot be used:{shown}{more}", counted(errors.len(), "row"));
    }
    ensure!(!pools.is_empty(), "it lists no network to reserve");
    check_count(&"reservations in a file", pools.len(), limits::ATOMIC_BATCH)?;

    let mut pools: Vec<Pool> = pools.into_values().collect();
    for pool in &mut pools {
        pool.ranges.sort_by_key(|range| (range.first(), range.last()));
        pool.ranges.dedup();
        pool.check().with_context(|| format!("the rows named {}", pool.key.name))?;
    }
    pools.sort_by_key(|pool| (pool.key.space.clone(), pool.ranges.first().map(|it| it.first())));
    Ok(Sheet { pools, skipped })
}

/// Rows that share a name are one reservation, with the first description that any has.
fn merge(pools: &mut BTreeMap<PoolKey, Pool>, mut pool: Pool) {
    let Some(earlier) = pools.get_mut(&pool.key) else {
        pools.insert(pool.key.clone(), pool);
        return;
    };
    earlier.ranges.append(&mut pool.ranges);
    if earlier.description.is_empty() {
        earlier.description = pool.description;
    }
}

struct Reader<'a> {
    header: Row,
    columns: Columns,
    home: &'a PoolKey,
    vrfs: &'a [(String, String)],
}

impl Reader<'_> {
    fn pool(&self, row: &Row) -> anyhow::Result<Result<Pool, Skip>> {
        let columns = &self.columns;
        if row.cell(columns.status).eq_ignore_ascii_case("container") {
            return Ok(Err(Skip::Container));
        }
        if self.is_comment(row) {
            return Ok(Err(Skip::NoNetwork));
        }
        let mut ranges = Vec::new();
        for networks in &columns.networks {
            ranges.extend(self.ranges(row, networks)?);
        }
        let Some(first) = ranges.first() else {
            let heading = self.header.cell(columns.networks.first().map(|it| it.column));
            ensure!(!row.has_address(), "it has an address, but none under {heading:?}");
            return Ok(Err(Skip::NoNetwork));
        };
        ensure!(
            row.cells.len() <= self.header.cells.len(),
            "it has more cells than the header; name each column, and quote a cell with a comma"
        );

        let vrf = row.cell(columns.space);
        let space = match self.vrfs.iter().rfind(|(name, _)| name == vrf) {
            Some((_, space)) => space,
            None if is_blank(vrf) || vrf.eq_ignore_ascii_case("global") => self.home.space.as_str(),
            None => vrf,
        };
        let name = Some(row.cell(columns.name)).filter(|name| !is_blank(name));
        let name = name.map_or_else(|| first.to_string(), Into::into);
        let key = PoolKey::new(space, self.home.manager.clone(), name);
        let description = row.cell(columns.description).into();
        let pool = Pool { description, ..Pool::reserved(key, ranges) };
        pool.check()?;
        Ok(Ok(pool))
    }

    /// `#1` is a name or a row's number, unless it stands where a network should.
    fn is_comment(&self, row: &Row) -> bool {
        let Some(rest) = row.cell(0).strip_prefix('#') else { return false };
        !rest.starts_with(|c: char| c.is_ascii_digit())
            || self.columns.networks.iter().any(|it| it.column == 0)
    }

    fn ranges(&self, row: &Row, networks: &Networks) -> anyhow::Result<Vec<Range>> {
        let cell = row.cell(networks.column);
        let (last, mask) = (row.cell(self.columns.last), row.cell(self.columns.mask));
        if is_blank(cell) {
            return Ok(Vec::new());
        }
        if !networks.of_prefixes && self.columns.last.is_some() {
            ensure!(!is_blank(last), "it has no end address");
            return Ok(vec![format!("{}-{}", host(cell)?, host(last)?).parse()?]);
        }
        // Spreadsheets turn a typed hyphen into a dash.
        let cell = cell.replace(['–', '—'], "-").replace(" -", "-").replace("- ", "-");
        let cell = cell.replace(" /", "/").replace("/ ", "/");
        let range = |text: &str| {
            let range: Range = text.parse()?;
            if text.contains(['/', '-']) {
                // A sheet with both families has its masks in IPv4's terms.
                let block = range.as_block().filter(|it| it.first().is_ipv4() && !is_blank(mask));
                if let Some(block) = block.filter(|_| networks.of_prefixes) {
                    let agrees = prefix_length(mask)? == u32::from(block.prefix_len());
                    ensure!(agrees, "{text} disagrees with the mask {mask}");
                }
                return Ok(range);
            }
            if !is_blank(mask) {
                return Ok(format!("{text}/{}", prefix_length(mask)?).parse()?);
            }
            ensure!(!networks.of_prefixes, "{text} has no prefix length; one address is {range}");
            Ok(range)
        };
        cell.split([',', ';', ' ']).filter(|text| !text.is_empty()).map(range).collect()
    }
}

fn is_blank(cell: &str) -> bool {
    matches!(cell, "" | "-" | "–" | "—")
}

/// An end of a range. NetBox writes each with the length of the prefix that it lies in.
fn host(text: &str) -> anyhow::Result<IpAddr> {
    let address = text.split_once('/').map_or(text, |(address, _)| address);
    Ok(address.parse::<Block>()?.first())
}

/// Reads `24`, `/24` or `255.255.255.0`.
fn prefix_length(mask: &str) -> anyhow::Result<u32> {
    let length = match mask.parse::<Ipv4Addr>().map(Ipv4Addr::to_bits) {
        Ok(bits) => (bits.leading_ones() == bits.count_ones()).then(|| bits.count_ones()),
        Err(_) => mask.trim_start_matches('/').parse().ok(),
    };
    length.with_context(|| format!("{mask:?} is not a mask, such as 24 or 255.255.255.0"))
}
