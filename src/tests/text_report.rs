//! What the text report tells a person, and what it keeps for `-v 1`.

use super::builder::*;
use super::harness::{self, Files};

fn stuck_in_many_ways(ways: usize) -> Cluster {
    let held = |number| {
        widget("a").within(&format!("team-{number}")).set(
            "/metadata/finalizers",
            json!([format!("tool{number}.test/keep")]),
        )
    };
    cluster![(0..ways).map(|number| held(number).deleted())]
}

#[test]
fn a_fix_is_recommended_exactly_where_it_takes_a_step() {
    let owner = config_map("owner").deleted_in_foreground();
    let leak = cluster![secret("a").owned_by(&config_map("departed")).unresolvably()];
    let futile = cluster![
        widget("a").deleted(),
        policy("keep", "UPDATE", "widgets", "false")
    ];
    let guarded = cluster![
        namespace(SHOP).deleted(),
        secret("a"),
        webhook("guard", "DELETE", "secrets")
    ];
    let cases = [
        (
            cluster![config_map("child").owned_by(&owner).unresolvably(), owner],
            "cm/owner",
            Some("--fix"),
        ),
        (
            cluster![widget("a").deleted()],
            "widget/a",
            Some("--fix --force"),
        ),
        (cluster![widget("a").deleted()], "-A", Some("--fix --force")),
        (
            cluster![operator().scaled_to_zero(), widget("a").deleted()],
            "widget/a",
            Some("--fix --force"),
        ),
        (
            cluster![node("worker").silent(), pod("web").deleted()],
            "pod/web",
            Some("--fix --force"),
        ),
        (
            guarded.refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard")),
            "ns/shop",
            Some("--fix --force"),
        ),
        (
            cluster![widget("a").deleted()]
                .without_namespace(SHOP)
                .version(34),
            "widget/a",
            Some("--fix --force"),
        ),
        (leak.clone(), "secret/a", Some("--fix --force")),
        (leak, "-A", None),
        (cluster![widget("a").deleted_ago(5)], "widget/a", None),
        (
            futile.refusing(Verb::Update, "widgets", Refusal::by_policy("keep")),
            "widget/a",
            None,
        ),
        (
            cluster![operator(), widget("a").deleted()],
            "widget/a",
            None,
        ),
    ];
    for (cluster, question, flags) in cases {
        let text = cluster.output(question);
        let recommended = text
            .lines()
            .last()
            .filter(|line| line.trim().starts_with("kubectl why-stuck"))
            .and_then(|line| line.get(line.find("--fix")?..));
        assert_eq!(recommended, flags, "{question}");
        let steps = cluster.plan(&format!("{question} --force")).steps();
        assert_eq!(
            steps.iter().any(|step| step.starts_with("planned")),
            flags.is_some(),
            "{question}"
        );
    }
}

#[test]
fn a_guard_that_would_hold_a_fix_back_is_named_and_so_is_an_override() {
    assert!(
        cluster![widget("a").deleted_ago(5)]
            .output("widget/a")
            .contains("younger than --stuck-after")
    );
    let served = cluster![operator(), widget("a").deleted()];
    assert!(
        served
            .output("widget/a -v 1")
            .contains(&format!("--fix --force --finalizer {CLEANUP}\n"))
    );
    assert!(!served.output("widget/a").contains("--finalizer"));
    assert!(!served.output("-A -v 1").contains("--finalizer"));
}

#[test]
fn the_recommendation_costs_no_request() {
    let cluster = cluster![secret("a").owned_by(&config_map("departed")).unresolvably()];
    let reads = |format| {
        harness::run(&cluster, &format!("secret/a -o {format}"))
            .unwrap()
            .1
    };
    assert_eq!(reads("text"), reads("json"));
}

#[test]
fn a_fix_that_writes_nothing_says_why() {
    let cluster = cluster![
        operator(),
        widget("live"),
        widget("young").deleted_ago(5),
        widget("old").deleted(),
        pod("web").deleted()
    ];
    for (target, why) in [
        ("widget/live", "never starts one"),
        ("widget/young", "nothing is stuck so far"),
        ("widget/absent", "nothing is stuck."),
        ("widget/old", "these flags allow none of the steps"),
        ("pod/web", "--fix has no step"),
    ] {
        assert!(
            cluster.output(&format!("{target} --fix")).contains(why),
            "{target}"
        );
    }
}

#[test]
fn evidence_is_a_list_in_text_and_one_line_in_json() {
    let cluster = cluster![operator().scaled_to_zero(), widget("a").deleted()];
    let text = cluster.output("widget/a -v 1");
    assert!(
        text.contains("the controller is deployment/acme-operator in acme-system:\n      - it")
    );
    assert!(cluster.run("widget/a").quotes("in acme-system: it"));
}

#[test]
fn notes_that_cannot_change_the_answer_wait() {
    let paste = Files::holding(&[widget("a").deleted().0]);
    let brief = paste.output("widget/a").unwrap();
    // The time of the files decides what is overdue, and the gap hides the cause, so both stay.
    let notes: Vec<&str> = brief
        .lines()
        .filter(|line| line.starts_with("Note:"))
        .collect();
    assert!(
        matches!(notes[..], [only] if only.starts_with("Note: ages count up to")),
        "{brief}"
    );
    assert!(brief.contains("Could not read:"), "{brief}");
    assert!(
        paste
            .output("widget/a -v 1")
            .unwrap()
            .contains("no discovery")
    );
    assert!(
        paste
            .output("widget/a -o json")
            .unwrap()
            .contains("no discovery")
    );
    assert!(
        paste
            .output("widget/a --allow-gaps")
            .unwrap()
            .contains("Note: --allow-gaps")
    );
}

#[test]
fn a_gap_waits_only_if_it_can_hide_no_more_than_further_causes() {
    let emptied = cluster![namespace(SHOP).deleted()].forbidding("secrets");
    assert!(
        emptied
            .output("ns/shop")
            .contains("Could not read: secrets")
    );
    let held = emptied.with(
        [
            operator().scaled_to_zero().into_iter().collect(),
            vec![widget("a").deleted()],
        ]
        .concat(),
    );
    let brief = held.output("ns/shop");
    assert!(!brief.contains("Could not read") && brief.contains("There may be more causes"));
    for question in ["ns/shop -v 1", "-A", "ns/shop --preflight"] {
        assert!(
            held.output(question).contains("Could not read: secrets"),
            "{question}"
        );
    }
}

#[test]
fn the_overview_gives_a_command_for_the_first_cause_that_it_leaves_out() {
    let cluster = stuck_in_many_ways(7);
    let text = cluster.output("-A --stuck-after 1h");
    let (_, command) = text.split_once("  kubectl why-stuck ").unwrap();
    assert!(!text.contains("tool4.test") && command.contains("--stuck-after=3600s"));
    assert!(
        cluster
            .output(command.lines().next().unwrap())
            .contains("tool4.test")
    );
}

#[test]
fn wide_adds_age_finalizer_and_controller() {
    let text = cluster![operator().scaled_to_zero(), widget("a").deleted()].output("-A -o wide");
    let row = text
        .lines()
        .find(|line| line.starts_with("[1]  "))
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>();
    assert_eq!(row[2], "3h");
    assert_eq!(
        row[7..11],
        [CLEANUP, "deployment/acme-operator", "in", "acme-system"]
    );
}

#[test]
fn a_bare_name_gets_a_suggestion() {
    let cluster = cluster![widget("a")];
    assert!(cluster.output("shop").ends_with("did you mean ns/shop?"));
    assert!(
        cluster
            .output("deplyoment")
            .ends_with("did you mean deployment?")
    );
    assert!(
        cluster
            .output("checkout")
            .ends_with("as in ns/checkout or pod/checkout")
    );
    assert!(
        cluster
            .forbidding("namespaces")
            .output("shop")
            .contains("ns/shop")
    );
}

#[test]
fn a_clean_namespace_mentions_the_others() {
    let cluster = cluster![widget("a")];
    assert!(cluster.output("").contains("Add -A"));
    assert!(!cluster.output("-A").contains("-A"));
}

fn last_line(text: &str) -> &str {
    text.lines().last().unwrap().trim()
}

#[test]
fn a_command_made_from_a_dump_names_its_objects_and_never_searches() {
    let parts = operator()
        .within(SHOP)
        .into_iter()
        .chain([namespace(SHOP), widget("a")]);
    let dump: Vec<Value> = parts.map(|part| part.0).collect();
    let text = Files::holding(&dump)
        .output("--preflight widgets,deployments --allow-gaps")
        .unwrap();
    assert_eq!(
        last_line(&text),
        "kubectl why-stuck widget.acme.example/a deployment.apps/acme-operator -n shop --teardown"
    );

    let elsewhere = [dump, vec![widget("b").within("other").0]].concat();
    let text = Files::holding(&elsewhere)
        .output("--preflight widgets,deployments --allow-gaps")
        .unwrap();
    assert!(
        text.contains("kubectl delete") && !text.contains("kubectl why-stuck"),
        "{text}"
    );
}

#[test]
fn a_command_about_a_release_has_the_namespace_of_the_release() {
    let mine = super::releases::installed(widget("mine"))
        .within("other")
        .deleted();
    let record = super::releases::record("uninstalled", &[&mine])
        .set("/record/manifest/0/namespace", "other");
    let text = cluster![mine, record].output("--release app");
    assert_eq!(
        last_line(&text),
        "kubectl why-stuck --release app -n shop --fix --force"
    );
}

#[test]
fn a_printed_delete_names_the_data_that_it_destroys_and_spares_what_must_stay() {
    let user = pod("web").mounting("data").mounting("scratch");
    let (data, scratch) = (claim("data").deleted(), claim("scratch").owned_by(&user));
    let cluster = cluster![
        volume(&data, "Retain"),
        volume(&scratch, "Delete"),
        data,
        scratch.clone(),
        user
    ];
    let text = cluster.output("pvc/data");
    assert!(
        text.contains("you lose volume pv-scratch of PVC scratch in shop"),
        "{text}"
    );
    assert_eq!(last_line(&text), "kubectl delete pod/web -n shop");

    let protected = cluster
        .clone()
        .with(scratch.labelled("why-stuck/protect", "true"));
    for text in [
        protected.output("pvc/data"),
        cluster.output("pvc/data --except pod/web"),
    ] {
        assert!(
            text.contains("must stay") && !text.contains("kubectl delete"),
            "{text}"
        );
    }
}

#[test]
fn no_precaution_deletes_a_spared_object() {
    let needy = |name| widget(name).set("/spec/credentialsSecretRef/name", "login");
    let cluster = cluster![
        operator(),
        namespace(SHOP).deleted(),
        node("worker").silent(),
        pod("web").deleted(),
        secret("login"),
        needy("keep"),
        needy("other")
    ];
    let text = cluster.version(34).output("ns/shop --except widget/keep");
    let deletes: Vec<&str> = text
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("kubectl delete"))
        .collect();
    assert_eq!(
        deletes,
        ["kubectl delete widget.acme.example/other -n shop --ignore-not-found"]
    );
}

#[test]
fn nothing_that_kills_a_pod_is_printed_before_or_during_a_healthy_deletion() {
    let on_a_lost_node = cluster![namespace(SHOP), node("worker").silent(), pod("web")];
    let stopping = cluster![node("worker"), pod("web").deleted_ago(-3600)];
    for text in [
        on_a_lost_node.output("--preflight ns/shop"),
        stopping.output("pod/web"),
    ] {
        assert!(
            text.contains("[1]") && !text.contains("--grace-period"),
            "{text}"
        );
    }
}
