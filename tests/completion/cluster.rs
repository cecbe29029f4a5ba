//! What is offered from a real cluster.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::*;
use crate::user::User;
use crate::{NO_SPACE, WORDS_IN_ORDER};

/// The namespace `shop` is the context's. `shut` and the ConfigMap `orders` are Terminating.
fn plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        // So that nothing else comes or goes.
        plane.stop_controllers();
        let api = plane.api();
        api.create_namespace("shop");
        api.create_namespace("shed");
        api.delete(&api.create_namespace("shut"), Cascade::Background);
        api.create(&config_map("shed", "tools"));
        api.create(&config_map("shop", "offers"));
        api.create(&config_map("shop", "prices"));
        api.delete(
            &api.hold(&api.create(&config_map("shop", "orders")), "a.example/held"),
            Cascade::Background,
        );
        api.create_crd("toys.example", "Widget", true);
        api.create(&custom("toys.example", "Widget", "shop", "top"));
        for name in ["team:reader", "$(touch made)", ":0", "two\nlines", "a\tb"] {
            api.create(&role("shop", name, json!([])));
        }
        plane
    });
    &PLANE
}

fn user() -> User {
    let mut config: Value =
        serde_json::from_slice(&fs::read(plane().kubeconfig()).unwrap()).unwrap();
    let context = |name| json!({"name": name, "context": {"cluster": "test", "user": "test", "namespace": name}});
    config["contexts"] = json!([context("shop"), context("shed")]);
    config["current-context"] = "shop".into();
    User::with(&config)
}

/// A busy machine can miss the completer's deadline, and that gives no candidate rather than a
/// wrong one.
#[track_caller]
fn is_offered(line: &str, expected: &[&str]) -> u8 {
    let user = user();
    let answer = eventually_some(line, || {
        Some(user.tab(line)).filter(|answer| !answer.lines.is_empty())
    });
    assert_eq!(answer.lines, expected, "for `{line}`");
    answer.directive
}

#[test]
fn namespaces_with_the_terminating_first() {
    for line in ["-n sh", "--namespace=sh", "ns sh"] {
        assert_eq!(
            is_offered(line, &["shut\tTerminating", "shed", "shop"]),
            WORDS_IN_ORDER
        );
    }
}

#[test]
fn types_that_can_be_deleted() {
    is_offered(
        "persistent",
        &["persistentvolumeclaims", "persistentvolumes"],
    );
    is_offered("wid", &["widgets.toys.example"]);
    // Not `componentstatuses`.
    is_offered("co", &["configmaps", "controllerrevisions.apps"]);
    is_offered("cm,secr", &["cm,secrets"]);
    is_offered("--exclude pods,secr", &["pods,secrets"]);
}

#[test]
fn names_with_the_terminating_first() {
    is_offered("cm ", &["orders\tTerminating", "offers", "prices"]);
    is_offered("cm/o", &["cm/orders\tTerminating", "cm/offers"]);
    is_offered("Widget/", &["Widget/top"]);
}

#[test]
fn further_targets_keep_the_form_of_the_first_and_are_not_repeated() {
    is_offered("cm orders ", &["offers", "prices"]);
    is_offered("cm/orders cm/o", &["cm/offers"]);
    assert_eq!(
        is_offered("cm/orders secr", &["secrets/"]),
        WORDS_IN_ORDER | NO_SPACE
    );
}

#[test]
fn earlier_flags_choose_where_to_look() {
    for line in [
        "-n shed cm ",
        "cm -nshed ",
        "--context=shed -A cm ",
        "--force -n shed cm ",
        "--fix --wait -n shed cm ",
    ] {
        is_offered(line, &["tools"]);
    }
}

#[test]
fn a_name_that_a_shell_would_interpret_is_left_out() {
    is_offered("roles ", &["team:reader"]);
}

#[test]
fn an_unknown_or_forbidden_type_has_no_names() {
    user().is_offered("nonsense/", &[]);
    user().is_offered("--as nobody cm/", &[]);
}

#[test]
fn the_cluster_is_not_asked_for_an_offline_run_or_past_a_bad_word() {
    let user = plane().plugin();
    user.run("__complete --from dump.json cm/").exits(0);
    user.run("__complete --typo --context other cm/").exits(0);
    user.run("__complete -o typo --context other cm/").exits(0);
    assert!(user.requests().is_empty());
}
