//! Strips the finalizers from what a plain delete left, as an impatient user would, and holds
//! `--leftovers` against what the API then shows. Nothing here uses the plugin's model.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::batch::QUIET;
use crate::checks::{Findings, Report};
use crate::controllers::{PROVISIONER, uid_of};
use crate::site::{ABANDONED, Site};
use crate::stage::Stage;
use crate::support::*;
use crate::tally::Disagreement::*;

/// What `--leftovers -A` lists.
pub struct Listed(Vec<Value>);

/// An object that is left behind, with the code that it should be listed under.
pub type Leak = (&'static str, Value);

/// Ends once nothing changes any more. A webhook may refuse a patch, and its object then stays in a
/// namespace that is forced away.
pub fn strip_finalizers(stage: &Stage) {
    let (api, sites) = (stage.plane.api(), &stage.deleted_plainly);
    for forces_namespaces in [false, true] {
        let (mut earlier, mut changed) = (None, Instant::now());
        while changed.elapsed() < QUIET {
            let state = stage.state(sites);
            let parts = sites.iter().flat_map(|site| &site.parts);
            for part in parts
                .filter_map(|(part, _)| state.get(part))
                .filter(|it| is_deleted(it))
            {
                if !finalizers_of(part).is_empty() {
                    drop(api.try_patch(part, &json!({"metadata": {"finalizers": null}})));
                } else if forces_namespaces && part["kind"] == "Namespace" {
                    let bare = with(part.clone(), json!({"spec": {"finalizers": []}}));
                    drop(api.try_send("PUT", &bare, "/finalize", Some(&bare)));
                }
            }
            if earlier.as_ref() != Some(&state) {
                (earlier, changed) = (Some(state), Instant::now());
            }
            thread::sleep(Duration::from_secs(2));
        }
    }
}

/// The leaks of a site that the API still shows.
pub fn leaks(stage: &Stage, site: &Site) -> Vec<Leak> {
    let api = stage.plane.api();
    let state = stage.state(std::slice::from_ref(site));
    let lacks = |version, kind, named: &Value| {
        let (namespace, name) = (text(&named["namespace"]), text(&named["name"]));
        api.get(&object(version, kind, namespace, name)).is_none()
    };
    let is_unserved = |finalizer: &&str| {
        let mut own = site
            .controllers
            .iter()
            .filter(|it| it.finalizer == *finalizer);
        let is_uninstalled = own.any(|it| {
            lacks(
                "apps/v1",
                "Deployment",
                &json!({"namespace": it.namespace, "name": it.name}),
            )
        });
        *finalizer == ABANDONED || is_uninstalled && *finalizer != PROVISIONER
    };
    let mut leaks = Vec::new();
    for part in site.parts.iter().filter_map(|(part, _)| state.get(part)) {
        let (claim, service) = (
            &part["spec"]["claimRef"],
            &part["webhooks"][0]["clientConfig"]["service"],
        );
        let codes = [
            (
                "volume-released",
                claim.is_object() && lacks("v1", "PersistentVolumeClaim", claim),
            ),
            (
                "backend-removed",
                service.is_object() && lacks("v1", "Service", service),
            ),
            (
                "controller-missing",
                finalizers_of(part).iter().any(is_unserved),
            ),
            (
                "orphaned-by-namespace",
                has_lost_its_namespace(&api, namespace_of(part)),
            ),
        ];
        let codes = codes.into_iter().filter(|(_, applies)| *applies);
        leaks.extend(codes.map(|(code, _)| (code, part.clone())));
    }
    leaks
}

fn has_lost_its_namespace(api: &Api, namespace: &str) -> bool {
    !namespace.is_empty() && api.get(&object("v1", "Namespace", "", namespace)).is_none()
}

impl Listed {
    pub fn ask(stage: &Stage) -> Self {
        let run = stage
            .plane
            .plugin()
            .run("--leftovers -A --stuck-after=0s -o json");
        let report = run.json();
        assert_eq!(report["gaps"], json!([]), "{run}");
        Self(items(&report["leftovers"]).to_vec())
    }

    /// The leaks that are not listed.
    pub fn missed(&self, leaks: &[Leak]) -> Findings {
        let is_listed = |(code, part): &&Leak| {
            self.0
                .iter()
                .any(|it| it["code"] == *code && it["object"]["uid"] == uid_of(part))
        };
        let missed = leaks.iter().filter(|leak| !is_listed(leak));
        missed
            .map(|(code, part)| (MissedLeftover, format!("{code} {}", label(part))))
            .collect()
    }

    /// What is listed, and is none of `leaks`. A namespace that was forced away also has content
    /// that Kubernetes made, which no site knows of.
    pub fn invented(&self, api: &Api, leaks: &[Leak]) -> Findings {
        let is_left = |it: &&Value| {
            leaks
                .iter()
                .any(|(_, part)| it["object"]["uid"] == uid_of(part))
                || it["code"] == "orphaned-by-namespace"
                    && has_lost_its_namespace(api, text(&it["object"]["namespace"]))
        };
        let invented = self.0.iter().filter(|it| !is_left(it));
        invented
            .map(|it| {
                (
                    FalseLeftover,
                    format!("{}: {}", label(&it["object"]), it["summary"]),
                )
            })
            .collect()
    }
}

/// The leaks of a site that was torn down, and that the teardown did not name.
pub fn unnamed(leaks: &[Leak], teardown: &Report) -> Findings {
    let unnamed = leaks
        .iter()
        .filter(|(_, part)| !teardown.said_to_stay.contains(uid_of(part)));
    unnamed
        .map(|(code, part)| (UnnamedLeftover, format!("{code} {}", label(part))))
        .collect()
}
