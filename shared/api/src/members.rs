//! The record of a cluster that was added or retired.

use cadastre_ledger::{Member, Name};

use crate::{records::texts, time_from, timestamp, v1};

impl From<&Member> for v1::Member {
    fn from(member: &Member) -> Self {
        Self {
            name: member.name.to_string(),
            spaces: texts(&member.spaces),
            own_space: member.own_space.to_string(),
            added: timestamp(member.added),
            retired: member.retired.and_then(timestamp),
            expires: timestamp(member.expires),
        }
    }
}

impl From<v1::Member> for Member {
    fn from(member: v1::Member) -> Self {
        Self {
            name: member.name.into(),
            spaces: member.spaces.into_iter().map(Name::from).collect(),
            own_space: member.own_space.into(),
            added: time_from(member.added),
            retired: member.retired.map(|it| time_from(Some(it))),
            expires: time_from(member.expires),
        }
    }
}
