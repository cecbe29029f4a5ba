//! The manual's CronJob in the image's unpacked file system, with a ServiceAccount's token.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::server::{Server, json_response};
use crate::support::*;
use crate::{ROOT, VERSION, in_dist, stuck_namespace};

/// Returns the root of the file system, and how the image says that its process is started.
fn unpack(arch: &str, within: &Path) -> (PathBuf, Value) {
    let image = format!("{}:v{VERSION}", in_dist(&format!("image-{arch}")).display());
    let bundle = within.join(arch);
    Run::of(
        Command::new("umoci")
            .args(["unpack", "--image", &image])
            .arg(&bundle),
    )
    .exits(0);
    let mut config: Value =
        serde_json::from_slice(&fs::read(bundle.join("config.json")).unwrap()).unwrap();
    (bundle.join("rootfs"), config["process"].take())
}

#[test]
#[ignore = "needs the image of scripts/cross, umoci and root"]
fn the_cron_job_pushes_a_report() {
    let (plane, _namespace) = stuck_namespace();
    let (api, admin) = (plane.api(), plane.plugin());
    admin
        .shell(&format!(
            "kubectl apply -f {ROOT}/docs/rbac/preflight.yaml -f {ROOT}/docs/examples/cronjob.yaml"
        ))
        .exits(0);
    let job = api
        .get(&object("batch/v1", "CronJob", "why-stuck", "why-stuck"))
        .unwrap();
    let container = job
        .pointer("/spec/jobTemplate/spec/template/spec/containers/0")
        .unwrap();

    let (files, process) = unpack("amd64", plane.folder());
    let user = &process["user"]["uid"];
    assert!(*user != 0 && *user == container["securityContext"]["runAsUser"]);
    let mounted = files.join("var/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&mounted).unwrap();
    let token = admin
        .shell("kubectl create token why-stuck -n why-stuck")
        .exits(0);
    fs::write(mounted.join("token"), token.stdout).unwrap();
    fs::copy(plane.folder().join("ca.crt"), mounted.join("ca.crt")).unwrap();

    let (sender, pushed) = mpsc::channel();
    let gateway = Server::start(([127, 0, 0, 1], 0).into(), None, move |request| {
        sender.send(request).unwrap();
        json_response(&json!({}))
    });
    let mut pod = Command::new("/usr/sbin/chroot");
    pod.arg(format!("--userspec={user}:{user}"))
        .arg(&files)
        .args(items(&container["command"]).iter().map(text))
        .env_clear()
        .envs(
            items(&process["env"])
                .iter()
                .filter_map(|it| text(it).split_once('=')),
        )
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env(
            "KUBERNETES_SERVICE_PORT",
            plane.url().rsplit(':').next().unwrap(),
        )
        .env("PUSHGATEWAY_HOST", "127.0.0.1")
        .env("PUSHGATEWAY_PORT", gateway.address.port().to_string());
    Run::of(&mut pod).exits(0);

    let request = pushed.try_recv().unwrap();
    assert_eq!(request.method(), "PUT");
    let metrics = String::from_utf8_lossy(request.body());
    let stuck = "why_stuck_objects{namespace=\"shop\",cause=\"controller-missing\"} 1\n";
    assert!(
        metrics.contains(stuck) && metrics.contains("why_stuck_gaps 0\n"),
        "{metrics}"
    );
}

#[test]
#[ignore = "needs the image of scripts/cross, umoci, qemu and root"]
fn the_image_for_arm64_has_programs_for_arm64() {
    let folder = tempfile::tempdir().unwrap();
    let (files, process) = unpack("arm64", folder.path());
    let emulated = |program: &str, arguments: &[&str]| {
        Run::of(
            Command::new("qemu-aarch64")
                .arg(files.join("bin").join(program))
                .args(arguments),
        )
    };
    emulated(text(&process["args"][0]), &["--version"])
        .exits(0)
        .mentions(VERSION);
    emulated("sh", &["-c", "exit 7"]).exits(7);
}
