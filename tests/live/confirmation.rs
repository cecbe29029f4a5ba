//! Nothing is written until a person, `--yes` or a reviewed plan has agreed.

use std::thread;

use crate::case::*;
use crate::scene::*;
use crate::support::*;
use crate::terminal::{PROCEED, Terminal};

#[test]
fn a_terminal_is_shown_the_plan_and_asked() {
    let scene = Scene::shared("willow");
    let held = scene.abandoned("settings");
    let plugin = scene.plane.plugin();
    let arguments = format!("cm/settings -n willow {FORCE}");
    let answer = |line: &str| {
        let mut terminal = Terminal::start(&plugin, &arguments);
        let plan = terminal.expect(PROCEED);
        assert!(
            plan.contains(scene.plane.url()) && plan.contains(&scene.finalizer),
            "{plan}"
        );
        terminal.answer(line);
        terminal.finish()
    };
    answer("").exits(1);
    answer("n").exits(1);
    for key in ['c', 'd'] {
        let mut terminal = Terminal::start(&plugin, &arguments);
        terminal.expect(PROCEED);
        terminal.press_control(key);
        assert_ne!(terminal.finish().code, Some(0));
    }
    assert_read_only(&plugin);

    answer("y").exits(0);
    assert!(scene.api.is_gone(&held));
}

#[test]
fn an_override_needs_the_name_of_the_target() {
    let scene = Scene::shared("yew");
    let operator = scene.operator_that(|_, _| CleanUp::Skipped);
    let held = operator.hold(&scene.database("orders"));
    scene.delete(&held);
    let plugin = scene.plane.plugin();
    let answer = |line: &str| {
        let mut terminal = Terminal::start(
            &plugin,
            &format!("{} {FORCE} --finalizer {}", target(&held), scene.finalizer),
        );
        terminal.expect("Type the name orders to go on:");
        terminal.answer(line);
        terminal.finish()
    };
    answer("y").exits(1);
    assert_read_only(&plugin);
    answer("orders").exits(0);
    assert!(scene.api.is_gone(&held));
}

#[test]
fn without_a_terminal_it_needs_yes() {
    let scene = Scene::shared("acacia");
    scene.abandoned("settings");
    let plugin = scene.plane.plugin();
    plugin
        .run(&format!("cm/settings -n acacia {FORCE}"))
        .exits(2)
        .mentions("--yes");
    plugin
        .run_with_input(&format!("cm/settings -n acacia {FORCE}"), "y\n")
        .exits(2);
    assert_read_only(&plugin);
}

#[test]
fn a_reviewed_plan_is_carried_out_or_nothing_is() {
    let scene = Scene::shared("agave");
    let first = scene.abandoned("first");
    let plugin = scene.plane.plugin();
    let review = || {
        let run = plugin.run(&format!("-n agave {FORCE} --dry-run -o json"));
        let report = run.json();
        assert!(
            !outcomes(&report).is_empty()
                && outcomes(&report)
                    .iter()
                    .all(|outcome| *outcome == "planned"),
            "{run}"
        );
        text(&report["fix"]["hash"]).to_owned()
    };
    let outdated = review();
    assert_eq!(review(), outdated);
    plugin
        .run(&format!("-n agave {FORCE} --dry-run"))
        .mentions(&outdated);
    assert!(
        plugin.requests().iter().any(Request::is_probe),
        "the steps were not tried"
    );

    let second = scene.abandoned("second");
    let refused = plugin.run(&format!("-n agave {FORCE} --yes --plan {outdated}"));
    assert_ne!(refused.code, Some(0), "{refused}");
    let current = review();
    assert_ne!(current, outdated);
    assert_read_only(&plugin);

    plugin
        .run(&format!("-n agave {FORCE} --yes --plan {current}"))
        .exits(0);
    assert!(scene.api.is_gone(&first) && scene.api.is_gone(&second));
}

#[test]
fn steps_above_the_allowed_level_are_listed_with_their_flags() {
    let scene = Scene::shared("aloe");
    let case = Case::of(&scene, &scene.abandoned("settings"));
    let run = case.run(&format!("--fix --yes {AT_ONCE} -o json")).exits(1);
    assert_eq!(outcomes(&run.json()), ["needs-flags"], "{run}");
    assert_eq!(run.json()["fix"]["steps"][0]["level"], "force");
    case.run(&format!("--fix --yes {AT_ONCE}"))
        .exits(1)
        .mentions("--force");
    assert_read_only(&case.plugin);
}

#[test]
fn a_thousand_objects_take_one_confirmation_and_no_sweep_each() {
    const OBJECTS: usize = 1000;
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    thread::scope(|threads| {
        for first in 0..4 {
            let api = scene.api.as_manager("archiver");
            threads.spawn(move || {
                let held =
                    serde_json::json!({"metadata": {"finalizers": ["archiver.test/last-copy"]}});
                for index in (first..OBJECTS).step_by(4) {
                    api.create(&with(
                        config_map("shop", &format!("record-{index}")),
                        held.clone(),
                    ));
                }
            });
        }
    });
    scene.delete_namespace();

    let plugin = plane.plugin();
    let diagnosis = plugin.run(&format!("ns/shop {AT_ONCE}")).exits(1);
    assert!(
        diagnosis.stdout.lines().count() <= 40,
        "it does not fit a screen: {diagnosis}"
    );

    let plugin = plane.plugin();
    let mut terminal = Terminal::start(&plugin, &format!("ns/shop {FORCE}"));
    terminal.expect(PROCEED);
    terminal.answer("y");
    let run = terminal.finish().exits(0);
    assert_eq!(run.stdout.matches(PROCEED).count(), 1);
    assert!(scene.api.is_gone(&scene.namespace));
    assert!(
        scene.api.list("v1", "ConfigMap", "shop").is_empty(),
        "ghosts were left"
    );

    let requests = plugin.requests();
    let count =
        |wanted: fn(&Request) -> bool| requests.iter().filter(|request| wanted(request)).count();
    assert_eq!(
        count(|request| request.is_write() && request.resource() == "configmaps"),
        OBJECTS
    );
    // Every sweep lists Secrets once.
    let sweeps = count(|request| request.verb == "list" && request.resource() == "secrets");
    assert!(sweeps <= 10, "{sweeps} sweeps");
    assert!(requests.len() <= 3 * OBJECTS, "{} requests", requests.len());
}
