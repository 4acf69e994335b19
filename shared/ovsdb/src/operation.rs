//! The operations of a transaction, and the values and conditions in them.

use serde_json::{Value, json};

/// A map of strings.
pub fn map<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Value {
    let pairs = pairs.into_iter().map(|(key, value)| json!([key.as_ref(), value.as_ref()]));
    Value::Array(vec!["map".into(), pairs.collect()])
}

/// A set.
pub fn set(elements: impl IntoIterator<Item = Value>) -> Value {
    Value::Array(vec!["set".into(), elements.into_iter().collect()])
}

/// A reference to a row that exists.
pub fn uuid(id: &str) -> Value {
    json!(["uuid", id])
}

/// A reference to a row that an earlier [`insert`] in the same transaction makes.
pub fn named_uuid(name: &str) -> Value {
    json!(["named-uuid", name])
}

/// The condition that picks one row.
pub fn is_row(id: &str) -> Value {
    json!(["_uuid", "==", uuid(id)])
}

/// Makes a row, which later operations can call `name`: letters, digits and underscores.
pub fn insert(table: &str, name: &str, row: Value) -> Value {
    json!({"op": "insert", "table": table, "uuid-name": name, "row": row})
}

/// Replaces some columns of the rows that meet every condition. Matching none is no error.
pub fn update(table: &str, conditions: Vec<Value>, row: Value) -> Value {
    json!({"op": "update", "table": table, "where": conditions, "row": row})
}

/// Applies `[column, "insert" or "delete", value]` in order to the rows that meet every condition.
/// Inserting a key that a map has changes nothing; deleting a pair needs its value to match too.
pub fn mutate(table: &str, conditions: Vec<Value>, mutations: Vec<Value>) -> Value {
    json!({"op": "mutate", "table": table, "where": conditions, "mutations": mutations})
}

/// Deletes the rows that meet every condition.
pub fn delete(table: &str, conditions: Vec<Value>) -> Value {
    json!({"op": "delete", "table": table, "where": conditions})
}

/// Fails the transaction if any row meets every condition.
pub fn expect_none(table: &str, conditions: Vec<Value>) -> Value {
    json!({
        "op": "wait", "timeout": 0, "table": table, "where": conditions,
        "columns": ["_uuid"], "until": "==", "rows": [],
    })
}
