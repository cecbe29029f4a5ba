//! The harness itself: the other tests mean nothing if it does not do what it says.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::case::FORCE;
use crate::scene::Scene;
use crate::shared_plane;
use crate::support::releases::{ETCD_VERSION, Releases, sha256};
use crate::support::server::{Server, not_found};
use crate::support::*;

/// Files by URL path, laid out as the makers publish them. Each program holds its own name.
fn published_files() -> HashMap<String, Vec<u8>> {
    let mut files = HashMap::new();
    for program in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        let path = format!("/kubernetes/v1.2.3/bin/linux/amd64/{program}");
        files.insert(format!("{path}.sha256"), sha256(program.as_bytes()).into());
        files.insert(path, program.into());
    }
    let folder = tempfile::tempdir().unwrap();
    let release = format!("etcd-v{ETCD_VERSION}-linux-amd64");
    fs::create_dir(folder.path().join(&release)).unwrap();
    fs::write(folder.path().join(&release).join("etcd"), "etcd").unwrap();
    let archive = Command::new("tar")
        .current_dir(&folder)
        .args(["-czf", "-", &release])
        .output()
        .unwrap()
        .stdout;
    let checksums = format!(
        "{}  another.zip\n{}  {release}.tar.gz\n",
        sha256(b"another"),
        sha256(&archive)
    );
    files.insert(
        format!("/etcd/v{ETCD_VERSION}/SHA256SUMS"),
        checksums.into(),
    );
    files.insert(format!("/etcd/v{ETCD_VERSION}/{release}.tar.gz"), archive);
    files
}

fn download(files: HashMap<String, Vec<u8>>, folder: &Path) -> anyhow::Result<()> {
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), None, move |request| {
        files
            .get(request.uri().path())
            .map_or_else(not_found, |file| http::Response::new(file.clone().into()))
    });
    let [kubernetes, etcd] =
        ["kubernetes", "etcd"].map(|project| format!("http://{}/{project}", server.address));
    Releases {
        kubernetes,
        etcd,
        os: "linux",
        architecture: "amd64",
    }
    .download("1.2.3", folder)
}

#[test]
fn releases_are_downloaded_and_unpacked() {
    let folder = tempfile::tempdir().unwrap();
    download(published_files(), folder.path()).unwrap();
    for program in [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubectl",
    ] {
        assert_eq!(
            fs::read_to_string(folder.path().join(program)).unwrap(),
            program
        );
    }
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_kept() {
    for (ending, program) in [("/kubectl", "kubectl"), (".tar.gz", "etcd")] {
        let mut files = published_files();
        files
            .iter_mut()
            .find(|(path, _)| path.ends_with(ending))
            .unwrap()
            .1
            .push(0);
        let folder = tempfile::tempdir().unwrap();
        let error = download(files, folder.path()).unwrap_err();
        assert!(
            error.to_string().contains("the published one is"),
            "{error:#}"
        );
        assert!(!folder.path().join(program).exists());
    }
}

#[test]
fn the_audit_log_tells_dry_runs_from_writes() {
    let (api, user) = (shared_plane().api(), shared_plane().plugin());
    api.create_namespace("audited");
    let victim = api.create(&config_map("audited", "victim"));
    user.shell("kubectl delete cm/victim -n audited --dry-run=server")
        .exits(0);
    user.shell("kubectl label cm/victim -n audited a=b --dry-run=server")
        .exits(0);
    assert_eq!(
        user.requests()
            .iter()
            .filter(|request| request.is_probe())
            .count(),
        2
    );
    assert!(user.writes().is_empty());

    // This looks like a dry run, and is none.
    fs::write(
        user.home().join("options"),
        r#"{"propagationPolicy": "Background"}"#,
    )
    .unwrap();
    user.shell(
        "kubectl delete --raw '/api/v1/namespaces/audited/configmaps/victim?dryRun=All' -f options",
    )
    .exits(0);
    assert!(api.is_gone(&victim));
    assert_eq!(user.writes().len(), 1);
}

/// Lets the run finish, and returns what its witness holds against it.
fn accusations(run: Stepped) -> Vec<String> {
    let panic = catch_unwind(AssertUnwindSafe(|| run.finish()))
        .err()
        .expect("the witness objects");
    panic
        .downcast_ref::<String>()
        .unwrap()
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_deletion_that_was_not_agreed_to_fails_the_test_and_the_test_s_own_does_not() {
    let scene = Scene::shared("quillwort");
    let [owner, announced, latecomer, unrelated, its_part] =
        ["owner", "announced", "latecomer", "unrelated", "its-part"]
            .map(|name| scene.config_map(name));
    scene.own(&owner, &announced, json!({}));
    let mut run = Stepped::start(
        &scene.plane.plugin(),
        "--teardown cm/owner -n quillwort --yes",
    );

    // The delete is on its way, so the plugin can no longer learn of these owners.
    let delete = run.next_write().expect("the plugin writes");
    scene.own(&owner, &latecomer, json!({}));
    scene.own(&unrelated, &its_part, json!({}));
    delete.pass_and(|| {
        scene.delete(&unrelated);
        [&announced, &latecomer, &its_part]
            .into_iter()
            .for_each(|dependent| scene.api.await_gone(dependent));
    });
    assert_eq!(
        accusations(run),
        ["ConfigMap/quillwort/latecomer went because of the run"]
    );
}

#[test]
fn a_fix_without_a_journal_answers_for_the_dependents_of_what_it_frees() {
    let scene = Scene::shared("spleenwort");
    let owner = scene.hold(&scene.config_map("owner"));
    let dependent = scene.config_map("dependent");
    scene.own(&owner, &dependent, json!({}));
    scene.delete(&owner);
    let plugin = scene.plane.plugin();
    let mut run = Stepped::start(&plugin, &format!("cm/owner -n spleenwort {FORCE} --yes"));

    run.next_write().expect("the plugin writes").pass_and(|| {
        fs::remove_dir_all(plugin.journal_folder()).unwrap();
        scene.api.await_gone(&dependent);
    });
    assert_eq!(
        accusations(run),
        ["ConfigMap/spleenwort/dependent went because of the run"]
    );
}

#[test]
fn the_stand_ins_answer_the_api_server() {
    let (plane, api) = (shared_plane(), shared_plane().api());
    api.create_crd("stand-ins.example", "Part", true);
    let operator = Operator::install(
        plane,
        OperatorSpec::new("stand-ins", "stand-ins.example", "Part"),
    );
    let part = operator.hold(&api.create(&custom(
        "stand-ins.example",
        "Part",
        "stand-ins-system",
        "bolt",
    )));
    api.delete(&part, Cascade::Background);
    api.await_gone(&part);

    operator.node.set_logs("first\nsecond\n", "");
    let logs = plane
        .plugin()
        .shell("kubectl logs deploy/stand-ins-operator -n stand-ins-system --tail 1")
        .exits(0);
    assert_eq!(logs.stdout, "second\n");

    let backend = Backend::start(plane, "stand-ins-system", "hook");
    api.create(&with(
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "stand-ins"),
        json!({"webhooks": [{
            "name": "hook.stand-ins.example", "clientConfig": backend.client_config("/deny"),
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "rules": [{"operations": ["CREATE"], "apiGroups": ["stand-ins.example"], "apiVersions": ["v1"], "resources": ["parts"]}],
        }]}),
    ));
    let another = custom("stand-ins.example", "Part", "stand-ins-system", "bolt");
    eventually("the webhook denies", || {
        api.try_create(&another)
            .is_err_and(|refusal| refusal.message.contains(DENIAL))
    });
}

#[test]
fn a_stand_in_that_is_refused_its_lease_exits_until_it_has_a_new_pod() {
    let scene = Scene::shared("moonwort");
    let lease = scene.api.create(&object(
        "coordination.k8s.io/v1",
        "Lease",
        scene.name,
        "leader",
    ));
    let (permitted, refused) = (&scene.api, &scene.api.as_user("has-no-rights"));
    let [old_pod, new_pod] =
        ["old", "new"].map(|name| json!({"metadata": {"name": name, "uid": name}}));
    let mut election = Election::new(lease, Duration::from_secs(2));
    assert!(election.attend(permitted, &old_pod));
    assert!(
        election.attend(refused, &old_pod),
        "it exited before its renew deadline"
    );

    eventually("it exits", || !election.attend(refused, &old_pod));
    assert!(
        !holds_within(Duration::from_secs(3), || election
            .attend(permitted, &old_pod)),
        "it came back"
    );
    assert!(election.attend(permitted, &new_pod));
}

#[test]
fn nothing_outlives_a_killed_test_process() {
    const CHILD: &str = "WHY_STUCK_TEST_AWAIT_KILL";
    if std::env::var_os(CHILD).is_some() {
        println!(
            "\nready {} {}",
            shared_plane().url(),
            shared_plane().folder().display()
        );
        let _ = std::io::stdin().read_line(&mut String::new());
        return;
    }
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "harness::nothing_outlives_a_killed_test_process",
            "--nocapture",
        ])
        .env(CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let ready = lines
        .find(|line| line.starts_with("ready "))
        .expect("the control plane starts");
    let (address, folder) = ready
        .trim_start_matches("ready https://")
        .split_once(' ')
        .unwrap();
    let processes = || {
        let listing = Command::new("ps")
            .args(["-A", "-ww", "-o", "args="])
            .output()
            .unwrap()
            .stdout;
        String::from_utf8_lossy(&listing)
            .lines()
            .filter(|line| line.contains(folder))
            .count()
    };
    assert!(processes() >= 3 && TcpStream::connect(address).is_ok());

    child.kill().unwrap();
    child.wait().unwrap();
    eventually("the control plane is gone", || {
        processes() == 0 && !Path::new(folder).exists()
    });
}
