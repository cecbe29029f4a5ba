//! `--offline`, `--chart`, `--after` and `--fail-on data-loss`: manifests stand for the cluster.

use pulldown_cmark::{Event, Options, Parser, Tag};
use tempfile::NamedTempFile;

use super::builder::*;
use super::harness::offline;

/// An operator, its CRD, and the Queue `orders`.
const RELEASE: &str = include_str!("../../docs/examples/release.yaml");
const QUEUE_METADATA: &str = "metadata: {name: orders, namespace: shop}";

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// `flags` ends in the flag that takes the manifests.
fn printed(flags: &str, manifests: &str) -> anyhow::Result<String> {
    let manifests = file(manifests);
    offline(&format!(
        "--preflight {flags} {}",
        manifests.path().display()
    ))
}

fn gate(flags: &str, manifests: &str) -> Report {
    Report::new(
        &printed(&format!("-o json {flags}"), manifests).unwrap(),
        Vec::new(),
    )
}

fn change(flags: &str, before: &str, after: &str) -> Report {
    let after = file(after);
    gate(
        &format!("--after {} {flags}", after.path().display()),
        before,
    )
}

fn yaml(objects: impl IntoIterator<Item = Manifest>) -> String {
    objects
        .into_iter()
        .map(|it| format!("---\n{}\n", it.0))
        .collect()
}

fn operator_alone() -> &'static str {
    RELEASE.rsplit_once("---\n").unwrap().0
}

fn with_queue_annotated(annotation: &str) -> String {
    let metadata =
        format!("metadata: {{name: orders, namespace: shop, annotations: {{{annotation}}}}}");
    RELEASE.replace(QUEUE_METADATA, &metadata)
}

fn staying(report: &Report) -> Vec<&str> {
    let notes = report.json["staysBehind"].as_array().unwrap().iter();
    notes
        .map(|it| it["object"]["name"].as_str().unwrap())
        .collect()
}

fn data() -> Manifest {
    object("v1", "PersistentVolumeClaim", "data")
}

fn web(claims: &[&str]) -> Manifest {
    let volumes = claims
        .iter()
        .map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": it}}));
    object("apps/v1", "Deployment", "web")
        .set("/spec/template/spec/volumes", Vec::from_iter(volumes))
}

#[test]
fn an_object_that_goes_with_its_operator_may_hang_and_an_operator_alone_does_not() {
    for flags in ["--offline -f", "--chart"] {
        let report = gate(flags, RELEASE);
        // One cause blocks both the Queue and its CRD.
        assert_eq!(
            report.causes(),
            ["controller-missing Queue/orders likely"; 2]
        );
        assert_eq!(report.exit_code(), 1);
        assert!(
            report
                .targets()
                .contains(&"may-hang Queue/orders".to_owned())
        );
        let alone = gate(flags, operator_alone());
        assert_eq!((alone.exit_code(), alone.gaps()), (0, Vec::new()));
    }
    let reader = RELEASE.replace("[list, watch, update]", "[list, watch]");
    assert_eq!(gate("--chart", &reader).exit_code(), 0);
}

#[test]
fn an_operator_whose_rbac_is_elsewhere_is_known_by_its_name() {
    let parts = RELEASE.split("---\n").filter(|it| !it.contains("rbac."));
    let without_rbac = Vec::from_iter(parts).join("---\n");
    let held = "metadata: {name: orders, namespace: shop, finalizers: [shop.example/clean-up]}";
    for manifests in [without_rbac.replace(QUEUE_METADATA, held), without_rbac] {
        let report = gate("--chart", &manifests);
        assert_eq!(
            report.causes(),
            ["controller-missing Queue/orders likely"; 2]
        );
        for other in ["queue-viewer", "backup-operator"] {
            let renamed = manifests.replace("queue-operator", other);
            assert_eq!(gate("--chart", &renamed).exit_code(), 0, "{other}");
        }
    }
}

#[test]
fn a_finding_has_its_place_and_says_how_to_mend_it() {
    let by_line = gate("--offline -f", RELEASE);
    assert_eq!(by_line.cause()["object"]["line"], 31);
    let rendered = RELEASE.replace(
        "---\napiVersion: shop.example",
        "---\n# Source: shop/templates/queue.yaml\napiVersion: shop.example",
    );
    let by_template = gate("--chart", &rendered);
    assert_eq!(
        by_template.cause()["object"]["file"],
        "shop/templates/queue.yaml"
    );
    let remedies = by_template.cause()["remedies"].to_string();
    assert!(
        ["pre-delete hook", "separate release", "keep"]
            .iter()
            .all(|it| remedies.contains(it))
    );
    assert!(!remedies.contains("kubectl"));
}

#[test]
fn each_mend_passes() {
    let hook = |verb: &str| {
        let rbac = "rbac.authorization.k8s.io/v1";
        let rules =
            json!([{"apiGroups": ["shop.example"], "resources": ["queues"], "verbs": [verb]}]);
        yaml([
            object("batch/v1", "Job", "drain")
                .annotated("helm.sh/hook", "pre-delete")
                .set("/spec/template/spec/serviceAccountName", "drain"),
            object(rbac, "Role", "drain").set("/rules", rules),
            object(rbac, "RoleBinding", "drain")
                .set("/roleRef", json!({"kind": "Role", "name": "drain"}))
                .set(
                    "/subjects",
                    json!([{"kind": "ServiceAccount", "name": "drain", "namespace": SHOP}]),
                ),
        ])
    };
    assert_eq!(
        gate("--chart", &(RELEASE.to_owned() + &hook("delete"))).exit_code(),
        0
    );
    for useless in [
        hook("get"),
        hook("delete").replace(r#""verbs""#, r#""resourceNames":["other"],"verbs""#),
        hook("delete").replace(
            r#""helm.sh/hook":"pre-delete""#,
            r#""argocd.argoproj.io/hook":"PreDelete""#,
        ),
    ] {
        assert_eq!(
            gate("--chart", &(RELEASE.to_owned() + &useless)).exit_code(),
            1,
            "{useless}"
        );
    }

    let wave = with_queue_annotated("argocd.argoproj.io/sync-wave: '1'");
    assert_eq!(gate("--offline -f", &wave).exit_code(), 0);
    assert_eq!(gate("--chart", &wave).exit_code(), 1);

    let kept = with_queue_annotated("helm.sh/resource-policy: keep");
    assert_eq!(
        gate("--chart", &kept).exit_code(),
        1,
        "its CRD still takes it"
    );
    let kept = gate(
        "--chart",
        &format!(
            "# Source: shop/crds/queue.yaml\n{}",
            kept.replacen("---\n", "---\n# Source: shop/templates/all.yaml\n", 1)
        ),
    );
    assert_eq!(
        (kept.exit_code(), staying(&kept)),
        (0, vec!["queues.shop.example", "orders"])
    );
}

#[test]
fn a_type_that_gets_no_finalizer_is_no_alarm() {
    let of_prometheus = RELEASE.replace("shop.example", "monitoring.coreos.com");
    assert_eq!(gate("--chart", &of_prometheus).exit_code(), 0);

    // The catalogue knows this controller for that API group, but it only reads the type.
    let read_by_aws = RELEASE
        .replace("shop.example", "elbv2.k8s.aws")
        .replace("queue-operator", "aws-load-balancer-controller");
    assert_eq!(gate("--chart", &read_by_aws).exit_code(), 1);
    assert_eq!(
        gate("--chart", &read_by_aws.replace(", update]", "]")).exit_code(),
        0
    );
}

#[test]
fn an_uninstall_leaves_hooks_and_the_claims_of_a_stateful_set() {
    let set = object("apps/v1", "StatefulSet", "db").set(
        "/spec/volumeClaimTemplates",
        json!([{"metadata": {"name": "data"}}]),
    );
    let hook = |name| config_map(name).annotated("helm.sh/hook", "pre-install");
    let tidy = hook("tidy").annotated("helm.sh/hook-delete-policy", "hook-succeeded");
    let report = gate(
        "--fail-on data-loss --chart",
        &yaml([set.clone(), hook("left"), tidy]),
    );
    assert_eq!(
        (report.exit_code(), staying(&report)),
        (0, vec!["left", "data-db-0"])
    );

    let deleting = set.set(
        "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted",
        "Delete",
    );
    assert_eq!(
        gate("--fail-on data-loss --chart", &yaml([deleting])).exit_code(),
        1
    );
}

#[test]
fn a_change_is_judged_as_it_will_be() {
    let before = yaml([data(), web(&["data"])]);
    let tidy = yaml([web(&[])]);
    let report = change("--offline -f", &before, &tidy);
    assert_eq!(
        (report.exit_code(), report.targets()),
        (
            0,
            vec!["would-finish PersistentVolumeClaim/data".to_owned()]
        )
    );
    assert_eq!(
        change("--fail-on hang,data-loss --offline -f", &before, &tidy).exit_code(),
        1
    );
    assert_eq!(
        change("--offline -f", &before, &yaml([web(&["data"])])).causes(),
        ["in-use Pod/web-*"]
    );
    assert_eq!(
        change("--fail-on data-loss --offline -f", &before, &before).targets(),
        NONE
    );

    let retaining = object("storage.k8s.io/v1", "StorageClass", "keep")
        .cluster_scoped()
        .set("/reclaimPolicy", "Retain");
    for (claim, targets) in [
        (data().set("/spec/storageClassName", "keep"), 1),
        (
            data().annotated("argocd.argoproj.io/sync-options", "Prune=false"),
            0,
        ),
    ] {
        let report = change(
            "--fail-on data-loss --offline -f",
            &yaml([claim, retaining.clone()]),
            &yaml([retaining.clone()]),
        );
        assert_eq!((report.exit_code(), report.targets().len()), (0, targets));
    }
}

#[test]
fn a_pruned_crd_destroys_the_objects_that_stay() {
    let (_, without_crd) = RELEASE.split_once("---\n").unwrap();
    let report = change("--fail-on data-loss --offline -f", RELEASE, without_crd);
    assert_eq!(report.exit_code(), 1);
    assert!(
        report
            .warnings()
            .contains(&"objects-destroyed CustomResourceDefinition/queues.shop.example".to_owned())
    );
}

#[test]
fn a_change_is_judged_against_a_cluster_too() {
    let deployment = web(&["data"]);
    let set = object("apps/v1", "ReplicaSet", "web-1").controlled_by(&deployment);
    let running = pod("web-1-a").controlled_by(&set).mounting("data");
    let cluster = cluster![[
        deployment.clone(),
        set,
        running,
        claim("data"),
        volume(&claim("data"), "Retain")
    ]];
    let before = file(&yaml([data(), deployment.clone()]));
    let exit_code = |after: Manifest| {
        let after = file(&yaml([after]));
        let (before, after) = (before.path().display(), after.path().display());
        cluster
            .preflight(&format!("-f {before} --after {after} --fail-on data-loss"))
            .exit_code()
    };
    assert_eq!((exit_code(web(&[])), exit_code(deployment)), (0, 1));
}

#[test]
fn empty_input_never_passes() {
    assert!(printed("--chart", "{apiVersion: v1, kind: List, items: []}").is_err());
    assert!(
        printed(
            "--chart",
            &format!("{RELEASE}Error: YAML parse error on a.yaml\n")
        )
        .is_err()
    );
    let warned = format!(
        "WARNING: it is group-readable. Location: /a\ncoalesce.go:286: warning: b\n{RELEASE}"
    );
    assert_eq!(gate("--chart", &warned).exit_code(), 1);
    for empty in ["", "---\n# Source: shop/templates/off.yaml\n"] {
        for flags in ["--chart", "--offline -f"] {
            assert!(
                printed(flags, empty)
                    .unwrap_err()
                    .to_string()
                    .contains("no objects")
            );
        }
        let after = file(empty);
        assert!(
            printed(
                &format!("--after {} --chart", after.path().display()),
                RELEASE
            )
            .is_err()
        );
    }
}

#[test]
fn a_manifests_text_stays_text_in_markdown() {
    let names = [
        "[a](http://x.example)",
        "![a](b)",
        "<img src=x>",
        "`` ` **b** c",
        "@team #12",
        "www.x.example",
        "a\n# b",
        "1. | a |",
    ];
    for name in names {
        let claim = data().set("/metadata/name", "data").held_by(name);
        let chart = format!(
            "---\n# Source: shop/{}\n{}",
            name.replace('\n', " "),
            claim.0
        );
        let markdown = printed("-o markdown --chart", &chart).unwrap();
        assert!(markdown.contains("controller-missing"), "{markdown}");
        for event in Parser::new_ext(&markdown, Options::all()) {
            match event {
                Event::Start(
                    Tag::Heading { .. } | Tag::List(None) | Tag::Item | Tag::Paragraph,
                )
                | Event::End(_)
                | Event::Code(_) => {}
                Event::Text(text) => assert!(
                    !text.contains(['@', '#']) && !text.contains("www."),
                    "{markdown}"
                ),
                other => panic!("{other:?} in {markdown}"),
            }
        }
    }
}

#[test]
fn an_upgrade_deletes_what_leaves_the_release() {
    let loses_data = |before: &str, after: &str| {
        change("--fail-on data-loss --chart", before, after).exit_code() == 1
    };
    let in_templates = format!("# Source: shop/templates/all.yaml\n{RELEASE}");
    let moved = format!(
        "# Source: shop/crds/queue.yaml\n{}",
        RELEASE.replacen("---\n", "---\n# Source: shop/templates/all.yaml\n", 1)
    );
    assert!(loses_data(&in_templates, &moved) && !loses_data(&moved, &moved));
    assert!(loses_data(
        &yaml([data()]),
        &yaml([data().annotated("helm.sh/hook", "pre-install")])
    ));
    let with_policy = |policy| yaml([data().annotated("helm.sh/resource-policy", policy)]);
    let rest = yaml([config_map("settings")]);
    assert!(loses_data(&with_policy("delete"), &rest) && !loses_data(&with_policy("keep"), &rest));
}

#[test]
fn data_is_judged_by_the_volume_that_it_is_on() {
    let loses_data = |before: Vec<Manifest>, after: Manifest| {
        change(
            "--fail-on data-loss --offline -f",
            &yaml(before),
            &yaml([after]),
        )
        .exit_code()
            == 1
    };
    let class = |policy| {
        object("storage.k8s.io/v1", "StorageClass", "fast")
            .cluster_scoped()
            .set("/reclaimPolicy", policy)
    };
    let of_class = data().set("/spec/storageClassName", "fast");
    assert!(loses_data(
        vec![of_class.clone(), class("Delete")],
        class("Retain")
    ));
    assert!(!loses_data(
        vec![of_class.clone(), class("Retain")],
        class("Delete")
    ));

    let disk = object("v1", "PersistentVolume", "disk").cluster_scoped();
    let reserved = disk
        .clone()
        .set("/spec/claimRef", json!({"namespace": SHOP, "name": "data"}));
    assert!(!loses_data(vec![data(), reserved.clone()], reserved));
    let free = disk.set("/spec/storageClassName", "fast");
    assert!(!loses_data(vec![of_class, free.clone()], free));

    let set = |replicas: u32, policy| {
        object("apps/v1", "StatefulSet", "db")
            .set("/spec/replicas", replicas)
            .set(
                "/spec/volumeClaimTemplates",
                json!([{"metadata": {"name": "data"}}]),
            )
            .set(
                "/spec/persistentVolumeClaimRetentionPolicy/whenScaled",
                policy,
            )
    };
    assert!(loses_data(vec![set(12, "Delete")], set(11, "Delete")));
    assert!(
        !loses_data(vec![set(3, "Retain")], set(1, "Retain"))
            && !loses_data(vec![set(1, "Delete")], set(3, "Delete"))
    );
}

#[test]
fn a_change_may_take_the_operators_right_along_with_its_object() {
    let without_right = operator_alone().replace(", update]", "]");
    assert_eq!(
        change("--offline -f", RELEASE, &without_right).causes(),
        ["controller-forbidden Queue/orders likely"]
    );
    assert_eq!(
        change("--offline -f", RELEASE, operator_alone()).exit_code(),
        0
    );
}

#[test]
fn a_schema_is_skipped_and_the_lines_after_it_are_counted() {
    let inline = RELEASE
        .lines()
        .find(|line| line.contains("versions:"))
        .unwrap();
    let nested = "  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object

# A comment.
        description: |
          kind: Other
    served: true
    storage: true";
    let report = gate("--offline -f", &RELEASE.replace(inline, nested));
    assert_eq!(report.cause()["object"]["line"], 41);
}

#[test]
fn a_secret_that_no_manifest_has_goes_with_its_namespace() {
    let chart = |spec: &str| {
        let kept = "annotations: {helm.sh/resource-policy: keep}";
        let operator = operator_alone()
            .replace("kind: Role", "kind: ClusterRole")
            .replace("default, namespace: shop", "default, namespace: system")
            .replace(
                "operator, namespace: shop}",
                &format!("operator, namespace: system, {kept}}}"),
            )
            .replace(
                "{name: queues.shop.example}",
                &format!("{{name: queues.shop.example, {kept}}}"),
            );
        format!(
            "{operator}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop}}}}\n---\n\
             apiVersion: shop.example/v1\nkind: Queue\n{QUEUE_METADATA}\nspec: {spec}\n"
        )
    };
    assert_eq!(gate("--chart", &chart("{}")).exit_code(), 0);
    let elsewhere = chart("{loginSecretRef: {name: login, namespace: system}}");
    assert_eq!(gate("--chart", &elsewhere).exit_code(), 0);

    let for_its_pods = chart("{serviceAccountName: default}");
    assert_eq!(gate("--chart", &for_its_pods).exit_code(), 0);

    let with_secret_in = |namespace: &str, reference: &str| {
        let secret = yaml([secret("login").within(namespace)]);
        gate(
            "--chart",
            &(chart(&format!("{{loginSecretRef: {reference}}}")) + &secret),
        )
    };
    assert_eq!(with_secret_in("system", "{name: login}").exit_code(), 0);
    for report in [
        gate("--chart", &chart("{loginSecretRef: {name: login}}")),
        with_secret_in("unrelated", "{name: login}"),
        with_secret_in("system", "{name: login, namespace: shop}"),
    ] {
        assert_eq!(report.exit_code(), 1);
        assert_eq!(report.cause()["code"], "prerequisite-missing");
    }
}
