//! Compares names word by word, and tells what kind of program a field manager is.
//!
//! A name is split into words at everything but letters and digits, so `cert-manager` is found in
//! `prod-cert-manager-webhook`. The lists of known names are in `catalogue/names.toml`, and a team
//! can extend them.

use crate::catalogue::NameList;

/// The part of a domain that one project owns: `acme.example` in `db.acme.example`, but
/// `cluster.x-k8s.io` in `machine.cluster.x-k8s.io`, because many projects share `x-k8s.io`.
pub fn owner_domain(domain: &str) -> &str {
    let labels: Vec<&str> = domain.rsplit('.').collect();
    // The top-level domain, then any shared labels, then one label that is the project's own.
    let shared = labels
        .iter()
        .skip(1)
        .take_while(|label| NameList::SharedDomains.contains(label))
        .count();
    let length: usize = labels
        .iter()
        .take(shared + 2)
        .map(|label| label.len() + 1)
        .sum();
    &domain[domain.len() + 1 - length..]
}

/// The name of the project that owns a domain, such as `acme` for `db.acme.example`.
pub fn project_of(domain: &str) -> Option<&str> {
    let label = owner_domain(domain).split('.').next();
    label.filter(|name| is_distinctive(name))
}

/// The ways in which workloads spell a project's name. A project whose own domain was taken often
/// registers one such as `projectacme.example`, and still calls its workloads `acme`.
pub fn spellings(project: &str) -> impl Iterator<Item = &str> {
    let short = project.strip_prefix("project");
    [project]
        .into_iter()
        .chain(short.filter(|name| is_distinctive(name)))
}

/// The runs of ASCII letters and digits in a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Whether the words of `phrase` follow one another in `text`, whatever separates them.
pub fn has_phrase(text: &str, phrase: &str) -> bool {
    let mut text = words(text);
    let mut phrase = words(phrase);
    let Some(first) = phrase.next() else {
        return false;
    };
    while let Some(word) = text.next() {
        let mut rest = text.clone();
        let follows = |wanted: &str| {
            rest.next()
                .is_some_and(|next| next.eq_ignore_ascii_case(wanted))
        };
        if word.eq_ignore_ascii_case(first) && phrase.clone().all(follows) {
            return true;
        }
    }
    false
}

/// Whether the name has a word that tells one project from another. `controller-manager` has none.
pub fn is_distinctive(name: &str) -> bool {
    words(name).any(|word| word.len() > 1 && !NameList::CommonWords.contains(word))
}

/// Whether this is a tool that people run by hand. `helm` is one, and `helm-controller` is not.
pub fn is_cli_tool(manager: &str) -> bool {
    NameList::CliTools.has_prefix_of(manager)
        && !has_phrase(manager, "controller")
        && !has_phrase(manager, "operator")
}

/// Whether this field manager, Lease or static Pod belongs to one of Kubernetes' own components.
/// An operator that manages one of those, such as `kube-scheduler-operator`, is a third party.
pub fn is_kubernetes_itself(manager: &str) -> bool {
    NameList::KubernetesComponents.has_prefix_of(manager) && !has_phrase(manager, "operator")
}

/// Whether this is a tool that applies other people's manifests, finalizers included, such as Argo
/// CD or Flux.
pub fn is_deploy_tool(manager: &str) -> bool {
    NameList::DeployTools
        .names()
        .any(|tool| has_phrase(manager, tool))
}

/// Whether a deploy tool wrote a finalizer that is not its own. A deploy tool's own finalizers
/// carry its name, as `resources-finalizer.argocd.argoproj.io` does.
pub fn applies_finalizer_of_others(manager: &str, finalizer: &str) -> bool {
    is_deploy_tool(manager)
        && !is_distribution(manager)
        && !words(manager).any(|word| is_distinctive(word) && has_phrase(finalizer, word))
}

/// Whether this field manager or Lease belongs to a distribution's server process, such as that of
/// k3s or RKE2. Its parts call themselves `k3s` or `PART@NODE`.
pub fn is_distribution(name: &str) -> bool {
    NameList::Distributions.contains(name) || NameList::DistributionPrefixes.has_prefix_of(name)
}

/// Whether this is a client library's default user agent, which any program might have.
pub fn is_library(manager: &str) -> bool {
    NameList::ClientLibraries.has_prefix_of(manager)
}

/// Whether a field manager's name points at one particular third-party program, and so can be
/// compared with workloads' names.
pub fn names_a_program(manager: &str) -> bool {
    (is_distinctive(manager) || has_phrase(manager, "cloud-controller-manager"))
        && !is_cli_tool(manager)
        && !is_kubernetes_itself(manager)
        && !is_distribution(manager)
        && !is_library(manager)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_domain_belongs_to_no_project() {
        assert_eq!(owner_domain("db.acme.example"), "acme.example");
        assert_eq!(owner_domain("machine.cluster.x-k8s.io"), "cluster.x-k8s.io");
        assert_eq!(owner_domain("a.shop.example.com"), "shop.example.com");
        assert_eq!(owner_domain("example.com"), "example.com");
        assert_eq!(owner_domain(""), "");
    }

    #[test]
    fn phrases_match_whole_words() {
        assert!(has_phrase("prod-cert-manager-webhook", "cert-manager"));
        assert!(has_phrase("leader-ebs-csi-aws-com", "ebs.csi.aws.com"));
        assert!(!has_phrase("applicationset-controller", "application"));
    }
}
