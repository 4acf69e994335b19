//! Finding the header of a CSV file, and which of its columns mean what.

use anyhow::{Context, ensure};
use cadastre_ledger::Range;

/// How far down the header may be, under titles and notes.
const HEADER_WITHIN: usize = 50;

// Each column's headings, best first, in lower case and with only their letters and digits.
const PREFIX: &[&str] =
    &["prefix", "cidr", "cidrblock", "subnet", "network", "subnetaddress", "networkaddress"];
const RANGE: &[&str] =
    &["range", "iprange", "startaddress", "startip", "ipaddress", "address", "ip"];
const LAST: &[&str] = &["endaddress", "endip", "lastaddress", "lastip", "stopaddress", "stopip"];
const MASK: &[&str] = &["mask", "netmask", "subnetmask", "prefixlength"];
const NAME: &[&str] = &["name", "networkname", "subnetname"];
const DESCRIPTION: &[&str] = &["description", "comment", "note"];
const STATUS: &[&str] = &["status"];
const SPACE: &[&str] = &["space", "vrf", "vrfname"];

/// A row that is not blank, with the number that a spreadsheet gives it.
pub struct Row {
    pub number: usize,
    /// Without space round them, line breaks in them, or empty ones at the end.
    pub cells: Vec<String>,
}

impl Row {
    /// Empty if there is no such column.
    pub fn cell(&self, column: impl Into<Option<usize>>) -> &str {
        column.into().and_then(|column| self.cells.get(column)).map_or("", String::as_str)
    }

    pub fn has_address(&self) -> bool {
        self.cells.iter().any(|cell| has_address(cell))
    }
}

/// Whether any word of a cell is an address, however it is spelled.
fn has_address(cell: &str) -> bool {
    cell.split([',', ';', ' ']).any(|word| Range::from_kubernetes(word).is_ok())
}

/// A column of networks.
pub struct Networks {
    pub column: usize,
    /// Whether a bare address in it has lost its prefix length.
    pub of_prefixes: bool,
}

pub struct Columns {
    /// A general one, and one for each family.
    pub networks: Vec<Networks>,
    pub last: Option<usize>,
    pub mask: Option<usize>,
    pub name: Option<usize>,
    pub description: Option<usize>,
    pub status: Option<usize>,
    pub space: Option<usize>,
    /// A heading that is used and is there twice.
    repeated: Option<usize>,
}

impl Columns {
    /// What `row` would mean as the header, if it has a column of networks.
    fn of(row: &Row) -> Option<Self> {
        let plain = |cell: &String| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let headings: Vec<String> = row.cells.iter().map(plain).collect();
        let mut repeated = None;
        let mut find = |family: &str, names: &[&str]| {
            names.iter().find_map(|name| {
                let mut found = headings.iter().enumerate().filter(|(_, heading)| {
                    let rest = heading.strip_prefix(family).or(heading.strip_suffix(family));
                    matches!(rest.and_then(|it| it.strip_prefix(name)), Some("" | "s" | "es"))
                });
                let (column, _) = found.next()?;
                repeated = repeated.or(found.next().map(|_| column));
                Some(column)
            })
        };
        let mut networks = Vec::new();
        for family in ["", "ipv4", "ipv6", "v4", "v6"] {
            let prefixes = find(family, PREFIX);
            let column = prefixes
                .or_else(|| find(family, RANGE))
                .or_else(|| (!family.is_empty()).then(|| find(family, &[""]))?);
            networks
                .extend(column.map(|column| Networks { column, of_prefixes: prefixes.is_some() }));
        }
        let [last, mask, name, description, status, space] =
            [LAST, MASK, NAME, DESCRIPTION, STATUS, SPACE].map(|names| find("", names));
        let columns = Self { networks, last, mask, name, description, status, space, repeated };
        (!columns.networks.is_empty() && !row.has_address()).then_some(columns)
    }

    /// Whether `row` has an address where these columns expect one.
    fn fits(&self, row: &Row) -> bool {
        self.networks.iter().any(|it| has_address(row.cell(it.column)))
    }

    fn count(&self) -> usize {
        let others = [self.last, self.mask, self.name, self.description, self.status, self.space];
        self.networks.len() + others.iter().flatten().count()
    }
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    let mut number = 0;
    // Reading flexible records from text cannot fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let rows = records.map(move |record| {
        let start = record.position().map_or(0, |it| it.byte() as usize);
        number += 1 + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count();
        let tidy = |cell: &str| cell.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut cells: Vec<String> = record.iter().map(tidy).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Row { number, cells }
    });
    rows.filter(|row| !row.cells.is_empty())
}

/// The likeliest header above the first network. A title such as "Networks" loses to a later row.
fn header(text: &str, delimiter: u8) -> Option<(Row, Columns)> {
    let mut best: Option<(Row, Columns)> = None;
    for row in rows(text, delimiter).take(HEADER_WITHIN) {
        match Columns::of(&row) {
            Some(it) if best.as_ref().is_none_or(|(_, best)| it.count() >= best.count()) => {
                best = Some((row, it));
            }
            _ if best.as_ref().is_some_and(|(_, best)| best.fits(&row)) => break,
            _ => {}
        }
    }
    best
}

/// The header, what it means, and the rows below it.
pub fn split(text: &str) -> anyhow::Result<(Row, Columns, Vec<Row>)> {
    // A quote that is never closed would swallow the rest of the file, and this with it.
    const END: &str = "end";
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let text = format!("{text}\n{END}");
    // Of equals the last wins, which is the comma.
    let found = b"|\t;,".iter().filter_map(|it| Some((*it, header(&text, *it)?)));
    let (delimiter, (header, columns)) =
        found.max_by_key(|(_, (row, columns))| (columns.count(), row.cells.len())).context(
            "it has no header row with a column named prefix, cidr, subnet, network, range or address",
        )?;
    let repeated = header.cell(columns.repeated);
    ensure!(repeated.is_empty(), "row {} has two columns named {repeated:?}", header.number);
    let starts = |it: &Networks| header.cell(it.column).to_lowercase().contains("start");
    ensure!(
        columns.last.or(columns.mask).is_some() || !columns.networks.iter().any(starts),
        "row {} has a column of start addresses, but none named \"End address\"",
        header.number
    );

    let mut rows: Vec<Row> =
        rows(&text, delimiter).filter(|it| it.number > header.number).collect();
    let last = rows.pop();
    let number = last.as_ref().unwrap_or(&header).number;
    ensure!(
        last.is_some_and(|it| it.cells == [END]),
        "row {number} opens a quote that never closes"
    );
    rows.retain(|row| row.cells != header.cells);
    Ok((header, columns, rows))
}
