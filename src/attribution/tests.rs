//! The rules that tell a controller from its neighbours, on small clusters made by hand.

use serde_json::{Value, json};

use super::{Attributions, Controller};
use crate::api::{Depth, Time};
use crate::files::Dump;
use crate::snapshot::{Answer, Filter, Query, Read, Snapshot, View};

const MISSING: &str = "missing";
const UNKNOWN: &str = "unknown";
const DATABASE: (&str, &str) = ("db.acme.example/v1", "Database");
const CONFIG_MAP: (&str, &str) = ("v1", "ConfigMap");
const CLEANUP: &str = "db.acme.example/cleanup";

/// A Deployment in `tools` with a role of its own. A rule is `GROUP RESOURCE,… [VERB]`; the verb defaults to all.
fn operator(name: &str, command: Option<&str>, rules: &[&str]) -> Vec<Value> {
    let rule = |rule: &&str| {
        let parts: Vec<&str> = rule.split(' ').collect();
        let resources: Vec<&str> = parts[1].split(',').collect();
        json!({"apiGroups": [parts[0]], "resources": resources, "verbs": [parts.get(2).unwrap_or(&"*")]})
    };
    let container = json!({"name": "main", "image": format!("registry.example/{name}"), "command": command.as_slice()});
    let rbac = "rbac.authorization.k8s.io/v1";
    vec![
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "tools"},
            "spec": {"template": {"spec": {"serviceAccountName": name, "containers": [container]}}}}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": name},
            "rules": rules.iter().map(rule).collect::<Vec<_>>()}),
        json!({"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "tools"}]}),
    ]
}

/// A cluster of which everything could be read.
fn cluster<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Snapshot {
    let mut dump = Dump::default();
    objects.into_iter().for_each(|object| dump.add(object, None));
    let mut snapshot = dump.finish(None, Time::parse("2026-01-01T00:00:00Z").unwrap());
    for resource in snapshot.discovery.clone().all() {
        let all = snapshot.objects().filter(|object| object.resource == *resource).cloned().collect();
        snapshot.record(Read::Objects(Query::new(resource, None, Filter::All), Depth::Full), Answer::Objects(all));
    }
    snapshot
}

/// The controllers' names, or what is concluded without one, where all of the cluster could be read.
fn served_by((api_version, kind): (&str, &str), finalizer: &str, manager: &str, operators: &[&Vec<Value>]) -> String {
    let owned = json!({"f:metadata": {"f:finalizers": {format!("v:\"{finalizer}\""): {}}}});
    let held = json!({"apiVersion": api_version, "kind": kind, "metadata": {
        "name": "held", "namespace": "shop", "uid": "held", "finalizers": [finalizer],
        "managedFields": [{"manager": manager, "fieldsV1": owned}]}});
    let snapshot = cluster(operators.iter().copied().flatten().chain([&held]));
    let view = View::new(&snapshot, Depth::Cached);
    let attribution = Attributions::default().of(&view, snapshot.object("held").unwrap(), finalizer, None);
    assert!(attribution.gaps.is_empty());
    match attribution.controller {
        Controller::Workloads(found) => {
            found.iter().map(|one| one.workload.name.as_str()).collect::<Vec<_>>().join(" ")
        }
        Controller::Nobody => MISSING.to_owned(),
        Controller::OutOfSight(_) => UNKNOWN.to_owned(),
        Controller::Pending | Controller::Outside | Controller::LapsedLease(_) => unreachable!(),
    }
}

#[test]
fn a_client_of_a_type_is_not_its_controller() {
    let client = operator("blog", None, &["db.acme.example databases", "blog.bolt.example sites,sites/status"]);
    assert_eq!(served_by(DATABASE, CLEANUP, "acme-databases", &[&client]), MISSING);
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&client]), UNKNOWN);
    assert_eq!(served_by(DATABASE, CLEANUP, "blog", &[&client]), "blog");
}

#[test]
fn a_writer_that_controls_the_type_or_nothing_else_is_no_client() {
    let both = operator("hub", None, &["db.acme.example databases,databases/status", "blog.bolt.example *"]);
    let plain = operator("hub", None, &["db.acme.example databases"]);
    for hub in [both, plain] {
        assert_eq!(served_by(DATABASE, CLEANUP, "acme-databases", &[&hub]), "hub");
    }
}

#[test]
fn a_sibling_in_the_same_group_has_not_lost_its_rights() {
    let sibling = operator("acme-users", None, &["db.acme.example users,users/status"]);
    assert_eq!(served_by(DATABASE, CLEANUP, "provisioner", &[&sibling]), MISSING);
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&sibling]), UNKNOWN);
}

#[test]
fn a_controller_that_has_lost_one_verb_is_still_found() {
    let rules = ["db.acme.example users,users/status", "db.acme.example databases watch"];
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&operator("acme", None, &rules)]), "acme");
}

#[test]
fn a_visitor_from_another_group_of_the_project_is_not_its_controller() {
    let rules = ["db.acme.example users", "db.acme.example databases watch", "mq.acme.example queues/status"];
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&operator("acme-queues", None, &rules)]), MISSING);
}

#[test]
fn an_add_on_is_not_served_by_its_host() {
    let (run, finalizer) = (("tekton.dev/v1", "TaskRun"), "chains.tekton.dev");
    let host = operator("tekton-runner", None, &["tekton.dev *"]);
    let renamed = operator("signing-chains", None, &["tekton.dev taskruns"]);
    assert_eq!(served_by(run, finalizer, "controller", &[&host]), MISSING);
    assert_eq!(served_by(run, finalizer, "controller", &[&host, &renamed]), "signing-chains");
}

#[test]
fn a_webhook_counts_only_where_it_wrote_the_finalizer() {
    let [controller, webhook] =
        ["acme-controller", "acme-webhook"].map(|name| operator(name, None, &["db.acme.example *"]));
    assert_eq!(served_by(DATABASE, CLEANUP, "webhook", &[&controller, &webhook]), "acme-webhook");
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&controller, &webhook]), "acme-controller");
    assert_eq!(served_by(DATABASE, CLEANUP, "webhook", &[&operator("bolt-webhook", None, &[])]), MISSING);
}

#[test]
fn a_finalizer_without_a_project_is_tied_by_its_other_words() {
    let [mirror, other] = ["mirror-controller", "other"].map(|name| operator(name, None, &[" configmaps"]));
    assert_eq!(served_by(CONFIG_MAP, "example.com/mirror", "manager", &[&mirror, &other]), "mirror-controller");
}

#[test]
fn a_program_with_the_managers_plain_name_leaves_doubt() {
    let ask = |command, rules| {
        served_by(CONFIG_MAP, "acme.example/keep", "manager", &[&operator("syncer", Some(command), rules)])
    };
    assert_eq!(ask("/manager", &[" configmaps"]), UNKNOWN);
    assert_eq!(ask("/manager", &["* *"]), UNKNOWN);
    assert_eq!(ask("/syncer", &[" configmaps"]), MISSING);
    assert_eq!(ask("/manager", &[" configmaps", "blog.bolt.example *"]), MISSING);
}

#[test]
fn the_projects_name_in_a_registry_leaves_doubt() {
    let mut syncer = operator("syncer", None, &[" configmaps"]);
    assert_eq!(served_by(CONFIG_MAP, "acme.example/keep", "app", &[&syncer]), MISSING);
    syncer[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "images.acme.example/syncer".into();
    assert_eq!(served_by(CONFIG_MAP, "acme.example/keep", "app", &[&syncer]), UNKNOWN);
}

#[test]
fn a_librarys_finalizer_says_nothing_of_the_operator() {
    let ask = |held, name, command| {
        served_by(held, "kopf.zalando.org/KopfFinalizerMarker", "kopf", &[&operator(name, Some(command), &["* *"])])
    };
    assert_eq!(ask(DATABASE, "acme", "/acme"), "acme");
    assert_eq!(ask(DATABASE, "zalando", "/compiled"), MISSING);
    assert_eq!(ask(DATABASE, "scripts", "python3"), UNKNOWN);
    assert_eq!(ask(CONFIG_MAP, "scripts", "python3"), UNKNOWN);
}

#[test]
fn a_controller_without_any_role_is_not_missing() {
    let ask = |name| served_by(DATABASE, CLEANUP, "app", &[&operator(name, None, &[])]);
    assert_eq!(ask("acme-operator"), UNKNOWN);
    assert_eq!(ask("db-controller"), UNKNOWN);
    for other in ["acme-db-primary", "acme-operator-dashboard", "bolt-db-controller"] {
        assert_eq!(ask(other), MISSING);
    }
}

#[test]
fn an_unbound_role_leads_to_its_namesake() {
    let mut hub = operator("hub", None, &["db.acme.example databases"]);
    hub.pop();
    hub[1]["metadata"]["labels"] = json!({"rbac.authorization.k8s.io/aggregate-to-admin": "true"});
    for finalizer in [CLEANUP, "kopf.zalando.org/KopfFinalizerMarker"] {
        assert_eq!(served_by(DATABASE, finalizer, "app", &[&hub]), "hub");
    }
}

#[test]
fn a_role_that_is_gathered_into_a_bound_one_is_not_unbound() {
    let mut hub = operator("hub", None, &["db.acme.example databases"]);
    hub.pop();
    hub[1]["metadata"]["labels"] = json!({"part": "true"});
    let mut whole = operator("whole", None, &[]);
    whole[1]["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "true"}}]});
    whole.remove(0);
    assert_eq!(served_by(DATABASE, CLEANUP, "app", &[&hub, &whole]), MISSING);
}

#[test]
fn one_services_type_is_not_shown_for_another() {
    let service = |kind| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": kind, "uid": kind}, "spec": {"type": kind}});
    let snapshot = cluster(&["ClusterIP", "LoadBalancer"].map(service));
    let (view, shared) = (View::new(&snapshot, Depth::Cached), Attributions::default());
    let evidence = |uid| shared.of(&view, snapshot.object(uid).unwrap(), CLEANUP, None).evidence.concat();
    assert!(evidence("ClusterIP").contains("of type ClusterIP"));
    assert!(!evidence("LoadBalancer").contains("of type"));
}
