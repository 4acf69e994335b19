//! Following each name that a file mentions to the file that defines it.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    path::Path,
};

use crate::modules::Module;

/// For each file, the files that it imports and the names that it takes from them.
pub type Imports<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, BTreeSet<&'a str>>>;

pub fn imports(modules: &[Module]) -> Imports<'_> {
    let mut imports = Imports::new();
    let mut resolver = Resolver { modules, open: Vec::new() };
    for (id, module) in modules.iter().enumerate() {
        let above = || iter::successors(module.parent, |id| modules[*id].parent);
        for path in &module.scope.mentioned {
            if matches!(&path[..], [name] if module.scope.variables.contains(name)) {
                continue;
            }
            for target in resolver.path(id, path) {
                let Target::Item(home, name) = target else { continue };
                let test_helper = module.scope.has_tests && above().any(|id| id == home);
                let file = &modules[home].file;
                if *file != module.file && !test_helper {
                    imports.entry(&module.file).or_default().entry(file).or_default().insert(name);
                }
            }
        }
    }
    imports
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Module(usize),
    /// An item, by the module that defines it and its name there.
    Item(usize, &'a str),
    OtherCrate,
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The look-ups under way, since globs and `use plan::plan` lead back to themselves.
    open: Vec<(usize, &'a str)>,
}

impl<'a> Resolver<'a> {
    /// What `path` means in a module. A module and a function can share a name, so it is a list.
    fn path(&mut self, from: usize, path: &'a [String]) -> Vec<Target<'a>> {
        let mut targets = vec![Target::Module(from)];
        for (position, name) in path.iter().enumerate() {
            let Some(id) = module_among(&targets) else { break };
            targets = self.name(id, name);
            if targets.is_empty() {
                let generated = position > 0 && self.modules[id].scope.calls_item_macro;
                return vec![if generated { Target::Item(id, name) } else { Target::OtherCrate }];
            }
        }
        targets
    }

    fn name(&mut self, id: usize, name: &'a str) -> Vec<Target<'a>> {
        let module = &self.modules[id];
        let mut targets = Vec::from_iter(module.children.get(name).copied().map(Target::Module));
        match name {
            "crate" => targets.push(Target::Module(0)),
            "self" => targets.push(Target::Module(id)),
            "super" => targets.extend(module.parent.map(Target::Module)),
            _ if module.scope.defined.contains(name) => targets.push(Target::Item(id, name)),
            _ => {}
        }
        if self.open.contains(&(id, name)) {
            return targets;
        }
        self.open.push((id, name));
        for (_, path) in module.scope.used.iter().filter(|(alias, _)| alias == name) {
            targets.extend(self.path(id, path));
        }
        for glob in &module.scope.globs {
            if targets.is_empty()
                && let Some(source) = module_among(&self.path(id, glob))
            {
                targets = self.name(source, name);
            }
        }
        self.open.pop();
        targets
    }
}

fn module_among(targets: &[Target]) -> Option<usize> {
    targets.iter().find_map(|target| match target {
        Target::Module(id) => Some(*id),
        _ => None,
    })
}
