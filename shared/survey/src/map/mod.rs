//! The address space, laid out to be drawn.

mod infer;
mod model;
mod page;
#[cfg(test)]
mod tests;

pub use self::{
    infer::of_clusters,
    model::{AddressMap, MapClaim, MapPool, Resident, Space, State, Usage},
    page::render_page,
};
