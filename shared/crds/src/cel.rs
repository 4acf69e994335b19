//! Validation rules, for `#[schemars(extend("x-kubernetes-validations" = [rule(…)]))]`.
//!
//! The API server refuses a CRD whose rules might cost too much, and assumes the worst of any string,
//! list or map that has no bound. So give each one a bound.

use serde_json::{Value, json};

/// A rule with a fixed message, which should say how to fix the object.
pub fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// A rule whose message is `template`, with each `%s` filled by one of the CEL `values`.
pub fn rule_saying(rule: &str, template: &str, values: &str) -> Value {
    json!({"rule": rule, "messageExpression": format!("'{template}'.format([{values}])")})
}

/// For a string: if it is a CIDR, it has no host bits.
pub(crate) fn no_host_bits() -> Value {
    rule_saying(
        "!isCIDR(self.trim()) || cidr(self.trim()).ip() == cidr(self.trim()).masked().ip()",
        "%s has host bits set; write %s",
        "self, string(cidr(self.trim()).masked())",
    )
}
