//! An audit of any cluster's addresses.

mod audit;
mod catalog;
mod report;
mod rules;
mod run;
mod wording;

pub use self::{
    catalog::{Reason, Severity},
    report::{
        ClusterReport, Finding, NotChecked, ObjectRef, RangeReport, Report, Role, Rollback, Verdict,
    },
    run::Check,
    wording::room_for,
};
