//! Tests of the rules that weigh a field manager and a project's name against mere rights.

use super::*;

const ADMIN: &[&str] = &["* *"];

/// An object that makes the cluster serve the API group `bolt.example`.
fn bolts_type() -> Vec<Value> {
    vec![json!({"apiVersion": "bolt.example/v1", "kind": "Site", "metadata": {"name": "a"}})]
}

#[test]
fn the_field_managers_namesake_wins_though_it_is_cluster_admin() {
    let keeper = moved(operator("keeper", None, ADMIN), "keeping", None);
    let tool = operator("acme-database-controller", None, &["db.acme.example *"]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "keeper", &[&keeper, &tool]),
        "keeper"
    );
}

#[test]
fn the_creator_of_a_built_in_object_wins_only_if_it_is_of_the_project() {
    let mut created = held(CONFIG_MAP, "acme.example/keep", "copier");
    created["metadata"]["managedFields"][0]["fieldsV1"]["f:data"] = json!({});
    let acme = operator("acme-operator", None, &[" configmaps", "acme.example *"]);
    let ask = |namespace| {
        let copier = moved(operator("copier", None, ADMIN), namespace, None);
        answer(&attribute(&created, &[&acme, &copier]))
    };
    assert_eq!(
        [ask("backup"), ask("acme-copier")],
        ["acme-operator", "copier"]
    );
}

#[test]
fn mere_rights_make_no_candidate_beside_a_named_field_manager() {
    let guard = operator("guard", Some("/guard"), &["db.acme.example *"]);
    assert_eq!(served_by(DATABASE, CLEANUP, "keeper", &[&guard]), UNKNOWN);
    let copy = moved(
        operator("keeper", None, &["db.acme.example *"]),
        "cafe",
        Some("cafe"),
    );
    assert_eq!(
        served_by(DATABASE, CLEANUP, "keeper", &[&guard, &copy]),
        MISSING
    );
    let its_own = "db.acme.example/guard";
    assert_eq!(
        served_by(DATABASE, its_own, "keeper", &[&guard, &copy]),
        "guard"
    );
}

#[test]
fn a_makers_namespace_is_no_second_sign() {
    let tool = moved(
        operator("db-operator", None, &["db.acme.example *"]),
        "acme-system",
        None,
    );
    assert!(!best(&attribute(&held(DATABASE, CLEANUP, "manager"), &[&tool])).certain);
}

#[test]
fn another_projects_operator_is_a_client_though_it_may_write_the_status() {
    let rules = [
        "db.acme.example databases,databases/status",
        "web.bolt.example *",
    ];
    let bolt = operator("bolt-controller-manager", Some("/manager"), &rules);
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&bolt]), UNKNOWN);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "acme-operator", &[&bolt]),
        MISSING
    );
}

#[test]
fn a_cluster_admin_of_another_project_is_ruled_out() {
    let ask = |name, finalizer| {
        let admin = operator(name, Some("/manager"), ADMIN);
        served_by(CONFIG_MAP, finalizer, "manager", &[&admin, &bolts_type()])
    };
    assert_eq!(ask("bolt-operator", "acme.example/keep"), UNKNOWN);
    let other_program = operator("bolt-operator", Some("/bolt"), ADMIN);
    assert_eq!(
        served_by(
            CONFIG_MAP,
            "acme.example/keep",
            "manager",
            &[&other_program, &bolts_type()]
        ),
        MISSING
    );
    assert_eq!(ask("velero", "acme.example/keep"), MISSING);
    assert_eq!(ask("cask-operator", "acme.example/keep"), UNKNOWN);
    assert_eq!(ask("bolt-mirror", "acme.example/mirror"), UNKNOWN);
    assert_eq!(ask("bolt-harbour", "getharbour.example/keep"), UNKNOWN);
    assert_eq!(ask("bolt-operator", "keep"), UNKNOWN);
}

#[test]
fn a_cluster_admin_is_singled_out_by_its_name_or_its_command() {
    let of_acme = |name, command| {
        let mut admin = operator(name, Some(command), ADMIN);
        admin[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "acme/all".into();
        admin
    };
    let ask = |manager, admin| served_by(DATABASE, CLEANUP, manager, &[&admin]);
    assert_eq!(
        ask("manager", of_acme("databases", "/manager")),
        "databases"
    );
    assert_eq!(ask("controller", of_acme("hub", "/controller")), "hub");
    assert_eq!(ask("manager", of_acme("hub", "/manager")), UNKNOWN);
    let cask = operator("cask-manager", None, ADMIN);
    assert_eq!(
        served_by(DATABASE, "projectcask.dev/keep", "controller", &[&cask]),
        "cask-manager"
    );
}

#[test]
fn an_operator_that_is_named_after_a_built_in_type_may_serve_a_librarys_finalizer() {
    let finalizer = "kopf.zalando.org/KopfFinalizerMarker";
    let ask = |command| {
        let named = operator("configmap-operator", Some(command), &[" configmaps"]);
        served_by(CONFIG_MAP, finalizer, "kopf", &[&named])
    };
    assert_eq!(
        [ask("python"), ask("/compiled")],
        ["configmap-operator", UNKNOWN]
    );
}

#[test]
fn a_controller_of_the_parent_group_has_lost_no_rights() {
    let signer = operator("acme-signer-controller", None, &["acme.example *"]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "operator", &[&signer]),
        MISSING
    );
}

#[test]
fn the_operator_of_a_kubernetes_component_is_a_controller_like_any_other() {
    let name = "kube-apiserver-operator";
    let own = operator(name, Some(name), ADMIN);
    let other = operator("acme-metal-operator", None, &[" configmaps"]);
    assert_eq!(
        served_by(CONFIG_MAP, "acme.example/keep", name, &[&own, &other]),
        name
    );
}

#[test]
fn an_unbound_role_counts_only_in_its_namespace() {
    let ask = |namespace: &str| {
        let mut hub = operator("hub", None, &["db.acme.example databases"]);
        hub.pop();
        hub[1]["kind"] = "Role".into();
        hub[1]["metadata"]["namespace"] = namespace.into();
        served_by(DATABASE, CLEANUP, "manager", &[&hub])
    };
    assert_eq!([ask("shop"), ask("cafe")], ["hub", UNKNOWN]);
}

#[test]
fn an_emptied_lease_confirms_the_controller_that_is_scaled_to_zero() {
    let mut acme = operator("acme-operator", None, &["db.acme.example databases"]);
    acme[0]["spec"]["replicas"] = 0.into();
    let is_certain = |leases: Vec<Value>| {
        best(&attribute(
            &held(DATABASE, CLEANUP, "manager"),
            &[&acme, &leases],
        ))
        .certain
    };
    assert!(is_certain(vec![fresh_lease(
        "tools",
        "1a2b.acme.example",
        ""
    )]));
    assert!(!is_certain(vec![fresh_lease(
        "cafe",
        "1a2b.acme.example",
        ""
    )]));
}
