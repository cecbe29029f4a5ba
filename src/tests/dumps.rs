//! Dumps, which show what is there and never what is absent.

use super::builder::*;
use super::harness::Files;

fn files(objects: impl IntoIterator<Item = Manifest>) -> Files {
    Files::holding(
        &objects
            .into_iter()
            .map(|object| object.0)
            .collect::<Vec<_>>(),
    )
}

fn held(name: &str) -> Manifest {
    config_map(name).held_by(CLEANUP).deleted()
}

#[test]
fn a_chain_ten_thousand_deep_fits_a_screen() {
    const LINKS: usize = 10_000;
    let link = |depth: usize| {
        let link = config_map(&format!("c{depth}")).held_by(if depth + 1 == LINKS {
            CLEANUP
        } else {
            FOREGROUND
        });
        if depth == 0 {
            link
        } else {
            link.owned_by(&config_map(&format!("c{}", depth - 1)))
        }
    };
    let files = files((0..LINKS).map(|depth| link(depth).deleted()));
    for arguments in ["cm/c0", "-A"] {
        let text = files.output(arguments).unwrap();
        assert!(
            text.contains("configmap/c9999") && text.lines().count() <= 45,
            "{text}"
        );
    }
    let report = files.run("cm/c0");
    let path = report.cause()["path"].as_array().unwrap();
    let omitted: u64 = path
        .iter()
        .filter_map(|link| link["omittedBefore"].as_u64())
        .sum();
    assert_eq!(path.len() + omitted as usize, LINKS);
}

#[test]
fn ten_thousand_objects_with_one_cause_are_told_once() {
    let text = files((0..10_000).map(|index| held(&format!("c{index}"))))
        .output("-A")
        .unwrap();
    assert!(
        text.starts_with("10000 objects are stuck in the cluster, with 1 cause.")
            && text.lines().count() <= 24,
        "{text}"
    );
}

#[test]
fn a_dump_never_shows_that_a_controller_is_missing() {
    assert_eq!(
        files(held("a")).run("cm/a").causes(),
        ["controller-unknown ConfigMap/a likely"]
    );
}

#[test]
fn a_dump_never_shows_that_something_is_gone() {
    for arguments in ["cm/b", "secrets", "-l app=x", "-A", "-A --preflight"] {
        assert_eq!(
            files(config_map("a")).run(arguments).exit_code(),
            3,
            "{arguments}"
        );
    }
}

#[test]
fn a_drain_is_explained_by_its_pods_and_their_budgets() {
    let budget = object("policy/v1", "PodDisruptionBudget", "db")
        .set("/spec/selector/matchLabels/app", "db");
    let files = files([
        node("worker").held_by("karpenter.sh/termination").deleted(),
        pod("db-0").labelled("app", "db"),
        budget.set("/status/disruptionsAllowed", 0),
    ]);
    assert!(
        files
            .output("node/worker")
            .unwrap()
            .contains("poddisruptionbudget/db in shop allows no eviction of pod/db-0")
    );
}

#[test]
fn the_audit_says_what_each_wrong_reference_leads_to() {
    let owner = config_map("owner");
    let wrong = |name, field, value: &str| {
        config_map(name)
            .owned_by(&owner)
            .reference_says(field, value)
    };
    let objects = [
        wrong("group", "apiVersion", "apps/v1"),
        wrong("kind", "kind", "Secret"),
        wrong("name", "name", "other"),
        wrong("uid", "uid", "old"),
        config_map("stranger").within("elsewhere").owned_by(&owner),
        owner,
    ];
    let report = files(objects).run("-A --preflight");
    assert_eq!(report.cause()["code"], "owner-ref-unresolvable");
    let warned = ["stranger", "kind", "name", "uid"]
        .map(|name| format!("collected-by-surprise ConfigMap/{name}"));
    assert_eq!(report.warnings(), warned);
}

#[test]
fn a_manifest_that_is_deleted_with_its_operator_may_hang() {
    let objects = operator()
        .within(SHOP)
        .into_iter()
        .chain(custom("Widget", "a"));
    let manifests = objects.map(|object| {
        object
            .set("/metadata/uid", Value::Null)
            .set("/metadata/creationTimestamp", Value::Null)
    });
    let report = files(manifests).run("deploy/acme-operator widget/a --preflight");
    assert!(report.targets().contains(&"may-hang Widget/a".to_owned()));
}

#[test]
fn a_quoted_password_reaches_no_report() {
    let condition = json!({"type": "Ready", "status": "False", "message": "dial postgres://app:hunter2@db: refused"});
    let text = files(
        custom("Widget", "a")
            .held_by(CLEANUP)
            .deleted()
            .set("/status/conditions", json!([condition])),
    )
    .output("widget/a")
    .unwrap();
    assert!(text.contains("postgres://app:***@db"), "{text}");
}

#[test]
fn objects_that_share_a_scrubbed_uid_stay_apart() {
    let scrubbed = |object: Manifest| object.set("/metadata/uid", "xxx");
    let owner = scrubbed(config_map("owner").deleted_in_foreground());
    let namesake = scrubbed(config_map("owner").within("elsewhere"));
    let report =
        files([scrubbed(held("a")).owned_by(&owner), owner, namesake]).run("cm/owner -n shop");
    assert_eq!(report.causes(), ["controller-unknown ConfigMap/a likely"]);
}

#[test]
fn a_dumps_time_is_its_own() {
    let leaving = || pod("web").deleted_ago(DAY + 5);
    let reported = event(&leaving(), "Killing", "stopping").set("/lastTimestamp", ago(DAY));
    for witness in [
        lease("any", "holder", DAY),
        reported,
        pod("successor").created_ago(DAY),
    ] {
        assert_eq!(
            files([leaving(), witness]).run("pod/web").state(),
            "terminating"
        );
    }
    let last_heartbeat =
        json!({"type": "Ready", "status": "Unknown", "lastHeartbeatTime": ago(DAY + 60)});
    assert_eq!(
        files([
            leaving(),
            node("worker").set("/status/conditions", json!([last_heartbeat]))
        ])
        .run("pod/web")
        .state(),
        "stuck"
    );
    // Nothing changes while a deletion hangs, so it does not show when it was pasted.
    assert_eq!(
        files(held("a").deleted_ago(DAY)).run("cm/a").state(),
        "stuck"
    );
    let began = event(&leaving(), "Killing", "stopping").set("/lastTimestamp", ago(DAY + 5));
    assert_eq!(files([leaving(), began]).run("pod/web").state(), "stuck");
}

#[test]
fn a_dump_never_shows_that_an_old_version_was_not_served() {
    let owner = object("apps/v1", "Deployment", "web");
    let dependent = config_map("a")
        .owned_by(&owner)
        .reference_says("apiVersion", "extensions/v1beta1");
    assert_eq!(
        files([dependent.clone(), owner.clone()])
            .run("-A --preflight")
            .exit_code(),
        3
    );
    let under_old_name = owner.clone().set("/apiVersion", "extensions/v1beta1");
    assert_eq!(
        files([dependent, owner, under_old_name])
            .run("-A --preflight")
            .warnings(),
        [""; 0]
    );
}

#[test]
fn offline_advice_is_the_command_that_prints_what_is_lacking() {
    let files = files(held("a"));
    let command = "kubectl get persistentvolumeclaims b -n shop -o yaml --show-managed-fields";
    assert!(files.output("pvc/b -n shop").unwrap().contains(command));
    assert!(
        files
            .output("pvc/b -n shop -o json")
            .unwrap()
            .contains(&format!(r#""command": "{command}""#))
    );
    assert!(
        !files
            .output("secret/b -n shop")
            .unwrap()
            .contains("kubectl get")
    );
    let report = files.run("cm/a");
    assert!(
        report.command().starts_with("kubectl get ") && report.command().contains(",deployments,")
    );
}

fn delete_manifests(cluster: &Cluster, manifests: &str) -> anyhow::Result<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifests).unwrap();
    Ok(super::harness::run(
        cluster,
        &format!("--preflight -f {}", file.path().display()),
    )?
    .0)
}

#[test]
fn a_manifest_that_can_name_nothing_is_no_all_clear() {
    let outcome = |api_version, kind, metadata| {
        let manifest = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n");
        delete_manifests(&Cluster::default(), &manifest).unwrap_or_else(|error| error.to_string())
    };
    for (api_version, kind, metadata, expected) in [
        ("v1", "ConfigMpa", "{name: a}", "did you mean ConfigMap?"),
        (
            "core/v1",
            "ConfigMap",
            "{name: a}",
            "did you mean the apiVersion v1?",
        ),
        (
            "extensions/v1beta1",
            "Ingress",
            "{name: a}",
            "did you mean the apiVersion networking.k8s.io/v1?",
        ),
        ("v1", "Gadget", "{name: a}", "no CRD can add it"),
        (
            "v1",
            "ConfigMap",
            "{name: a, namespace: '${NAMESPACE}'}",
            ":1: metadata.namespace holds a placeholder",
        ),
        (
            "v1",
            "ConfigMap",
            "{name: '{{ .Name }}-a'}",
            ":1: metadata.name holds a placeholder",
        ),
        (
            "v1",
            "ConfigMap",
            "{name: a, namespace: __NAMESPACE__}",
            "no namespace can have this name",
        ),
        (
            "v1",
            "ConfigMap",
            "{name: 'a '}",
            "no ConfigMap can have this name",
        ),
        (
            "policy/v1beta1",
            "PodSecurityPolicy",
            "{name: a}",
            "nothing to check",
        ),
        (
            "gone.example/v1",
            "Service",
            "{name: a}",
            "nothing to check",
        ),
    ] {
        let outcome = outcome(api_version, kind, metadata);
        assert!(outcome.contains(expected), "{outcome}");
    }
}

#[test]
fn manifests_whose_objects_are_elsewhere_say_where() {
    let cluster = Cluster::default().with(["a", "b"].map(|name| config_map(name).within("depot")));
    let manifests = ["a", "b"]
        .map(|name| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n"));
    assert!(
        delete_manifests(&cluster, &manifests.concat())
            .unwrap()
            .contains("that name exists in depot")
    );
}

#[test]
fn a_lone_namespace_asks_for_the_types_that_it_says_it_holds() {
    let remaining = "Some resources are remaining: kafkatopics.kafka.strimzi.io has 2 resource \
                     instances, \
                     persistentvolumeclaims. has 1 resource instances";
    let stuck = namespace(SHOP)
        .deleted()
        .condition("NamespaceContentRemaining", "True", remaining);
    let text = Files::holding(&[stuck.0]).output("ns/shop").unwrap();
    let command = text
        .lines()
        .find(|line| line.contains("kubectl get"))
        .unwrap_or_default();
    let types: Vec<_> = command.split([' ', ',']).collect();
    assert!(
        types.contains(&"kafkatopics.kafka.strimzi.io")
            && types.contains(&"persistentvolumeclaims"),
        "{text}"
    );
}

#[test]
fn a_lone_namespace_blames_the_finalizers_that_it_says_remain() {
    let remaining = format!(
        "Some content in the namespace has finalizers remaining: {CLEANUP} in 2 resource \
         instances, \
         {FOREGROUND} in 1 resource instances, {CLAIM_PROTECTION} in 1 resource instances"
    );
    let stuck =
        namespace(SHOP)
            .deleted()
            .condition("NamespaceFinalizersRemaining", "True", &remaining);
    let report = files(stuck.clone()).run("ns/shop");
    assert_eq!(
        report.causes(),
        ["controller-unknown Namespace/shop likely"]
    );
    assert_eq!(
        (&report.cause()["finalizer"], report.exit_code()),
        (&json!(CLEANUP), 1)
    );
    assert_eq!(
        files([stuck, held("a")]).run("ns/shop").causes(),
        ["controller-unknown ConfigMap/a likely"]
    );
}

#[test]
fn in_a_chain_each_target_gets_the_answer_that_it_gets_alone() {
    let name = |depth: usize| format!("c{depth:02}");
    let link = |depth: usize| {
        let link = config_map(&name(depth))
            .held_by(if depth == 29 { CLEANUP } else { FOREGROUND })
            .deleted();
        let link = if depth == 20 {
            link.held_by("other.example/hold")
        } else {
            link
        };
        if depth == 0 {
            link
        } else {
            link.owned_by(&config_map(&name(depth - 1)))
        }
    };
    let files = files((0..30).map(link));
    let targets = |question: &str| {
        serde_json::from_str::<Value>(&files.output(&format!("{question} -o json")).unwrap())
            .unwrap()["targets"]
            .take()
    };
    let together = targets("cm");
    for depth in 0..30 {
        assert_eq!(
            together[depth],
            targets(&format!("cm/{}", name(depth)))[0],
            "{depth}"
        );
    }
}

#[test]
fn the_overview_names_what_waits_above_a_cause() {
    let files = Files::holding(&[namespace(SHOP).deleted().0, widget("a").deleted().0]);
    let text = files.output("-A").unwrap();
    assert!(text.contains("namespace/shop"), "{text}");
}

#[test]
fn a_namespace_whose_finalizer_was_edited_out_is_judged_by_its_conditions() {
    let remaining = format!("finalizers remaining: {CLEANUP} in 2 resource instances");
    let emptied = |spec| namespace(SHOP).deleted().set("/spec", spec);
    for spec in [json!({"finalizers": []}), json!({})] {
        let edited =
            files(emptied(spec).condition("NamespaceFinalizersRemaining", "True", &remaining));
        assert_eq!(
            edited.run("ns/shop").causes(),
            ["controller-unknown Namespace/shop likely"]
        );
        assert!(edited.output("ns/shop").unwrap().contains("edited"));
    }
    let untouched = files(emptied(json!({})));
    assert_eq!(
        untouched.run("ns/shop").causes(),
        ["namespace-finalizer-missing Namespace/shop likely"]
    );
    assert!(!untouched.output("ns/shop").unwrap().contains("0 objects"));
}

#[test]
fn what_a_file_leaves_out_is_not_blamed_on_the_control_plane() {
    let report = files(config_map("a").deleted()).run("cm/a");
    assert!(report.causes().is_empty() && report.has_gap("what blocks"));
    assert_eq!(report.exit_code(), 1);

    let pasted = pod("web").deleted().set("/spec", Value::Null);
    assert_eq!(
        files(pasted.clone()).run("pod/web").causes(),
        ["kubelet-not-finishing Pod/web likely"]
    );
    let report = files(pasted.set("/status", Value::Null)).run("pod/web");
    assert!(report.causes().is_empty() && report.has_gap("/spec/nodeName"));
}

#[test]
fn nothing_is_asked_for_that_the_files_have_the_answer_to() {
    let folder = tempfile::tempdir().unwrap();
    let asks_after = |file: &str, items: Vec<Manifest>| {
        let items: Vec<Value> = items.into_iter().map(|item| item.0).collect();
        let list = json!({"apiVersion": "v1", "items": items, "kind": "List"});
        std::fs::write(folder.path().join(file), list.to_string()).unwrap();
        let files = Files::at(folder.path());
        let text = files.output("cm/a").unwrap();
        assert_eq!(text, files.saved_and_loaded().output("cm/a").unwrap());
        text.lines()
            .filter(|line| line.contains("kubectl get"))
            .collect::<String>()
    };
    let web = || object("apps/v1", "Deployment", "web");
    let first = asks_after("0.json", vec![held("a"), web()]);
    assert!(
        first.contains("deployments") && first.contains("clusterroles"),
        "{first}"
    );
    let second = asks_after("1.json", vec![web(), cluster_role("view")]);
    assert!(
        !second.contains("deployments") && !second.contains("clusterroles"),
        "{second}"
    );
    assert!(second.contains("cronjobs"), "{second}");
    assert_eq!(asks_after("2.json", Vec::new()), "");
}
