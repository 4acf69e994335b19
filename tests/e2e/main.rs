//! End-to-end tests: one binary, with a module for each area.

// Clippy exempts only the test functions themselves, not their helpers.
#![allow(clippy::unwrap_used)]

mod allocator;
mod azure;
mod chaos;
mod chart;
mod check;
mod crds;
mod demo;
mod ip_repair;
mod cli;
mod crds;
mod demo;
mod grpcurl;
mod lab;
mod lb_sync;
mod node_cidr_pools;
mod node_ipam;
mod node_ipam_runtime;
mod pool_ipam;
mod route_sync;
mod node_sync;
mod survival;
