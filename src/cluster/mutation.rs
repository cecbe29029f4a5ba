//! Every request that could change the cluster. Only `commit` sends one for real; `dry_run` and
//! `probe` send them as server-side dry runs.
//!
//! The two reviews that ask who the caller is and what they may do are here too. They are POSTs,
//! but the API server stores neither.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::core::Resource as _;
use kube::core::params::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::Cluster;
use super::objects::{METADATA, METADATA_LIST};
use super::request::{HttpRequest, collection, unbuildable, with_parameter};
use super::transport::{Delivery, JSON, RequestFailure};
use crate::api::{Json, Name, Object};
use crate::change::Mutation;
use crate::plan::Caller;
use crate::snapshot::{DryRunProbe, DryRunRequest, Failure};

const FIELD_MANAGER: &str = "kubectl-why-stuck";

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteMode {
    DryRun,
    Real,
}

/// A write that is not known to have been applied.
#[derive(Debug)]
pub struct WriteError {
    pub failure: Failure,
    effect: FailedWriteEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FailedWriteEffect {
    /// The write was never sent, or the API server was too busy to process it.
    NotProcessed,
    /// The write could not be built, or the API server rejected it.
    Refused,
    /// The write was sent, and may or may not have been applied.
    Unknown,
}

impl WriteError {
    /// Whether the write was never sent, or the API server was too busy to process it. The same
    /// write may then succeed later.
    ///
    /// False for a write that the API server has examined and rejected.
    pub fn surely_not_applied(&self) -> bool {
        self.effect == FailedWriteEffect::NotProcessed
    }

    /// Whether the write was sent, and the API server's response did not come back.
    pub fn may_have_been_applied(&self) -> bool {
        self.effect == FailedWriteEffect::Unknown
    }
}

impl From<RequestFailure> for WriteError {
    fn from(error: RequestFailure) -> Self {
        let RequestFailure {
            failure, delivery, ..
        } = error;
        let effect = match (delivery, failure.status) {
            (Delivery::Unsent, _) | (_, Some(429 | 503)) => FailedWriteEffect::NotProcessed,
            // No response came, or a gateway or the API server stopped waiting for a write that may
            // still be running.
            (_, None | Some(502 | 504)) => FailedWriteEffect::Unknown,
            _ => FailedWriteEffect::Refused,
        };
        Self { failure, effect }
    }
}

impl Mutation {
    fn request(&self, object: &Object, mode: WriteMode) -> Result<HttpRequest, Failure> {
        let collection = collection(&object.resource, object.namespace())?;
        let name = &object.name;
        let dry_run = mode == WriteMode::DryRun;
        let post = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.to_owned()),
        };
        let patch = PatchParams {
            dry_run,
            field_manager: post.field_manager.clone(),
            ..PatchParams::default()
        };
        let request = match self {
            Self::Create(body) => collection.create(&post, body.to_string().into()),
            Self::Patch(body) => collection.patch(name, &patch, &Patch::Merge(body)),
            Self::PatchStatus(body) => {
                collection.patch_subresource("status", name, &patch, &Patch::Merge(body))
            }
            Self::Finalize(body) => {
                collection.replace_subresource("finalize", name, &post, body.to_string().into())
            }
            Self::Delete(params) => collection.delete(
                name,
                &DeleteParams {
                    dry_run,
                    ..params.clone()
                },
            ),
            Self::DeleteCollection if dry_run => collection
                .delete_collection(&DeleteParams::default().dry_run(), &ListParams::default()),
            Self::DeleteCollection => return Err(Failure::new("a collection is never deleted")),
        };
        let request = request.map_err(unbuildable)?;
        // The API server reads a DELETE's options from its body. If a gateway drops the body, the
        // server reads them from the query, so a dry run must say so in both.
        if dry_run && request.method() == http::Method::DELETE {
            with_parameter(request, "dryRun=All")
        } else {
            Ok(request)
        }
    }
}

impl Cluster {
    /// The only function that writes for real. The write is not retried, except after a 401, which
    /// means that the API server did not act on it.
    pub async fn commit(&self, object: &Object, mutation: &Mutation) -> Result<Value, WriteError> {
        let request = mutation.request(object, WriteMode::Real);
        let request = request.map_err(|failure| WriteError {
            failure,
            effect: FailedWriteEffect::Refused,
        })?;
        Ok(self
            .send_once(request, JSON)
            .await?
            .json()
            .await
            .map_err(RequestFailure::from)?)
    }

    /// Sends a write as a dry run. The caller must have checked that the type's server honours dry
    /// runs: an aggregated API might carry the write out.
    pub async fn dry_run(&self, object: &Object, mutation: &Mutation) -> Result<(), Failure> {
        self.send_dry_run(object, mutation)
            .await
            .map(drop)
            .map_err(Failure::from)
    }

    /// The one function that sends dry runs.
    async fn send_dry_run(
        &self,
        object: &Object,
        mutation: &Mutation,
    ) -> Result<Value, RequestFailure> {
        let accept = if matches!(mutation, Mutation::DeleteCollection) {
            METADATA_LIST
        } else {
            METADATA
        };
        Ok(self
            .read(mutation.request(object, WriteMode::DryRun)?, accept)
            .await?
            .json()
            .await?)
    }

    /// Sends a dry run that tests whether admission would allow a delete or an update.
    ///
    /// For a dry run that removes finalizers, returns those that the response still has, as when a
    /// mutating webhook puts them back. For any other, the list is empty.
    pub(super) async fn probe(&self, probe: &DryRunProbe) -> Result<Vec<Name>, Failure> {
        let object = Object::named(
            &probe.resource,
            probe.namespace.as_deref(),
            probe.name.as_deref().unwrap_or_default(),
        );
        let mutation = match &probe.attempt {
            DryRunRequest::Delete if probe.name.is_none() => Mutation::DeleteCollection,
            DryRunRequest::Delete => Mutation::Delete(DeleteParams::default()),
            DryRunRequest::DeleteAtOnce => {
                Mutation::Delete(DeleteParams::default().grace_period(0))
            }
            DryRunRequest::Touch => Mutation::Patch(json!({})),
            DryRunRequest::Keep(finalizers) => {
                Mutation::Patch(json!({"metadata": {"finalizers": finalizers}}))
            }
            DryRunRequest::Status => Mutation::PatchStatus(json!({})),
            DryRunRequest::Finalize => match self.raw(&object).await? {
                Some(namespace) => Mutation::Finalize(namespace),
                None => return Ok(Vec::new()),
            },
        };
        let answer = match self.send_dry_run(&object, &mutation).await {
            Ok(answer) => answer,
            // An error without a Status object comes from a proxy. Drop its HTTP status, which says
            // nothing about what the API server would do.
            Err(error) if error.status.is_null() => {
                return Err(Failure::new(error.failure.message));
            }
            Err(error) => return Err(error.failure),
        };
        let DryRunRequest::Keep(kept) = &probe.attempt else {
            return Ok(Vec::new());
        };
        Ok(answer
            .texts("/metadata/finalizers")
            .map(Name::from)
            .filter(|name| !kept.contains(name))
            .collect())
    }

    /// The caller's user name and groups, from a SelfSubjectReview. `None` if that fails, as it
    /// does before Kubernetes 1.28.
    pub async fn caller(&self) -> Option<Caller> {
        let reviews = kube::core::Request::new(SelfSubjectReview::url_path(&(), None));
        let request = reviews.create(
            &PostParams::default(),
            json!(SelfSubjectReview::default()).to_string().into(),
        );
        let reply = self.read(request.ok()?, JSON).await.ok()?;
        let review: Value = reply.json().await.ok()?;
        let user = review.at("/status/userInfo");
        Some(Caller {
            name: user.some_text("/username")?.to_owned(),
            groups: user.texts("/groups").map(str::to_owned).collect(),
        })
    }

    /// Whether the caller has a permission, from a SelfSubjectAccessReview.
    pub async fn is_allowed(&self, attributes: ResourceAttributes) -> Result<bool, Failure> {
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let body = json!(SelfSubjectAccessReview {
            spec,
            ..Default::default()
        });
        let reviews = kube::core::Request::new(SelfSubjectAccessReview::url_path(&(), None));
        let request = reviews
            .create(&PostParams::default(), body.to_string().into())
            .map_err(unbuildable)?;
        let review = self.read(request, JSON).await?.json().await?;
        Ok(review.flag("/status/allowed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Resource;

    #[test]
    fn a_dry_run_says_so_wherever_the_server_may_look() {
        let object = Object::named(
            &Resource::guessed("v1", "ConfigMap", true).into(),
            Some("shop"),
            "settings",
        );
        let mutations = [
            Mutation::Create,
            Mutation::Patch,
            Mutation::PatchStatus,
            Mutation::Finalize,
        ];
        let deletes = [
            Mutation::Delete(DeleteParams::foreground()),
            Mutation::DeleteCollection,
        ];
        for mutation in mutations.map(|with| with(json!({}))).iter().chain(&deletes) {
            let request = mutation.request(&object, WriteMode::DryRun).unwrap();
            assert!(
                request
                    .uri()
                    .query()
                    .unwrap()
                    .split('&')
                    .any(|pair| pair == "dryRun=All"),
                "{mutation:?}"
            );
        }
        for delete in &deletes {
            let body: Value =
                serde_json::from_slice(delete.request(&object, WriteMode::DryRun).unwrap().body())
                    .unwrap();
            assert_eq!(body["dryRun"], json!(["All"]));
        }
        assert!(
            Mutation::DeleteCollection
                .request(&object, WriteMode::Real)
                .is_err()
        );
    }
}
