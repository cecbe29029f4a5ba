//! Makes a snapshot of the cluster that applying some manifests would lead to.
//!
//! `defaults` gives each object what the API server would add, and `made` has the objects that
//! Kubernetes would make of it, such as a Deployment's Pod. `namespace` works out where the objects
//! go that name no namespace. Operators' finalizers come later, in `analysis/manifests`.

mod defaults;
mod made;
mod namespace;

use anyhow::ensure;
use foldhash::HashSet;
use serde_json::Value;

use self::namespace::NamespaceSigns;
use super::dump::Dump;
use crate::api::manifest::{HOOK_DELETE_POLICY, lists};
use crate::api::release::HOOK;
use crate::api::{Json, Obj, Origin, Time, Type};
use crate::snapshot::Snapshot;

/// A StatefulSet's namespace, which may be empty, and its name.
type SetName = (String, String);

struct ClaimOfSet {
    claim: Value,
    set: SetName,
    origin: Origin,
}

/// Collects manifests. `snapshot` ends that.
pub struct Installed {
    dump: Dump,
    /// Whether Helm installs them, so that hooks come and go.
    is_chart: bool,
    /// The PVCs of StatefulSets. They are added last, unless a manifest has them too.
    claims: Vec<ClaimOfSet>,
    /// The StatefulSets that delete PVCs when they are scaled down.
    shrinking: HashSet<SetName>,
    signs: NamespaceSigns,
}

impl Installed {
    pub fn new(is_chart: bool) -> Self {
        Self {
            dump: Dump::new(Time::of_this_machine()),
            is_chart,
            claims: Vec::new(),
            shrinking: HashSet::default(),
            signs: NamespaceSigns::default(),
        }
    }

    /// Returns false for a hook that is never there when a delete begins, nor afterwards.
    pub fn add(&mut self, mut manifest: Value, origin: Origin) -> anyhow::Result<bool> {
        let annotation = |key: &str| manifest["metadata"]["annotations"][key].as_str();
        let events = annotation(HOOK).filter(|_| self.is_chart);
        let is_cleaned_up = events.is_some()
            && lists(annotation(HOOK_DELETE_POLICY), "hook-succeeded")
            && manifest["kind"] != "CustomResourceDefinition";
        let is_only_for = |some: &[&str]| {
            events.is_some_and(|events| events.split(',').all(|it| some.contains(&it.trim())))
        };
        if is_only_for(&["test", "test-success"]) || (is_cleaned_up && !lists(events, "pre-delete"))
        {
            return Ok(false);
        }
        let has_pods = !is_cleaned_up && !is_only_for(&["post-delete"]);

        self.signs.note(&manifest);
        defaults::add(&mut manifest, has_pods);
        self.dump.add_manifest(&manifest, origin.clone())?;
        if let Some(pod) = made::pod(&manifest).filter(|_| has_pods) {
            self.dump.add(&pod, Some(origin.clone()));
        }
        let claims = made::claims(&manifest).into_iter();
        let set: SetName = ["/metadata/namespace", "/metadata/name"]
            .map(|at| manifest.text(at).to_owned())
            .into();
        self.claims.extend(claims.map(|claim| ClaimOfSet {
            claim,
            set: set.clone(),
            origin: origin.clone(),
        }));
        if made::deletes_claims_when_scaled(&manifest) {
            self.shrinking.insert(set);
        }
        Ok(true)
    }

    /// The objects so far, with their Pods. They have a namespace only if their manifest names one.
    pub fn objects(&self) -> Vec<Obj> {
        self.dump.objects().to_vec()
    }

    /// The PVCs that StatefulSets delete, because `after` scales them down.
    pub fn claims_lost_to<'i>(
        &'i self,
        after: &'i Self,
    ) -> impl Iterator<Item = (&'i Value, &'i Origin)> {
        let key = |it: &'i ClaimOfSet| (&it.set, it.claim.text("/metadata/name"));
        let kept: HashSet<_> = after.claims.iter().map(key).collect();
        let is_lost = move |it: &&'i ClaimOfSet| {
            after.shrinking.contains(&it.set) && !kept.contains(&key(it))
        };
        self.claims
            .iter()
            .filter(is_lost)
            .map(|it| (&it.claim, &it.origin))
    }

    /// `given` is the value of `-n`. Fails if a chart was rendered for another namespace.
    pub fn snapshot(mut self, given: Option<&str>) -> anyhow::Result<Snapshot> {
        let bound = self.signs.of_bindings();
        if let Some((given, bound)) = given.zip(bound.as_deref()).filter(|_| self.is_chart) {
            ensure!(
                given == bound,
                "the chart was rendered for the namespace {bound}, and -n says {given}; give \
                 `helm template` the same -n"
            );
        }
        let usual = self.signs.most_named().filter(|_| self.is_chart);
        let namespace = given
            .or(bound.as_deref())
            .or(usual)
            .unwrap_or("default")
            .to_owned();

        let objects = self.objects();
        let home = |own: Option<&str>| own.unwrap_or(&namespace).to_owned();
        let of_type = |wanted: Type| objects.iter().filter(move |object| object.is(wanted));
        let claims: HashSet<(String, &str)> = of_type(Type::CLAIM)
            .map(|it| (home(it.namespace()), it.name.as_str()))
            .collect();
        for ClaimOfSet { claim, origin, .. } in &self.claims {
            let own = claim.some_text("/metadata/namespace");
            if !claims.contains(&(home(own), claim.text("/metadata/name"))) {
                self.dump.add(claim, Some(origin.clone()));
            }
        }
        // Webhooks select namespaces by their labels, so each namespace has to be there.
        let mut homes: HashSet<String> = objects.iter().map(|it| home(it.namespace())).collect();
        for declared in of_type(Type::NAMESPACE) {
            homes.remove(declared.name.as_str());
        }
        let secrets = made::missing_secrets(&objects, &namespace);
        drop(claims);
        drop(objects);
        for object in homes
            .iter()
            .map(|name| made::namespace(name))
            .chain(made::default_roles())
            .chain(secrets)
        {
            self.dump.add(&object, None);
        }

        let mut snapshot = self.dump.finish(Some(&namespace), Time::of_this_machine());
        snapshot.default_namespace = Some(namespace.into());
        Ok(snapshot)
    }
}
