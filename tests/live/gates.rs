//! The recipes of docs/ci.md, with the real Helm, Kustomize and Git, and `--after` on a cluster.

use std::fs;

use serde_json::json;

use crate::scene::*;
use crate::shared_plane;
use crate::support::*;

const RELEASE: &str = include_str!("../../docs/examples/release.yaml");
const CLAIM: &str = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n";

fn operator_alone() -> &'static str {
    RELEASE.rsplit_once("---\n").unwrap().0
}

/// Runs the first block under this heading, with no kubeconfig.
fn run_recipe(user: &Plugin, heading: &str) -> Run {
    let (_, section) = include_str!("../../docs/ci.md")
        .split_once(heading)
        .unwrap();
    let (_, block) = section.split_once("```sh\n").unwrap();
    let (recipe, _) = block.split_once("```").unwrap();
    assert_eq!(recipe.lines().count(), 3);
    let tools = helm().parent().unwrap().display();
    user.shell(&format!(
        "export KUBECONFIG=absent PATH=\"$PATH:{tools}\"; cd repository; {recipe}"
    ))
}

fn write(user: &Plugin, file: &str, content: &str) {
    let path = user.home().join("repository").join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn the_recipe_for_helm() {
    let user = &shared_plane().plugin();
    write(
        user,
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    write(user, "chart/templates/all.yaml", RELEASE);
    run_recipe(user, "### A Helm chart")
        .exits(1)
        .mentions("shop/templates/all.yaml");
    write(user, "chart/templates/all.yaml", operator_alone());
    run_recipe(user, "### A Helm chart").exits(0);
}

#[test]
fn the_recipe_for_kustomize() {
    let user = &shared_plane().plugin();
    write(
        user,
        "overlays/prod/kustomization.yaml",
        "{resources: [all.yaml], buildMetadata: [originAnnotations]}",
    );
    write(user, "overlays/prod/all.yaml", RELEASE);
    run_recipe(user, "### Kustomize")
        .exits(1)
        .mentions("overlays/prod/all.yaml");
    write(user, "overlays/prod/all.yaml", operator_alone());
    run_recipe(user, "### Kustomize").exits(0);
}

#[test]
fn the_recipe_for_a_gitops_pull_request() {
    let user = &shared_plane().plugin();
    write(user, "prod/kustomization.yaml", "resources: [all.yaml]");
    write(user, "prod/all.yaml", &format!("{RELEASE}{CLAIM}"));
    let commit = "git -c user.name=test -c user.email=test@example.com commit -qm base";
    user.shell(&format!(
        "cd repository; git init -qb main; git add .; {commit}; git remote add origin ."
    ))
    .exits(0);

    write(
        user,
        "prod/all.yaml",
        &format!("{}{CLAIM}", operator_alone()),
    );
    run_recipe(user, "### A GitOps pull request")
        .exits(0)
        .mentions("The change deletes 1 object");
    user.shell("cd repository; git worktree remove ../base")
        .exits(0);
    write(user, "prod/all.yaml", RELEASE);
    run_recipe(user, "### A GitOps pull request")
        .exits(1)
        .mentions("It would destroy data");
}

#[test]
fn a_change_is_judged_by_the_volumes_of_the_cluster() {
    let scene = Scene::shared("hornbeam");
    let (claim, _) = scene.claim("data");
    let volume = object(
        "v1",
        "PersistentVolume",
        "",
        text(&claim["spec"]["volumeName"]),
    );
    let user = scene.plane.plugin();
    let settings = config_map(scene.name, "settings").to_string();
    let named = object("v1", "PersistentVolumeClaim", scene.name, name_of(&claim));
    fs::write(
        user.home().join("before.json"),
        format!("{settings}{named}"),
    )
    .unwrap();
    fs::write(user.home().join("after.json"), settings).unwrap();

    for (policy, exit) in [("Retain", 0), ("Delete", 1)] {
        scene.api.patch(
            &volume,
            json!({"spec": {"persistentVolumeReclaimPolicy": policy}}),
        );
        let run = user.run("--preflight -f before.json --after after.json --fail-on data-loss --allow-gaps -o json");
        assert_eq!(
            run.exits(exit).states(),
            [format!("would-finish {}", label(&claim))]
        );
    }
    assert!(user.writes().is_empty());
}
