//! The real ledger and the real claims engine, in one thread, against models of all the rest.
//!
//! [`run`] plays one seed: seven managers with their replicas, two allocators and an API server, under
//! faults. [`Fixture`] runs one real controller with no faults, for its own tests.

mod allocator;
mod cluster;
mod controllers;
mod faults;
mod fixture;
mod judge;
mod nested;
mod network;
mod run;
mod scenario;
mod serve;
mod truth;
mod workload;
mod world;

pub use fixture::Fixture;
pub use run::{run, trace};
pub use scenario::{Bug, Fault, Tally};
