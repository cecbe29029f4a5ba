//! A fix or a teardown meets an API server that goes away, loses answers, or is too slow for
//! `--timeout`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::proxy::{Exchange, Reply};
use crate::scene::*;
use crate::support::*;

type Fault = fn() -> Reply;

const FIX: &str = "--fix --force --yes --stuck-after 0s";
const IN_DOUBT: &str = "may or may not";
/// Longer than all the retries of one read.
const RESTART: Duration = Duration::from_secs(6);

/// The server answers the first request that `is_last` picks, and then refuses connections for a
/// while.
fn restarting_after(is_last: fn(&Exchange) -> bool) -> impl Fn(Exchange) -> Reply + Send + Sync {
    let once = Once::new();
    move |exchange| {
        let reply = exchange.pass();
        if is_last(&exchange) {
            once.call_once(|| exchange.refuse_connections_for(RESTART));
        }
        reply.with_header("connection", "close")
    }
}

fn outcomes(run: &Run) -> Vec<String> {
    items(&run.json()["fix"]["steps"])
        .iter()
        .map(|step| text(&step["outcome"]).to_owned())
        .collect()
}

#[test]
fn a_fix_outlasts_a_restart_before_its_first_write() {
    let held = held_in("restart-early");
    let is_review = |exchange: &Exchange| exchange.path().ends_with("reviews");
    let run = scene()
        .ask(
            &format!("cm/held -n restart-early {FIX}"),
            restarting_after(is_review),
        )
        .exits(0);
    assert!(
        scene().plane.api().is_gone(&held) && !run.has_words(IN_DOUBT),
        "{run}"
    );
}

#[test]
fn the_last_look_outlasts_a_restart() {
    held_in("restart-late");
    let (has_written, once) = (AtomicBool::new(false), Once::new());
    let run = scene().ask(&format!("cm/held -n restart-late {FIX}"), move |exchange| {
        has_written.fetch_or(exchange.is_write(), SeqCst);
        let reply = exchange.pass();
        if has_written.load(SeqCst) && exchange.request.method() == "GET" && exchange.is_for("held")
        {
            once.call_once(|| exchange.refuse_connections_for(RESTART));
        }
        reply.with_header("connection", "close")
    });
    assert_eq!(run.exits(0).states(), ["gone ConfigMap/restart-late/held"]);
}

#[test]
fn a_look_that_cannot_read_the_target_ends_nothing() {
    let faults: [(&str, Fault); 2] = [
        ("look-unavailable", || {
            Reply::of(503, "text/plain", "service unavailable")
        }),
        ("look-forbidden", || {
            Reply::status(
                403,
                "Forbidden",
                r#"forbidden: User "tenant" cannot get this resource"#,
            )
        }),
    ];
    for (namespace, fault) in faults {
        let (held, began) = (held_in(namespace), OnceLock::<Instant>::new());
        let run = scene().ask(&format!("cm/held -n {namespace} {FIX}"), move |exchange| {
            if exchange.is_write() && began.set(Instant::now()).is_ok() {
                return Reply::status(409, "Conflict", "the object has been modified");
            }
            let is_down = began.get().is_some_and(|began| began.elapsed() < RESTART);
            if is_down && exchange.is_for_objects() {
                fault()
            } else {
                exchange.pass()
            }
        });
        let run = run.exits(0);
        assert!(scene().plane.api().is_gone(&held), "{run}");
    }
}

#[test]
fn a_write_that_is_cut_is_settled_by_a_read() {
    for (namespace, is_applied) in [("cut-after", true), ("cut-before", false)] {
        let (held, writes) = (held_in(namespace), Arc::new(AtomicUsize::new(0)));
        let count = writes.clone();
        let run = scene().ask(&format!("cm/held -n {namespace} {FIX}"), move |exchange| {
            if !exchange.is_write() || count.fetch_add(1, SeqCst) > 0 {
                return exchange.pass();
            }
            if is_applied {
                exchange.forward();
            }
            Reply::HangUp
        });
        let run = run.exits(0);
        assert!(
            scene().plane.api().is_gone(&held) && !run.has_words(IN_DOUBT),
            "{run}"
        );
        assert_eq!(outcomes(&run), ["done"], "{run}");
        assert_eq!(writes.load(SeqCst), if is_applied { 1 } else { 2 }, "{run}");
    }
}

#[test]
fn a_write_that_is_cut_stays_in_doubt_if_nothing_can_be_read() {
    held_in("cut-unread");
    let has_written = AtomicBool::new(false);
    let run = scene().ask(
        &format!("cm/held -n cut-unread {FIX} --timeout 8s"),
        move |exchange| {
            if exchange.is_write() {
                has_written.store(true, SeqCst);
                Reply::HangUp
            } else if has_written.load(SeqCst) && exchange.is_for("configmaps") {
                Reply::status(
                    403,
                    "Forbidden",
                    r#"forbidden: User "tenant" cannot get this resource"#,
                )
            } else {
                exchange.pass()
            }
        },
    );
    run.exits(1).mentions(IN_DOUBT);
}

#[test]
fn no_write_starts_after_the_timeout() {
    let api = scene().plane.api();
    api.create_namespace("slow-writes");
    for index in 0..20 {
        let held = create_abandoned(&api, config_map("slow-writes", &format!("held-{index}")));
        api.delete(&held, Cascade::Background);
    }
    let run = scene().ask(&format!("-n slow-writes {FIX} --timeout 3s"), |exchange| {
        if exchange.is_write() {
            std::thread::sleep(Duration::from_secs(4));
        }
        exchange.pass()
    });
    let run = run.exits(1).mentions("--timeout ran out");
    // Eight go side by side, and each of them outlasts the timeout.
    let left = api
        .list("v1", "ConfigMap", "slow-writes")
        .into_iter()
        .filter(is_deleted)
        .count();
    assert!(
        left >= 12 && !run.has_words(IN_DOUBT),
        "{left} are left: {run}"
    );
    assert_eq!(
        outcomes(&run)
            .iter()
            .filter(|outcome| *outcome == "done")
            .count(),
        20 - left,
        "{run}"
    );
}

fn dead_webhook_in(namespace: &str) -> Value {
    with(
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
            namespace,
        ),
        json!({"webhooks": [{
            "name": "check.departed.example", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "uninstalled", "name": "hook"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["configmaps"]}],
        }]}),
    )
}

#[test]
fn a_bypass_is_undone_after_a_restart_that_outlasts_the_timeout() {
    if kubernetes_minor() < 28 {
        return;
    }
    let (api, held) = (scene().plane.api(), held_in("restart-bypassed"));
    let webhook = api.create(&dead_webhook_in("restart-bypassed"));
    eventually("the server refuses", || {
        api.try_send("PATCH", &held, "?dryRun=All", Some(&json!({})))
            .is_err()
    });
    let question = format!("cm/held -n restart-bypassed {FIX} --timeout 3s");
    let run = scene()
        .ask(&question, restarting_after(Exchange::is_write))
        .exits(1)
        .mentions("--timeout ran out");
    let after = api.get(&webhook).unwrap();
    api.delete(&webhook, Cascade::Background);
    assert_eq!(
        after["metadata"]["generation"], 3,
        "it was bypassed, and put back: {run}"
    );
    assert_eq!(after["webhooks"], webhook["webhooks"], "{run}");
    assert!(
        api.is_terminating(&held) && !run.has_words(IN_DOUBT),
        "{run}"
    );
}

#[test]
fn a_teardown_outlasts_a_restart() {
    let api = scene().plane.api();
    let namespace = api.create_namespace("restart-teardown");
    let run = scene().ask(
        "--teardown ns/restart-teardown --yes",
        restarting_after(Exchange::is_write),
    );
    let run = run.exits(0).mentions("stage 1 of 1: finished");
    assert!(
        api.is_gone(&namespace) && run.stderr.matches("stage 1 of 1: deleting").count() == 1,
        "{run}"
    );
}
