//! What a wait or a teardown says when its time runs out.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::proxy::Reply;
use crate::scene::*;
use crate::support::*;

#[test]
fn allowing_gaps_does_not_make_a_success_of_a_target_that_was_never_seen_to_go() {
    held_in("last-seen");
    let served = AtomicUsize::new(0);
    let run = scene().ask(
        "cm/held -n last-seen --wait --allow-gaps --timeout 2s",
        move |exchange| {
            let fails = exchange.is_for("configmaps") && served.fetch_add(1, SeqCst) > 0;
            if fails {
                Reply::of(503, "text/plain", "service unavailable")
            } else {
                exchange.pass()
            }
        },
    );
    run.exits(1).mentions("not seen to be gone");
}

/// The proxy keeps showing the namespace as a delete leaves it, which is how it looks while it
/// waits its turn.
#[test]
fn a_namespace_that_waits_its_turn_is_still_being_deleted() {
    let api = scene().plane.api();
    let namespace = api.create_namespace("queued");
    // The real namespace stays as it is, or its controller's turn would come in the middle of a run.
    let queued = api.try_delete(&namespace, &json!({"dryRun": ["All"]}));
    let queued = queued.unwrap().to_string();
    eventually("the namespace has its usual content", || {
        let has = |kind| !api.list("v1", kind, "queued").is_empty();
        has("ServiceAccount") && has("ConfigMap")
    });
    for question in [
        "ns/queued --wait --timeout 2s",
        "--teardown ns/queued --timeout 2s",
    ] {
        let queued = queued.clone();
        let run =
            scene().ask(
                &format!("{question} --stuck-after 1h"),
                move |exchange| match exchange.path() {
                    "/api/v1/namespaces/queued" => {
                        Reply::of(200, "application/json", queued.clone())
                    }
                    _ if exchange.is_watch() => Reply::Silence,
                    _ => exchange.pass(),
                },
            );
        let run = run.exits(1).mentions("still being deleted");
        let target = &serde_json::from_str::<Value>(&run.stdout).unwrap()["targets"][0];
        assert!(
            target["state"] == "terminating" && target["causes"] == json!([]),
            "{run}"
        );
    }
}

#[test]
fn a_stalled_stage_is_explained_once_in_the_words_of_its_controller() {
    const WORDS: &str = "deletion protection is enabled";
    let (plane, api) = (&scene().plane, scene().plane.api());
    api.create_crd("vault.example", "Vault", true);
    let clean_up = |_: &Api, _: &Value| CleanUp::Failed(WORDS.to_owned());
    let operator = Operator::install(
        plane,
        OperatorSpec {
            clean_up,
            ..OperatorSpec::new("vault", "vault.example", "Vault")
        },
    );
    operator.hold(&api.create(&custom("vault.example", "Vault", "vault-system", "keys")));

    let run = scene()
        .ask(
            "--teardown ns/vault-system --yes --stuck-after 3s --timeout 25s",
            |it| it.pass(),
        )
        .exits(1);
    assert_eq!(run.stderr.matches("stalled at").count(), 1, "{run}");
    assert!(
        run.stderr.contains(WORDS) && run.stdout.contains(WORDS),
        "{run}"
    );

    // A wait that ends before `--stuck-after` quotes the controller too.
    let question = "vaults.vault.example/keys -n vault-system --wait --timeout 1s --stuck-after 1h";
    scene()
        .ask(question, |it| it.pass())
        .exits(1)
        .mentions(WORDS);
}
