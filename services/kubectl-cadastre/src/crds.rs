//! `crds`: what `kubectl apply -f -` takes.

use serde_json::json;

use crate::{
    globals::Globals,
    output::{self, Format},
};

pub fn run(globals: &Globals) -> anyhow::Result<()> {
    let crds = cadastre_crds::all();
    if globals.output == Format::Json {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": crds});
        return Format::Json.print(&list, String::new);
    }
    output::print(crds.iter().map(cadastre_crds::yaml).collect::<String>())
}
