//! The ARM client and the stand-in, without Kubernetes.

mod conformance;
mod credentials;
mod microsoft_client;
mod route_table;

use cadastre_azure::{Error, Route, RouteTableClient};
use cadastre_tests::arm::Arm;
use serde_json::{Value, json};

fn client(arm: &Arm) -> RouteTableClient {
    client_with(arm, json!({}))
}

fn client_with(arm: &Arm, overrides: Value) -> RouteTableClient {
    RouteTableClient::new(&arm.config(overrides)).unwrap()
}

/// Reads the table, adds a route and writes it back.
async fn add(client: &RouteTableClient, name: &str, prefix: &str) -> Result<(), Error> {
    let mut table = client.get().await?.map_or_else(|| client.blank(), Ok)?;
    let route = Route::via(name, prefix, "10.0.0.4".parse().unwrap());
    table.set_routes(table.routes().into_iter().chain([route]));
    client.put(&table).await
}

/// A token for a client other than ours.
async fn token(arm: &Arm) -> String {
    client(arm).get().await.unwrap();
    arm.requests().last().unwrap().headers["authorization"].replace("Bearer ", "")
}
