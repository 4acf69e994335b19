//! The ledger's records as sightings and tenures.

use cadastre_ledger::{Block, Cause, Claim, Ended, Family, Gap, Name, Pool, Record, Time};

use crate::{
    coverage::{Coverage, Kept, Watched},
    sighting::{Hold, Sighting},
    tenure::{Bounds, Feed, Holder, Tenure, Use},
    window::{NEVER, Window},
};

fn hold(block: Block, used_as: Use, space: &Name, since: Time) -> Hold {
    Hold { block, used_as, network: space.clone(), since: Some(since) }
}

fn of_claim(claim: &Claim) -> Sighting {
    let Claim { key, space, owner, holdings } = claim.clone();
    let node = if owner.kind == "Node" { owner.name.clone() } else { Name::default() };
    let holder = Holder {
        kind: owner.kind,
        namespace: owner.namespace,
        name: owner.name,
        uid: key.uid,
        node,
        manager: key.manager,
        purpose: key.purpose,
        ..Holder::default()
    };
    let holds = holdings.iter().map(|it| hold(it.block, Use::Claim, &space, it.since)).collect();
    Sighting { holder, holds, ..Sighting::default() }
}

// No claim's UID has a control character, so those of pools and gaps cannot be taken for one.
fn of_pool(pool: &Pool) -> Sighting {
    let (space, name, manager) = (&pool.key.space, pool.key.name.clone(), pool.key.manager.clone());
    let uid = format!("{space}\t{name}").into();
    let used_as = if pool.reserved { Use::Reserved } else { Use::Pool };
    let addresses = pool.addresses();
    let holds = addresses.blocks().filter(|_| !pool.delegated);
    Sighting {
        holds: holds.map(|block| hold(block, used_as, space, pool.since)).collect(),
        holder: Holder { kind: "Pool".into(), name, uid, manager, ..Holder::default() },
        ..Sighting::default()
    }
}

fn of_gap(gap: &Gap) -> Sighting {
    let mut blocks = Vec::new();
    if gap.manager.is_empty() || gap.cause == Cause::ManagerAway {
        blocks.extend(Family::ALL.map(Block::all));
    } else {
        blocks.extend(gap.areas.iter().flat_map(|(_, ranges)| ranges).flat_map(|it| it.blocks()));
    }
    let (name, manager) = (gap.cause.as_str().into(), gap.manager.clone());
    let uid = format!("\t{}", gap.sequence).into();
    Sighting {
        holds: blocks
            .iter()
            .map(|it| hold(*it, Use::LedgerGap, &Name::default(), gap.from))
            .collect(),
        holder: Holder { kind: "Gap".into(), name, uid, manager, ..Holder::default() },
        ..Sighting::default()
    }
}

/// What a record shows, and when that ended if it has.
pub fn sighting(record: &Record) -> Option<(Sighting, Option<Time>)> {
    match record {
        Record::Claim(claim) => Some((of_claim(claim), None)),
        Record::Pool(pool) => Some((of_pool(pool), None)),
        Record::Gap(gap) => Some((of_gap(gap), gap.until)),
        Record::Past(past) => Some(match &past.what {
            Ended::Claim { claim, .. } => (of_claim(claim), Some(past.until)),
            Ended::Pool(pool) => (of_pool(pool), Some(past.until)),
        }),
        _ => None,
    }
}

/// The history in an export that was taken `now`, for when there is no ip-history.
pub fn history(records: &[Record], now: Time) -> (Coverage, Vec<Tenure>) {
    let (mut tenures, mut known_since) = (Vec::new(), now);
    for record in records {
        if let Record::Origin(origin) = record {
            known_since = origin.known_since;
        }
        let Some((Sighting { holder, holds, .. }, ended)) = sighting(record) else { continue };
        tenures.extend(holds.into_iter().map(|Hold { block, used_as, network, since }| {
            let bounds = Bounds::exact(since.unwrap_or(now), ended.unwrap_or(NEVER));
            Tenure { bounds, block, used_as, network, holder: holder.clone() }
        }));
    }
    let reach = tenures.iter().map(|it| it.block).filter(|it| it.is_address()).collect();
    let mut watched = Watched { reach, ..Watched::default() };
    let window = Window { from: known_since, until: now };
    watched.feeds[Feed::Ledger.index()] = Some(Kept::new(window, Vec::new()));
    (Coverage::from_iter([watched]), tenures)
}
