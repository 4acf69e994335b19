//! The controller that keeps OVN's load balancers true to the Services.

mod annotate;
mod backlog;
mod cache;
mod controller;
mod northbound;
mod observe;
mod plan;
mod run;
mod transaction;
mod writer;

pub use self::{
    backlog::Backlog,
    controller::{Addressing, Controller},
    northbound::TABLES,
    run::run,
};
