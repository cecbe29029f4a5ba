//! A fix meets a server that is busy, slow or away.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::time::Duration;

use crate::proxy::{Exchange, Reply};
use crate::scene::*;

const FIX: &str = "--fix --force --yes --stuck-after 0s";

/// The fix succeeds although the first two requests that `is_hit` picks meet the fault.
fn is_survived(namespace: &str, is_hit: fn(&Exchange) -> bool, fault: fn() -> Reply) {
    let (held, hits) = (held_in(namespace), Arc::new(AtomicUsize::new(0)));
    let count = hits.clone();
    let run = scene().ask(&format!("cm/held -n {namespace} {FIX}"), move |exchange| {
        if is_hit(&exchange) && count.fetch_add(1, SeqCst) < 2 {
            fault()
        } else {
            exchange.pass()
        }
    });
    let run = run.exits(0);
    assert!(
        scene().plane.api().is_gone(&held) && hits.load(SeqCst) > 2,
        "{run}"
    );
    assert!(!run.has_words("may or may not"), "{run}");
}

fn is_read_before_write(exchange: &Exchange) -> bool {
    let is_whole = exchange.request.headers()["accept"] == "application/json";
    exchange.request.method() == "GET" && exchange.is_for("held") && is_whole
}

fn unavailable() -> Reply {
    Reply::of(503, "text/plain", "service unavailable")
}

#[test]
fn a_write_that_is_throttled_is_tried_again() {
    let throttled =
        || Reply::status(429, "TooManyRequests", "later").with_header("retry-after", "1");
    is_survived("write-throttled", Exchange::is_write, throttled);
}

#[test]
fn a_write_that_finds_the_server_unavailable_is_tried_again() {
    is_survived("write-unavailable", Exchange::is_write, unavailable);
}

#[test]
fn a_write_is_tried_again_when_the_read_before_it_fails() {
    is_survived("write-unread", is_read_before_write, unavailable);
}

#[test]
fn a_write_whose_connection_is_refused_is_tried_again() {
    let (held, once) = (held_in("write-unsent"), Once::new());
    let run = scene().ask(&format!("cm/held -n write-unsent {FIX}"), move |exchange| {
        let reply = exchange.pass();
        if is_read_before_write(&exchange) {
            once.call_once(|| exchange.refuse_connections_for(Duration::from_millis(300)));
        }
        // So that each request needs a connection of its own.
        reply.with_header("connection", "close")
    });
    let run = run.exits(0);
    assert!(scene().plane.api().is_gone(&held), "{run}");
}

#[test]
fn throttling_that_never_ends_is_met_with_growing_pauses_until_the_timeout() {
    let (held, writes) = (held_in("write-starved"), Arc::new(AtomicUsize::new(0)));
    let count = writes.clone();
    let run = scene().ask(
        &format!("cm/held -n write-starved {FIX} --timeout 7s"),
        move |exchange| {
            if !exchange.is_write() {
                return exchange.pass();
            }
            count.fetch_add(1, SeqCst);
            Reply::status(429, "TooManyRequests", "later")
        },
    );
    let run = run.exits(1).mentions("--timeout ran out");
    assert!(
        scene().plane.api().is_terminating(&held) && !run.has_words("may or may not"),
        "{run}"
    );
    // Pauses of 0.5, 1, 2 and 4 s leave no room for more.
    assert!((1..=4).contains(&writes.load(SeqCst)), "{run}");
}

#[test]
fn a_write_that_the_server_refuses_is_sent_once() {
    let (held, writes) = (held_in("write-refused"), Arc::new(AtomicUsize::new(0)));
    let count = writes.clone();
    let run = scene().ask(
        &format!("cm/held -n write-refused {FIX}"),
        move |exchange| {
            if !exchange.is_write() {
                return exchange.pass();
            }
            count.fetch_add(1, SeqCst);
            Reply::status(422, "Invalid", "not today")
        },
    );
    let run = run.exits(1).mentions("not today");
    assert!(
        scene().plane.api().is_terminating(&held) && writes.load(SeqCst) == 1,
        "{run}"
    );
}
