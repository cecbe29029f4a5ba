//! `--operator`: finds all that was installed as one operator, and nothing of any other.
//!
//! 1. `census` sorts the cluster's workloads into installations, by the names in `identity`.
//! 2. `naming` picks the one that NAME means.
//! 3. If Helm installed it, its release's objects are targets.
//! 4. `crds`, `access`, `serving` and `home` add the CRDs, the ServiceAccounts and RBAC, the
//!    Services, registrations and Leases, and the namespace. `parts` collects what they find, and
//!    `kin` adds what only seems to be the operator's.
//!
//! Each object that has to do with the operator is either a target, or stays for a `StayReason`.
//! `put_back` says who would create the targets again.

mod access;
mod census;
mod crds;
mod home;
mod identity;
mod kin;
mod naming;
mod parts;
mod put_back;
mod serving;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

use self::census::Census;
use self::parts::Parts;
pub use self::put_back::put_back;
use super::targets::ResolvedTargets;
use super::{Analysis, OperatorName, Question, ReleaseName, Request, Spared, State};
use crate::api::Obj;
use crate::causes::{UnnamedReason, WarningDetail};
use crate::model::Context;
use crate::snapshot::Gap;

/// What is known of the operator that `--operator` names.
#[derive(Clone, Default)]
pub struct Installation {
    /// As it was asked for.
    pub name: String,
    pub is_found: bool,
    pub workloads: Vec<Obj>,
    /// The targets without which nothing else may go: the workloads, or OLM's objects.
    pub core: BTreeSet<Obj>,
    /// The objects that have to do with it and are no targets, unless Helm deletes them anyway.
    pub staying: BTreeMap<Obj, StayReason>,
    /// What could not be read, and could hide a part of it or somebody who shares one.
    pub gaps: BTreeSet<Gap>,
}

/// Why an object that has to do with an operator is no target.
#[derive(Clone, strum::Display)]
pub enum StayReason {
    #[strum(to_string = "{0} uses or serves it too")]
    Shared(Obj),
    #[strum(to_string = "its objects have a finalizer that this operator cannot be serving")]
    ServedFromOutside,
    #[strum(to_string = "it has others' webhooks too; remove the operator's, as they will fail")]
    CallsOthers,
    #[strum(to_string = "it gives rights to somebody else too")]
    GrantsOthers,
    #[strum(to_string = "it may be the operator's, but that is not certain")]
    Likely,
    #[strum(to_string = "it belongs to the Helm release {0}")]
    OfRelease(ReleaseName),
    #[strum(to_string = "Helm is told to keep it")]
    Kept,
    #[strum(to_string = "Helm leaves a hook's object, unless its delete policy says otherwise")]
    Hook,
    #[strum(to_string = "only --crds deletes it, with all of its objects")]
    Crd,
    #[strum(
        to_string = "it came with the operator, but may hold settings or data; delete it by name"
    )]
    Accessory,
    #[strum(to_string = "it is spared")]
    Spared,
    /// A namespace, with some of the objects that keep it.
    #[strum(to_string = "it also has {0}")]
    Inhabited(String),
}

impl StayReason {
    /// The workload or Pod of another installation for whose sake the object stays.
    pub fn user(&self) -> Option<&Obj> {
        if let Self::Shared(user) = self {
            Some(user)
        } else {
            None
        }
    }
}

/// The operator's objects as targets. Fails if the name fits several installations, or if a
/// preflight finds none. Any other mode may be the second run of a pipeline.
pub fn resolve(
    context: &Context<'_>,
    request: &Request,
    asked: &OperatorName,
    spared: &Spared,
) -> anyhow::Result<ResolvedTargets> {
    let view = context.view;
    let census = Census::take(context, request, &asked.name);
    let chosen = naming::choose(&census, request, &asked.name)?;
    let mut installation = Installation {
        name: asked.name.clone(),
        ..Installation::default()
    };
    let mut found = ResolvedTargets::default();
    match chosen {
        Some(own) if view.is_settled() => {
            let mut parts = Parts::new(&census, own, spared);
            parts.add_core(request)?;
            parts.note_neighbours();
            parts.add_crds(request, asked.with_crds)?;
            parts.add_access();
            parts.add_serving();
            parts.add_home();
            parts.leave_lookalikes();
            found = parts.finish(&mut installation);
        }
        None if view.is_settled() => {
            found.gaps.extend(census.unread_records.iter().cloned());
            found.gaps.extend(census.unread_bindings(&asked.name));
            let is_prediction = request.question != Question::Diagnosis && !request.writes;
            let known = naming::known_operators(&census, request);
            ensure!(
                !is_prediction || !census.gaps.is_empty() || !found.gaps.is_empty(),
                "no operator is called {}; {known}",
                asked.name
            );
            if census.gaps.is_empty() && found.gaps.is_empty() {
                context.note(known);
            }
        }
        _ => {}
    }
    found.gaps.extend(census.gaps.iter().cloned());
    installation.gaps.clone_from(&found.gaps);
    found.installation = Some(installation);
    Ok(found)
}

/// Whether the operator is installed, and has neither a workload nor its release in this namespace.
pub fn runs_outside(
    context: &Context<'_>,
    request: &Request,
    asked: &OperatorName,
    namespace: &str,
) -> bool {
    let census = Census::take(context, request, &asked.name);
    matches!(naming::choose(&census, request, &asked.name), Ok(Some(own)) if !own.is_in(namespace))
}

impl Installation {
    /// What another installation uses or serves too, each with one of its workloads.
    pub fn shared(&self) -> impl Iterator<Item = (&Obj, &Obj)> {
        self.staying
            .iter()
            .filter_map(|(object, why)| Some((object, why.user()?)))
    }

    /// Adds to a prediction what would stop a teardown, and leaves only the objects that stay.
    pub(super) fn conclude(
        mut self,
        context: &Context<'_>,
        request: &Request,
        analysis: &mut Analysis,
    ) {
        if request.question == Question::Diagnosis {
            // That nobody is deleting an installed operator is no finding.
            for outcome in analysis
                .outcomes
                .iter_mut()
                .filter(|it| it.state == State::Live)
            {
                outcome
                    .findings
                    .retain(|finding| finding.cause.code().is_about_a_deletion());
            }
        } else if !request.writes {
            let targets: Vec<Obj> = analysis
                .outcomes
                .iter()
                .map(|it| it.object.clone())
                .collect();
            let (put_back, gaps) = put_back(context, &targets);
            analysis.gaps.extend(gaps);
            analysis
                .warnings
                .extend(put_back.into_iter().map(|(warning, _)| warning));
            for deleted in &analysis.would_delete {
                if let Some(StayReason::Shared(user)) = self.staying.remove(deleted) {
                    let why = UnnamedReason::Shared(user);
                    analysis
                        .warnings
                        .push(WarningDetail::NotNamed(why).about(deleted));
                }
            }
        }
        analysis.installation = Some(self);
    }
}
