//! A Tab must not hang the shell. On a busy machine the deadline can come before the obstacle, so
//! each test retries.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{eventually, eventually_some};
use crate::user::{User, kubeconfig};

/// The kernel accepts connections for it, and nothing ever answers them.
fn silent_server() -> (TcpListener, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    (
        listener,
        json!({"server": url, "insecure-skip-tls-verify": true}),
    )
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
    listener.set_nonblocking(true).unwrap();
    let user = User::with(&kubeconfig(cluster, json!({"token": "t"})));
    eventually("the server is dialled", || {
        user.is_offered("--request-timeout=1h ns/", &[]);
        listener.accept().is_ok()
    });
}

#[test]
fn it_gives_up_on_a_credential_plugin_that_never_ends() {
    let (_listener, cluster) = silent_server();
    // Opening a pipe that nobody writes to blocks for ever.
    let user = signing_in(cluster, "Never", "mkfifo pipe; read -r _ <pipe");
    eventually("the credential plugin runs", || {
        user.is_offered("ns/", &[]);
        user.path("pipe").exists()
    });
}

#[test]
fn a_credential_plugin_cannot_prompt_even_on_a_terminal() {
    let (_listener, cluster) = silent_server();
    let script = r#"echo 'Code?' >&2; [ -t 0 ] && input=terminal; echo "$input $KUBERNETES_EXEC_INFO" >info; exit 1"#;
    let what_it_was_given = |mode| {
        let user = signing_in(cluster.clone(), mode, script);
        let shown = rexpect::session::spawn_command(user.request("ns/"), Some(60_000))
            .unwrap()
            .exp_eof()
            .unwrap();
        assert!(shown.contains(":36") && !shown.contains("Code?"), "{shown}");
        fs::read_to_string(user.path("info")).ok()
    };
    let given = eventually_some("the credential plugin runs", || {
        what_it_was_given("IfAvailable")
    });
    assert!(
        given.contains(r#""interactive":false"#) && !given.contains("terminal"),
        "{given}"
    );
    assert_eq!(what_it_was_given("Always"), None);
}
