//! Some rows: reading their addresses and times, and writing them with what is known.

use std::sync::Arc;

use cadastre_history::{Holder, Tenure, Window};
use cadastre_ledger::Block;
use jiff::tz::TimeZone;

use super::{
    form::{ADDED, Columns, Form, Kind, Shape, without_line_break},
    log::Piece,
    lookup::Known,
    tally::{INVALID, Tally},
    values::{self, BadTime},
};

/// How many rows are looked up ahead.
const PREFETCHED: usize = 64;

/// How a log is read.
pub struct Reading {
    pub columns: Columns,
    pub zone: Option<TimeZone>,
}

struct Row {
    shape: Shape,
    time: Result<Window, BadTime>,
}

pub struct Batch {
    reading: Arc<Reading>,
    pieces: Vec<Piece>,
    rows: Vec<Row>,
    /// Those of each row in turn. A row that cannot be judged has none.
    addresses: Vec<Option<Block>>,
}

/// A row's form, and its bytes with the line break.
type Text<'a> = (&'a dyn Form, &'a [u8]);

fn texts(pieces: &[Piece]) -> impl Iterator<Item = Text<'_>> {
    pieces.iter().flat_map(|Piece { form, bytes, ends }| {
        ends.iter()
            .scan(0, |start, end| Some((&**form, &bytes[std::mem::replace(start, *end)..*end])))
    })
}

impl Batch {
    pub fn read(reading: Arc<Reading>, pieces: Vec<Piece>) -> Self {
        let (width, count) =
            (reading.columns.addresses().len(), pieces.iter().map(|it| it.ends.len()).sum());
        let (mut rows, mut addresses) = (Vec::with_capacity(count), vec![None; count * width]);
        for ((form, text), addresses) in texts(&pieces).zip(addresses.chunks_mut(width)) {
            let mut time = Err(BadTime::Unreadable);
            let shape = form.read(without_line_break(text), &mut |column, cell| match addresses
                .get_mut(column)
            {
                Some(address) => *address = values::address(cell),
                None => time = values::time(cell, reading.zone.as_ref()),
            });
            if shape.kind != Kind::Data {
                time = Err(BadTime::Unreadable);
            }
            if time.is_err() {
                addresses.fill(None);
            }
            rows.push(Row { shape, time });
        }
        Self { reading, pieces, rows, addresses }
    }

    /// The times of its rows, and their addresses.
    pub fn needs(&self) -> (Vec<Window>, &[Option<Block>]) {
        (self.rows.iter().filter_map(|it| it.time.ok()).collect(), &self.addresses)
    }

    /// A time that lacks its zone, if no row has a better one.
    pub fn zoneless_time(&self) -> Option<String> {
        let (text, _) = texts(&self.pieces)
            .zip(&self.rows)
            .find(|(_, row)| row.time == Err(BadTime::NoZone))?;
        self.rows
            .iter()
            .all(|it| it.time.is_err())
            .then(|| self.cell(text, self.reading.columns.addresses().len()))
    }

    /// The start of a cell, for a message.
    fn cell(&self, (form, row): Text, column: usize) -> String {
        let mut text = String::new();
        form.read(without_line_break(row), &mut |place, cell| {
            if place == column {
                text = String::from_utf8_lossy(cell).chars().take(60).collect();
            }
        });
        text
    }

    fn complaint(&self, text: Text, row: &Row, column: usize) -> String {
        let names = self.reading.columns.all();
        let about = |column: usize, fault| {
            format!("{:?} in {} {fault}", self.cell(text, column), names[column])
        };
        match (row.shape.kind, row.time) {
            (Kind::Broken(cause) | Kind::Unmarkable(cause), _) => cause.into(),
            (_, Err(BadTime::NoZone)) => about(names.len() - 1, "has no zone; give --time-zone"),
            (_, Err(BadTime::Unreadable)) => {
                about(names.len() - 1, "is not in RFC 3339, nor a time since the epoch")
            }
            (_, Ok(_)) => about(column, "is not an address"),
        }
    }

    /// Each address and its time, from one row on.
    fn questions(&self, row: usize) -> impl Iterator<Item = Option<(Block, Window)>> {
        let width = self.reading.columns.addresses().len();
        let rows = self.rows[row..].iter().zip(self.addresses[row * width..].chunks(width));
        rows.flat_map(|(row, addresses)| addresses.iter().map(|it| it.zip(row.time.ok())))
    }

    pub fn write(&self, known: &Known) -> (Vec<u8>, Tally) {
        let columns = &self.reading.columns;
        let (width, headings) = (columns.addresses().len(), Vec::from_iter(columns.added()));
        let bytes: usize = self.pieces.iter().map(|it| it.bytes.len()).sum();
        let (mut out, mut tally) =
            (Vec::with_capacity(bytes + 100 * self.addresses.len()), Tally::new(columns));
        let known = known.read();
        let (mut holders, mut cells) = (Vec::new(), Vec::new());
        let rows = self.rows.iter().zip(self.addresses.chunks(width));
        for (number, ((form, text), (row, addresses))) in texts(&self.pieces).zip(rows).enumerate()
        {
            if number % PREFETCHED == 0 {
                known.prefetch(self.questions(number).take(PREFETCHED * width).flatten());
            }
            // Cells that name several holders are rare, and the only ones that must be made.
            let mut joined = Vec::new();
            cells.clear();
            if row.shape.kind == Kind::Header {
                cells.extend(headings.iter().map(String::as_str));
            } else if row.shape.kind != Kind::Blank {
                tally.rows += 1;
                for (column, address) in addresses.iter().enumerate() {
                    holders.clear();
                    let state = address
                        .zip(row.time.ok())
                        .map(|(it, time)| known.judge(it, time, &mut holders));
                    tally.count(column, state);
                    if state.is_none() && tally.first_invalid.is_none() {
                        tally.first_invalid =
                            Some((tally.rows, self.complaint((form, text), row, column)));
                    }
                    cells.push(state.map_or(INVALID, |it| it.as_str()));
                    joined.extend(
                        differences(&holders).map(|(field, text)| (cells.len() + field, text)),
                    );
                    cells.extend(holders.first().map_or([""; ADDED.len() - 1], fields));
                }
            }
            if matches!(row.shape.kind, Kind::Blank | Kind::Unmarkable(_)) {
                out.extend_from_slice(text);
                continue;
            }
            out.extend_from_slice(&text[..row.shape.insert_at]);
            if joined.is_empty() {
                form.write(row.shape, &cells, &mut out);
            } else {
                let mut cells = cells.clone();
                joined.iter().for_each(|(place, text)| cells[*place] = text);
                form.write(row.shape, &cells, &mut out);
            }
            out.extend_from_slice(&text[row.shape.insert_at..]);
        }
        (out, tally)
    }
}

fn fields<'a>(tenure: &Tenure<&'a str>) -> [&'a str; ADDED.len() - 1] {
    let Holder { cluster, kind, namespace, name, uid, workload, node, .. } = tenure.holder;
    [cluster, kind, namespace, if name.is_empty() { uid } else { name }, workload, node]
}

/// The [`fields`] in which the holders differ, each with all of their values.
fn differences(holders: &[Tenure<&str>]) -> impl Iterator<Item = (usize, String)> {
    let count = if holders.len() > 1 { ADDED.len() - 1 } else { 0 };
    (0..count).filter_map(|field| {
        let values = Vec::from_iter(holders.iter().map(|it| fields(it)[field]));
        values.iter().any(|it| *it != values[0]).then(|| (field, values.join("|")))
    })
}
