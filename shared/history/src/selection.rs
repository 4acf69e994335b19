//! Which tenures a question is about.

use cadastre_ledger::{Block, Name};

use crate::{tenure::Tenure, window::Window};

/// An object by name, or the Pods that it controls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// In any case.
    pub kind: Name,
    /// Empty means any.
    pub namespace: Name,
    pub name: Name,
}

impl Named {
    /// As a tenure's workload, in lower case.
    pub fn workload(&self) -> String {
        format!("{}/{}", self.kind, self.name).to_ascii_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// All that overlaps it.
    Block(Block),
    Named(Named),
    /// All that is more than one address.
    Ranges,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub subject: Subject,
    /// Only the tenures that may have lasted into this time.
    pub window: Window,
    /// Empty means any.
    pub cluster: Name,
}

impl Selection {
    pub fn matches<S: AsRef<str>>(&self, tenure: &Tenure<S>) -> bool {
        let [cluster, kind, namespace, name, _, _, workload, ..] =
            tenure.holder.fields().map(AsRef::as_ref);
        let is_about = match &self.subject {
            Subject::Block(block) => block.overlaps(tenure.block),
            Subject::Ranges => !tenure.block.is_address(),
            Subject::Named(named) => {
                let is = |(kind, name): (&str, &str)| {
                    named.kind.eq_ignore_ascii_case(kind) && named.name == name
                };
                (is((kind, name)) || workload.split_once('/').is_some_and(is))
                    && ["", namespace].contains(&&*named.namespace)
            }
        };
        is_about
            && ["", cluster].contains(&&*self.cluster)
            && tenure.bounds.possible().overlaps(self.window)
    }
}
