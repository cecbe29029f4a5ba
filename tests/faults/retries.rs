//! Faults that pass. A request that changes nothing is sent again, as client-go would send it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::proxy::{Exchange, Reply};
use crate::scene::*;

fn throttled() -> Reply {
    Reply::status(429, "TooManyRequests", "later")
}

/// Every request meets the fault twice before it gets through: discovery, reads and dry runs.
fn is_survived(namespace: &str, fault: fn() -> Reply) {
    let flaky = || {
        let tries = Mutex::new(HashMap::<String, usize>::new());
        move |exchange: Exchange| {
            let line = format!(
                "{} {} {:?}",
                exchange.request.method(),
                exchange.request.uri(),
                exchange.request.body()
            );
            let count = *tries
                .lock()
                .unwrap()
                .entry(line)
                .and_modify(|count| *count += 1)
                .or_insert(1);
            if count.is_multiple_of(3) {
                exchange.pass()
            } else {
                fault()
            }
        }
    };
    assert_unharmed(scene().ask(STUCK, flaky()));

    held_in(namespace);
    let run = scene().ask(
        &format!("cm/held -n {namespace} --fix --force --dry-run --stuck-after 0s"),
        flaky(),
    );
    run.exits(1).mentions("a dry run of it passed");
}

#[test]
fn a_closed_connection() {
    is_survived("hung-up", || Reply::HangUp);
}

#[test]
fn throttling() {
    is_survived("throttled", || throttled().with_header("retry-after", "0"));
}

#[test]
fn throttling_that_names_no_pause() {
    is_survived("throttled-vaguely", throttled);
}

#[test]
fn a_server_error_that_asks_for_another_try() {
    is_survived("behind", || {
        Reply::status(504, "Timeout", "the cache is behind").with_header("retry-after", "0")
    });
}

#[test]
fn a_pause_that_the_server_names_is_kept() {
    let first_try = Mutex::new(None);
    assert_unharmed(scene().ask(STUCK, move |exchange| {
        let is_early = exchange.is_list_of("databases")
            && first_try
                .lock()
                .unwrap()
                .get_or_insert_with(std::time::Instant::now)
                .elapsed()
                .as_secs()
                < 3;
        if is_early {
            Reply::of(503, "text/plain", "").with_header("retry-after", "3")
        } else {
            exchange.pass()
        }
    }));
}

/// The 503 of a dead aggregated API is evidence, and must come at once.
#[test]
fn a_server_error_that_asks_for_no_other_try_gets_none() {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let run = scene().ask(STUCK, move |exchange| {
        if exchange.path() != "/apis" {
            return exchange.pass();
        }
        count.fetch_add(1, SeqCst);
        Reply::of(503, "text/plain", "service unavailable")
    });
    run.exits(2);
    assert_eq!(asked.load(SeqCst), 1);
}
