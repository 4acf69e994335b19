//! Phrases that messages are made of.

use std::fmt::Display;

/// `a`, `a and b`, or `a, b, c and 7 more`.
pub fn some(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut named: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    match (items.next(), items.count()) {
        (Some(last), 0) => named.push(last.to_string()),
        (Some(_), more) => named.push(format!("{} more", more + 1)),
        (None, _) => {}
    }
    match named.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => named.concat(),
    }
}

/// `room for 14 more Nodes`.
pub fn room_for(count: &str, noun: &str) -> String {
    match count {
        "0" => format!("no room for another {noun}"),
        "1" => format!("room for 1 more {noun}"),
        _ if count.len() > 9 => format!("room for billions of {noun}s"),
        _ => format!("room for {count} more {noun}s"),
    }
}
