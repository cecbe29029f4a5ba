//! Holds the manual's `shell-session` blocks to what the program prints on a real control plane.
//!
//! Such a block is one command and its output. Each test stages a scene, and replays the blocks of
//! some pages in it, in order. What varies between runs, such as a plan's hash, is replaced by a
//! fixed stand-in. With `UPDATE_DOCS=1` the pages are rewritten instead of compared.
//!
//! Each test has a control plane of its own, since a report would mention other tests' objects.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use rexpect::process::WaitStatus;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::scene::Scene;
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const OPENING: &str = "```shell-session\n$ ";
const COMMAND: &str = "kubectl why-stuck";
const COLUMNS: &str = "100";

/// A page, and the exit status of each of its commands.
type Page = (&'static str, &'static [i32]);

/// The page that frees the namespace comes last.
const STUCK_NAMESPACE_PAGES: &[Page] = &[
    ("README.md", &[1]),
    ("docs/connecting.md", &[1]),
    ("docs/json.md", &[0]),
    ("docs/security.md", &[2]),
    ("docs/fixing.md", &[1]),
    ("docs/stuck-namespace.md", &[1, 0, 0, 0]),
];

/// The page that deletes the namespace comes last.
const OWN_OPERATOR_PAGES: &[Page] = &[
    ("docs/before-you-delete.md", &[1]),
    ("docs/helm.md", &[1]),
    ("docs/ci.md", &[0]),
    ("docs/teardown.md", &[0, 1, 0]),
];

const LEFTOVERS_PAGES: &[Page] = &[("docs/leftovers.md", &[1, 1])];
const CLOUD_PAGES: &[Page] = &[("docs/emptying-a-cluster.md", &[1, 0])];
const SPOKE_PAGES: &[Page] = &[("docs/gitops.md", &[1])];
const UNINSTALL_PAGES: &[Page] = &[("docs/uninstall-an-operator.md", &[0])];

/// What varies between runs, as a regular expression, and what the manual shows in its place.
const STAND_INS: [(&str, &str); 11] = [
    (r"([Pp]lan[ \n]+)[0-9a-f]{16}", "${1}1270e57c16e31fad"),
    (r"https://127\.0\.0\.1:[0-9]+", "https://127.0.0.1:6443"),
    (r"Terminating for [0-9ms]+", "Terminating for 3h"),
    (r"finished after [0-9ms]+", "finished after 8s"),
    (
        r"/[^ \n]*/journals/[^ \n]*\.jsonl",
        "/home/jo/.local/state/kubectl-why-stuck/journals/2026-03-02T091500Z-5f3a9c1e.jsonl",
    ),
    (
        r"pod/shop-operator-[0-9a-z-]+",
        "pod/shop-operator-5864cf87d8-8psnm",
    ),
    (
        r"replicaset/shop-operator-[0-9a-z]+",
        "replicaset/shop-operator-5864cf87d8",
    ),
    (r"pod/web-[0-9a-z-]+", "pod/web-7d97d99c7c-b2ssb"),
    (r"replicaset/web-[0-9a-z]+", "replicaset/web-7d97d99c7c"),
    (
        r"updated the object [0-9ms]+ ago",
        "updated the object 9d ago",
    ),
    // Printed only if a stage is slow.
    (r"stage [0-9] of [0-9]: waiting for [^\n]*\n", ""),
];

/// Somebody who types the manual's commands.
struct Reader {
    plugin: Plugin,
    /// Added to each run of the plugin, and taken out of the commands that the plugin prints.
    unshown_flags: &'static str,
}

impl Reader {
    fn replay(&self, pages: &[Page]) {
        for (name, statuses) in pages {
            let path = Path::new(ROOT).join(name);
            let page = fs::read_to_string(&path).unwrap();
            assert_eq!(page.matches(OPENING).count(), statuses.len(), "{name}");

            let mut parts = page.split(OPENING);
            let mut wanted = parts.next().unwrap().to_owned();
            for (part, status) in parts.zip(*statuses) {
                let (command, rest) = part.split_once('\n').unwrap();
                let output = self.with_stand_ins(&self.run(command).exits(*status).stdout);
                let after_output = &rest[rest.find("```").unwrap()..];
                wanted += &format!("{OPENING}{command}\n{output}{after_output}");
            }
            if std::env::var_os("UPDATE_DOCS").is_some() {
                fs::write(&path, &wanted).unwrap();
            } else {
                assert!(
                    page == wanted,
                    "{name} is stale; run `UPDATE_DOCS=1 cargo test --test live manual::`. \
                     It should be:\n{wanted}"
                );
            }
        }
    }

    /// The run's `stdout` has its stderr too, in the order in which a terminal shows them.
    fn run(&self, command: &str) -> Run {
        let has = |flag| command.split(' ').any(|word| word == flag);
        let asks = (has("--fix") || has("--teardown")) && !has("--yes") && !has("--dry-run");
        let line = command.replace(COMMAND, &format!("{COMMAND}{}", self.unshown_flags));
        if asks {
            return self.run_and_agree(line.strip_prefix(COMMAND).unwrap());
        }
        let journals = self.plugin.journal_folder();
        self.plugin.shell(&format!(
            "exec 2>&1; export COLUMNS={COLUMNS}; JOURNAL=$(echo '{}'/*); {line}",
            journals.display()
        ))
    }

    /// Runs the plugin in a terminal without colours or redrawn lines, and agrees at the prompt.
    fn run_and_agree(&self, arguments: &str) -> Run {
        let (mut command, _witness) = self.plugin.witnessed_command(arguments);
        command.env("TERM", "dumb").env("COLUMNS", COLUMNS);
        let mut terminal = rexpect::session::spawn_command(command, Some(180_000)).unwrap();
        let (plan, prompt) = terminal
            .exp_regex(r"Proceed\? \[y/N\] |Type the name [a-z-]+ to go on: ")
            .unwrap();
        let answer = match prompt.strip_prefix("Type the name ") {
            Some(rest) => rest.split(' ').next().unwrap(),
            None => "y",
        };
        terminal.send_line(answer).unwrap();
        let result = terminal.exp_eof().unwrap();
        let code = match terminal.process().wait().unwrap() {
            WaitStatus::Exited(_, code) => Some(code),
            _ => None,
        };
        Run {
            command: arguments.into(),
            code,
            // This terminal does not echo what is typed.
            stdout: format!("{plan}{prompt}{answer}\n{result}").replace('\r', ""),
            stderr: String::new(),
        }
    }

    fn with_stand_ins(&self, output: &str) -> String {
        let mut output = output.replace(self.unshown_flags, "");
        for (varying, stand_in) in STAND_INS {
            let varying = Regex::new(varying).unwrap();
            output = varying.replace_all(&output, stand_in).into_owned();
        }
        // The writes of one batch are sent together, so their losses are printed in any order.
        let is_loss = |line: &str| line.starts_with("clean-up skipped: ");
        let mut lines: Vec<&str> = output.split_inclusive('\n').collect();
        for losses in lines.chunk_by_mut(|one, next| is_loss(one) && is_loss(next)) {
            losses.sort_unstable();
        }
        lines.concat()
    }
}

/// The PVC `data`, bound to a PV whose disk is destroyed with it.
fn pvc_with_data_at_risk(scene: &Scene) -> Value {
    let volume = scene.api.create(&with(
        object("v1", "PersistentVolume", "", "pv-data"),
        json!({"spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "100Gi"},
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": "disks.example", "volumeHandle": "disk-1"},
        }}),
    ));
    let pvc = claim(scene.name, "data", &volume);
    scene.api.bind_claim(&pvc, &volume)
}

/// Gives the user `jo` the role of docs/rbac/explain.yaml.
fn let_jo_explain(plugin: &Plugin) {
    plugin
        .shell(&format!(
            "kubectl apply -f '{ROOT}/docs/rbac/explain.yaml'
             kubectl create clusterrolebinding jo --clusterrole why-stuck-explain --user jo"
        ))
        .exits(0);
    eventually("jo has the role", || {
        plugin.shell("kubectl auth can-i list pods --as jo").code == Some(0)
    });
}

/// Writes Helm's record of a deployed release `shop` that has these objects.
fn record_release(scene: &Scene, objects: &[Value]) {
    let documents: Vec<String> = objects.iter().map(Value::to_string).collect();
    let record = json!({
        "name": "shop", "namespace": scene.name, "version": 1, "info": {"status": "deployed"},
        "manifest": documents.join("\n---\n"),
    });
    let labels = json!({"owner": "helm", "name": "shop", "status": "deployed", "version": "1"});
    scene.api.create(&with(
        object("v1", "Secret", scene.name, "sh.helm.release.v1.shop.v1"),
        json!({
            "metadata": {"labels": labels}, "type": "helm.sh/release.v1",
            "stringData": {"release": BASE64_STANDARD.encode(record.to_string())},
        }),
    ));
}

#[test]
fn a_namespace_whose_operator_was_uninstalled() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "payments");
    let database = scene.hold(&scene.database("orders"));
    plane.restart_controllers_for_load();
    let pvc = scene.hold(&pvc_with_data_at_risk(&scene));
    let_jo_explain(&plane.plugin());
    scene.delete_namespace();
    eventually("only the operator's finalizer is left", || {
        [&database, &pvc].into_iter().all(|object| {
            let object = scene.api.get(object).unwrap();
            is_deleted(&object) && finalizers_of(&object) == [&scene.finalizer]
        })
    });

    let reader = Reader {
        plugin: plane.plugin(),
        // The pages show a deletion that is hours old, and the test cannot wait for that.
        unshown_flags: " --stuck-after=0s",
    };
    reader.replay(STUCK_NAMESPACE_PAGES);
    assert!(scene.api.is_gone(&scene.namespace));
}

#[test]
fn a_namespace_that_contains_its_own_operator() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let spec = OperatorSpec {
        namespace: scene.name.into(),
        ..scene.operator_spec()
    };
    plane.restart_controllers_for_load();
    let operator = Operator::install(&plane, spec);
    operator.hold(&scene.database("orders"));
    pvc_with_data_at_risk(&scene);
    let mut release = operator.manifest.clone();
    release.push(custom(&scene.group, "Database", scene.name, "orders"));
    record_release(&scene, &release);
    let preview = Scene::on(&plane, "pr-123");
    preview.config_map("settings");

    let reader = Reader {
        plugin: plane.plugin(),
        unshown_flags: "",
    };
    reader.replay(OWN_OPERATOR_PAGES);
    assert!(scene.api.is_gone(&scene.namespace) && scene.api.is_gone(&preview.namespace));
}

#[test]
fn a_cluster_with_leftovers() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    crate::leftovers::release_a_volume(&scene);
    scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "secrets"));
    let reader = Reader {
        plugin: plane.plugin(),
        unshown_flags: "",
    };
    reader.replay(LEFTOVERS_PAGES);
}

#[test]
fn a_cluster_with_cloud_resources() {
    let plane = ControlPlane::start();
    let _shop = crate::cloud::Shop::open(&Scene::on(&plane, "shop"));
    let reader = Reader {
        plugin: plane.plugin(),
        unshown_flags: "",
    };
    reader.replay(CLOUD_PAGES);
}

#[test]
fn an_operator_that_is_known_only_by_its_name() {
    let plane = ControlPlane::start();
    let scene = Scene::on(&plane, "shop");
    let spec = scene.operator_spec();
    plane.restart_controllers_for_load();
    let operator = Operator::install(&plane, spec);
    let database = operator.hold(&scene.database("orders"));

    let reader = Reader {
        plugin: plane.plugin(),
        unshown_flags: "",
    };
    reader.replay(UNINSTALL_PAGES);
    for gone in operator.manifest.iter().chain([&database, scene.crd()]) {
        assert!(scene.api.is_gone(gone), "{} is left", label(gone));
    }
    assert!(scene.api.is_live(&scene.namespace));
}

#[test]
fn every_page_with_a_session_is_replayed() {
    let replayed = [
        STUCK_NAMESPACE_PAGES,
        OWN_OPERATOR_PAGES,
        LEFTOVERS_PAGES,
        CLOUD_PAGES,
        UNINSTALL_PAGES,
        SPOKE_PAGES,
    ]
    .concat();
    for folder in [Path::new(ROOT), &Path::new(ROOT).join("docs")] {
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            if fs::read_to_string(&path).is_ok_and(|page| page.contains(OPENING)) {
                let is_replayed = replayed.iter().any(|(name, _)| path.ends_with(name));
                assert!(is_replayed, "{}", path.display());
            }
        }
    }
}

#[test]
fn an_application_that_waits_for_a_spoke() {
    let fleet = Fleet::start();
    let scene = Scene::on(&fleet.spoke, "shop");
    let database = scene.hold(&scene.database("orders"));
    scene.delete(&database);
    let argo_cd = fleet.argo_cd();
    let application = fleet.application(&argo_cd, "shop", &database);
    fleet.hub.api().delete(&application, Cascade::Background);
    let reader = Reader {
        plugin: fleet.user,
        unshown_flags: " --stuck-after=0s",
    };
    reader.replay(SPOKE_PAGES);
}
