//! Tests of the rules that tell a controller from other workloads with similar names or rights.

use super::*;

#[test]
fn a_client_of_a_type_is_not_its_controller() {
    let client = operator(
        "blog",
        None,
        &[
            "db.acme.example databases",
            "blog.bolt.example sites,sites/status",
        ],
    );
    assert_eq!(
        served_by(DATABASE, CLEANUP, "acme-databases", &[&client]),
        MISSING
    );
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&client]), UNKNOWN);
    assert_eq!(served_by(DATABASE, CLEANUP, "blog", &[&client]), "blog");
}

#[test]
fn a_writer_that_controls_the_type_or_nothing_else_is_no_client() {
    let both = operator(
        "hub",
        None,
        &[
            "db.acme.example databases,databases/status",
            "blog.bolt.example *",
        ],
    );
    let plain = operator("hub", None, &["db.acme.example databases"]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "acme-databases", &[&both]),
        "hub"
    );
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&plain]), "hub");
}

#[test]
fn a_sibling_in_the_same_group_has_not_lost_its_rights() {
    let sibling = operator("acme-users", None, &["db.acme.example users,users/status"]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "provisioner", &[&sibling]),
        MISSING
    );
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&sibling]),
        UNKNOWN
    );
}

#[test]
fn a_controller_that_has_lost_one_verb_is_still_found() {
    let rules = [
        "db.acme.example users,users/status",
        "db.acme.example databases watch",
    ];
    assert_eq!(
        served_by(
            DATABASE,
            CLEANUP,
            "manager",
            &[&operator("acme", None, &rules)]
        ),
        "acme"
    );
}

#[test]
fn a_workload_from_another_group_of_the_project_is_not_its_controller() {
    let rules = [
        "db.acme.example users",
        "db.acme.example databases watch",
        "mq.acme.example queues/status",
    ];
    assert_eq!(
        served_by(
            DATABASE,
            CLEANUP,
            "manager",
            &[&operator("acme-queues", None, &rules)]
        ),
        MISSING
    );
}

#[test]
fn an_add_on_is_not_served_by_its_host() {
    let run = ("tekton.dev/v1", "TaskRun");
    let finalizer = "chains.tekton.dev";
    let host = operator("tekton-runner", None, &["tekton.dev *"]);
    let renamed = operator("signing-chains", None, &["tekton.dev taskruns"]);
    assert_eq!(served_by(run, finalizer, "controller", &[&host]), MISSING);
    assert_eq!(
        served_by(run, finalizer, "controller", &[&host, &renamed]),
        "signing-chains"
    );
}

#[test]
fn a_webhook_counts_only_where_it_wrote_the_finalizer() {
    let [controller, webhook] = ["acme-controller", "acme-webhook"]
        .map(|name| operator(name, None, &["db.acme.example *"]));
    assert_eq!(
        served_by(DATABASE, CLEANUP, "webhook", &[&controller, &webhook]),
        "acme-webhook"
    );
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&controller, &webhook]),
        "acme-controller"
    );
    assert_eq!(
        served_by(
            DATABASE,
            CLEANUP,
            "webhook",
            &[&operator("bolt-webhook", None, &[])]
        ),
        MISSING
    );
}

#[test]
fn a_finalizer_without_a_project_is_connected_by_its_other_words() {
    let [mirror, other] =
        ["mirror-controller", "other"].map(|name| operator(name, None, &[" configmaps"]));
    assert_eq!(
        served_by(
            CONFIG_MAP,
            "example.com/mirror",
            "manager",
            &[&mirror, &other]
        ),
        "mirror-controller"
    );
}

#[test]
fn a_program_with_the_managers_plain_name_makes_the_controller_unknown() {
    let ask = |command, rules| {
        served_by(
            CONFIG_MAP,
            "acme.example/keep",
            "manager",
            &[&operator("syncer", Some(command), rules)],
        )
    };
    assert_eq!(ask("/manager", &[" configmaps"]), UNKNOWN);
    assert_eq!(ask("/manager", &["* *"]), UNKNOWN);
    assert_eq!(ask("/syncer", &[" configmaps"]), MISSING);
    assert_eq!(
        ask("/manager", &[" configmaps", "blog.bolt.example *"]),
        MISSING
    );
}

#[test]
fn the_projects_name_in_a_registry_makes_the_controller_unknown() {
    let mut syncer = operator("syncer", Some("/syncer"), &[" configmaps"]);
    assert_eq!(
        served_by(CONFIG_MAP, "acme.example/keep", "app", &[&syncer]),
        MISSING
    );
    syncer[0]["spec"]["template"]["spec"]["containers"][0]["image"] =
        "images.acme.example/syncer".into();
    assert_eq!(
        served_by(CONFIG_MAP, "acme.example/keep", "app", &[&syncer]),
        UNKNOWN
    );
}

#[test]
fn a_librarys_finalizer_says_nothing_of_the_operator() {
    let ask = |held, name, command| {
        served_by(
            held,
            "kopf.zalando.org/KopfFinalizerMarker",
            "kopf",
            &[&operator(name, Some(command), &["* *"])],
        )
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
    for other in [
        "acme-db-primary",
        "acme-operator-dashboard",
        "bolt-db-controller",
    ] {
        assert_eq!(ask(other), MISSING);
    }
}

#[test]
fn an_unbound_role_leads_to_the_workload_of_the_same_name() {
    let mut hub = operator("hub", None, &["db.acme.example databases"]);
    hub.pop();
    hub[1]["metadata"]["labels"] = json!({"rbac.authorization.k8s.io/aggregate-to-admin": "true"});
    for finalizer in [CLEANUP, "kopf.zalando.org/KopfFinalizerMarker"] {
        assert_eq!(served_by(DATABASE, finalizer, "app", &[&hub]), "hub");
    }
}

#[test]
fn a_role_that_is_aggregated_into_a_bound_one_is_not_unbound() {
    let mut hub = operator("hub", None, &["db.acme.example databases"]);
    hub.pop();
    hub[1]["metadata"]["labels"] = json!({"part": "true"});
    let mut whole = operator("whole", None, &[]);
    whole[1]["aggregationRule"] =
        json!({"clusterRoleSelectors": [{"matchLabels": {"part": "true"}}]});
    whole.remove(0);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "app", &[&hub, &whole]),
        MISSING
    );
}

#[test]
fn one_services_type_is_not_shown_for_another() {
    let service = |kind| {
        json!({"apiVersion": "v1", "kind": "Service",
        "metadata": {"name": kind, "uid": kind}, "spec": {"type": kind}})
    };
    let snapshot = cluster(&["ClusterIP", "LoadBalancer"].map(service));
    let view = View::new(&snapshot, Depth::Cached);
    let shared = Attributions::new(crate::api::Span(120));
    let evidence = |uid| {
        shared
            .of(&view, snapshot.object(uid).unwrap(), CLEANUP, None)
            .evidence
            .concat()
    };
    assert!(evidence("ClusterIP").contains("of type ClusterIP"));
    assert!(!evidence("LoadBalancer").contains("of type"));
}

#[test]
fn another_namespaces_copy_is_no_candidate() {
    let copy = |namespace, bound_in| {
        moved(
            operator("acme-operator", None, &["db.acme.example *"]),
            namespace,
            Some(bound_in),
        )
    };
    let ask = |copies: &[&Vec<Value>]| attribute(&held(DATABASE, CLEANUP, "acme-operator"), copies);
    assert_eq!(answer(&ask(&[&copy("cafe", "cafe")])), MISSING);
    assert_eq!(
        answer(&ask(&[&copy("tools", "cafe")])),
        UNKNOWN,
        "it may have lost its binding in shop"
    );
    let both = ask(&[&copy("cafe", "cafe"), &copy("shop", "shop")]);
    assert_eq!(
        (best(&both).workload.namespace(), best(&both).certain),
        (Some("shop"), true)
    );
}

#[test]
fn a_role_for_leader_election_does_not_make_a_copy() {
    let elects = moved(
        operator("acme-sync", None, &[" configmaps"]),
        "tools",
        Some("tools"),
    );
    assert_eq!(
        served_by(CONFIG_MAP, "acme.example/keep", "acme-sync", &[&elects]),
        UNKNOWN
    );
}

#[test]
fn one_namespaces_answer_is_not_given_for_another() {
    let own = moved(
        operator("acme-operator", None, &["db.acme.example *"]),
        "shop",
        Some("shop"),
    );
    let mut other = held(DATABASE, CLEANUP, "manager");
    other["metadata"]["namespace"] = "cafe".into();
    other["metadata"]["uid"] = "other".into();
    let snapshot = cluster(
        own.iter()
            .chain([&other, &held(DATABASE, CLEANUP, "manager")]),
    );
    let view = View::new(&snapshot, Depth::Cached);
    let shared = Attributions::new(crate::api::Span(120));
    let answers = ["other", "held", "other"]
        .map(|uid| answer(&shared.of(&view, snapshot.object(uid).unwrap(), CLEANUP, None)));
    assert_eq!(answers, [MISSING, "acme-operator", MISSING]);
}

#[test]
fn a_makers_name_with_wildcard_rights_makes_no_candidate() {
    let mail = operator("acme-mail", Some("/mail"), &["* *", "mail.acme.example *"]);
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&mail]), UNKNOWN);
    let portal = moved(
        operator("portal", Some("/portal"), &["* *"]),
        "acme-system",
        None,
    );
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&portal]), UNKNOWN);
}

#[test]
fn the_catalogue_rules_out_another_product_of_the_maker() {
    let fleet = operator(
        "fleet-controller",
        None,
        &[" namespaces", "fleet.cattle.io *"],
    );
    assert_eq!(
        served_by(
            ("v1", "Namespace"),
            "controller.cattle.io/namespace-auth",
            "rancher",
            &[&fleet]
        ),
        MISSING
    );
}

#[test]
fn an_operator_that_only_grants_its_rights_to_others_is_not_the_controller() {
    let installer = operator(
        "strimzi-hub",
        None,
        &[
            "kafka.strimzi.io *",
            "rbac.authorization.k8s.io rolebindings",
        ],
    );
    let ask = |manager| {
        served_by(
            ("kafka.strimzi.io/v1", "KafkaTopic"),
            "strimzi.io/topic-operator",
            manager,
            &[&installer],
        )
    };
    assert_eq!(
        [ask("strimzi-topic-operator"), ask("fabric8")],
        [MISSING, "strimzi-hub"]
    );
}

#[test]
fn siblings_that_fit_alike_are_all_named() {
    let [agent, mut central] =
        ["acme-agent", "acme-central"].map(|name| operator(name, None, &["db.acme.example *"]));
    let both = attribute(&held(DATABASE, CLEANUP, "acme-agent"), &[&agent, &central]);
    assert_eq!(
        (answer(&both).as_str(), best(&both).certain),
        ("acme-agent acme-central", false)
    );
    central[1]["rules"][0]["resources"] = json!(["databases"]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "acme-agent", &[&agent, &central]),
        "acme-agent"
    );
}

#[test]
fn a_guess_is_not_certain() {
    let is_certain = |name, manager, rule| {
        best(&attribute(
            &held(DATABASE, CLEANUP, manager),
            &[&operator(name, None, &[rule])],
        ))
        .certain
    };
    assert!(!is_certain(
        "restore",
        "manager",
        "db.acme.example databases"
    ));
    assert!(!is_certain("acme-restore", "manager", "db.acme.example *"));
    assert!(is_certain("acme-operator", "manager", "db.acme.example *"));
    assert!(is_certain(
        "acme-keeper",
        "acme-keeper",
        "db.acme.example databases"
    ));
}

#[test]
fn a_drivers_name_matches_as_whole_words() {
    let ask = |driver: &str, name| {
        let finalizer = format!("external-attacher/{}", driver.replace('.', "-"));
        let attacher = operator(
            name,
            Some("/csi-attacher"),
            &["storage.k8s.io volumeattachments"],
        );
        served_by(
            ("storage.k8s.io/v1", "VolumeAttachment"),
            &finalizer,
            "csi-attacher",
            &[&attacher],
        )
    };
    assert_eq!(ask("ebs.csi.aws.com", "openebs-csi-controller"), MISSING);
    assert_eq!(
        ask("ebs.csi.aws.com", "ebs-csi-controller"),
        "ebs-csi-controller"
    );
    assert_eq!(
        ask("disk.csi.azure.com", "csi-azuredisk-controller"),
        "csi-azuredisk-controller"
    );
}

#[test]
fn a_gateway_class_names_its_controller() {
    let kind = ("gateway.networking.k8s.io/v1", "GatewayClass");
    let class = |manager| {
        let mut class = held(
            kind,
            "gateway-exists-finalizer.gateway.networking.k8s.io",
            manager,
        );
        class["spec"] = json!({"controllerName": "gateway.acme.example/controller"});
        class
    };
    let [acme, bolt] = ["acme-edge", "bolt-edge"]
        .map(|name| operator(name, None, &["gateway.networking.k8s.io *"]));
    assert_eq!(
        answer(&attribute(&class("manager"), &[&acme, &bolt])),
        "acme-edge"
    );
    assert_eq!(answer(&attribute(&class("manager"), &[&bolt])), UNKNOWN);
    assert_eq!(
        answer(&attribute(&class("acme-gateway"), &[&bolt])),
        MISSING
    );
}

#[test]
fn a_helm_release_is_its_name_and_its_namespace() {
    let release = |namespace| {
        json!({"meta.helm.sh/release-name": "main",
        "meta.helm.sh/release-namespace": namespace})
    };
    let [mut one, mut two] =
        ["one", "two"].map(|name| operator(name, None, &["db.acme.example *"]));
    one[0]["metadata"]["annotations"] = release("elsewhere");
    two[0]["metadata"]["annotations"] = release("tools");
    two.push(
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "databases.db.acme.example", "annotations": release("tools")}}),
    );
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&one, &two]),
        "two"
    );
}
