//! The CRDs, from the chart's files.

use std::fs;

use cadastre_tests::workspace;
use serde_json::Value;

use super::{assert_current, code, entries, prose, table};

const INTRO: &str = "# CRDs

The fields of each kind. `[]` stands for a list's items, and `*` for a map's values. The API server also checks
the CEL rules in [the CRDs](../../charts/cadastre/files/crds), and its refusal says what to change.
";

const LIMITS: [(&str, &str); 7] = [
    ("enum", "one of"),
    ("default", "default"),
    ("minimum", "min"),
    ("maximum", "max"),
    ("minItems", "min items"),
    ("maxItems", "max items"),
    ("maxProperties", "max entries"),
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn type_of(schema: &Value) -> String {
    match (&schema["items"], &schema["additionalProperties"]) {
        (items @ Value::Object(_), _) => format!("list of {}", type_of(items)),
        (_, values @ Value::Object(_)) => format!("map of {}", type_of(values)),
        _ => text(&schema["type"]).into(),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Array(all) if !all.is_empty() => {
            all.iter().filter(|it| !it.is_null()).map(literal).collect::<Vec<_>>().join(", ")
        }
        Value::String(text) if !text.is_empty() => code(text),
        other => code(other.to_string().trim_end_matches(".0")),
    }
}

/// Adds a row for each field beneath `schema`.
fn describe(path: &str, schema: &Value, rows: &mut Vec<[String; 4]>) {
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = schema.get(key) {
            describe(&format!("{path}{suffix}"), inner, rows);
        }
    }
    let mut fields: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| *name);
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        let required = schema["required"].as_array().into_iter().flatten().any(|it| it == name);
        let mut limits: Vec<_> = required.then(|| "required".to_owned()).into_iter().collect();
        for (key, words) in LIMITS {
            limits.extend(field.get(key).map(|value| format!("{words} {}", literal(value))));
        }
        let meaning = text(&field["description"]).into();
        rows.push([code(&path[1..]), type_of(field), limits.join("; "), meaning]);
        describe(&path, field, rows);
    }
}

#[test]
fn the_page_is_current() {
    let mut page = INTRO.to_owned();
    for file in entries(&workspace().join("charts/cadastre/files/crds")) {
        let crd: Value = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
        let spec = &crd["spec"];
        for version in spec["versions"].as_array().unwrap() {
            let schema = &version["schema"]["openAPIV3Schema"];
            let mut rows = Vec::new();
            describe("", schema, &mut rows);
            page += &format!(
                "\n## {}\n\n{}\n\nAPI version `{}/{}`, scope `{}`.\n{}",
                text(&spec["names"]["kind"]),
                prose(text(&schema["description"])),
                text(&spec["group"]),
                text(&version["name"]),
                text(&spec["scope"]),
                table(["Field", "Type", "Rules", "Meaning"], &rows),
            );
        }
    }
    assert_current("crds.md", &page);
}
