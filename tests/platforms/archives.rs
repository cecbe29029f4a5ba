//! The main job with each archive's binary: explain, save, read back and fix.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;
use crate::{FINALIZER, VERSION, in_dist, stuck_namespace};

const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";

#[derive(Clone, Copy, PartialEq)]
enum Platform {
    LinuxAmd64,
    LinuxArm64,
    WindowsAmd64,
}

impl Platform {
    fn name(self) -> &'static str {
        match self {
            Self::LinuxAmd64 => "linux-amd64",
            Self::LinuxArm64 => "linux-arm64",
            Self::WindowsAmd64 => "windows-amd64",
        }
    }

    /// What starts the unpacked binary on this machine.
    fn launch(self) -> &'static [&'static str] {
        match self {
            Self::LinuxAmd64 => &["./kubectl-why_stuck"],
            Self::LinuxArm64 => &["qemu-aarch64", "./kubectl-why_stuck"],
            Self::WindowsAmd64 => &["wine", "kubectl-why_stuck.exe"],
        }
    }

    /// A file of this machine as the binary has to name it. Wine's drive Z: is the root.
    fn path(self, path: &Path) -> String {
        let path = path.to_str().unwrap();
        match self {
            Self::WindowsAmd64 => format!("Z:{}", path.replace('/', "\\")),
            _ => path.to_owned(),
        }
    }
}

/// Writes two kubeconfigs to a folder with an awkward name, and returns the value of `KUBECONFIG`.
/// The user's token comes from a credential plugin beside them, which is named by a relative path.
fn sign_in_by_plugin(platform: Platform, plane: &ControlPlane, home: &Path) -> String {
    let folder = home.join("Zoë's files");
    fs::create_dir(&folder).unwrap();
    let credential = json!({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": {"token": plane.token()}});
    let (file, script, separator) = match platform {
        Platform::WindowsAmd64 => ("login.cmd", format!("@echo {credential}\r\n"), ";"),
        _ => ("login", format!("#!/bin/sh\necho '{credential}'\n"), ":"),
    };
    fs::write(folder.join(file), script).unwrap();
    fs::set_permissions(folder.join(file), fs::Permissions::from_mode(0o755)).unwrap();

    let mut cluster: Value =
        serde_json::from_slice(&fs::read(home.join("kubeconfig")).unwrap()).unwrap();
    let mut users = cluster["users"].take();
    let exec =
        json!({"apiVersion": EXEC_VERSION, "command": "./login", "interactiveMode": "Never"});
    users[0]["user"] = json!({"exec": exec});
    let files = [("cluster", cluster), ("user", json!({"users": users}))].map(|(name, config)| {
        fs::write(folder.join(name), config.to_string()).unwrap();
        platform.path(&folder.join(name))
    });
    files.join(separator)
}

/// Rust gets random numbers from a library of Windows 10 that Debian's Wine 8.0 lacks. This puts
/// one beside the binary, which forwards the call to an older function.
fn add_what_wine_lacks(user: &Plugin) {
    let exports = "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n";
    fs::write(user.home().join("exports.def"), exports).unwrap();
    user.shell("x86_64-w64-mingw32-gcc -shared -o bcryptprimitives.dll exports.def")
        .exits(0);
}

fn does_the_main_job(platform: Platform) {
    let (plane, namespace) = stuck_namespace();
    let user = plane.plugin_with_token();
    let archive = in_dist(&format!(
        "kubectl-why-stuck-v{VERSION}-{}.tar.gz",
        platform.name()
    ));
    Run::of(user.program("tar").arg("-xzf").arg(archive)).exits(0);
    if platform == Platform::WindowsAmd64 {
        add_what_wine_lacks(&user);
    }
    let kubeconfig = sign_in_by_plugin(platform, &plane, user.home());
    let command = |arguments: &[&str]| -> Command {
        let mut command = user.program("env");
        command
            .args(platform.launch())
            .args(arguments)
            .stdin(Stdio::null());
        // Without XDG_STATE_HOME, the journal goes to the platform's home folder.
        command
            .env("KUBECONFIG", &kubeconfig)
            .env_remove("XDG_STATE_HOME");
        command
            .env("LANG", "C.UTF-8")
            .env("WINEDEBUG", "-all")
            .env("WINEDLLOVERRIDES", "mscoree,mshtml=");
        command
    };
    let run = |arguments: &[&str]| Run::of(&mut command(arguments));

    let plain = run(&["ns/shop"]).exits(1).mentions(FINALIZER);
    assert!(!plain.stdout.contains('\x1b'), "{plain}");
    run(&["ns/shop", "--color=always"])
        .exits(1)
        .mentions("\x1b[");

    let snapshot = platform.path(&user.home().join("Zoë's files/shop.jsonl"));
    // The commands of a replay name their context in any case.
    let live = run(&["ns/shop", "-ojson", "--context=test", "--save", &snapshot]).exits(1);
    assert_eq!(live.causes(), ["controller-missing ConfigMap/shop/held"]);
    let saved = run(&["ns/shop", "-ojson", "--from", &snapshot]).exits(1);
    assert_eq!(saved.json()["targets"], live.json()["targets"]);

    let fix = run(&[
        "ns/shop",
        "-ojson",
        "--fix",
        "--force",
        "--yes",
        "--stuck-after=0s",
    ])
    .exits(0);
    assert!(plane.api().is_gone(&namespace), "{fix}");
    let report = fix.json();
    let journal = text(&report["fix"]["journal"]);
    assert_eq!(
        journal.starts_with("C:\\"),
        platform == Platform::WindowsAmd64,
        "{journal}"
    );
    // A journal holds no workloads, so the search for the controller has gaps.
    run(&["cm/held", "-nshop", "--from", journal])
        .exits(3)
        .mentions(FINALIZER);
    run(&["--leftovers", "-A"]).mentions("clean-up-skipped");
}

#[test]
#[ignore = "needs the builds of scripts/cross"]
fn linux_on_amd64() {
    does_the_main_job(Platform::LinuxAmd64);
}

#[test]
#[ignore = "needs the builds of scripts/cross, and qemu"]
fn linux_on_arm64() {
    does_the_main_job(Platform::LinuxArm64);
}

#[test]
#[ignore = "needs the builds of scripts/cross, and Wine"]
fn windows_on_amd64() {
    does_the_main_job(Platform::WindowsAmd64);
}
