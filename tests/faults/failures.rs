//! Requests that fail. Each way of failing meets each kind of read that a verdict rests on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;

use crate::proxy::{Exchange, Reply};
use crate::scene::*;
use crate::support::{Cascade, config_map, holds_within, items};

type Fault = fn(&Exchange) -> Reply;

const SHORT_DEADLINE: &str = "--request-timeout 3s";
const HTML: &str = "<html><head><title>Sign in</title></head><body>gateway</body></html>";

fn only(hit: fn(&Exchange) -> bool, fault: Fault) -> impl Fn(Exchange) -> Reply {
    move |exchange| {
        if hit(&exchange) {
            fault(&exchange)
        } else {
            exchange.pass()
        }
    }
}

fn forbidden(_: &Exchange) -> Reply {
    Reply::status(
        403,
        "Forbidden",
        r#"forbidden: User "tenant" cannot list this resource"#,
    )
}

/// A body of the right length and type whose second half is noise.
fn garbled(exchange: &Exchange) -> Reply {
    let spoil = |body: Bytes| {
        body.iter()
            .enumerate()
            .map(|(at, &byte)| if at < body.len() / 2 { byte } else { 0xff })
            .collect()
    };
    Reply::Whole(exchange.forward().map(spoil))
}

/// A preflight that cannot see the dependent has no verdict, and a diagnosis that cannot see the
/// operator does not call it missing.
fn ends_in_a_gap(flags: &str, fault: Fault) {
    let run = scene()
        .ask(
            &format!("{WOULD_HANG} {flags}"),
            only(|it| it.is_for("databases"), fault),
        )
        .exits(3);
    assert_eq!(run.states(), ["unknown ConfigMap/staging/stack"], "{run}");
    assert_names_gap(&run, "databases");

    let hides_operator =
        |it: &Exchange| it.path().starts_with("/apis/apps/v1/") && it.is_for("deployments");
    let run = scene()
        .ask(
            &format!("{STUCK} --stuck-after 0s {flags}"),
            only(hides_operator, fault),
        )
        .exits(1);
    assert_eq!(
        run.causes(),
        ["controller-unknown Database/shop/orders"],
        "{run}"
    );
    assert_names_gap(&run, "deployments");
}

/// Without discovery there is nothing to go on.
fn ends_in_advice(flags: &str, fault: Fault) {
    let run = scene()
        .ask(
            &format!("{STUCK} {flags}"),
            only(|it| it.path() == "/apis", fault),
        )
        .exits(2)
        .mentions("check");
    assert!(
        run.stdout.is_empty() && !run.stderr.contains("<html>"),
        "{run}"
    );
}

macro_rules! faults {
    ($($name:ident: $flags:expr, $fault:expr;)*) => {$(
        #[test]
        fn $name() {
            ends_in_a_gap($flags, $fault);
            ends_in_advice($flags, $fault);
        }
    )*};
}

faults! {
    a_forbidden_type: "", forbidden;
    an_internal_error: "", |_| Reply::status(500, "InternalError", "etcdserver: leader changed");
    an_unavailable_server: "", |_| Reply::of(503, "text/plain", "service unavailable");
    a_server_that_always_asks_for_another_try: "", |_| Reply::of(503, "text/plain", "").with_header("retry-after", "0");
    throttling_that_never_ends: "", |_| Reply::status(429, "TooManyRequests", "later").with_header("retry-after", "0");
    throttling_for_an_hour: "", |_| Reply::status(429, "TooManyRequests", "later").with_header("retry-after", "3600");
    no_answer: SHORT_DEADLINE, |_| Reply::Silence;
    an_answer_that_stalls: SHORT_DEADLINE, |it| Reply::Stalled(it.forward());
    a_closed_connection: "", |_| Reply::HangUp;
    a_cut_body: "", |it| Reply::Cut(it.forward());
    a_cut_body_that_seems_whole: "", |it| Reply::Whole(it.forward().map(|body| body.slice(..body.len() / 2)));
    an_empty_body: "", |it| Reply::Whole(it.forward().map(|_| Bytes::new()));
    a_garbled_body: "", garbled;
    an_html_error_page: "", |_| Reply::of(502, "text/html", HTML);
    an_html_page_that_claims_success: "", |_| Reply::of(200, "text/html", HTML);
    a_gateways_not_found: "", |_| Reply::of(404, "text/html", HTML);
    json_of_another_kind: "", |_| Reply::of(200, "application/json", r#"{"error": "no route"}"#);
}

#[test]
fn a_forbidden_namespace_is_not_called_clean() {
    let run = scene()
        .ask("-n shop", only(|it| it.is_for("shop"), forbidden))
        .exits(3);
    assert_names_gap(&run, "shop");
}

#[test]
fn a_target_that_cannot_be_read_is_not_called_gone() {
    for fault in [forbidden, garbled, |_: &Exchange| {
        Reply::of(404, "text/html", HTML)
    }] {
        let run = scene()
            .ask(STUCK, only(|it| it.is_for("configmaps"), fault))
            .exits(3);
        assert!(
            run.states().iter().all(|state| !state.starts_with("gone")),
            "{run}"
        );
        assert_names_gap(&run, "configmaps");
    }
}

#[test]
fn a_search_with_a_hole_finds_no_controller_missing() {
    let api = scene().plane.api();
    api.create_namespace("holes");
    api.delete(
        &create_abandoned(&api, config_map("holes", "held")),
        Cascade::Background,
    );
    let question = "cm/held -n holes --stuck-after 0s";
    assert_eq!(
        scene().ask(question, |it| it.pass()).causes(),
        ["controller-missing ConfigMap/holes/held"]
    );
    for plural in [
        "deployments",
        "statefulsets",
        "daemonsets",
        "clusterroles",
        "clusterrolebindings",
        "leases",
    ] {
        let run = scene()
            .ask(question, move |it| {
                if it.is_for(plural) {
                    Reply::HangUp
                } else {
                    it.pass()
                }
            })
            .exits(1);
        assert_eq!(
            run.causes(),
            ["controller-unknown ConfigMap/holes/held"],
            "{run}"
        );
        assert_names_gap(&run, plural);
    }
}

#[test]
fn a_wait_does_not_take_a_failed_read_for_the_end() {
    let served = AtomicUsize::new(0);
    let run = scene().ask(&format!("{STUCK} --wait --timeout 2s"), move |exchange| {
        let fails = exchange.is_for("configmaps") && served.fetch_add(1, SeqCst) > 0;
        if fails {
            Reply::of(404, "text/html", HTML)
        } else {
            exchange.pass()
        }
    });
    assert_names_gap(&run.exits(3), "configmaps");
}

#[test]
fn a_write_that_fails_is_not_called_a_success() {
    let api = scene().plane.api();
    api.create_namespace("unwritable");
    let held = create_abandoned(&api, config_map("unwritable", "held"));
    api.delete(&held, Cascade::Background);
    let question = "cm/held -n unwritable --fix --force --yes --stuck-after 0s --timeout 5s";
    let is_write =
        |it: &Exchange| it.request.method() == "PATCH" && it.parameter("dryRun").is_none();
    let faults: [Fault; 2] = [|_| Reply::HangUp, |_| Reply::of(200, "text/html", HTML)];
    for fault in faults {
        let run = scene().ask(question, only(is_write, fault)).exits(1);
        assert_eq!(run.states(), ["stuck ConfigMap/unwritable/held"], "{run}");
    }

    // Here the write lands, and only its answer is lost.
    let run = scene()
        .ask(question, only(is_write, |it| Reply::Cut(it.forward())))
        .exits(0);
    assert!(api.is_gone(&held), "{run}");
}

#[test]
fn a_fix_writes_nothing_on_the_strength_of_a_gap() {
    let wrote = Arc::new(AtomicBool::new(false));
    let seen = wrote.clone();
    let run = scene().ask(
        &format!("{STUCK} --stuck-after 0s --fix --force --yes --no-probe"),
        move |exchange| {
            if exchange.request.method() != "GET" && !exchange.path().contains("reviews") {
                seen.store(true, SeqCst);
                return forbidden(&exchange);
            }
            if exchange.path().starts_with("/apis/apps/v1/") {
                Reply::HangUp
            } else {
                exchange.pass()
            }
        },
    );
    let run = run.exits(1);
    assert!(!wrote.load(SeqCst), "{run}");
}

#[test]
fn credentials_that_expire_midway_end_the_run() {
    let served = AtomicUsize::new(0);
    let run = scene().ask(STUCK, move |exchange| {
        let has_expired = exchange.is_for_objects() && served.fetch_add(1, SeqCst) >= 3;
        if has_expired {
            Reply::status(401, "Unauthorized", "Unauthorized")
        } else {
            exchange.pass()
        }
    });
    assert_eq!(run.exits(2).mentions("log in again").stdout, "");
}

#[test]
fn a_slow_api_does_not_hold_up_the_others() {
    // Whichever of the two comes first is answered only once the other has come too.
    let arrived = [AtomicBool::new(false), AtomicBool::new(false)];
    assert_unharmed(scene().ask(STUCK, move |exchange| {
        if let Some(index) = ["databases", "secrets"]
            .iter()
            .position(|plural| exchange.is_list_of(plural))
        {
            arrived[index].store(true, SeqCst);
            if !holds_within(Duration::from_secs(10), || arrived[1 - index].load(SeqCst)) {
                return Reply::HangUp;
            }
        }
        exchange.pass()
    }));
}

#[test]
fn a_dead_api_is_waited_for_once() {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let run = scene().ask(&format!("{STUCK} {SHORT_DEADLINE}"), move |exchange| {
        if !exchange.is_for("limitranges") {
            return exchange.pass();
        }
        count.fetch_add(1, SeqCst);
        Reply::Silence
    });
    let run = run.exits(1);
    assert_eq!(
        (run.causes(), items(&run.json()["gaps"]).len()),
        (vec![CAUSE.to_owned()], 1),
        "{run}"
    );
    assert_eq!(asked.load(SeqCst), 1);
}

#[test]
fn a_read_that_was_only_sent_ahead_and_failed_is_sent_again_when_it_is_needed() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counted = asked.clone();
    let run = scene().ask(&format!("{STUCK} --stuck-after 0s"), move |exchange| {
        let is_of_a_sweep = exchange.parameter("resourceVersion").is_some();
        if exchange.is_list_of("clusterrolebindings")
            && !is_of_a_sweep
            && counted.fetch_add(1, SeqCst) == 0
        {
            Reply::status(500, "InternalError", "etcdserver: leader changed")
        } else {
            exchange.pass()
        }
    });
    assert_eq!(asked.load(SeqCst), 2, "{run}");
    assert_eq!(run.causes(), [CAUSE], "{run}");
    assert!(items(&run.json()["gaps"]).is_empty(), "{run}");
}
