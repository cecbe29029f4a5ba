//! The cluster changes between two requests of one run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use serde_json::{Value, json};

use crate::proxy::{Exchange, Reply};
use crate::scene::*;
use crate::support::*;

/// A foreground delete of `cm/owner` that waits for `cm/dependent`.
fn stuck_pair(api: &Api, namespace: &str) -> (Value, Value) {
    api.create_namespace(namespace);
    let owner = api.create(&config_map(namespace, "owner"));
    let dependent = api.create(&config_map(namespace, "dependent"));
    api.as_manager("departed-operator")
        .hold(&dependent, ABANDONED);
    api.add_owner(&dependent, reference_to(&owner));
    delete_in_foreground(api, &owner, &dependent);
    (owner, dependent)
}

/// Lets `change` happen just after the server has answered the first list of ConfigMaps.
fn after_the_list(change: impl Fn() + Send + Sync) -> impl Fn(Exchange) -> Reply + Send + Sync {
    let once = Once::new();
    move |exchange| {
        let reply = exchange.pass();
        if exchange.is_list_of("configmaps") {
            once.call_once(&change);
        }
        reply
    }
}

#[test]
fn a_type_that_vanishes_after_discovery_is_no_gap() {
    let api = scene().plane.api();
    let crd = api.create_crd("fleeting.example", "Mayfly", true);
    let once = std::sync::Arc::new(Once::new());
    let vanished = once.clone();
    eventually("the plugin has met the type", || {
        let (api, crd, once) = (api.clone(), crd.clone(), once.clone());
        assert_unharmed(scene().ask(STUCK, move |exchange| {
            if exchange.is_list_of("mayflys") {
                once.call_once(|| {
                    api.delete(&crd, Cascade::Background);
                    eventually("the type is withdrawn", || {
                        api.try_request("GET", "/apis/fleeting.example/v1", None)
                            .is_err()
                    });
                });
            }
            exchange.pass()
        }));
        vanished.is_completed()
    });
}

#[test]
fn a_dependent_that_goes_during_the_run_is_not_blamed() {
    let api = scene().plane.api();
    let (owner, dependent) = stuck_pair(&api, "freed");
    let change = move || {
        api.release(&dependent, ABANDONED);
        api.await_gone(&owner);
    };
    let run = scene()
        .ask("cm/owner -n freed", after_the_list(change))
        .exits(0);
    assert!(run.causes().is_empty(), "{run}");
}

#[test]
fn a_namesake_made_during_the_run_is_left_alone() {
    let api = scene().plane.api();
    let (owner, dependent) = stuck_pair(&api, "reborn");
    let change = move || {
        api.release(&dependent, ABANDONED);
        api.await_gone(&owner);
        create_abandoned(&api, config_map("reborn", "dependent"));
    };
    let run = scene()
        .ask(
            "cm/owner -n reborn --fix --force --yes",
            after_the_list(change),
        )
        .exits(0);
    let namesake = scene()
        .plane
        .api()
        .get(&config_map("reborn", "dependent"))
        .unwrap();
    assert!(
        !is_deleted(&namesake) && finalizers_of(&namesake) == [ABANDONED],
        "{run}"
    );
}

#[test]
fn a_stale_cache_is_not_believed() {
    let api = scene().plane.api();
    stuck_pair(&api, "stale");
    let run = scene().ask("cm/owner -n stale", |mut exchange| {
        if !exchange.is_list_of("configmaps") || exchange.parameter("resourceVersion").is_none() {
            return exchange.pass();
        }
        exchange.accept_plain_json();
        Reply::Whole(exchange.edited(|list| {
            for item in list["items"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(|item| name_of(item) == "dependent")
            {
                item["metadata"]["finalizers"] = json!(["earlier.example/long-removed"]);
            }
        }))
    });
    let run = run.exits(1).mentions(ABANDONED);
    assert!(!run.has_words("long-removed"), "{run}");
}

#[test]
fn the_cached_search_for_mirror_pods_overrules_no_consistent_read() {
    let api = scene().plane.api();
    api.create_namespace("lagging");
    let held = api.create(&pod("lagging", "held"));
    api.as_manager("departed-operator").hold(&held, ABANDONED);
    api.delete(&held, Cascade::Background);
    let was_stale = Arc::new(AtomicBool::new(false));
    let noted = was_stale.clone();
    let run = scene().ask("pod/held -n lagging", move |mut exchange| {
        if exchange.path() != "/api/v1/pods" || exchange.parameter("resourceVersion").is_none() {
            return exchange.pass();
        }
        exchange.accept_plain_json();
        Reply::Whole(exchange.edited(|list| {
            for item in list["items"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(|item| name_of(item) == "held")
            {
                item["metadata"]["finalizers"] = json!(["earlier.example/long-removed"]);
                noted.store(true, Ordering::SeqCst);
            }
        }))
    });
    let run = run.exits(1).mentions(ABANDONED);
    assert!(
        was_stale.load(Ordering::SeqCst) && !run.has_words("long-removed"),
        "{run}"
    );
}
