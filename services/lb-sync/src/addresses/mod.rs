//! The controller that gives LoadBalancer Services their addresses, on the claims engine.

mod apply;
mod controller;
mod plan;
mod pools;
mod request;
#[cfg(test)]
mod tests;

pub use self::{
    controller::Addresses,
    plan::{Lookups, Planner},
};
