//! Every request that could change the cluster. `rehearse` sends them as dry runs; only `commit` does not.

use http::Method;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use super::objects::{METADATA, METADATA_LIST};
use super::transport::{Call, JSON};
use super::{Cluster, path};
use crate::api::{Json, Object};
use crate::snapshot::{Attempt, Failure, Probe};

const FIELD_MANAGER: &str = "kubectl-why-stuck";

#[derive(Clone, Debug)]
pub enum Mutation {
    Create(Value),
    /// A JSON merge patch, which every type takes.
    Patch(Value),
    PatchStatus(Value),
    /// A PUT to a Namespace's `/finalize`, the only way to change its `spec.finalizers`.
    Finalize(Value),
    Delete(DeleteOptions),
    DeleteCollection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    DryRun,
    Real,
}

impl Cluster {
    /// The one function that writes for real. Nothing is ever sent twice.
    pub async fn commit(&self, object: &Object, mutation: &Mutation) -> Result<Value, Failure> {
        self.mutate(object, mutation, Mode::Real).await
    }

    /// The one function that sends dry runs. The caller has made sure that the type's server honours them.
    pub async fn rehearse(&self, object: &Object, mutation: &Mutation) -> Result<(), Failure> {
        self.mutate(object, mutation, Mode::DryRun).await.map(drop)
    }

    async fn mutate(&self, object: &Object, mutation: &Mutation, mode: Mode) -> Result<Value, Failure> {
        const MERGE_PATCH: &str = "application/merge-patch+json";
        let collection = path::collection(&object.resource, object.namespace());
        let single = path::object(&object.resource, object.namespace(), &object.name);
        // A DELETE that has a body ignores `dryRun` in the query, and really deletes.
        let options = |options: &DeleteOptions| {
            let dry_run = (mode == Mode::DryRun).then(|| vec!["All".to_owned()]);
            let mut body = json!(DeleteOptions { dry_run, ..options.clone() });
            (body["apiVersion"], body["kind"]) = ("v1".into(), "DeleteOptions".into());
            body
        };
        let (method, path, content_type, body) = match mutation {
            Mutation::DeleteCollection if mode == Mode::Real => {
                return Err(Failure::new("a collection is never deleted"));
            }
            Mutation::DeleteCollection => (Method::DELETE, collection, JSON, options(&DeleteOptions::default())),
            _ if !path::is_possible_name(&object.name) => return Err(Failure::new("no object can have this name")),
            Mutation::Create(body) => (Method::POST, collection, JSON, body.clone()),
            Mutation::Patch(body) => (Method::PATCH, single, MERGE_PATCH, body.clone()),
            Mutation::PatchStatus(body) => (Method::PATCH, format!("{single}/status"), MERGE_PATCH, body.clone()),
            Mutation::Finalize(body) => (Method::PUT, format!("{single}/finalize"), JSON, body.clone()),
            Mutation::Delete(given) => (Method::DELETE, single, JSON, options(given)),
        };
        let mut pairs = vec![("fieldManager", FIELD_MANAGER.to_owned())];
        let accept = match (mode, mutation) {
            (Mode::Real, _) => JSON,
            (Mode::DryRun, Mutation::DeleteCollection) => METADATA_LIST,
            (Mode::DryRun, _) => METADATA,
        };
        if mode == Mode::DryRun {
            pairs.push(("dryRun", "All".to_owned()));
        }
        let path = path::with_query(&path, &pairs);
        let call = Call { method, path, accept, body: Some((content_type, &body)), retries: mode == Mode::DryRun };
        self.call(&call).await?.json().await
    }

    pub(super) async fn probe(&self, probe: &Probe) -> Result<(), Failure> {
        let object =
            Object::named(&probe.resource, probe.namespace.as_deref(), probe.name.as_deref().unwrap_or_default());
        let mutation = match &probe.attempt {
            Attempt::Delete if probe.name.is_none() => Mutation::DeleteCollection,
            Attempt::Delete => Mutation::Delete(DeleteOptions::default()),
            Attempt::Touch => Mutation::Patch(json!({})),
            Attempt::Keep(finalizers) => Mutation::Patch(json!({"metadata": {"finalizers": finalizers}})),
            Attempt::Status => Mutation::PatchStatus(json!({})),
            Attempt::Finalize => match self.raw(&object).await? {
                Some(namespace) => Mutation::Finalize(namespace),
                None => return Ok(()),
            },
        };
        self.rehearse(&object, &mutation).await
    }

    /// Whether the caller has a right. The review is not stored.
    pub async fn may(&self, attributes: ResourceAttributes) -> Result<bool, Failure> {
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let body = json!(SelfSubjectAccessReview { spec, ..Default::default() });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
        let call = Call { method: Method::POST, body: Some((JSON, &body)), ..Call::get(path, JSON) };
        Ok(self.call(&call).await?.json().await?.flag("/status/allowed"))
    }
}
