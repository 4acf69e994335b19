//! Routes as ARM writes them.

use serde_json::{Value, json};

/// A route's JSON. `next_hop` is an address, or a type such as `Internet` or `None`.
pub fn route(name: &str, prefix: &str, next_hop: &str) -> Value {
    let mut properties = json!({"addressPrefix": prefix, "nextHopType": next_hop});
    if next_hop.parse::<std::net::IpAddr>().is_ok() {
        properties["nextHopType"] = json!("VirtualAppliance");
        properties["nextHopIpAddress"] = json!(next_hop);
    }
    json!({"name": name, "properties": properties})
}

/// The routes in a table's JSON.
pub fn routes_of(table: &mut Value) -> &mut Vec<Value> {
    table["properties"]["routes"].as_array_mut().expect("a list of routes")
}
