//! Creating, applying and reading objects.

use std::fmt::Debug;

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Event;
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Cluster;
use crate::eventually;

/// How many requests [`Cluster::create_all`] keeps in flight.
const CONCURRENCY: usize = 16;

impl Cluster {
    /// The API of a cluster-scoped kind, or of a namespaced kind across all namespaces.
    pub fn api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client())
    }

    /// Creates an object (in the namespace that it must name, if it is namespaced), and gives it as stored.
    pub async fn create<K>(&self, object: &K) -> K
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let path = K::url_path(&(), object.meta().namespace.as_deref());
        let body = serde_json::to_vec(object).expect("an object as JSON");
        let request =
            kube::core::Request::new(path).create(&PostParams::default(), body).expect("a request");
        let created = self.client.request(request).await;
        created.unwrap_or_else(|error| {
            panic!("cannot create {} {}: {error}", K::kind(&()), object.name_any())
        })
    }

    /// [`Cluster::create`] for many objects, several at a time.
    pub async fn create_all<K>(&self, objects: impl IntoIterator<Item = K>) -> Vec<K>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        stream::iter(objects)
            .map(async |object| self.create(&object).await)
            .buffered(CONCURRENCY)
            .collect()
            .await
    }

    /// Every object of a kind.
    pub async fn list<K>(&self) -> Vec<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let list = self.api().list(&ListParams::default()).await;
        list.unwrap_or_else(|error| panic!("cannot list {}: {error}", K::plural(&()))).items
    }

    /// Applies YAML or JSON documents in order, server-side. A CRD is usable when this returns.
    pub async fn apply(&self, manifests: &str) {
        for object in
            serde_saphyr::from_str_multiple::<Value, Vec<_>>(manifests).expect("valid YAML")
        {
            if !object.is_null() {
                self.apply_json(object).await;
            }
        }
    }

    /// Applies one object, server-side, and gives it as stored. A CRD is usable when this returns.
    pub async fn apply_json(&self, object: Value) -> Value {
        let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
        self.try_apply_json(object)
            .await
            .unwrap_or_else(|error| panic!("cannot apply {name}: {error:#}"))
    }

    /// [`Cluster::apply_json`], for an object that the API server may refuse.
    pub async fn try_apply_json(&self, object: Value) -> anyhow::Result<Value> {
        let parsed: DynamicObject = serde_json::from_value(object.clone())?;
        let kind =
            GroupVersionKind::try_from(parsed.types.as_ref().context("no apiVersion and kind")?)?;
        let (resource, capabilities) = pinned_kind(&self.client, &kind).await?;
        let api: Api<DynamicObject> = match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client(), &resource),
            Scope::Namespaced => Api::namespaced_with(
                self.client(),
                parsed.namespace().as_deref().unwrap_or("default"),
                &resource,
            ),
        };
        let params = PatchParams::apply("lab").force().validation_strict();
        let stored = serde_json::to_value(
            api.patch(&parsed.name_any(), &params, &Patch::Apply(&object)).await?,
        )?;
        if kind.kind == "CustomResourceDefinition" {
            self.wait_until_served(&stored["spec"]).await;
        }
        Ok(stored)
    }

    async fn wait_until_served(&self, crd: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for version in crd["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|version| version["served"] == true)
        {
            let kind = GroupVersionKind::gvk(
                &text(&crd["group"]),
                &text(&version["name"]),
                &text(&crd["names"]["kind"]),
            );
            eventually(&format!("{} to be served", kind.kind), async || {
                let (resource, _): (ApiResource, _) = pinned_kind(&self.client, &kind).await?;
                Ok(Api::<DynamicObject>::all_with(self.client(), &resource)
                    .list(&ListParams::default())
                    .await?)
            })
            .await;
        }
    }

    /// The Events about objects called `name`, of any kind and namespace.
    pub async fn events(&self, name: &str) -> Vec<Event> {
        let mut events = self.list::<Event>().await;
        events.retain(|event| event.involved_object.name.as_deref() == Some(name));
        // On a busy machine the API server sees a new Service before its IPAddress, and warns.
        let repair_loop = Some("ipallocator-repair-controller");
        events.retain(|event| event.reporting_component.as_deref() != repair_loop);
        events
    }

    /// Waits for an Event with `reason` about an object called `name`, and gives its message.
    pub async fn wait_for_event(&self, name: &str, reason: &str) -> String {
        eventually(&format!("the Event {reason} about {name}"), async || {
            let events =
                self.events(name).await.into_iter().map(|event| (event.reason, event.message));
            let (mut wanted, others): (Vec<_>, Vec<_>) =
                events.partition(|(seen, _)| seen.as_deref() == Some(reason));
            ensure!(!wanted.is_empty(), "saw only {others:?}");
            Ok(wanted.remove(0).1.unwrap_or_default())
        })
        .await
    }
}
