//! Compares and classifies names.

/// Domains under which unrelated projects live side by side.
const SHARED_DOMAINS: &str = "k8s x-k8s kubernetes github gitlab example co com org sigs";

/// Words that tell no project from another.
const COMMON_WORDS: &str = "agent api app apps cleanup client cloud cluster com controller controllers core csi \
    delete deletion dev driver example finalizer finalizers ingress io k8s kube kubernetes main manager net \
    networking node operator org protection resource resources server service storage system test unknown webhook \
    x";

/// Default user agents of client libraries, which name no program.
const LIBRARY_AGENTS: &str = "go-http-client openapi-generator swagger-codegen fabric8 kopf okhttp python \
    node-fetch vert.x ancient-changes before-first-apply";

/// Tools with which people write objects by hand.
const HAND_TOOLS: &str = "kubectl helm terraform hashicorp";

const KUBERNETES_ITSELF: &str = "kube-controller-manager kube-apiserver kube-scheduler kubelet k3s";

/// The part of a domain that one project owns.
pub fn owner_domain(domain: &str) -> &str {
    let labels: Vec<&str> = domain.rsplit('.').collect();
    let shared = labels
        .iter()
        .skip(1)
        .take_while(|label| is_among(label, SHARED_DOMAINS))
        .count();
    let length: usize = labels
        .iter()
        .take(shared + 2)
        .map(|label| label.len() + 1)
        .sum();
    &domain[domain.len() + 1 - length..]
}

pub fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Whether `phrase` stands in `text` as whole words, whatever separates them.
pub fn has_phrase(text: &str, phrase: &str) -> bool {
    let (mut text, mut phrase) = (words(text), words(phrase));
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

/// Whether a list of words, separated by blanks, has this one.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ')
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

pub fn is_distinctive(name: &str) -> bool {
    words(name).any(|word| word.len() > 1 && !is_among(word, COMMON_WORDS))
}

fn starts_with_any(name: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| {
        name.get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    })
}

pub fn is_cli_tool(manager: &str) -> bool {
    starts_with_any(manager, HAND_TOOLS)
        && !has_phrase(manager, "controller")
        && !has_phrase(manager, "operator")
}

pub fn is_kubernetes_itself(manager: &str) -> bool {
    starts_with_any(manager, KUBERNETES_ITSELF)
}

/// A tool that applies other people's manifests, finalizers included.
pub fn is_deploy_tool(manager: &str) -> bool {
    [
        "gitops",
        "argocd",
        "kustomize-controller",
        "helm-controller",
        "flux",
        "fleet",
        "kapp",
        "pulumi",
        "installer",
    ]
    .iter()
    .any(|tool| has_phrase(manager, tool))
}

/// A deployer has finalizers of its own too, which carry its name.
pub fn applies_finalizer_of_others(manager: &str, finalizer: &str) -> bool {
    is_deploy_tool(manager)
        && !is_distribution(manager)
        && !words(manager).any(|word| is_distinctive(word) && has_phrase(finalizer, word))
}

/// The k3s or RKE2 server process, whose parts call themselves `k3s` or `PART@NODE`.
pub fn is_distribution(name: &str) -> bool {
    is_among(name, "k3s rke2 k3s-etcd rke2-etcd")
        || starts_with_any(name, "k3s-supervisor rke2-supervisor helm-controller@")
}

pub fn is_library(manager: &str) -> bool {
    starts_with_any(manager, LIBRARY_AGENTS)
}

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
