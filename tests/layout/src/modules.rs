//! Finding crates on disk and reading their trees of modules.

use std::{
    collections::BTreeMap,
    fs, mem,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use syn::Item;

use crate::scope::Scope;

/// A module. It refers to others by their place in the crate's list, where the root is first.
pub struct Module {
    pub file: PathBuf,
    pub parent: Option<usize>,
    pub children: BTreeMap<String, usize>,
    pub scope: Scope,
}

/// The root file of every library, binary and test under `folder`.
pub fn crate_roots(folder: &Path) -> Result<Vec<PathBuf>> {
    let all_are_roots = folder.ends_with("src/bin")
        || ["tests", "benches", "examples"].iter().any(|name| folder.ends_with(name))
            && folder.with_file_name("Cargo.toml").exists();
    let mut roots = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if entry.file_type()?.is_dir() {
            // Cargo tags its output folder, whatever that is called.
            if !name.starts_with('.') && name != "target" && !path.join("CACHEDIR.TAG").exists() {
                roots.extend(crate_roots(&path)?);
            }
        } else if name == "lib.rs" || name == "main.rs" || all_are_roots && name.ends_with(".rs") {
            roots.push(path);
        }
    }
    roots.sort();
    Ok(roots)
}

/// Every module of the crate that starts at `root`.
pub fn read_crate(root: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    add(&mut modules, None, root, &root.with_file_name(""), &parse(root)?)?;
    Ok(modules)
}

/// Adds a module and its children, whose files are in `folder`.
fn add(
    modules: &mut Vec<Module>,
    parent: Option<usize>,
    file: &Path,
    folder: &Path,
    items: &[Item],
) -> Result<usize> {
    let (id, mut scope) = (modules.len(), Scope::of(items));
    let children = mem::take(&mut scope.children);
    modules.push(Module { file: file.into(), parent, children: BTreeMap::new(), scope });
    for child in children {
        let name = child.ident.to_string();
        let folder = folder.join(&name);
        let (file, items) = match child.content {
            Some((_, items)) => (file.into(), items),
            None => {
                let beside = folder.with_extension("rs");
                let file = if beside.exists() { beside } else { folder.join("mod.rs") };
                let items = parse(&file)?;
                (file, items)
            }
        };
        let child = add(modules, Some(id), &file, &folder, &items)?;
        modules[id].children.insert(name, child);
    }
    Ok(id)
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
    Ok(syn::parse_file(&text).with_context(|| format!("parsing {}", file.display()))?.items)
}
