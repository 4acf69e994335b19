//! What is delegated to a controller's manager.

use std::{collections::BTreeMap, sync::Arc};

use cadastre_ledger::{AddressSet, Claim, Name, Range};

/// By space, as the allocator has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delegations(pub BTreeMap<Name, AddressSet>);

impl Delegations {
    /// What these claims delegate.
    pub fn of<'a>(parents: impl IntoIterator<Item = &'a Arc<Claim>>) -> Self {
        let mut spaces = BTreeMap::<Name, Vec<Range>>::new();
        for claim in parents {
            spaces.entry(claim.space.clone()).or_default().extend(claim.delegated().ranges());
        }
        Self(
            spaces
                .into_iter()
                .map(|(space, ranges)| (space, AddressSet::from_iter(ranges)))
                .collect(),
        )
    }

    /// Those of one space.
    pub fn in_space(&self, space: &str) -> &AddressSet {
        self.0.get(space).unwrap_or(AddressSet::EMPTY)
    }
}

/// What a controller's delegated pools go by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delegated {
    /// What is delegated in its space. A lost ledger lacks the parents for a moment, so if a new session
    /// finds nothing, this stays for a while what it was. The ledger grants only from what really is.
    pub addresses: AddressSet,
    /// While nothing is, why. It is for people.
    pub lack: Option<String>,
}

impl Delegated {
    pub(crate) fn updated(
        &self,
        all: &Delegations,
        manager: &str,
        space: &str,
        keeps: bool,
    ) -> Self {
        let here = all.in_space(space);
        if !here.is_empty() {
            return Self { addresses: here.clone(), lack: None };
        }
        let elsewhere = all.0.keys().take(3).map(Name::as_str).collect::<Vec<_>>().join(", ");
        let advice = match elsewhere.is_empty() {
            true => {
                "give its cluster a slice of an IPAMPool with delegateTo, or one by hand".into()
            }
            false => format!("it is delegated in the space {elsewhere}, so set --space to that"),
        };
        let lack = format!("nothing is delegated to {manager} in the space {space}; {advice}");
        let addresses = if keeps { &self.addresses } else { AddressSet::EMPTY };
        Self { addresses: addresses.clone(), lack: Some(lack) }
    }
}
