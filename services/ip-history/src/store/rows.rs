//! How a tenure is stored, and where to look for it.
//!
//! Tenures are in order of block and start. To find those of a moment without reading an address's
//! whole past, they lie on three shelves: those that last, the long, and the short. A short one that
//! covers a moment began shortly before it, and an address has few of the others.

use std::{net::IpAddr, time::Duration};

use cadastre_history::{Bounds, Holder, Tenure, Use, Window, address_from};
use cadastre_ledger::{Block, Family, Time};

use super::engine::{Result, StoreError, Value};

pub const OPEN: i64 = 0;
const LONG: i64 = 1;
const SHORT: i64 = 2;
const SHORT_TIME: Duration = Duration::from_hours(6);

/// The columns that [`read`] takes.
pub const COLUMNS: &str = "block, earliest, since, leaving, until, latest, used_as, network, cluster, kind, \
    namespace, name, uid, node, workload, manager, purpose";

/// A block as stored: its family and whether it is a range, its first address, and a range's length.
pub fn key(block: Block) -> Vec<u8> {
    let class = u8::from(block.family() == Family::V6) * 2 + u8::from(!block.is_address());
    let mut key = Vec::with_capacity(18);
    key.push(class);
    match block.first() {
        IpAddr::V4(address) => key.extend(address.octets()),
        IpAddr::V6(address) => key.extend(address.octets()),
    }
    key.extend((!block.is_address()).then_some(block.prefix_len()));
    key
}

pub fn block_of(key: &[u8]) -> Option<Block> {
    match key {
        [0 | 2, address @ ..] => address_from(address),
        [1 | 3, first @ .., len] => Block::containing(address_from(first)?.first(), *len),
        _ => None,
    }
}

/// The primary key that a tenure has on `shelf`.
pub fn place(shelf: i64, tenure: &Tenure) -> [Value<'_>; 4] {
    [
        Value::Number(shelf),
        Value::Block(tenure.block),
        tenure.bounds.earliest.into(),
        Value::Number(tenure.id().into()),
    ]
}

/// Every column, in the table's order.
pub fn write(tenure: &Tenure) -> [Value<'_>; 19] {
    let shelf = match tenure.bounds {
        bounds if bounds.is_open() => OPEN,
        bounds if bounds.latest <= bounds.earliest + SHORT_TIME => SHORT,
        _ => LONG,
    };
    let times = tenure.bounds.times().map(Value::from);
    let mut values = place(shelf, tenure)
        .into_iter()
        .chain(times.into_iter().skip(1))
        .chain([Value::Number(tenure.used_as as i64), Value::Text(&tenure.network)])
        .chain(tenure.holder.fields().map(|it| Value::Text(it)));
    std::array::from_fn(|_| values.next().unwrap_or(Value::Number(0)))
}

pub fn read<'a>(row: &[Value<'a>]) -> Result<Tenure<&'a str>> {
    use Value::{Number as N, Text as T};
    let [
        Value::Block(block),
        N(earliest),
        N(since),
        N(leaving),
        N(until),
        N(latest),
        N(used_as),
        T(network),
        T(cluster),
        T(kind),
        T(namespace),
        T(name),
        T(uid),
        T(node),
        T(workload),
        T(manager),
        T(purpose),
    ] = *row
    else {
        return Err(StoreError::damaged());
    };
    Ok(Tenure {
        bounds: Bounds::from_times([earliest, since, leaving, until, latest].map(Time)),
        block,
        used_as: Use::from_number(used_as).ok_or_else(StoreError::damaged)?,
        network,
        holder: Holder { cluster, kind, namespace, name, uid, node, workload, manager, purpose },
    })
}

/// The stretches of keys, with both their ends, that lie inside `block`: its addresses, and its ranges.
pub fn inside(block: Block) -> impl Iterator<Item = [Block; 2]> {
    let last_range =
        Block::containing(block.last(), block.family().width() - 1).filter(|_| !block.is_address());
    [[block.first().into(), block.last().into()]]
        .into_iter()
        .chain(last_range.map(|last| [block, last]))
}

/// Those of the ranges around it.
pub fn around(block: Block) -> impl Iterator<Item = [Block; 2]> {
    (0..block.prefix_len()).filter_map(move |len| Some([Block::containing(block.first(), len)?; 2]))
}

/// Finds what may have lasted into a window, given the parameters from [`probes`].
pub const PROBE: &str = "shelf = $1 AND (block, earliest) >= ($2, $4) AND (block, earliest) <= ($3, $6) \
    AND earliest <= $6 AND latest >= $5 AND (length($7) = 0 OR cluster = $7)";
/// The same for stretches of one block, which it finds with less work for each row.
pub const PROBE_ONE: &str = "shelf = $1 AND block = $2 AND earliest BETWEEN $4 AND $6 AND latest >= $5 \
    AND (length($7) = 0 OR cluster = $7)";
/// How many [`probes`] a stretch has.
pub const SHELVES: usize = 3;

pub fn probes(
    [first, last]: [Block; 2],
    window: Window,
    cluster: &str,
) -> [[Value<'_>; 7]; SHELVES] {
    let any = Window::ALWAYS.from;
    [(OPEN, any), (LONG, any), (SHORT, window.from - SHORT_TIME)].map(|(shelf, start)| {
        let [start, from, until] = [start, window.from, window.until].map(Value::from);
        [
            Value::Number(shelf),
            Value::Block(first),
            Value::Block(last),
            start,
            from,
            until,
            Value::Text(cluster),
        ]
    })
}
