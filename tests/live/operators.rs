//! `--operator`, with the real Helm as a step of the plan.

use std::fs;

use serde_json::{Value, json};

use crate::rbac::under;
use crate::scene::*;
use crate::support::*;

/// An operator with no Pod, installed as the release `NAME` of the chart `NAME-chart`.
struct Chart {
    deployment: Value,
    crd: Value,
    record: Value,
    /// A ConfigMap in `default`, which Helm creates as a hook.
    hook: Value,
}

impl Chart {
    fn install(scene: &Scene, hook_event: &str) -> Self {
        let name = scene.name;
        let rules = json!([{"apiGroups": [scene.group], "resources": ["*"], "verbs": ["get"]}]);
        let role = role("", name, rules);
        let account = json!({"kind": "ServiceAccount", "namespace": name, "name": name});
        let deployment = workload(
            "Deployment",
            name,
            "manager",
            json!({"serviceAccountName": name}),
        );
        let deployment = with(deployment, json!({"spec": {"replicas": 0}}));
        let hook = with(
            config_map("default", name),
            json!({"metadata": {"annotations": {"helm.sh/hook": hook_event}}}),
        );
        let crd = with(
            object(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                "",
                &format!("databases.{}", scene.group),
            ),
            json!({"spec": {
                "group": scene.group, "scope": "Namespaced",
                "names": {"kind": "Database", "plural": "databases"},
                "versions": [{"name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object"}}}],
            }}),
        );
        let installer = scene.plane.plugin();
        for (file, content) in [
            (
                "Chart.yaml",
                &json!({"apiVersion": "v2", "name": format!("{name}-chart"), "version": "1.0.0"}),
            ),
            ("crds/database.yaml", &crd),
            (
                "templates/account.yaml",
                &object("v1", "ServiceAccount", name, name),
            ),
            ("templates/binding.yaml", &binding("", name, &role, account)),
            ("templates/role.yaml", &role),
            ("templates/deployment.yaml", &deployment),
            ("templates/hook.yaml", &hook),
        ] {
            let path = installer.home().join("chart").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content:#}")).unwrap();
        }
        Run::of(
            installer
                .program(helm())
                .args(["install", name, "chart", "-n", name]),
        )
        .exits(0);
        let record = object(
            "v1",
            "Secret",
            name,
            &format!("sh.helm.release.v1.{name}.v1"),
        );
        Self {
            deployment,
            crd,
            record,
            hook,
        }
    }
}

/// Runs the plugin with Helm on its PATH, and with Helm's own settings leading elsewhere.
fn with_helm(plugin: &Plugin, arguments: &str) -> Run {
    let tools = tempfile::tempdir_in(plugin.home()).unwrap();
    std::os::unix::fs::symlink(helm(), tools.path().join("helm")).unwrap();
    let (mut command, _witness) = plugin.witnessed_command(arguments);
    command
        .env("PATH", tools.path())
        .env("HELM_DRIVER", "memory");
    Run::of(command.envs([
        ("HELM_KUBECONTEXT", "absent"),
        ("HELM_KUBEASUSER", "nobody"),
    ]))
}

/// A namespace is a target only if every type in it can be listed, which other tests prevent.
#[test]
fn helm_is_a_step_of_the_plan() {
    let plane = ControlPlane::start();
    let (scene, other) = (Scene::on(&plane, "alder"), Scene::on(&plane, "birch"));
    let (chart, others) = (
        Chart::install(&scene, "post-delete"),
        Chart::install(&other, "pre-delete"),
    );
    let (api, plugin) = (&scene.api, plane.plugin());
    let teardown = "--teardown --operator alder-chart --crds --timeout 90s";

    let (mut command, witness) = plugin.witnessed_command(&format!("{teardown} --yes"));
    Run::of(command.env("PATH", "/nowhere"))
        .exits(2)
        .mentions("put it on your PATH");
    drop(witness);
    let plan = with_helm(&plugin, &format!("{teardown} --dry-run -o json"))
        .exits(0)
        .json();
    assert_eq!(plan["fix"]["steps"][0]["action"], "uninstall");
    assert!(plan["fix"]["stopped"].is_null() && plugin.writes().is_empty());

    let hash = text(&plan["fix"]["hash"]);
    let report = with_helm(&plugin, &format!("{teardown} --yes --plan {hash} -o json"))
        .exits(0)
        .json();
    for gone in [
        &chart.deployment,
        &chart.crd,
        &chart.record,
        &scene.namespace,
    ] {
        assert!(api.is_gone(gone), "{} is left", label(gone));
    }
    assert!(api.is_live(&chart.hook));
    assert_eq!(
        report["teardown"]["staysBehind"][0]["object"]["name"],
        "alder"
    );
    let journal = fs::read_to_string(text(&report["fix"]["journal"])).unwrap();
    assert!(journal.contains(r#""action":"uninstall""#));
    with_helm(&plugin, &format!("{teardown} --yes"))
        .exits(0)
        .mentions("There is no operator");

    // This user may not create the hook's object, so Helm fails if it acts as that user.
    let _ = under(&other, include_str!("../../docs/rbac/operator.yaml"));
    with_helm(
        &plugin,
        "--teardown --operator birch --crds --yes --as birch-user",
    )
    .exits(1)
    .mentions("helm failed")
    .mentions("birch-user");
    assert!(
        [&others.deployment, &others.crd, &others.record]
            .iter()
            .all(|it| api.is_live(it))
    );
}

#[test]
fn the_role_for_uninstalling_an_operator() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "cedar");
    let chart = Chart::install(&scene, "test");
    let plugin = under(&scene, include_str!("../../docs/rbac/operator.yaml"));
    let run = with_helm(&plugin, "--teardown --operator cedar --crds --yes -o json").exits(0);
    assert_eq!(run.json()["gaps"], json!([]), "{run}");
    for gone in [
        &chart.deployment,
        &chart.crd,
        &chart.record,
        &scene.namespace,
    ] {
        assert!(scene.api.is_gone(gone), "{} is left", label(gone));
    }
}
