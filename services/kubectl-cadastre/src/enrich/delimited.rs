//! Logs with a header, and commas, tabs, semicolons, bars or spaces between their cells.
//!
//! The `csv` crate would not do: a row must go out byte for byte, and a stray quote must cost one row.

use std::{ops::Range, sync::Arc};

use anyhow::ensure;
use jiff::tz::TimeZone;
use memchr::{memchr, memchr2, memmem};

use super::{
    form::{Columns, Form, Kind, Shape, line_len, lines, without_bom, without_line_break},
    values,
};
use crate::{
    output::few,
    terminal::{escape, is_unsafe},
};

const DELIMITERS: [u8; 5] = *b",\t;| ";
/// A quote that is not closed within this many bytes is an ordinary character.
const QUOTED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Syntax {
    delimiter: u8,
    line_break: u8,
}

enum Quoted {
    /// Its text, and where the cell ends.
    Yes(Range<usize>, usize),
    No,
    Undecided,
}

impl Syntax {
    fn quoted(self, bytes: &[u8], start: usize, is_all: bool) -> Quoted {
        let after_padding = |from: usize| {
            let is_padding = |it: &&u8| {
                matches!(it, b' ' | b'\r') && ![self.delimiter, self.line_break].contains(it)
            };
            from + bytes[from..].iter().take_while(is_padding).count()
        };
        let open = after_padding(start);
        if bytes.get(open) != Some(&b'"') {
            return Quoted::No;
        }
        let (limit, mut at) = (bytes.len().min(open + QUOTED_BYTES), open + 1);
        while let Some(close) = bytes.get(at..limit).and_then(|it| Some(at + memchr(b'"', it)?)) {
            if bytes.get(close + 1) == Some(&b'"') {
                at = close + 2;
                continue;
            }
            let end = after_padding(close + 1);
            return match bytes.get(end) {
                None if !is_all => Quoted::Undecided,
                Some(next) if ![self.delimiter, self.line_break].contains(next) => Quoted::No,
                _ => Quoted::Yes(open + 1..close, end),
            };
        }
        if is_all || limit < bytes.len() { Quoted::No } else { Quoted::Undecided }
    }

    /// Gives `cell` the text and the end of each cell of the first row. Returns as [`Form::row_len`] does.
    fn split(
        self,
        bytes: &[u8],
        is_all: bool,
        mut cell: impl FnMut(&[u8], usize),
    ) -> Option<usize> {
        let mut start = 0;
        loop {
            let (text, end) = match self.quoted(bytes, start, is_all) {
                Quoted::Undecided => return None,
                Quoted::Yes(text, end) => (text, end),
                Quoted::No => {
                    let end = memchr2(self.delimiter, self.line_break, &bytes[start..]);
                    let end = end.map_or(bytes.len(), |it| start + it);
                    (start..end, end)
                }
            };
            // Spaces that line columns up are one delimiter.
            if self.delimiter != b' ' || end > start {
                cell(&bytes[text], end);
            }
            match bytes.get(end) {
                Some(next) if *next == self.delimiter => start = end + 1,
                Some(_) => return Some(end + 1),
                None => return is_all.then_some(end),
            }
        }
    }

    fn headings(self, line: &[u8]) -> Vec<String> {
        let mut names = Vec::new();
        self.split(without_bom(without_line_break(line)), true, |text, _| {
            names.push(String::from_utf8_lossy(text).trim().replace("\"\"", "\""));
        });
        // Zeek and W3C logs start their header with a word that is no column.
        if names.first().is_some_and(|it| it.trim_end_matches(':').eq_ignore_ascii_case("#fields"))
        {
            names.remove(0);
        }
        names
    }
}

pub struct Delimited {
    syntax: Syntax,
    /// For each of the header's cells, its place among the [`Columns`].
    wanted: Vec<Option<usize>>,
    header: Vec<u8>,
    /// Whether a line that starts with `#` is no row, as under Zeek's and W3C's headers.
    has_comments: bool,
    columns: Columns,
    /// As the header spells it.
    time_heading: String,
}

/// The places of the headings that `column` names.
fn places(headings: &[String], column: &str) -> Vec<usize> {
    let such = |is: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..headings.len()).filter(|it| is(&headings[*it])))
    };
    let exact = such(&|it| it == column.trim());
    let loosely = |it: &str| it.trim_start_matches(['#', ' ']).eq_ignore_ascii_case(column.trim());
    if exact.is_empty() { such(&loosely) } else { exact }
}

/// Every way to read a line of `head` as a header, with where the line starts.
fn candidates(
    head: &[u8],
    line_break: u8,
    is_all: bool,
) -> impl Iterator<Item = (usize, Syntax, Vec<String>)> {
    lines(head, line_break, is_all).flat_map(move |(start, line)| {
        let syntaxes =
            DELIMITERS.into_iter().map(move |delimiter| Syntax { delimiter, line_break });
        syntaxes.map(move |syntax| (start, syntax, syntax.headings(line)))
    })
}

impl Delimited {
    /// Takes the first line that names every column as the header. Also gives where that line starts.
    pub fn find(
        head: &[u8],
        line_break: u8,
        is_all: bool,
        columns: &Columns,
    ) -> anyhow::Result<Option<(Self, usize)>> {
        let names_all =
            |headings: &[String]| columns.all().iter().all(|it| !places(headings, it).is_empty());
        let found = candidates(head, line_break, is_all).find(|(.., headings)| names_all(headings));
        let Some((start, syntax, headings)) = found else { return Ok(None) };
        let mut wanted = vec![None; headings.len()];
        for (column, name) in columns.all().iter().enumerate() {
            let places = places(&headings, name);
            ensure!(places.len() == 1, "its header has {} columns named {name:?}", places.len());
            ensure!(
                wanted[places[0]].replace(column).is_none(),
                "the column {name:?} is named twice"
            );
        }
        for added in columns.added() {
            ensure!(!headings.contains(&added), "it has a column named {added:?} already");
        }
        let line = &head[start..][..line_len(&head[start..], line_break, true).unwrap_or_default()];
        let header = without_bom(without_line_break(line)).to_vec();
        let has_comments = header.get(..7).is_some_and(|it| it.eq_ignore_ascii_case(b"#fields"));
        let time = wanted.iter().position(|it| *it == Some(columns.addresses().len()));
        let (columns, time_heading) = (columns.clone(), headings[time.unwrap_or_default()].clone());
        Ok(Some((Self { syntax, wanted, header, has_comments, columns, time_heading }, start)))
    }

    /// Whether `line` has the header's cells, and a time in its place.
    fn is_row(&self, line: &[u8]) -> bool {
        let (time, mut has_time) = (self.columns.addresses().len(), false);
        let shape = self.read(line, &mut |column, cell| {
            has_time |= column == time && values::time(cell, Some(&TimeZone::UTC)).is_ok();
        });
        has_time && shape.kind == Kind::Data
    }

    /// Why [`Delimited::find`] found nothing.
    pub fn complaint(head: &[u8], line_break: u8, columns: &Columns) -> String {
        let lacking = |headings: &[String]| {
            Vec::from_iter(columns.all().iter().filter(|it| places(headings, it).is_empty()))
        };
        let nearest = candidates(head, line_break, true).take(100 * DELIMITERS.len());
        let nearest = nearest.min_by_key(|(.., it)| (lacking(it).len(), it.len() < 2));
        let headings = nearest.map(|it| it.2).unwrap_or_default();
        let shown = Vec::from_iter(
            headings.iter().take(40).map(|it| String::from_iter(it.chars().take(60))),
        );
        let lacking = few(lacking(&headings).iter().map(|it| format!("{it:?}")));
        format!(
            "it has no header with the column {lacking}; the nearest line has: {}",
            shown.join(", ")
        )
    }

    fn write_cell(&self, text: &str, out: &mut Vec<u8>) {
        let delimiter = self.syntax.delimiter;
        out.push(delimiter);
        // With no early exit, this tests many bytes at once.
        let is_plain = |it: u8| it.is_ascii_alphabetic() | matches!(it, b'-'..=b'9') | (it == b'_');
        if text.is_empty() {
            return out.extend((delimiter == b' ').then_some(b'-'));
        } else if !text.starts_with('-') && text.bytes().fold(true, |all, it| all & is_plain(it)) {
            return out.extend_from_slice(text.as_bytes());
        }
        let mut text = if text.contains(is_unsafe) { escape(text) } else { text.into() };
        // A spreadsheet would run it.
        if text.trim_start().starts_with(['=', '+', '-', '@']) {
            text.insert(0, '\'');
        }
        if text.contains([',', ';', '"', delimiter.into()]) {
            text = format!("\"{}\"", text.replace('"', "\"\""));
        }
        out.extend_from_slice(text.as_bytes());
    }
}

impl Form for Delimited {
    fn row_len(&self, bytes: &[u8], is_all: bool) -> Option<usize> {
        let line = line_len(bytes, self.syntax.line_break, is_all)?;
        if memchr(b'"', &bytes[..line]).is_none() {
            return Some(line);
        }
        let row = self.syntax.split(bytes, is_all, |_, _| {})?;
        // Two stray quotes must not make one cell of the rows between them.
        let mut each = lines(&bytes[..row], self.syntax.line_break, true)
            .map(|(_, it)| self.is_row(without_line_break(it)));
        Some(if row > line && each.next() == Some(true) && each.any(|is_row| is_row) {
            line
        } else {
            row
        })
    }

    fn other_header(
        &self,
        rows: &[u8],
        ends: &[usize],
    ) -> anyhow::Result<Option<(usize, Arc<dyn Form>)>> {
        let mut places = Vec::from_iter(
            memmem::find_iter(rows, &self.time_heading)
                .map(|at| ends.partition_point(|end| *end <= at)),
        );
        places.dedup();
        for place in places {
            let row = &rows[place.checked_sub(1).map_or(0, |it| ends[it])..ends[place]];
            let text = without_bom(without_line_break(row));
            if text != self.header
                && !self.is_row(text)
                && let Some((form, 0)) =
                    Self::find(row, self.syntax.line_break, true, &self.columns)?
                && form.header == text
            {
                return Ok(Some((place, Arc::new(form))));
            }
        }
        Ok(None)
    }

    fn read(&self, row: &[u8], cell: &mut dyn FnMut(usize, &[u8])) -> Shape {
        let mut shape = Shape { kind: Kind::Data, insert_at: row.len(), missing: 0 };
        if row.trim_ascii().is_empty()
            || self.has_comments && row.starts_with(b"#") && row != self.header
        {
            return Shape { kind: Kind::Blank, ..shape };
        } else if without_bom(row) == self.header {
            return Shape { kind: Kind::Header, ..shape };
        }
        let (mut count, mut last_end) = (0, 0);
        self.syntax.split(row, true, |text, end| {
            match self.wanted.get(count) {
                Some(Some(column)) => cell(*column, text),
                None if !text.trim_ascii().is_empty() => {
                    shape.kind = Kind::Broken("it has more cells than the header")
                }
                _ => {}
            }
            count += 1;
            if count <= self.wanted.len() {
                last_end = end;
            }
        });
        // What is added goes under its headings, even so.
        (shape.insert_at, shape.missing) = (last_end, self.wanted.len().saturating_sub(count));
        if shape.missing > 0 {
            shape.kind = Kind::Broken("it has fewer cells than the header");
        }
        shape
    }

    fn write(&self, shape: Shape, cells: &[&str], out: &mut Vec<u8>) {
        (0..shape.missing).for_each(|_| self.write_cell("", out));
        cells.iter().for_each(|text| self.write_cell(text, out));
    }
}
