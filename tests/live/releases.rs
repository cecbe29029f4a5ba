//! `--release`, against the records and the behaviour of the real Helm.

use std::fs;

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

const PASSWORD: &str = "correct-horse";

/// The release `app` in the scene's namespace.
struct Release<'a> {
    scene: &'a Scene<'a>,
    /// Helm runs as a user of its own, so that the plugin's requests can be told apart.
    helm_user: Plugin,
    plugin: Plugin,
    driver: &'static str,
}

impl<'a> Release<'a> {
    fn install(scene: &'a Scene<'a>, driver: &'static str, objects: &[&Value]) -> Self {
        let release = Self {
            scene,
            helm_user: scene.plane.plugin(),
            plugin: scene.plane.plugin(),
            driver,
        };
        let chart = release.helm_user.home().join("chart");
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(
            chart.join("Chart.yaml"),
            "{apiVersion: v2, name: app, version: 1.0.0}",
        )
        .unwrap();
        for (number, object) in objects.iter().enumerate() {
            fs::write(
                chart.join(format!("templates/{number}.yaml")),
                format!("{object:#}"),
            )
            .unwrap();
        }
        release
            .helm(&format!("install app chart --set password={PASSWORD}"))
            .exits(0);
        release
    }

    fn helm(&self, arguments: &str) -> Run {
        let mut command = self.helm_user.program(helm());
        Run::of(
            command
                .env("HELM_DRIVER", self.driver)
                .args(arguments.split(' '))
                .args(["-n", self.scene.name]),
        )
    }

    fn run(&self, flags: &str) -> Run {
        self.plugin
            .run(&format!("--release app -n {} {flags}", self.scene.name))
    }

    /// A saved snapshot gives the same report, and has none of the record's data.
    #[track_caller]
    fn reports(&self, flags: &str, status: &str, exit_code: i32) -> Run {
        // A replay's commands name the snapshot's context, which a live run's do only if it is
        // given.
        let live = self
            .run(&format!(
                "{flags} --context test -o json --save snapshot.json"
            ))
            .exits(exit_code);
        assert_eq!(live.json()["release"]["status"], status, "{live}");
        let replayed = self
            .run(&format!("{flags} -o json --from snapshot.json"))
            .exits(exit_code);
        assert!(
            replayed.json() == live.json(),
            "a snapshot gives another report:\n{live}\n{replayed}"
        );
        let saved = fs::read_to_string(self.plugin.home().join("snapshot.json")).unwrap();
        // The other two are how a packed record starts in a ConfigMap and in a Secret.
        assert!(
            [PASSWORD, "H4sIAAAA", "SDRzSUFBQU"]
                .iter()
                .all(|data| !saved.contains(data))
        );
        live
    }
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

fn hook(scene: &Scene, event: &str) -> Value {
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "withdrawn"}]});
    let job = with(
        object("batch/v1", "Job", scene.name, "drain"),
        json!({"spec": {"template": {"spec": pod}}}),
    );
    annotated(job, "helm.sh/hook", event)
}

fn kept(run: &Run) -> Vec<String> {
    items(&run.json()["release"]["kept"])
        .iter()
        .map(|object| text(&object["name"]).to_owned())
        .collect()
}

#[test]
fn hook_not_finishing() {
    let scene = Scene::shared("helm-hook");
    let (settings, job) = (
        config_map(scene.name, "settings"),
        hook(&scene, "pre-delete"),
    );
    let release = Release::install(&scene, "configmap", &[&settings, &job]);
    assert!(release.reports("", "deployed", 0).causes().is_empty());
    release.helm("uninstall app --timeout 1s").exits(1);
    let pod = eventually_some("the hook has a Pod", || {
        scene.api.list("v1", "Pod", scene.name).pop()
    });
    let waiting = json!({"name": "main", "image": "withdrawn", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    scene
        .api
        .set_status(&pod, json!({"containerStatuses": [waiting]}));

    let run = release.reports("", "uninstalling", 1);
    assert_eq!(run.causes(), [finding("hook-not-finishing", &job)]);
    release
        .run("")
        .exits(1)
        .mentions("ImagePullBackOff")
        .mentions("--no-hooks");
    release
        .run("--wait --timeout 1s")
        .exits(1)
        .mentions("hook-not-finishing");
    release
        .run("--fix --force --all-finalizers --yes")
        .exits(1)
        .mentions("hook-not-finishing");
    assert_read_only(&release.plugin);

    let report = release
        .run("-o json --kubeconfig kubeconfig --context test")
        .json();
    let skip = text(&report["targets"][1]["causes"][0]["remedies"][1]["command"]);
    release
        .helm_user
        .shell(&format!(
            "PATH={}; {skip}",
            helm().parent().unwrap().display()
        ))
        .exits(0);
    assert!(scene.api.is_gone(&settings));
    release.run("--wait --allow-gaps").exits(0);
}

#[test]
fn the_prediction_keeps_what_helm_keeps() {
    const POLICY: &str = "helm.sh/resource-policy";
    let scene = Scene::shared("helm-keep");
    let [archive, misspelt] = [("archive", "keep"), ("misspelt", "retain")]
        .map(|(name, policy)| annotated(config_map(scene.name, name), POLICY, policy));
    let login = with(
        object("v1", "Secret", scene.name, "login"),
        json!({"stringData": {"password": PASSWORD}}),
    );
    let release = Release::install(&scene, "secret", &[&archive, &misspelt, &login]);
    scene.api.patch(
        &archive,
        json!({"metadata": {"annotations": {POLICY: null}}}),
    );
    scene.api.patch(
        &login,
        json!({"metadata": {"annotations": {POLICY: "keep"}}}),
    );

    let run = release.reports("--preflight", "deployed", 0);
    assert_eq!(run.states(), [finding("would-finish", &login)]);
    assert_eq!(kept(&run), ["archive", "misspelt"]);
    let offered = release
        .plugin
        .run(&format!("__complete -n {} --release ''", scene.name));
    assert_eq!(offered.stdout.lines().next(), Some("app"));

    release.helm("uninstall app --keep-history").exits(0);
    assert!(scene.api.is_gone(&login));
    assert_live(&scene.api, [&archive, &misspelt]);
    assert!(release.reports("", "uninstalled", 0).states().is_empty());
}

#[test]
fn what_a_forgotten_release_left_is_freed() {
    let scene = Scene::shared("helm-forgotten");
    let orders = config_map(scene.name, "orders");
    let archive = annotated(
        config_map(scene.name, "archive"),
        "helm.sh/resource-policy",
        "keep",
    );
    let release = Release::install(&scene, "secret", &[&orders, &archive]);
    scene.hold(&orders);
    release.reports("--preflight", "deployed", 1);
    release.helm("uninstall app --wait --timeout 1s").exits(1);

    let run = release.reports("", "forgotten", 1);
    assert_eq!(run.causes(), [finding("controller-missing", &orders)]);
    assert_eq!(kept(&run), ["archive"]);
    release
        .run(&format!("{FORCE} --yes"))
        .exits(0)
        .mentions("configmap/archive");
    assert!(scene.api.is_gone(&orders));
    assert_live(&scene.api, [&archive]);
}

#[test]
fn helm_reads_keep_only_at_the_top_of_a_list() {
    let scene = Scene::shared("helm-list");
    let keep = |object| annotated(object, "helm.sh/resource-policy", "keep");
    let list = |item: &Value| json!({"apiVersion": "v1", "kind": "List", "items": [item]});
    let (lost, saved) = (
        keep(config_map(scene.name, "lost")),
        config_map(scene.name, "saved"),
    );
    let release = Release::install(&scene, "secret", &[&list(&lost), &keep(list(&saved))]);
    let run = release.reports("--preflight", "deployed", 0);
    assert_eq!(run.states(), [finding("would-finish", &lost)]);
    assert_eq!(kept(&run), ["saved"]);

    release.helm("uninstall app").exits(0);
    assert!(scene.api.is_gone(&lost));
    assert_live(&scene.api, [&saved]);
}

#[test]
fn helm_deletes_what_another_release_has_taken_over() {
    let scene = Scene::shared("helm-taken");
    let taken = config_map(scene.name, "taken");
    let release = Release::install(&scene, "secret", &[&taken]);
    scene.api.patch(
        &taken,
        annotated(json!({}), "meta.helm.sh/release-name", "other"),
    );
    release
        .run("--preflight --fail-on warning")
        .exits(1)
        .mentions("not-named");
    release.helm("uninstall app").exits(0);
    assert!(scene.api.is_gone(&taken));
}

#[test]
fn helm_deletes_nothing_while_a_type_is_not_served() {
    let scene = Scene::shared("helm-unserved");
    let (crd, settings) = (scene.crd(), config_map(scene.name, "settings"));
    let orders = custom(
        text(&crd["spec"]["group"]),
        "Database",
        scene.name,
        "orders",
    );
    let release = Release::install(&scene, "secret", &[&settings, &orders]);
    scene.delete(crd);
    eventually("the type is not served", || {
        release
            .run("--preflight")
            .stdout
            .contains("prerequisite-missing")
    });
    release
        .run("--teardown --yes")
        .exits(1)
        .mentions("prerequisite-missing");

    // Helm would still find the type in its cache of discovery.
    fs::remove_dir_all(release.helm_user.home().join(".kube/cache")).unwrap();
    release.helm("uninstall app").exits(1);
    assert_live(&scene.api, [&settings]);
    release.run("").exits(1).mentions("prerequisite-missing");
}

#[test]
fn a_release_of_helm_4_is_predicted_in_that_helms_order() {
    let scene = Scene::shared("helm-webhook");
    let settings = config_map(scene.name, "settings");
    let webhook = scene.webhook(scene.missing_service(), "DELETE", "configmaps");
    let release = Release::install(&scene, "secret", &[&settings, &webhook]);
    let run = release.run("--preflight -o json").exits(0);
    assert_eq!(run.json()["targets"][0]["object"]["kind"], webhook["kind"]);
}
