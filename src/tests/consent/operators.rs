//! `--operator` takes one installation, all of it, and nothing of any other.

use super::selection::release;
use super::*;
use crate::tests::links::serving;

const HOME: &str = "acme-system";
const ACME: &str = "--operator acme-operator";
const NAME: &str = "app.kubernetes.io/name";

fn acme() -> Cluster {
    cluster![operator(), crd("Widget")]
}

fn part(operator: impl IntoIterator<Item = Manifest>, kind: &str) -> Manifest {
    operator
        .into_iter()
        .find(|part| part.text("/kind") == kind)
        .unwrap()
}

/// The targets of a preflight, each as `Kind/name`, sorted.
fn taken(cluster: &Cluster, arguments: &str) -> Vec<String> {
    let targets = cluster.preflight(arguments).targets();
    let mut names = Vec::from_iter(
        targets
            .iter()
            .map(|it| it.split_once(' ').unwrap().1.to_owned()),
    );
    names.sort();
    names
}

fn takes(cluster: &Cluster, arguments: &str, object: &str) -> bool {
    taken(cluster, arguments).iter().any(|name| name == object)
}

/// Why the object of this kind stays. It is no target then.
#[track_caller]
fn why_it_stays(cluster: &Cluster, arguments: &str, kind: &str) -> String {
    let report = cluster.preflight(arguments);
    let staying = report.json["staysBehind"].as_array().unwrap();
    let note = staying
        .iter()
        .find(|note| note["object"]["kind"] == kind)
        .unwrap();
    let name = format!("{kind}/{}", note["object"]["name"].as_str().unwrap());
    assert!(!report.would_delete().contains(&name));
    note["summary"].as_str().unwrap().to_owned()
}

fn is_refused(report: &Report) -> bool {
    report.exit_code() == 1 && report.stages().is_empty()
}

/// The operator as the release `storage` of the chart `acme-db`, with these objects too.
fn chart(more: &[Manifest]) -> (Cluster, Manifest) {
    let listed = operator()
        .into_iter()
        .filter(|it| !["Pod", "ReplicaSet", "Lease"].contains(&it.text("/kind")));
    let mut installed = release(
        "storage",
        HOME,
        &Vec::from_iter(listed.chain(more.to_vec())),
    );
    let record = installed.pop().unwrap().set("/record/chart", "acme-db");
    let record = record.set("/record/crds", json!(["widgets.acme.example"]));
    (acme().with(installed).with(record.clone()), record)
}

#[test]
fn the_installation_is_the_target_and_its_crds_only_with_the_flag() {
    let front = service("hook")
        .within(HOME)
        .set("/spec/selector/app", "acme-operator");
    let hook = webhook("hook", "CREATE", "widgets")
        .set("/webhooks/0/clientConfig/service/namespace", HOME);
    let cluster = acme()
        .with([front, hook, widget("orders")])
        .with(bolt("bolt-system"));
    assert_eq!(
        taken(&cluster, ACME),
        [
            "ClusterRole/acme-operator",
            "ClusterRoleBinding/acme-operator",
            "Deployment/acme-operator",
            "Lease/acme-operator.acme.example",
            "Namespace/acme-system",
            "Service/hook",
            "ServiceAccount/acme-operator",
            "ValidatingWebhookConfiguration/hook",
        ]
    );
    assert!(why_it_stays(&cluster, ACME, "CustomResourceDefinition").contains("--crds"));
    let refused = teardown(&cluster, ACME);
    assert!(is_refused(&refused) && refused.json["targets"].to_string().contains("add --crds"));

    let report = teardown(&cluster, &format!("{ACME} --crds"));
    assert_eq!(
        (report.exit_code(), report.stages()[0].as_str()),
        (0, "1 delete Widget/orders")
    );
    assert!(
        report
            .going("surely")
            .contains(&"CustomResourceDefinition/widgets.acme.example".to_owned())
    );
    let printed = cluster.output(&format!("{ACME} --crds --preflight"));
    assert!(printed.contains("why-stuck --operator=acme-operator --crds --teardown"));
}

#[test]
fn a_name_is_what_people_call_it_and_has_to_fit_one_installation() {
    let labelled = acme().with(part(operator(), "Deployment").labelled(NAME, "acme"));
    let flux = cluster![operator().named("kustomize-controller")];
    for (cluster, name) in [
        (&labelled, "acme"),
        (&labelled, "acme.example"),
        (&chart(&[]).0, "storage"),
        (&chart(&[]).0, "acme-db"),
        (&flux, "Flux"),
    ] {
        assert!(takes(
            cluster,
            &format!("--operator {name}"),
            "Namespace/acme-system"
        ));
    }
    let error = acme().output("--operator acne --preflight");
    assert!(
        error.starts_with("error: no operator is called acne") && error.contains("acme-operator")
    );
    assert!(
        acme()
            .output("--operator acne --teardown")
            .contains("There is no operator acne")
    );

    let copy = |home| operator().within(home).for_namespace(home);
    let copies = cluster![copy("team-a"), copy("team-b")];
    let error = copies.output(&format!("{ACME} --teardown"));
    assert!(error.starts_with("error:") && error.contains("team-a") && error.contains("team-b"));
}

#[test]
fn a_copy_shares_the_crd_and_keeps_its_own_objects() {
    let copy = |home| operator().within(home).for_namespace(home);
    let own = |home| widget(home).within(home);
    let cluster = cluster![
        copy("team-a"),
        copy("team-b"),
        crd("Widget"),
        own("team-a"),
        own("team-b")
    ];
    let asked = format!("{ACME} -n team-a --crds");
    assert!(why_it_stays(&cluster, &asked, "CustomResourceDefinition").contains("team-b"));
    let report = teardown(&cluster, &asked);
    assert_eq!(
        (report.exit_code(), report.stages()[0].as_str()),
        (0, "1 delete Widget/team-a")
    );
    assert!(!report.json["fix"]["impact"].to_string().contains("team-b"));
}

#[test]
fn what_somebody_else_relies_on_stays() {
    let theirs = part(
        operator().named("other").within("tools"),
        "ClusterRoleBinding",
    );
    let cluster = acme()
        .with(operator().named("other").within("tools"))
        .with(theirs.set("/roleRef/name", "acme-operator"));
    assert!(why_it_stays(&cluster, ACME, "ClusterRole").contains("deployment/other"));
    assert_eq!(teardown(&cluster, ACME).exit_code(), 0);

    let binding = part(operator(), "ClusterRoleBinding")
        .push("/subjects", json!({"kind": "User", "name": "jo"}));
    assert!(
        why_it_stays(&acme().with(binding), ACME, "ClusterRoleBinding").contains("somebody else")
    );

    let borrower = pod("debug")
        .within(HOME)
        .set("/spec/serviceAccountName", "acme-operator");
    assert!(why_it_stays(&acme().with(borrower), ACME, "ServiceAccount").contains("pod/debug"));

    let data = claim("data").within(HOME).labelled(NAME, "acme");
    let labelled = acme().with(part(operator(), "Deployment").labelled(NAME, "acme"));
    assert!(why_it_stays(&labelled.clone().with(data), ACME, "Namespace").contains("data"));
    let settings = config_map("settings").within(HOME).labelled(NAME, "acme");
    assert!(takes(
        &labelled.with(settings),
        ACME,
        "Namespace/acme-system"
    ));
}

#[test]
fn neither_a_right_nor_a_common_label_makes_an_object_its_own() {
    let backup = serving(operator().named("vault-backup").within("tools"), &[GROUP]);
    for cluster in [acme().with(backup.clone()), cluster![backup, crd("Widget")]] {
        let names = taken(&cluster, "--operator vault-backup --crds");
        assert!(names.iter().all(|name| !name.contains("acme")), "{names:?}");
    }
    let of_platform = |object: Manifest| object.labelled("app.kubernetes.io/part-of", "platform");
    let parts = operator()
        .into_iter()
        .chain(bolt(HOME))
        .chain(cluster_role("audit"));
    let names = taken(&cluster![parts.map(of_platform)], ACME);
    assert!(
        names.iter().all(|name| name.contains("acme-operator")),
        "{names:?}"
    );
}

#[test]
fn it_goes_whole_or_not_at_all() {
    let guarded = part(operator(), "Deployment").labelled(PROTECT, "true");
    assert!(is_refused(&teardown(
        &acme().with(guarded),
        &format!("{ACME} --force")
    )));
    let guarded = custom("Widget", "orders").labelled(PROTECT, "true");
    assert!(is_refused(&teardown(
        &acme().with(guarded),
        &format!("{ACME} --crds --force")
    )));

    let plain = acme().with(custom("Widget", "orders"));
    let sparing = format!("{ACME} --crds --except crd/widgets.acme.example");
    assert!(!takes(&plain, &sparing, "Widget/orders"));
    assert_eq!(taken(&plain, &format!("{ACME} --older-than 45d")), NONE);

    let blind = teardown(&acme().forbidding("statefulsets"), ACME);
    assert_eq!((blind.exit_code(), blind.stages().len()), (3, 0));
}

#[test]
fn an_excepted_namespace_spares_its_content_unless_the_operator_runs_there() {
    let cluster = acme().with([namespace(HOME), namespace("prod")]);
    let cluster = cluster.with(custom("Widget", "orders").within("prod"));
    let elsewhere = teardown(&cluster, &format!("{ACME} --crds --except ns/prod"));
    assert!(is_refused(&elsewhere), "{:?}", elsewhere.stages());

    let at_home = format!("{ACME} --crds --except ns/{HOME}");
    assert_eq!(teardown(&cluster, &at_home).exit_code(), 0);
    assert!(takes(&cluster, &at_home, "Deployment/acme-operator"));
    assert!(!takes(&cluster, &at_home, "Namespace/acme-system"));
}

#[test]
fn nothing_is_begun_where_git_would_put_it_back() {
    let deployment = part(operator(), "Deployment");
    let by_flux = deployment
        .clone()
        .labelled("kustomize.toolkit.fluxcd.io/name", "infra")
        .labelled("kustomize.toolkit.fluxcd.io/namespace", SHOP);
    let kustomization = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "infra");
    for cluster in [
        acme().with(application("infra", &[&deployment])),
        acme().with([by_flux.clone(), kustomization]),
    ] {
        let report = teardown(&cluster, &format!("{ACME} --force"));
        assert!(
            is_refused(&report)
                && report.json["targets"]
                    .to_string()
                    .contains("in Git, remove")
        );
        assert_eq!(
            cluster.preflight(ACME).warnings(),
            ["not-begun Deployment/acme-operator"]
        );
    }
    let from_a_hub = acme().with(by_flux);
    assert_eq!(teardown(&from_a_hub, ACME).stages(), NONE);
    assert!(
        !teardown(&from_a_hub, &format!("{ACME} --allow-gaps"))
            .stages()
            .is_empty()
    );
}

#[test]
fn olms_objects_stand_for_what_it_installed() {
    let olm = |kind, name| object("operators.coreos.com/v1alpha1", kind, name).within(HOME);
    let version = olm("ClusterServiceVersion", "acme.v1.0.0");
    let subscription = olm("Subscription", "acme").set("/status/installedCSV", "acme.v1.0.0");
    let installed = operator().into_iter().map(|part| match part.text("/kind") {
        "Deployment" | "ServiceAccount" => part.owned_by(&version),
        "ClusterRole" | "ClusterRoleBinding" => part.labelled("olm.owner", "acme.v1.0.0"),
        _ => part,
    });
    let cluster = cluster![
        installed.collect::<Vec<_>>(),
        version,
        subscription,
        olm("Subscription", "other")
    ];
    assert_eq!(
        taken(&cluster, "--operator acme"),
        [
            "ClusterServiceVersion/acme.v1.0.0",
            "Lease/acme-operator.acme.example",
            "Subscription/acme"
        ]
    );
}

#[test]
fn helm_runs_after_the_clean_ups_and_before_what_it_leaves() {
    let cluster = chart(&[]).0.with(widget("orders"));
    let report = teardown(&cluster, &format!("{ACME} --crds"));
    assert_eq!(
        report.stages(),
        [
            "1 delete Widget/orders",
            "2 uninstall Secret/record-storage",
            "3 delete CustomResourceDefinition/widgets.acme.example",
            "3 delete Lease/acme-operator.acme.example",
            "3 delete Namespace/acme-system",
        ]
    );
    assert_eq!(
        report.json["fix"]["steps"][1]["command"],
        "helm uninstall storage -n acme-system"
    );
    let order = cluster.preflight(&format!("{ACME} --crds"));
    assert!(
        order
            .order()
            .contains(&"helm uninstall storage -n acme-system")
    );

    let mut run = agreed(&cluster, &format!("{ACME} --crds --teardown"));
    assert_eq!(run.next_writes(&cluster).len(), 1);
    let cleaned_up = chart(&[]).0;
    assert_eq!(run.excess(&cleaned_up), NONE);
    assert!(matches!(&run.next_writes(&cleaned_up)[..], [only] if only.contains("uninstall")));
    // An upgrade at the prompt changes what Helm would delete.
    assert!(!run.excess(&chart(&[cluster_role("extra")]).0).is_empty());
}

#[test]
fn helm_takes_no_more_than_the_flags_name() {
    let ships_crd = chart(&[crd("Widget")])
        .0
        .with(custom("Widget", "beside").within(HOME));
    assert!(
        teardown(&ships_crd, ACME)
            .warnings()
            .contains(&"not-named Widget/beside".to_owned())
    );
    assert_eq!(
        teardown(&ships_crd, &format!("{ACME} --crds")).exit_code(),
        0
    );

    let kept = chart(&[secret("key").within(HOME).annotated(POLICY, "keep")]).0;
    assert!(why_it_stays(&kept, ACME, "Namespace").contains("secret/key"));

    let (cluster, record) = chart(&[]);
    let hooked = cluster.with([with_hook(record, &job(0), None), widget("orders")]);
    assert!(is_refused(&teardown(&hooked, &format!("{ACME} --crds"))));

    let others = bolt(HOME)
        .into_iter()
        .filter(|it| !["Pod", "ReplicaSet"].contains(&it.text("/kind")));
    let umbrella = chart(&others.collect::<Vec<_>>()).0;
    assert!(
        umbrella
            .output(&format!("{ACME} --teardown"))
            .contains("give --operator storage")
    );
}

#[test]
fn a_release_of_nothing_but_its_crds_is_uninstalled_too() {
    let cluster = chart(&[]).0.with(release("crds", SHOP, &[crd("Widget")]));
    let stages = teardown(&cluster, &format!("{ACME} --crds")).stages();
    assert_eq!(
        stages[..2],
        [
            "1 uninstall Secret/record-storage",
            "2 uninstall Secret/record-crds"
        ]
    );
    let mixed = acme().with(release("app", SHOP, &[crd("Widget"), config_map("a")]));
    assert!(
        why_it_stays(
            &mixed,
            &format!("{ACME} --crds"),
            "CustomResourceDefinition"
        )
        .contains("shop/app")
    );
}

#[test]
fn what_comes_to_be_shared_at_the_prompt_stops_the_run() {
    let mut run = agreed(&acme(), &format!("{ACME} --teardown"));
    let other = operator().named("other").within("tools");
    let binding = part(other.clone(), "ClusterRoleBinding").set("/roleRef/name", "acme-operator");
    assert!(!run.next_writes(&acme()).is_empty());
    assert_eq!(run.next_writes(&acme().with(other).with(binding)), NONE);
}

fn application_called(name: &str) -> Manifest {
    let containers = json!([{"name": name, "image": name}]);
    let workload = object("apps/v1", "Deployment", name).within(HOME);
    workload.set("/spec/template/spec/containers", containers)
}

#[test]
fn an_application_is_no_operator_whatever_its_name() {
    let left = cluster![application_called("keycloak")];
    assert!(
        left.output("--operator keycloak --teardown")
            .contains("There is no operator keycloak")
    );
    let blind = left.forbidding("clusterrolebindings");
    assert_eq!(blind.preflight("--operator keycloak").exit_code(), 3);
    let unbound = cluster![application_called("acme-operator")];
    assert!(takes(&unbound, ACME, "Deployment/acme-operator"));

    let of_acme = |it: Manifest| it.labelled("app.kubernetes.io/part-of", "acme");
    let beside = application_called("acme-prod-database").labelled(NAME, "prod-database");
    let cluster = acme().with([part(operator(), "Deployment"), beside].map(of_acme));
    assert!(!takes(&cluster, ACME, "Deployment/acme-prod-database"));
}

#[test]
fn a_part_does_not_name_the_release_of_an_application() {
    let umbrella = chart(&[application_called("storefront")]).0;
    assert!(
        umbrella
            .output(&format!("{ACME} --teardown"))
            .contains("give --operator storage")
    );
    assert!(
        umbrella
            .output("--operator storefront --teardown")
            .contains("give --operator storage")
    );
    let with_helper = chart(&[application_called("storage-webhook")]).0;
    assert!(takes(&with_helper, ACME, "Deployment/storage-webhook"));
}

#[test]
fn a_shipped_crd_stays_where_somebody_else_serves_it() {
    let asked = format!("{ACME} --crds");
    let (cluster, record) = chart(&[]);
    let gadgets = crd("Gadget")
        .set("/metadata/name", "gadgets.bolt.example")
        .set("/spec/group", "bolt.example");
    let shipping = record.set(
        "/record/crds",
        json!(["widgets.acme.example", "gadgets.bolt.example"]),
    );
    let gadget = object("bolt.example/v1", "Gadget", "g").held_by("bolt.example/cleanup");
    let hosted = cluster.clone().with([shipping, gadgets, gadget]);
    assert!(
        why_it_stays(&hosted, &asked, "CustomResourceDefinition").contains("cannot be serving")
    );
    let served = hosted.with(bolt("bolt-system"));
    assert!(why_it_stays(&served, &asked, "CustomResourceDefinition").contains("bolt-system"));

    let other = operator().named("acme-controller").within("tools");
    // A third operator has created that controller.
    let provider = object("manager.example/v1", "Provider", "acme").within("tools");
    let rules =
        json!([{"apiGroups": [GROUP], "resources": ["widgets", "widgets/status"], "verbs": ["*"]}]);
    let created = cluster.with(other.clone()).with([
        part(other.clone(), "Deployment").controlled_by(&provider),
        part(other, "ClusterRole").set("/rules", rules),
        provider,
    ]);
    assert!(why_it_stays(&created, &asked, "CustomResourceDefinition").contains("acme-controller"));
}

#[test]
fn argo_cd_may_know_its_own_cluster_by_any_name() {
    let deployment = part(operator(), "Deployment");
    let named =
        application("infra", &[&deployment]).set("/spec/destination", json!({"name": "prod"}));
    assert_eq!(teardown(&acme().with(named.clone()), ACME).exit_code(), 0);
    let tracked = deployment.annotated(
        "argocd.argoproj.io/tracking-id",
        "infra:apps/Deployment:acme-system/acme-operator",
    );
    assert!(is_refused(&teardown(&acme().with([named, tracked]), ACME)));
}

#[test]
fn a_webhook_that_stays_and_would_lose_its_service_is_named() {
    let front = service("hook")
        .within(HOME)
        .set("/spec/selector/app", "acme-operator");
    let hook = webhook("hook", "CREATE", "widgets")
        .set("/webhooks/0/clientConfig/service/namespace", HOME);
    let mixed = hook.push(
        "/webhooks",
        json!({"name": "other.example", "clientConfig": {"url": "https://127.0.0.9"}}),
    );
    let why = why_it_stays(
        &acme().with([front, mixed]),
        ACME,
        "ValidatingWebhookConfiguration",
    );
    assert!(why.contains("will fail"), "{why}");
}
