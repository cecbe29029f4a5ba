//! A wait follows watches, and reads again whenever one lets it down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::proxy::{Exchange, Reply};
use crate::scene::*;
use crate::support::*;

type Fault = fn() -> Reply;

fn release(held: &Value) {
    scene().plane.api().release(held, ABANDONED);
}

/// The last look would find the target gone even if the wait had missed it, so the wait must end
/// before its timeout.
fn wait_ends(namespace: &str, handler: impl Fn(Exchange) -> Reply + Send + Sync + 'static) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let question = format!("cm/held -n {namespace} --wait --timeout 2m");
    std::thread::spawn(move || sender.send(scene().ask(&question, handler)));
    let run = receiver
        .recv_timeout(std::time::Duration::from_secs(100))
        .expect("the wait missed the deletion");
    let run = run.exits(0);
    assert_eq!(
        run.states(),
        [format!("gone ConfigMap/{namespace}/held")],
        "{run}"
    );
}

fn event(kind: &str, object: Value) -> Reply {
    Reply::of(
        200,
        "application/json",
        format!("{}\n", json!({"type": kind, "object": object})),
    )
}

#[test]
fn a_deletion_just_before_the_watch_begins_is_seen_without_polling() {
    let held = held_in("watched");
    let (has_watched, has_finished) = (AtomicBool::new(false), AtomicBool::new(false));
    wait_ends("watched", move |exchange| {
        if exchange.is_watch() {
            assert_eq!(exchange.path(), "/api/v1/namespaces/watched/configmaps");
            assert_eq!(
                exchange.parameter("fieldSelector").unwrap(),
                "metadata.name=held"
            );
            assert!(
                exchange.request.headers()["accept"]
                    .to_str()
                    .unwrap()
                    .contains("as=PartialObjectMetadata;")
            );
            if !has_watched.swap(true, SeqCst) {
                release(&held);
            }
            return exchange.pass();
        }
        // Once the watch has begun, nothing else is answered until the last look asks for
        // discovery.
        let is_waiting = has_watched.load(SeqCst) && !has_finished.load(SeqCst);
        if is_waiting && exchange.is_for_objects() {
            return Reply::HangUp;
        }
        has_finished.fetch_or(is_waiting, SeqCst);
        exchange.pass()
    });
}

#[test]
fn a_watch_that_fails_is_made_good_by_reading_again() {
    let faults: [(&str, Fault); 5] = [
        ("watch-closed", || Reply::of(200, "application/json", "")),
        ("watch-expired", || {
            event(
                "ERROR",
                json!({"kind": "Status", "code": 410, "reason": "Expired"}),
            )
        }),
        ("watch-garbled", || Reply::of(200, "text/html", "<html>\n")),
        ("watch-hung-up", || Reply::HangUp),
        ("watch-buffered", || Reply::Silence),
    ];
    for (namespace, fault) in faults {
        let (held, watches) = (held_in(namespace), AtomicUsize::new(0));
        wait_ends(namespace, move |exchange| {
            if !exchange.is_watch() {
                return exchange.pass();
            }
            if watches.fetch_add(1, SeqCst) == 1 {
                release(&held);
            }
            fault()
        });
    }
}

#[test]
fn a_caller_who_may_not_watch_asks_once_and_then_polls() {
    let (held, watches, polls) = (
        held_in("unwatchable"),
        Arc::new(AtomicUsize::new(0)),
        AtomicUsize::new(0),
    );
    let refused = watches.clone();
    wait_ends("unwatchable", move |exchange| {
        if exchange.is_watch() {
            refused.fetch_add(1, SeqCst);
            return Reply::status(
                403,
                "Forbidden",
                r#"forbidden: User "tenant" cannot watch this resource"#,
            );
        }
        if refused.load(SeqCst) > 0 && exchange.is_for("held") && polls.fetch_add(1, SeqCst) == 2 {
            release(&held);
        }
        exchange.pass()
    });
    assert_eq!(watches.load(SeqCst), 1);
}

#[test]
fn a_wait_outlasts_a_restart_of_the_server() {
    let (held, lost) = (held_in("restarted"), AtomicUsize::new(0));
    wait_ends("restarted", move |exchange| {
        let is_down = (exchange.is_watch() || lost.load(SeqCst) > 0) && lost.load(SeqCst) < 8;
        if !is_down {
            return exchange.pass();
        }
        if lost.fetch_add(1, SeqCst) == 3 {
            release(&held);
        }
        Reply::HangUp
    });
}

#[test]
fn the_deletion_of_a_namesake_does_not_end_a_wait() {
    let (held, watches) = (held_in("namesake"), AtomicUsize::new(0));
    wait_ends("namesake", move |exchange| {
        if !exchange.is_watch() {
            return exchange.pass();
        }
        if watches.fetch_add(1, SeqCst) == 1 {
            release(&held);
        }
        event(
            "DELETED",
            with(held.clone(), json!({"metadata": {"uid": "another"}})),
        )
    });
}
