//! What the forms of a log have in common.

use std::sync::Arc;

use anyhow::ensure;

/// What is added for each column of addresses.
pub const ADDED: [&str; 7] = ["state", "cluster", "kind", "namespace", "name", "workload", "node"];

/// The columns that are read: those with addresses, and then the time's.
#[derive(Clone)]
pub struct Columns(Vec<String>);

impl Columns {
    pub fn new(mut names: Vec<String>, time: String) -> anyhow::Result<Self> {
        names.push(time);
        for (place, name) in names.iter().enumerate() {
            ensure!(!name.trim().is_empty(), "a column's name is empty");
            ensure!(!names[..place].contains(name), "the column {name:?} is named twice");
        }
        Ok(Self(names))
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn addresses(&self) -> &[String] {
        &self.0[..self.0.len() - 1]
    }

    /// The names of all that are added, in order.
    pub fn added(&self) -> impl Iterator<Item = String> {
        self.addresses().iter().flat_map(|column| ADDED.map(|field| format!("{column}_{field}")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    /// Its cells cannot be trusted, for this reason.
    Broken(&'static str),
    /// It is broken, and has no place for a mark.
    Unmarkable(&'static str),
    /// The header again, where logs were joined.
    Header,
    Blank,
}

/// Where a row takes what is added.
#[derive(Clone, Copy)]
pub struct Shape {
    pub kind: Kind,
    pub insert_at: usize,
    /// How many cells it lacks. In JSON, 1 for an empty object.
    pub missing: usize,
}

/// How one log is spelled.
pub trait Form: Send + Sync {
    /// The bytes of the first row with its line break, or `None` if they have not all come.
    fn row_len(&self, bytes: &[u8], is_all: bool) -> Option<usize>;

    /// The first of some rows that is the header of another log, with that log's form.
    fn other_header(
        &self,
        _rows: &[u8],
        _ends: &[usize],
    ) -> anyhow::Result<Option<(usize, Arc<dyn Form>)>> {
        Ok(None)
    }

    /// Gives `cell` each of the [`Columns`] that `row` has, by its place. `row` has no line break.
    fn read(&self, row: &[u8], cell: &mut dyn FnMut(usize, &[u8])) -> Shape;

    /// Writes the added cells of one row, in the order of [`Columns::added`].
    fn write(&self, shape: Shape, cells: &[&str], out: &mut Vec<u8>);
}

/// The bytes of the first line with its `line_break`, or `None` if they have not all come.
pub fn line_len(bytes: &[u8], line_break: u8, is_all: bool) -> Option<usize> {
    let whole = (is_all && !bytes.is_empty()).then_some(bytes.len());
    memchr::memchr(line_break, bytes).map(|at| at + 1).or(whole)
}

/// Each whole line of `bytes`, with where it starts.
pub fn lines(bytes: &[u8], line_break: u8, is_all: bool) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        next += line_len(&bytes[start..], line_break, is_all)?;
        Some((start, &bytes[start..next]))
    })
}

pub fn without_line_break(mut row: &[u8]) -> &[u8] {
    while let [rest @ .., b'\n' | b'\r'] = row {
        row = rest;
    }
    row
}

pub fn without_bom(row: &[u8]) -> &[u8] {
    row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row)
}
