//! ownerReferences that the garbage collector cannot follow.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn owner_ref_unresolvable() {
    let scene = Scene::shared("fig");
    let [owner, dependent, bystander] =
        ["release", "values", "notes"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({"apiVersion": "batch/v1"}));
    let case = Case::of(&scene, &owner).caused_by("owner-ref-unresolvable", &dependent);
    assert_eq!(case.is_foreseen(Cascade::Foreground), "would-hang");
    scene.api.delete(&owner, Cascade::Foreground);
    case.is_diagnosed().mentions("batch/v1");
    case.is_freed_at(Level::Safe);
    assert!(scene.api.is_gone(&dependent), "the dependent leaked");
    assert_live(&scene.api, [&bystander]);
}

#[test]
fn the_printed_commands_mend_a_reference() {
    let scene = Scene::shared("fir");
    let [owner, dependent] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &dependent, json!({"kind": "configmaps"}));
    scene.api.delete(&owner, Cascade::Foreground);
    let case = Case::of(&scene, &owner);
    let report = case.run("-o json").exits(1).json();
    case.plugin
        .shell(text(
            &report["targets"][0]["causes"][0]["remedies"][0]["command"],
        ))
        .exits(0);
    scene.api.await_gone(&owner);
    scene.api.await_gone(&dependent);
}

#[test]
fn a_dependent_with_a_second_live_owner_survives_the_repair() {
    let scene = Scene::shared("ginkgo");
    let [doomed, live, shared] = ["old", "new", "shared"].map(|name| scene.config_map(name));
    scene.own(&doomed, &shared, json!({}));
    scene.own(&live, &shared, json!({"apiVersion": "v2"}));
    let case = Case::of(&scene, &doomed).caused_by("owner-ref-unresolvable", &shared);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&doomed, Cascade::Foreground);
    case.is_diagnosed();
    case.is_freed_at(Level::Safe);
    assert_live(&scene.api, [&live, &shared]);
    assert_eq!(
        scene.field(&shared, "/metadata/ownerReferences"),
        json!([reference_to(&live)])
    );
}

#[test]
fn a_leaked_dependent_is_stuck() {
    let scene = Scene::shared("guava");
    let [owner, leaked] = ["release", "values"].map(|name| scene.config_map(name));
    scene.own(&owner, &leaked, json!({"apiVersion": "batch/v1"}));
    scene.delete(&owner);
    let case = Case::of(&scene, &leaked).caused_by("owner-ref-unresolvable", &leaked);
    case.is_diagnosed();
    case.plugin.run(&format!("-n guava {FORCE_IN_VAIN} --yes"));
    assert_live(&scene.api, [&leaked]);
    case.is_freed_at(Level::Force);
}

#[test]
fn owner_ref_invalid_scope() {
    let scene = Scene::shared("hazel");
    let owner = scene.config_map("release");
    let dependent = scene.api.create(&role("", "hazel-viewer", json!([])));
    scene.own(&owner, &dependent, json!({}));
    let case = Case::of(&scene, &owner).caused_by("owner-ref-invalid-scope", &dependent);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&owner, Cascade::Foreground);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
    assert_live(&scene.api, [&dependent]);
}

#[test]
fn ownership_cycle() {
    let scene = Scene::shared("hemlock");
    let [first, second] = ["first", "second"].map(|name| scene.hold(&scene.config_map(name)));
    scene.own(&first, &second, json!({}));
    scene.own(&second, &first, json!({}));
    // The collector breaks a ring only at a live member, so both are marked before the cascade
    // begins.
    for cascade in [Cascade::Background, Cascade::Foreground] {
        scene.api.delete(&first, cascade);
        scene.api.delete(&second, cascade);
    }
    scene.api.release(&first, &scene.finalizer);
    scene.api.release(&second, &scene.finalizer);

    let case = Case::of(&scene, &second).caused_by("ownership-cycle", &first);
    case.is_diagnosed();
    case.is_freed_at(Level::Safe);
    scene.api.await_gone(&first);
}

#[test]
fn an_object_that_owns_itself_is_a_cycle() {
    let scene = Scene::shared("hickory");
    let object = scene.config_map("loop");
    scene.own(&object, &object, json!({}));
    let case = Case::of(&scene, &object).caused_by("ownership-cycle", &object);
    assert_eq!(case.is_foreseen(Cascade::Foreground), "would-hang");
    scene.api.delete(&object, Cascade::Foreground);
    case.is_diagnosed();
    case.is_freed_at(Level::Safe);
}

#[test]
fn only_the_end_of_a_chain_of_waits_is_a_cause() {
    let scene = Scene::shared("holly");
    let [top, middle, leaf] = ["top", "middle", "leaf"].map(|name| scene.config_map(name));
    scene.own(&top, &middle, json!({}));
    scene.own(&middle, &leaf, json!({}));
    scene.hold(&leaf);
    let case = Case::of(&scene, &top).caused_by("controller-missing", &leaf);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&top, Cascade::Foreground);
    scene.api.await_terminating(&leaf);
    case.is_diagnosed().mentions("middle");
    case.is_freed_at(Level::Force);
    let writes = case.plugin.writes();
    assert!(
        writes
            .iter()
            .all(|write| write.object_ref["name"] == "leaf"),
        "the path was written to: {writes:#?}"
    );
}
