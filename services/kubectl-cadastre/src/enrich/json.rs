//! Logs with a JSON object on each line.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use anyhow::ensure;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::form::{Columns, Form, Kind, Shape, line_len, lines, without_bom};
use crate::terminal::escape_json;

pub struct JsonLines {
    paths: Vec<String>,
    /// For each added field, `,"name":`.
    keys: Vec<String>,
    line_break: u8,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Calls its function with each key and value of an object.
struct Entries<F>(F);

impl<'a, F: FnMut(&str, &'a str)> Visitor<'a> for Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
            self.0(&key, value.get());
        }
        Ok(())
    }
}

/// Says whether `json` is one object.
fn entries<'a>(json: &'a str, visit: &mut dyn FnMut(&str, &'a str)) -> bool {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Entries(visit)).and_then(|()| reader.end()).is_ok()
}

/// Gives `found` what `path` leads to, if it starts with `key`. A key may have dots of its own.
fn follow(path: &str, key: &str, value: &str, found: &mut dyn FnMut(&str)) {
    let Some(rest) = path.strip_prefix(key) else { return };
    match rest.strip_prefix('.') {
        None if !rest.is_empty() || value == "null" => {}
        None if value.starts_with('"') => {
            serde_json::from_str(value).into_iter().for_each(|Text(text)| found(&text))
        }
        None => found(value),
        Some(rest) if value.starts_with('[') => {
            let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
            let index = rest.split('.').next().unwrap_or(rest);
            if let Some(item) = index.parse().ok().and_then(|it: usize| items.get(it)) {
                follow(rest, index, item.get(), found);
            }
        }
        Some(rest) => drop(entries(value, &mut |key, value| follow(rest, key, value, found))),
    }
}

fn is_list(head: &[u8]) -> bool {
    let inside = without_bom(head).trim_ascii_start().strip_prefix(b"[");
    inside.is_some_and(|it| it.trim_ascii_start().starts_with(b"{"))
}

fn first_object(
    head: &[u8],
    line_break: u8,
    is_all: bool,
) -> Option<BTreeMap<String, Box<RawValue>>> {
    let read = |(_, line)| serde_json::from_str(&String::from_utf8_lossy(without_bom(line))).ok();
    lines(head, line_break, is_all).find_map(read)
}

impl JsonLines {
    fn new(line_break: u8, columns: &Columns) -> Self {
        let keys = columns.added().map(|name| format!(",{}:", serde_json::Value::from(name)));
        Self { paths: columns.all().to_vec(), keys: keys.collect(), line_break }
    }

    /// A path that no line of `head` has.
    fn lacking(&self, head: &[u8], is_all: bool) -> Option<&String> {
        let mut is_found = vec![false; self.paths.len()];
        for (_, line) in lines(head, self.line_break, is_all) {
            self.read(line, &mut |column, _| is_found[column] = true);
            is_found.iter().find(|it| !**it)?;
        }
        self.paths.iter().zip(is_found).find_map(|(path, is_found)| (!is_found).then_some(path))
    }

    /// `None` unless some line has each path.
    pub fn find(
        head: &[u8],
        line_break: u8,
        is_all: bool,
        columns: &Columns,
    ) -> anyhow::Result<Option<Self>> {
        let form = Some(Self::new(line_break, columns))
            .filter(|it| !is_list(head) && it.lacking(head, is_all).is_none());
        if let Some(object) = form.as_ref().and_then(|_| first_object(head, line_break, is_all)) {
            for added in columns.added() {
                ensure!(!object.contains_key(&added), "it has a field named {added:?} already");
            }
        }
        Ok(form)
    }

    /// Why [`JsonLines::find`] found nothing, if the log is JSON at all.
    pub fn complaint(head: &[u8], line_break: u8, columns: &Columns) -> Option<String> {
        let (start, is_list) = (without_bom(head).trim_ascii_start(), is_list(head));
        match first_object(head, line_break, true).filter(|_| !is_list) {
            Some(object) => {
                let keys = Vec::from_iter(object.into_keys().take(40)).join(", ");
                let form = Self::new(line_break, columns);
                Some(format!(
                    "none of its first lines has {:?}; the first has: {keys}",
                    form.lacking(head, true)?
                ))
            }
            None if is_list => {
                Some("it is a JSON list; put one object on each line, as with jq -c '.[]'".into())
            }
            None => start
                .starts_with(b"{")
                .then(|| "no line is a whole JSON object; jq -c . puts one on each".into()),
        }
    }
}

impl Form for JsonLines {
    fn row_len(&self, bytes: &[u8], is_all: bool) -> Option<usize> {
        line_len(bytes, self.line_break, is_all)
    }

    fn read(&self, row: &[u8], cell: &mut dyn FnMut(usize, &[u8])) -> Shape {
        let (json, mut is_empty) = (without_bom(row), true);
        let json = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::from);
        let is_object = entries(&json, &mut |key, value| {
            is_empty = false;
            for (column, path) in self.paths.iter().enumerate() {
                follow(path, key, value, &mut |text| cell(column, text.as_bytes()));
            }
        });
        let kind = match json.trim_ascii() {
            "" => Kind::Blank,
            _ if is_object => Kind::Data,
            _ => Kind::Unmarkable("it is not a JSON object"),
        };
        Shape {
            kind,
            insert_at: row.trim_ascii_end().len().saturating_sub(1),
            missing: is_empty.into(),
        }
    }

    fn write(&self, shape: Shape, cells: &[&str], out: &mut Vec<u8>) {
        for (place, (key, text)) in self.keys.iter().zip(cells).enumerate() {
            out.extend_from_slice(&key.as_bytes()[if place == 0 { shape.missing } else { 0 }..]);
            if text.is_empty() {
                out.extend_from_slice(b"null");
            } else if text.bytes().all(|it| it.is_ascii_graphic() && !matches!(it, b'"' | b'\\')) {
                ["\"", text, "\""].iter().for_each(|it| out.extend_from_slice(it.as_bytes()));
            } else {
                out.extend(escape_json(&serde_json::Value::from(*text).to_string()).bytes());
            }
        }
    }
}
