//! What is delegated to a manager, as its controller is told.

use cadastre_claims::Delegations;
use cadastre_ledger::{AddressSet, Error, Range};

use crate::{records::texts, v1};

/// For a reply.
pub fn write_delegated(delegations: &Delegations) -> Vec<v1::Area> {
    let area = |(space, all): (_, &AddressSet)| v1::Area {
        space: format!("{space}"),
        ranges: texts(all.ranges()),
    };
    delegations.0.iter().map(area).collect()
}

/// From a reply.
pub fn read_delegated(areas: Vec<v1::Area>) -> Result<Delegations, Error> {
    let read = |v1::Area { space, ranges }| {
        let all = ranges.iter().map(|it| Range::from_printed(it)).collect::<Result<_, _>>()?;
        Ok((space.into(), all))
    };
    areas.into_iter().map(read).collect::<Result<_, Error>>().map(Delegations)
}
