//! The names that one module defines, imports and mentions.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Item, ItemMod, Meta, UseTree, Visibility,
    visit::{self, Visit},
};

/// The segments of a path such as `crate::plan::Step`.
pub type Segments = Vec<String>;

/// What a module's source says, before any name is resolved.
#[derive(Default)]
pub struct Scope {
    pub defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and where from.
    pub used: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// Paths in code and in private `use` items.
    pub mentioned: BTreeSet<Segments>,
    /// Names bound by patterns, which hide a glob's.
    pub variables: BTreeSet<String>,
    pub children: Vec<ItemMod>,
    /// A macro may define items that cannot be seen here.
    pub calls_item_macro: bool,
    pub has_tests: bool,
}

impl Scope {
    pub fn of(items: &[Item]) -> Self {
        let mut scope = Self::default();
        for item in items {
            scope.define(item);
            scope.visit_item(item);
        }
        scope
    }

    fn define(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => &item.ident,
            Item::Enum(item) => &item.ident,
            Item::Fn(item) => &item.sig.ident,
            Item::Static(item) => &item.ident,
            Item::Struct(item) => &item.ident,
            Item::Trait(item) => &item.ident,
            Item::Type(item) => &item.ident,
            Item::Union(item) => &item.ident,
            Item::Macro(syn::ItemMacro { ident: Some(name), .. }) => name,
            other => {
                self.calls_item_macro |= matches!(other, Item::Macro(_));
                return;
            }
        };
        self.defined.insert(name.to_string());
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, reexport: bool) {
        let (last, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, reexport);
                }
                return;
            }
        };
        if last != "self" {
            path.push(last.to_string());
        }
        if !reexport {
            self.mentioned.insert(path.clone());
        }
        self.used.extend(alias.or_else(|| path.last().cloned()).map(|name| (name, path)));
    }

    /// Picks the paths out of a macro's or an attribute's arguments, which have no known grammar.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [token, after @ ..] = rest {
            rest = after;
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(first) => {
                    let mut path = vec![first.to_string()];
                    while let [a, b, TokenTree::Ident(next), after @ ..] = rest
                        && is(a, ':')
                        && is(b, ':')
                    {
                        path.push(next.to_string());
                        rest = after;
                    }
                    self.mentioned.insert(path);
                }
                // Skips a field, a method or the second dot of a range.
                dot if is(dot, '.') => {
                    if let [TokenTree::Ident(_) | TokenTree::Punct(_), after @ ..] = rest {
                        rest = after;
                    }
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Scope {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if attrs.iter().any(is_cfg_test) => {}
            Item::Mod(child) => self.children.push(child.clone()),
            Item::Use(item) => {
                self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.has_tests |= attribute.path().segments.last().is_some_and(|last| last.ident == "test");
        if let Meta::List(list) = &attribute.meta {
            self.scan(list.tokens.clone());
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.mentioned.insert(vec![name]);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.mentioned.insert(path.segments.iter().map(|s| s.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}
