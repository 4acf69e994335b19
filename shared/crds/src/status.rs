//! The status and the columns that every kind of pool has.

use cadastre_ledger::{Count, Family, Range, Usage};
use jiff::Timestamp;
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceColumnDefinition, CustomResourceDefinition,
    },
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The condition that says whether a pool hands out addresses.
pub const READY: &str = "Ready";
/// The Ranges column names only this many.
const RANGES_SHOWN: usize = 3;

/// How the pool stands.
// Every field is always serialized, so that the whole of it is a merge patch that leaves nothing over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Ready says whether the pool hands out addresses. Any other condition that is True is a warning.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Its first few ranges, for display.
    #[serde(default)]
    pub ranges: String,
    /// The addresses in use, for display: IPv4, then IPv6.
    #[serde(default)]
    pub used: String,
    /// The addresses that can still be handed out, for display: IPv4, then IPv6.
    #[serde(default)]
    pub free: String,
    /// How many Nodes, tenants or Services hold addresses from it.
    #[serde(default)]
    pub holders: i64,
    /// Exact counts of addresses, for each family and datacenter.
    #[serde(default)]
    pub usage: Vec<FamilyUsage>,
}

/// Counts of addresses. They are strings because IPv6 counts exceed 64 bits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FamilyUsage {
    /// Set for an IPAMPool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter: Option<String>,
    /// IPv4 or IPv6.
    pub family: String,
    /// The ranges less the exclusions.
    pub size: String,
    /// Held by anyone, through this pool or another.
    pub used: String,
    /// Neither held nor reserved.
    pub free: String,
}

/// A condition before it is dated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The condition's type, such as [`READY`].
    pub kind: &'static str,
    /// Its status.
    pub holds: bool,
    /// Why, in PascalCase.
    pub reason: &'static str,
    /// Why, and what to do about it.
    pub message: String,
}

impl Verdict {
    /// `Ready=True`.
    pub fn ready() -> Self {
        Self { kind: READY, holds: true, reason: "Serving", message: String::new() }
    }

    /// `Ready=False`.
    pub fn not_ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind: READY, holds: false, reason, message: message.into() }
    }

    /// A warning, which is True for as long as it is listed.
    pub fn warning(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, holds: true, reason, message: message.into() }
    }
}

impl PoolStatus {
    /// Makes `verdicts` all of the conditions. One whose status stays keeps its time, so the same
    /// verdicts give an equal status, which need not be written.
    pub fn set_conditions(&mut self, verdicts: Vec<Verdict>, generation: i64, now: Timestamp) {
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let before = std::mem::take(&mut self.conditions);
        for Verdict { kind, holds, reason, message } in verdicts {
            let status = if holds { "True" } else { "False" };
            let same = before.iter().find(|it| it.type_ == kind && it.status == status);
            self.conditions.push(Condition {
                type_: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                observed_generation: Some(generation),
                last_transition_time: same.map_or(Time(now), |it| it.last_transition_time.clone()),
            });
        }
    }

    /// The condition of one type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Fills the Ranges column.
    pub fn set_ranges(&mut self, ranges: &[Range]) {
        let shown: Vec<_> = ranges.iter().take(RANGES_SHOWN).map(Range::to_string).collect();
        self.ranges = shown.join(",");
        if ranges.len() > RANGES_SHOWN {
            self.ranges += &format!(" +{} more", ranges.len() - RANGES_SHOWN);
        }
    }

    /// Fills the counts from the ledger's, each with its datacenter if the kind has those. Resting
    /// addresses count as free, since they are handed out when nothing else is.
    pub fn set_usage(&mut self, usage: &[(Option<String>, Usage)]) {
        let free = |usage: &Usage| usage.free + usage.resting;
        let column = |count: fn(&Usage) -> Count| {
            let totals = Family::ALL.into_iter().filter_map(|family| {
                let of_family = usage.iter().filter(|(_, usage)| usage.family == family);
                of_family.map(|(_, usage)| count(usage)).reduce(|a, b| a + b).map(brief)
            });
            totals.collect::<Vec<_>>().join(",")
        };
        (self.used, self.free) = (column(|usage| usage.used), column(free));
        let exact = usage.iter().map(|(datacenter, usage)| FamilyUsage {
            datacenter: datacenter.clone(),
            family: usage.family.to_string(),
            size: usage.size.to_string(),
            used: usage.used.to_string(),
            free: free(usage).to_string(),
        });
        self.usage = exact.collect();
    }
}

/// Exact for any count that IPv4 can have.
fn brief(count: Count) -> String {
    if count <= Count::from(1 << 32) {
        count.to_string()
    } else {
        format!("{:.1e}", count.as_f64())
    }
}

/// Gives a kind whose status is [`PoolStatus`] its columns.
pub(crate) fn with_pool_columns(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let columns = [
        ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#, None),
        ("Ranges", "string", ".status.ranges", None),
        ("Used", "string", ".status.used", None),
        ("Free", "string", ".status.free", None),
        ("Holders", "integer", ".status.holders", Some(1)),
        ("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#, Some(1)),
        ("Age", "date", ".metadata.creationTimestamp", None),
    ]
    .map(|(name, kind, path, priority)| CustomResourceColumnDefinition {
        name: name.into(),
        type_: kind.into(),
        json_path: path.into(),
        priority,
        ..CustomResourceColumnDefinition::default()
    });
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.to_vec());
    }
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_dated_anew_only_when_its_status_changes() {
        let at = |second| Timestamp::new(second, 5).unwrap();
        let since = |status: &PoolStatus| status.conditions[0].last_transition_time.0.as_second();
        let mut status = PoolStatus::default();
        status.set_conditions(vec![Verdict::not_ready("Draining", "a")], 1, at(10));
        let stored: PoolStatus = serde_json::from_value(serde_json::json!(status)).unwrap();
        status.set_conditions(vec![Verdict::not_ready("Draining", "a")], 1, at(20));
        assert_eq!(status, stored);
        status.set_conditions(vec![Verdict::not_ready("Terminating", "b")], 2, at(30));
        assert_eq!((since(&status), status.conditions[0].message.as_str()), (10, "b"));
        status.set_conditions(vec![Verdict::ready()], 3, at(40));
        assert_eq!(since(&status), 40);
    }

    #[test]
    fn columns_add_up_each_family_and_the_details_stay_exact() {
        let usage = |family, size: u128, used: u128| {
            let (size, used, resting) = (Count::from(size), Count::from(used), Count::from(1));
            let free = size - used - resting;
            (None, Usage { family, size, used, reserved: Count::ZERO, resting, free })
        };
        let mut status = PoolStatus::default();
        status.set_usage(&[
            usage(Family::V6, 1 << 80, 1 << 64),
            usage(Family::V4, 256, 8),
            usage(Family::V4, 16, 4),
        ]);
        assert_eq!([&status.used, &status.free], ["12,1.8e19", "260,1.2e24"]);
        assert_eq!(status.usage[0].used, "18446744073709551616");
    }
}
