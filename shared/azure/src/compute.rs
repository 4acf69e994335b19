//! Reading VMs and what belongs to them.

use reqwest::Url;
use serde_json::Value;

use crate::{Config, Error, Readable, ResourceId, client::Client, machines::id_of};

/// Reads [`Readable`] resources, and caches nothing.
///
/// While a `Retry-After` lasts, calls fail at once as [`crate::Kind::Throttled`].
pub struct ComputeClient(Client);

impl ComputeClient {
    /// Checks the configuration, and sends nothing.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        Client::new(config).map(Self)
    }

    /// Reads one resource. `None` means that ARM says that it, or its scale set, does not exist.
    pub async fn get<T: Readable>(&self, id: &ResourceId) -> Result<Option<T>, Error> {
        match self.0.get(&format!("get_{}", T::NAME), &self.url::<T>(id, true)).await {
            Ok(reply) => reduce(&reply.body).map(Some),
            Err(error) if error.is_absence() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads a [list](ResourceId::list). That of a scale set which does not exist is empty. ARM leaves
    /// out what the caller may not read, so absence from a list proves nothing.
    pub async fn list<T: Readable>(&self, list: &ResourceId) -> Result<Vec<T>, Error> {
        let url = self.url::<T>(list, list.is_in_scale_set());
        match self.0.list(&format!("list_{}s", T::NAME), url, reduce).await {
            Err(error) if error.is_absence() && list.is_in_scale_set() => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    fn url<T: Readable>(&self, id: &ResourceId, with_view: bool) -> Url {
        let mut url = self.0.url(&id.to_string(), T::api_version(id));
        if T::HAS_VIEW && with_view {
            url.query_pairs_mut().append_pair("$expand", "instanceView");
        }
        url
    }
}

fn reduce<T: Readable>(body: &Value) -> Result<T, Error> {
    let id = id_of(body).ok_or_else(|| Error::malformed("a resource lacks its ID"))?;
    Ok(T::reduce(id, body))
}
