//! A Tab must not hang the shell.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::user::{User, kubeconfig};

/// The kernel accepts connections for it, and nothing ever answers them.
fn silent_server() -> (TcpListener, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    (listener, json!({"server": url, "insecure-skip-tls-verify": true}))
}

fn signing_in(cluster: Value, mode: &str, script: &str) -> User {
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sign-in", "interactiveMode": mode});
    let user = User::with(&kubeconfig(cluster, json!({"exec": exec})));
    user.install("sign-in", &format!("#!/bin/sh\n{script}\n"));
    user
}

#[test]
fn it_gives_up_on_a_server_that_never_answers() {
    let (listener, cluster) = silent_server();
    User::with(&kubeconfig(cluster, json!({"token": "t"}))).is_offered("--request-timeout=0 ns/", &[]);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_ok(), "it never tried");
}

#[test]
fn it_gives_up_on_a_credential_plugin_that_never_ends() {
    let (_listener, cluster) = silent_server();
    // Opening a pipe that nobody writes to blocks for ever.
    let user = signing_in(cluster, "Never", "mkfifo pipe; read -r _ <pipe");
    user.is_offered("ns/", &[]);
    assert!(user.path("pipe").exists(), "it never ran");
}

#[test]
fn a_credential_plugin_cannot_prompt_even_on_a_terminal() {
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >info; [ -t 0 ] && echo terminal >>info; echo 'Code?' >&2; exit 1"#;
    for mode in ["IfAvailable", "Always"] {
        let (_listener, cluster) = silent_server();
        let user = signing_in(cluster, mode, script);
        let shown = rexpect::session::spawn_command(user.request("ns/"), Some(60_000)).unwrap().exp_eof().unwrap();
        assert!(shown.contains(":36") && !shown.contains("Code?"), "{shown}");
        let info = fs::read_to_string(user.path("info"));
        if mode == "Always" {
            assert!(info.is_err(), "it ran");
        } else {
            let info = info.unwrap();
            assert!(info.contains(r#""interactive":false"#) && !info.contains("terminal"), "{info}");
        }
    }
}
