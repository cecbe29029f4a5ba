//! Which installation the NAME of `--operator` means.
//!
//! The first of these that any installation has decides: a name of its own, an API group that it
//! serves, or a project of the catalogue. An application with no RBAC binding is never meant: the
//! second run of `--operator keycloak` would otherwise delete the Keycloak that is left.

use anyhow::{bail, ensure};

use super::census::{CLUSTER_SERVICE_VERSION, Census, WorkloadGroup};
use super::identity::{
    OLM_PACKAGE, chart_in_label, images, is_a_controllers_name, is_naming_key, telling_words, words,
};
use crate::analysis::Request;
use crate::api::{Obj, Type};
use crate::catalogue::{self, NameList};
use crate::text::some_of;

const MOST_LISTED: usize = 12;

/// `None` if no installation has this name, or if more has to be read first.
pub fn choose<'g, 'c>(
    census: &'g Census<'c>,
    request: &Request,
    name: &str,
) -> anyhow::Result<Option<&'g WorkloadGroup<'c>>> {
    let fitting = |fits: &dyn Fn(&WorkloadGroup<'c>) -> bool| -> Vec<&'g WorkloadGroup<'c>> {
        in_scope(census, request)
            .filter(|group| fits(group))
            .collect()
    };
    let mut found = fitting(&|group| is_operator(group) && is_called(group, name));
    if found.is_empty() {
        found = fitting(&|group| group.has_rights() && census.serves_group(group, name));
    }
    if found.is_empty() {
        found = fitting(&|group| is_operator(group) && is_of_project(group, name));
    }
    if found.is_empty() {
        found = fitting(&|group| is_called(group, name) && is_half_uninstalled(group));
    }
    // Within one namespace, only a workload's own name can tell copies apart.
    let has_name = |group: &&WorkloadGroup<'_>| group.workloads.iter().any(|it| it.name == name);
    if request.namespace.is_some() && found.iter().any(has_name) {
        found.retain(has_name);
    }
    if !census.context.view.is_settled() {
        return Ok(None);
    }
    match found.as_slice() {
        [] => Ok(None),
        [only] => refuse_part_of_larger_release(only, name).map(|()| Some(*only)),
        several => bail!(
            "{name} fits several installations: {}; choose one with -n and its own name",
            some_of(several.iter().map(|group| describe(group)), MOST_LISTED)
        ),
    }
}

fn in_scope<'g, 'c>(
    census: &'g Census<'c>,
    request: &Request,
) -> impl Iterator<Item = &'g WorkloadGroup<'c>> {
    let namespace = request
        .namespace
        .clone()
        .filter(|_| !request.all_namespaces);
    census
        .groups
        .iter()
        .filter(move |group| namespace.as_ref().is_none_or(|it| group.is_in(it)))
}

fn is_operator(group: &WorkloadGroup<'_>) -> bool {
    group.has_rights() && !group.is_operand()
}

/// Whether it seems to be an operator that has lost its RBAC bindings.
fn is_half_uninstalled(group: &WorkloadGroup<'_>) -> bool {
    let release = group.release.iter().map(|it| it.name.as_str());
    let mut names = release.chain(group.workloads.iter().map(|it| it.name.as_str()));
    group.is_uninstalling || (!group.is_operand() && names.any(is_a_controllers_name))
}

/// Whether its release, its chart or one of its workloads has this name.
pub fn is_called(group: &WorkloadGroup<'_>, name: &str) -> bool {
    is_release_called(group, name)
        || group
            .workloads
            .iter()
            .any(|it| is_workload_called(it, name))
}

fn is_release_called(group: &WorkloadGroup<'_>, name: &str) -> bool {
    group.release.iter().any(|release| release.name == name)
        || group
            .record
            .is_some_and(|record| record.chart.as_deref() == Some(name))
}

fn is_workload_called(workload: &Obj, name: &str) -> bool {
    let is_in_label = |(key, value): (&str, &str)| match key.strip_prefix(OLM_PACKAGE) {
        Some(package) => package
            .rsplit_once('.')
            .is_some_and(|(package, _)| package == name),
        None => is_naming_key(key) && value == name,
    };
    let mut versions = workload
        .owners
        .iter()
        .filter(|it| it.kind == CLUSTER_SERVICE_VERSION);
    workload.name == name
        || workload.labels.iter().any(is_in_label)
        || chart_in_label(workload) == Some(name)
        || versions.any(|it| it.name == name || it.name.split('.').next() == Some(name))
}

/// Whether one of its workloads has a name that the catalogue gives for this project's controllers.
fn is_of_project(group: &WorkloadGroup<'_>, name: &str) -> bool {
    let plain = |text: &str| words(text).collect::<String>().to_ascii_lowercase();
    let entries = catalogue::entries()
        .iter()
        .filter(|it| plain(&it.project) == plain(name));
    let mut known = entries.flat_map(|entry| &entry.workloads);
    known.any(|known| {
        group.workloads.iter().any(|workload| {
            is_workload_called(workload, known)
                || workload.name.ends_with(&format!("-{known}"))
                || images(workload).any(|image| image.rsplit('/').next() == Some(known))
        })
    })
}

/// Helm uninstalls a whole release. If that has other operators or applications too, as an umbrella
/// chart does, the name of one of them does not stand for it.
fn refuse_part_of_larger_release(group: &WorkloadGroup<'_>, name: &str) -> anyhow::Result<()> {
    let Some(release) = group
        .release
        .as_ref()
        .filter(|_| !is_release_called(group, name))
    else {
        return Ok(());
    };
    // Helm puts the release's name in front of every workload's.
    let own_name = |workload: &Obj| {
        let rest = workload.name.strip_prefix(release.name.as_str());
        rest.unwrap_or(&workload.name).to_owned()
    };
    let is_named = |workload: &Obj| {
        let own_name = own_name(workload);
        let programs = images(workload).filter_map(|image| image.rsplit('/').next());
        let mut own_words = programs.chain([own_name.as_str()]).flat_map(telling_words);
        is_workload_called(workload, name)
            || own_words.any(|word| telling_words(name).any(|it| it == word))
    };
    let is_helper = |workload: &Obj| {
        let own_name = own_name(workload);
        workload.is(Type::DEPLOYMENT)
            && telling_words(&own_name).next().is_none()
            && words(&own_name).any(|word| NameList::HelperWords.contains(word))
    };
    let workloads = group.workloads.iter().zip(&group.rights);
    let (named, others): (Vec<&Obj>, Vec<&Obj>) = workloads
        .filter(|(workload, rights)| rights.grants().next().is_some() || !is_helper(workload))
        .map(|(workload, _)| workload)
        .partition(|it| is_named(it));
    ensure!(
        others.is_empty() || (named.is_empty() && others.len() == 1),
        "{name} is a part of the Helm release {release}, which also has {}; Helm uninstalls all of \
         it, so to mean that, give --operator {}",
        some_of(others, 3),
        release.name
    );
    Ok(())
}

fn describe(group: &WorkloadGroup<'_>) -> String {
    match (&group.release, group.workloads.first()) {
        (Some(release), _) => format!("the Helm release {release}"),
        (None, workload) => workload.map(ToString::to_string).unwrap_or_default(),
    }
}

/// What the user may have meant, as a sentence without its full stop.
pub fn known_operators(census: &Census<'_>, request: &Request) -> String {
    let operators = in_scope(census, request).filter(|group| is_operator(group));
    match some_of(operators.map(describe), MOST_LISTED) {
        names if names.is_empty() => "no workload here has an RBAC binding".to_owned(),
        names => format!("these have RBAC bindings, as an operator does: {names}"),
    }
}
