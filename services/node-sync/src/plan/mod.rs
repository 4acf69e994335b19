//! What one Node needs. Nothing here does I/O.

mod describe;
mod lifecycle;
mod step;
#[cfg(test)]
mod tests;

pub use describe::{Description, Interface, describe};
pub use lifecycle::{VmState, lifecycle};
pub use step::{Plan, Step, Stop, reason};
