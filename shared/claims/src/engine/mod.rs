//! The engine: it takes in events, gives owners their turns, and paces their calls.

mod interface;
mod owners;
mod sessions;
mod state;
mod turns;

pub use self::state::{Engine, Holders, MAX_TURNS, NOTHING_DELEGATED, REFUSED};
