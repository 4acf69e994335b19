//! Edits to OVN, and the one transaction that those of many Services come to.

use std::collections::{BTreeMap, BTreeSet};

use cadastre_ovsdb::{
    Datum,
    operation::{delete, expect_none, insert, is_row, map, mutate, named_uuid, set, update, uuid},
};
use serde_json::{Value, json};

use super::northbound::{BALANCERS, SWITCHES, Uuid, tag};
use crate::objects::Protocol;

/// A row that exists, or one that the transaction makes, by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Existing(Uuid),
    New(String),
}

/// All of a row of ours but its VIPs and their marks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub name: String,
    pub protocol: Protocol,
    pub options: Datum,
    pub tags: Datum,
}

/// A `mark` is for a VIP in a shared row: it is put with the VIP, and must be there to remove it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Create(Form),
    Reform(Uuid, Form),
    Remove {
        row: Uuid,
        vip: String,
        mark: Option<String>,
    },
    Put {
        row: Target,
        vip: String,
        backends: String,
        mark: Option<String>,
    },
    Attach {
        row: Target,
        switch: Uuid,
    },
    Detach {
        row: Uuid,
        switch: Uuid,
    },
    /// Deletes a Service's row if it still has this mark, or else a shared row if it is still empty.
    Delete {
        row: Uuid,
        mark: Option<String>,
    },
}

fn has_tag(key: &str, value: &str) -> Value {
    json!(["external_ids", "includes", map([(key, value)])])
}

/// Inserting a key that a map has changes nothing, so it is deleted first.
fn upsert(column: &str, pairs: &Datum) -> [Value; 2] {
    let keys = set(pairs.keys().map(|key| json!(key)));
    [json!([column, "delete", keys]), json!([column, "insert", map(pairs)])]
}

fn columns(form: &Form) -> Value {
    json!({
        "name": form.name,
        "protocol": form.protocol.as_str(),
        "options": map(&form.options),
        "selection_fields": set([]),
    })
}

/// The operations. Services that share a row ask for the same edits to it, which count once. Each
/// row and switch is changed by as few operations as can be, since each costs the server its size.
pub fn operations<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> Vec<Value> {
    let (mut operations, mut created) = (Vec::new(), BTreeMap::new());
    let mut puts = BTreeMap::<&Target, (Datum, Datum)>::new();
    let mut switches = BTreeMap::<&Uuid, (Vec<Value>, Vec<Value>)>::new();
    // In order of kind, so each row has its name before anything refers to it.
    for edit in BTreeSet::from_iter(edits) {
        match edit {
            Edit::Create(form) => {
                let id = format!("row{}", created.len());
                created.entry(&form.name).or_insert((id, form));
            }
            Edit::Reform(row, form) => {
                operations.push(update(BALANCERS, vec![is_row(row)], columns(form)));
                let tags = upsert("external_ids", &form.tags).into();
                operations.push(mutate(BALANCERS, vec![is_row(row)], tags));
            }
            Edit::Remove { row, vip, mark } => {
                let mut conditions = vec![is_row(row)];
                let mut mutations = vec![json!(["vips", "delete", set([json!(vip)])])];
                if let Some(mark) = mark {
                    let key = format!("{}{vip}", tag::VIP);
                    conditions.push(has_tag(&key, mark));
                    mutations.push(json!(["external_ids", "delete", set([json!(key)])]));
                }
                operations.push(mutate(BALANCERS, conditions, mutations));
            }
            Edit::Put { row, vip, backends, mark } => {
                let (vips, marks) = puts.entry(row).or_default();
                vips.insert(vip.clone(), backends.clone());
                marks.extend(mark.iter().map(|mark| (format!("{}{vip}", tag::VIP), mark.clone())));
            }
            Edit::Attach { row, switch } => {
                switches.entry(switch).or_default().1.extend(match row {
                    Target::Existing(row) => Some(uuid(row)),
                    Target::New(name) => created.get(name).map(|(id, _)| named_uuid(id)),
                });
            }
            Edit::Detach { row, switch } => switches.entry(switch).or_default().0.push(uuid(row)),
            Edit::Delete { row, mark } => {
                let still = match mark {
                    Some(mark) => has_tag(tag::SERVICE, mark),
                    None => json!(["vips", "==", map(Datum::new())]),
                };
                operations.push(delete(BALANCERS, vec![is_row(row), still]));
            }
        }
    }
    for (name, (id, form)) in created {
        let (vips, marks) = puts.remove(&Target::New(name.clone())).unwrap_or_default();
        // The guard scans the table. A Service's own row needs none: the planner deletes a twin.
        if !marks.is_empty() {
            let mut twin = vec![json!(["name", "==", name])];
            twin.extend(form.tags.get(tag::CLUSTER).map(|uid| has_tag(tag::CLUSTER, uid)));
            operations.push(expect_none(BALANCERS, twin));
        }
        let mut row = columns(form);
        (row["vips"], row["external_ids"]) = (map(vips), map(form.tags.iter().chain(&marks)));
        operations.push(insert(BALANCERS, &id, row));
    }
    for (target, (vips, marks)) in puts {
        if let Target::Existing(row) = target {
            let mut mutations = Vec::from(upsert("vips", &vips));
            mutations
                .extend(upsert("external_ids", &marks).into_iter().filter(|_| !marks.is_empty()));
            operations.push(mutate(BALANCERS, vec![is_row(row)], mutations));
        }
    }
    for (switch, (detached, attached)) in switches {
        let mutations = [("delete", detached), ("insert", attached)]
            .map(|(verb, rows)| json!(["load_balancer", verb, set(rows)]));
        operations.push(mutate(SWITCHES, vec![is_row(switch)], mutations.into()));
    }
    operations
}
