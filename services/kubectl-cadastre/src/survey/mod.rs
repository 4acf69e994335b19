//! What `check` and `map` share: their flags, and the clusters that those choose.

mod clusters;
mod flags;

pub use self::{clusters::chosen_clusters, flags::SurveyFlags};
