//! Route tables, their ETags, and the operations that change them.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    GROUP, LOCATION, Reply, Request, SUBSCRIPTION, TABLE, endpoint::Endpoint, route_rules,
    routes_of,
};

pub(super) fn default_id() -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers/Microsoft.Network/routeTables/{TABLE}"
    )
}

#[derive(Default)]
pub(super) struct Tables {
    /// By resource ID, in lower case.
    by_id: BTreeMap<String, Table>,
    operations: Vec<Operation>,
}

struct Table {
    /// What was last written, without what ARM adds.
    content: Value,
    id: String,
    /// The index of its last operation.
    operation: usize,
    /// The routes in effect before that operation.
    earlier: Vec<Value>,
}

struct Operation {
    ends: Instant,
    failure: Option<String>,
}

impl Operation {
    fn state(&self) -> &'static str {
        match self.failure {
            _ if Instant::now() < self.ends => "Updating",
            Some(_) => "Failed",
            None => "Succeeded",
        }
    }
}

impl Tables {
    pub fn shown(&self, id: &str) -> Option<Value> {
        let table = self.by_id.get(&id.to_lowercase())?;
        let state = self.operations[table.operation].state();
        // The ETag changes once more when an operation ends.
        let version = table.operation * 2 + usize::from(state != "Updating");
        let stamp = |resource: &mut Value, id: &str, kind: &str| {
            resource["id"] = json!(id);
            resource["type"] = json!(kind);
            resource["etag"] = json!(format!("W/\"00000000-0000-0000-0000-{version:012}\""));
            resource["properties"]["provisioningState"] = json!(state);
        };
        let mut body = table.content.clone();
        stamp(&mut body, &table.id, "Microsoft.Network/routeTables");
        body["name"] = json!(table.id.rsplit('/').next());
        body["properties"]["resourceGuid"] = json!(SUBSCRIPTION);
        for route in routes_of(&mut body) {
            let id = format!("{}/routes/{}", table.id, route["name"].as_str().unwrap_or_default());
            stamp(route, &id, "Microsoft.Network/routeTables/routes");
            route["properties"]["hasBgpOverride"] = json!(false);
        }
        Some(body)
    }

    pub fn effective(&self, id: &str) -> Vec<Value> {
        match self.by_id.get(&id.to_lowercase()) {
            Some(table) if self.operations[table.operation].state() == "Succeeded" => {
                routes_of(&mut table.content.clone()).clone()
            }
            Some(table) => table.earlier.clone(),
            None => Vec::new(),
        }
    }

    pub fn remove(&mut self, id: &str) -> bool {
        self.by_id.remove(&id.to_lowercase()).is_some()
    }

    fn begin(&mut self, time: Duration, failure: Option<String>) -> usize {
        self.operations.push(Operation { ends: Instant::now() + time, failure });
        self.operations.len() - 1
    }

    fn store(&mut self, id: &str, content: Value, operation: usize) {
        let table = Table { content, id: id.into(), operation, earlier: self.effective(id) };
        self.by_id.insert(id.to_lowercase(), table);
    }

    pub fn get(&self, request: &Request) -> Result<Reply, Reply> {
        let body = self.shown(&request.path).ok_or_else(|| Reply::not_found(&request.path))?;
        let etag = body["etag"].as_str().unwrap_or_default().to_owned();
        Ok(Reply::new(200, body).header("ETag", etag))
    }

    pub fn list(&self, endpoint: &Endpoint, request: &Request) -> Reply {
        let group = request.path.to_lowercase();
        let ids = self.by_id.keys().filter(|id| id.starts_with(&group));
        endpoint.page(request, ids, |id| self.shown(id).unwrap_or_default())
    }

    pub fn put(
        &mut self,
        endpoint: &Endpoint,
        request: &Request,
        failure: Option<String>,
    ) -> Result<Reply, Reply> {
        let id = &request.path;
        let before = self.shown(id).unwrap_or_default();
        let stale = request.headers.get("if-match").is_some_and(|etag| before["etag"] != *etag);
        if stale || (request.headers.contains_key("if-none-match") && !before.is_null()) {
            return Err(Reply::error(412, "PreconditionFailed", "Precondition failed.")
                .detail("PreconditionFailedEtagMismatch", "The ETag does not match."));
        }
        let state = &before["properties"]["provisioningState"];
        if state == "Updating" {
            return Err(Reply::busy());
        }
        let content = writable(request.body.clone(), endpoint.settings.route_limit)?;
        if !before.is_null() && before["location"] != content["location"] {
            return Err(Reply::error(409, "InvalidResourceLocation", "It exists elsewhere."));
        }
        let unchanged = self
            .by_id
            .get(&id.to_lowercase())
            .filter(|table| state == "Succeeded" && failure.is_none() && table.content == content);
        let operation = unchanged.map(|table| table.operation).unwrap_or_else(|| {
            let operation = self.begin(endpoint.settings.operation_time, failure);
            self.store(id, content, operation);
            operation
        });
        let status = if before.is_null() { 201 } else { 200 };
        let reply = Reply::new(status, self.shown(id).unwrap_or_default());
        Ok(endpoint.with_poll_after(
            reply.header("Azure-AsyncOperation", operation_url(endpoint, operation)),
        ))
    }

    pub fn delete(&mut self, endpoint: &Endpoint, request: &Request) -> Reply {
        if !self.remove(&request.path) {
            return Reply::new(204, Value::Null);
        }
        let operation = self.begin(endpoint.settings.operation_time, None);
        let url = operation_url(endpoint, operation);
        let reply = Reply::new(202, Value::Null).header("Location", &url);
        endpoint.with_poll_after(reply.header("Azure-AsyncOperation", url))
    }

    pub fn operation(&self, endpoint: &Endpoint, id: &str) -> Result<Reply, Reply> {
        let operation = id.parse().ok().and_then(|index: usize| self.operations.get(index));
        let operation = operation.ok_or_else(|| Reply::not_found(id))?;
        Ok(match operation.state() {
            "Updating" => {
                endpoint.with_poll_after(Reply::new(200, json!({"status": "InProgress"})))
            }
            "Failed" => {
                let error = json!({"code": operation.failure, "message": "The operation failed."});
                Reply::new(200, json!({"status": "Failed", "error": error}))
            }
            state => Reply::new(200, json!({"status": state})),
        })
    }

    pub fn edit(&mut self, route_limit: usize, edit: impl FnOnce(&mut Value)) {
        let id = default_id();
        let blank = json!({"location": LOCATION, "properties": {"routes": []}});
        let mut body = self.shown(&id).unwrap_or(blank);
        edit(&mut body);
        let content = writable(body, route_limit);
        let content = content.unwrap_or_else(|refusal| panic!("ARM refuses: {}", refusal.body));
        let operation = self.begin(Duration::ZERO, None);
        self.store(&id, content, operation);
    }
}

fn operation_url(endpoint: &Endpoint, index: usize) -> String {
    format!(
        "{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Network/locations/{LOCATION}/operations/{index}?api-version=2025-05-01",
        endpoint.url
    )
}

/// Drops what is read-only from a table, fills in defaults and checks the rest.
fn writable(mut body: Value, limit: usize) -> Result<Value, Reply> {
    fn strip(resource: &mut Value) -> Result<(), Reply> {
        let malformed = || Reply::error(400, "InvalidRequestFormat", "Cannot parse the request.");
        let fields = resource.as_object_mut().ok_or_else(malformed)?;
        fields.retain(|key, _| !["id", "etag", "type"].contains(&key.as_str()));
        let properties = fields.entry("properties").or_insert(json!({}));
        properties.as_object_mut().ok_or_else(malformed)?.retain(|key, _| {
            !["provisioningState", "resourceGuid", "hasBgpOverride"].contains(&key.as_str())
        });
        Ok(())
    }
    strip(&mut body)?;
    if !body["location"].is_string() {
        return Err(Reply::error(400, "LocationRequired", "The location property is required."));
    }
    body["name"] = Value::Null;
    for (key, default) in [("routes", json!([])), ("disableBgpRoutePropagation", json!(false))] {
        if body["properties"][key].is_null() {
            body["properties"][key] = default;
        }
    }
    routes_of(&mut body).iter_mut().try_for_each(strip)?;
    route_rules::check(routes_of(&mut body), limit)?;
    Ok(body)
}
