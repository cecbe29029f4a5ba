//! Servers that answer, though not as asked. The diagnosis must come out the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::proxy::{Exchange, Reply};
use crate::scene::*;
use crate::support::*;

/// The server's cache ignores `limit`, so the list is sent around it.
fn one_per_page(exchange: &mut Exchange) {
    exchange.set_parameter("resourceVersion", None);
    exchange.set_parameter("limit", Some("1"));
}

fn expired() -> Reply {
    Reply::status(
        410,
        "Expired",
        "The provided continue parameter is too old to display a consistent list result.",
    )
}

#[test]
fn a_sound_proxy_changes_nothing() {
    assert_unharmed(scene().ask(STUCK, |exchange| exchange.pass()));
    let run = scene().ask(WOULD_HANG, |exchange| exchange.pass()).exits(1);
    assert_eq!(
        run.states(),
        ["would-hang ConfigMap/staging/stack"],
        "{run}"
    );
}

#[test]
fn an_expired_continue_token_starts_the_list_anew() {
    let has_expired = Arc::new(AtomicBool::new(false));
    let once = has_expired.clone();
    assert_unharmed(scene().ask(STUCK, move |mut exchange| {
        if exchange.is_list_of("databases") {
            one_per_page(&mut exchange);
            if exchange.parameter("continue").is_some() && !once.swap(true, SeqCst) {
                return expired();
            }
        }
        exchange.pass()
    }));
    assert!(has_expired.load(SeqCst));
}

#[test]
fn a_list_that_cannot_be_finished_is_a_gap() {
    let always_expired: fn(Exchange) -> Reply = |it| {
        if it.parameter("continue").is_some() {
            expired()
        } else {
            it.pass()
        }
    };
    let always_the_first_page: fn(Exchange) -> Reply = |mut it| {
        it.set_parameter("continue", None);
        it.accept_plain_json();
        Reply::Whole(it.edited(|list| list["metadata"]["continue"] = "more".into()))
    };
    for page in [always_expired, always_the_first_page] {
        let run = scene().ask(WOULD_HANG, move |mut exchange| {
            if !exchange.is_list_of("databases") {
                return exchange.pass();
            }
            one_per_page(&mut exchange);
            page(exchange)
        });
        assert_names_gap(&run.exits(3), "databases");
    }
}

#[test]
fn an_api_may_ignore_paging_selectors_and_the_wish_for_metadata() {
    let naive = |mut exchange: Exchange| {
        if exchange.is_for("databases") && exchange.request.method() == "GET" {
            exchange.accept_plain_json();
            for parameter in ["limit", "resourceVersion", "fieldSelector", "labelSelector"] {
                exchange.set_parameter(parameter, None);
            }
        }
        exchange.pass()
    };
    assert_unharmed(scene().ask(STUCK, naive));
    let run = scene().ask("databases -n shop -l app=none", naive).exits(0);
    assert!(run.states().is_empty(), "{run}");
}

#[test]
fn a_server_may_lack_aggregated_discovery() {
    assert_unharmed(scene().ask(STUCK, |mut exchange| {
        if !exchange.is_for_objects() {
            exchange.accept_plain_json();
        }
        exchange.pass()
    }));
}

#[test]
fn a_type_may_have_null_for_its_verbs() {
    assert_unharmed(scene().ask(STUCK, |exchange| {
        if exchange.path() != "/apis" {
            return exchange.pass();
        }
        Reply::Whole(exchange.edited(|discovery| {
            let types = discovery["items"][0]["versions"][0]["resources"].as_array_mut().unwrap();
            types.push(json!({"resource": "consoles", "responseKind": null, "scope": "Namespaced", "verbs": null}));
        }))
    }));
}

fn shift_times(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Array(elements) => elements
            .iter_mut()
            .for_each(|element| shift_times(element, by)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_times(field, by)),
        Value::String(text) => {
            *text = text
                .parse::<Timestamp>()
                .map_or(text.clone(), |time| (time + by).to_string())
        }
        _ => {}
    }
}

/// Moving every time that the server tells is the same as moving the client's clock the other way.
#[test]
fn the_clients_clock_may_be_hours_off() {
    let (plane, api) = (&scene().plane, scene().plane.api());
    api.create_namespace("clock");
    let node = Node::start(plane, "clock");
    let draining = node.run(with(
        pod("clock", "draining"),
        json!({"spec": {"terminationGracePeriodSeconds": 3600}}),
    ));
    node.wedge();
    api.delete(&draining, Cascade::Background);

    for hours in [-5, 5] {
        let by = SignedDuration::from_hours(hours);
        let shifted = move |mut exchange: Exchange| {
            if exchange.is_for_objects() {
                exchange.accept_plain_json();
            }
            let date = DateTimePrinter::new()
                .timestamp_to_rfc9110_string(&(Timestamp::now() + by))
                .unwrap();
            Reply::Whole(exchange.edited(|answer| shift_times(answer, by)))
                .with_header("date", &date)
        };
        let run = scene().ask("pod/draining -n clock", shifted).exits(0);
        assert_eq!(
            run.causes(),
            ["grace-period-running Pod/clock/draining"],
            "{run}"
        );
        assert_unharmed(scene().ask(STUCK, shifted));
    }
}
