//! Temporary changes are undone, however the run ends. A leftover concerns every later run in the
//! cluster, so each test has a control plane of its own.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::since;
use crate::support::*;

/// An expiry long past, in Unix seconds.
const EXPIRED: &str = "1600000000";

/// Held ConfigMaps whose finalizer cannot be removed without a bypass, and the webhook in the way.
fn stage_bypasses(scene: &Scene, count: usize) -> (Vec<Value>, Value) {
    let held: Vec<Value> = (0..count)
        .map(|index| scene.abandoned(&format!("record-{index}")))
        .collect();
    let mut webhook = scene.webhook(scene.missing_service(), "UPDATE", "configmaps");
    webhook["webhooks"][0]["matchConditions"] =
        json!([{"name": "own", "expression": "request.name != 'exempt'"}]);
    let webhook = scene.api.create(&webhook);
    scene.await_refusal("PATCH", &held[0]);
    (held, webhook)
}

fn is_bypassed(scene: &Scene, webhook: &Value) -> bool {
    scene.field(webhook, "/webhooks") != webhook["webhooks"]
}

fn expire_bypass(scene: &Scene, webhook: &Value) {
    scene.api.update(webhook, "", |latest| {
        for condition in latest["webhooks"][0]["matchConditions"]
            .as_array_mut()
            .unwrap()
        {
            if let Some(marker) = text(&condition["name"]).strip_prefix("why-stuck/bypass-until-") {
                let (_, number) = marker.split_once('-').unwrap();
                condition["name"] = format!("why-stuck/bypass-until-{EXPIRED}-{number}").into();
            }
        }
    });
}

/// Sends `signal` when the server has carried out write number `step`, counted from 1. `None` if
/// there are fewer.
fn interrupt(scene: &Scene, object: &Value, step: usize, signal: &str) -> Option<Run> {
    let mut run = Stepped::start(
        &scene.plane.plugin(),
        &format!("{} {FORCE} --yes", target(object)),
    );
    for _ in 1..step {
        run.next_write()?.pass();
    }
    run.next_write()?.pass_and(|| run.signal(signal));
    Some(run.finish())
}

#[test]
fn a_later_run_mends_what_a_kill_at_any_step_of_a_bypass_leaves() {
    if !since(28) {
        return;
    }
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let (mut held, webhook) = stage_bypasses(&scene, 13);
    let bystander = held.pop().unwrap();
    let (held, spares) = held.split_at(6);

    let mut leftovers = 0;
    for (step, object) in (1..).zip(held) {
        scene.await_refusal("PATCH", object);
        if interrupt(&scene, object, step, "KILL").is_none() {
            assert!(
                leftovers >= 2,
                "a bypass is in place before and after the write that it is for"
            );
            return;
        }
        // Another machine: nothing of the killed run's state folder is at hand.
        let plugin = plane.plugin();
        if is_bypassed(&scene, &webhook) {
            leftovers += 1;
            let probe = scene
                .api
                .try_send("PATCH", &bystander, "?dryRun=All", Some(&json!({})));
            assert!(probe.is_err(), "the bypass lets other objects through");
            for question in [target(&bystander), "-A".into()] {
                let run = plugin.run(&format!("{question} {AT_ONCE} -o json"));
                assert!(
                    all_findings(&run.json()).contains(&finding("leftover", &webhook)),
                    "{run}"
                );
            }
            expire_bypass(&scene, &webhook);
        }
        // A fix whose targets are all gone writes nothing.
        let mended = if scene.api.is_gone(object) {
            &spares[step - 1]
        } else {
            object
        };
        let run = plugin
            .run(&format!("{} {FORCE} --yes", target(mended)))
            .exits(0);
        assert!(
            scene.api.is_gone(object) && !is_bypassed(&scene, &webhook),
            "after a kill at step {step}: {run}"
        );
    }
    panic!("a bypass takes more steps than there are objects to try it on");
}

#[test]
fn a_bypass_is_undone_on_a_signal_and_on_failure() {
    if !since(28) {
        return;
    }
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let (held, webhook) = stage_bypasses(&scene, 4);
    for (object, signal) in held.iter().zip(["INT", "TERM"]) {
        scene.await_refusal("PATCH", object);
        let run = interrupt(&scene, object, 1, signal).expect("the plugin writes");
        assert!(!is_bypassed(&scene, &webhook), "after SIG{signal}: {run}");
    }

    let mut run = Stepped::start(
        &plane.plugin(),
        &format!("{} {FORCE_IN_VAIN} --yes", target(&held[2])),
    );
    let mut failures = 0;
    while let Some(write) = run.next_write() {
        if write.path().contains("/configmaps/") {
            assert!(is_bypassed(&scene, &webhook));
            failures += 1;
            write.fail();
        } else {
            write.pass();
        }
    }
    let run = run.finish().exits(1);
    assert_eq!(failures, 1, "a failed write is not sent again blind: {run}");
    assert!(!is_bypassed(&scene, &webhook), "{run}");

    // A marker that has not expired may belong to a run that is still at work.
    interrupt(&scene, &held[2], 1, "KILL").expect("the plugin writes");
    let left = scene.field(&webhook, "/webhooks");
    plane
        .plugin()
        .run(&format!("{} {FORCE} --yes", target(&held[3])))
        .exits(0);
    assert_eq!(scene.field(&webhook, "/webhooks"), left);

    // Once it has, it is undone even though nothing is stuck any more.
    scene.api.release(&held[2], &scene.finalizer);
    expire_bypass(&scene, &webhook);
    plane.plugin().run(&format!("-A {FORCE} --yes")).exits(0);
    assert!(!is_bypassed(&scene, &webhook));
}

#[test]
fn a_namespace_made_for_a_ghost_is_removed_unless_it_has_been_used() {
    let plane = ControlPlane::start();
    let scenes = ["signalled", "unused", "used"].map(|name| Scene::on(&plane, name));
    let ghosts = scenes.each_ref().map(|scene| {
        let ghost = scene.hold(&scene.config_map("settings"));
        scene.delete(&scene.namespace);
        ghost
    });
    scenes.iter().for_each(Scene::force_namespace_away);
    let [signalled, unused, used] = &scenes;

    let run = interrupt(signalled, &ghosts[0], 1, "TERM").expect("the plugin writes");
    assert!(
        signalled
            .api
            .get(&signalled.namespace)
            .is_none_or(|namespace| is_deleted(&namespace)),
        "{run}"
    );

    for (scene, ghost) in [(unused, &ghosts[1]), (used, &ghosts[2])] {
        interrupt(scene, ghost, 1, "KILL").expect("the plugin writes");
    }
    let run = plane.plugin().run(&format!("-A {AT_ONCE} -o json"));
    for scene in [unused, used] {
        assert!(
            all_findings(&run.json()).contains(&finding("leftover", &scene.namespace)),
            "{run}"
        );
        assert!(
            scene
                .field(
                    &scene.namespace,
                    "/metadata/annotations/why-stuck~1temporary-until"
                )
                .is_string()
        );
        scene.api.patch(
            &scene.namespace,
            json!({"metadata": {"annotations": {"why-stuck/temporary-until": EXPIRED}}}),
        );
    }
    let newcomer = eventually_some("the namespace takes objects", || {
        used.api.try_create(&config_map("used", "new")).ok()
    });

    plane.plugin().run(&format!("-A {FORCE} --yes")).exits(0);
    assert!(ghosts.iter().all(|ghost| used.api.is_gone(ghost)));
    eventually("the unused namespace is gone", || {
        unused.api.get(&unused.namespace).is_none()
    });
    assert_live(
        &used.api,
        [&newcomer, &object("v1", "Namespace", "", "used")],
    );
}
