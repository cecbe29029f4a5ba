//! The `exec` field of a user.

use std::fs::File;

use serde_json::{Value, json};

use crate::case::{Case, KUBECTL_QUESTION, PLUGIN_QUESTION, plus, real_server, with_token};
use crate::certificate::{Certificate, Key};
use crate::cluster::cluster;
use crate::gateway::{Gateway, bearer_token, pass_on, status};
use crate::support::{PLUGIN, Run, binaries};

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";

fn exec(more: Value) -> Value {
    json!({"exec": plus(json!({"apiVersion": V1, "command": "login", "interactiveMode": "IfAvailable"}), more)})
}

fn credential(status: Value) -> String {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status}).to_string()
}

/// Its `login` adds a line to `~/runs`, reads all its input, and prints `answerN` on its Nth run,
/// or else `answer`.
fn case(cluster: Value, user: Value, answer: &str) -> Case {
    let script = r#"printf '%s' "$KUBERNETES_EXEC_INFO" | tr -d '\n' >>~/runs; echo >>~/runs
                    [ -t 0 ] || cat >/dev/null
                    cat ~/answer$(($(wc -l <~/runs))) 2>/dev/null || cat ~/answer"#;
    Case::new(cluster, user)
        .script("bin/login", script)
        .file("answer", answer)
}

fn infos(case: &Case) -> Vec<Value> {
    case.take_lines("runs")
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn certificate_credential(certificate: &Certificate) -> String {
    credential(json!({"clientCertificateData": certificate.pem, "clientKeyData": certificate.key}))
}

#[test]
fn it_runs_once_and_is_told_what_kubectl_tells_it() {
    let extensions = json!({"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]});
    let user = plus(
        exec(json!({"provideClusterInfo": true, "args": null, "env": null})),
        json!({"token": ""}),
    );
    let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(55);
    let answer = credential(plus(with_token(), json!({"expirationTimestamp": expiry})));
    let case = case(plus(real_server(), extensions), user, &answer);
    case.both_connect("");
    let infos = infos(&case);
    assert_eq!(infos.len(), 2, "once for each program");
    assert_eq!(infos[1], infos[0]);
    assert_eq!(infos[1]["spec"]["interactive"], false);
    assert_eq!(infos[1]["spec"]["cluster"]["config"]["audience"], "a");
}

#[test]
fn it_gets_its_arguments_and_variables_from_a_relative_path() {
    let user = exec(json!({
        "apiVersion": V1_BETA, "interactiveMode": "", "command": "./own/login",
        "args": ["token", "two words"], "env": [{"name": "TOKEN", "value": cluster().token}],
    }));
    let script = format!(
        r#"[ "$2" = 'two words' ] && printf 'apiVersion: {V1_BETA}\nkind: ExecCredential\nstatus:\n  %s: %s\n' "$1" "$TOKEN""#
    );
    Case::new(real_server(), user)
        .script(".kube/own/login", &script)
        .both_connect("");
}

#[test]
fn it_may_give_a_client_certificate() {
    case(
        real_server(),
        exec(json!({})),
        &certificate_credential(&cluster().administrator(Key::P256)),
    )
    .both_connect("");
}

#[test]
fn it_does_not_run_beside_a_token() {
    let case = case(real_server(), exec(json!({})), "");
    case.both_connect(&format!("--token {}", cluster().token));
    assert!(infos(&case).is_empty());
}

#[test]
fn it_runs_again_once_its_token_has_expired() {
    let gateway = Gateway::start();
    let expired =
        credential(json!({"token": "old", "expirationTimestamp": "2020-01-01T00:00:00Z"}));
    let case = case(
        gateway.cluster(),
        exec(json!({})),
        &credential(json!({"token": "new"})),
    )
    .file("answer1", expired);
    case.plugin_connects("");
    assert_eq!(infos(&case).len(), 2);
    assert_eq!(
        gateway.take_headers("authorization"),
        ["authorization: Bearer new"]
    );
}

#[test]
fn it_runs_again_once_for_all_requests_that_drew_a_401() {
    let gateway = Gateway::answering(|request| {
        if bearer_token(request) == "new" {
            pass_on(request)
        } else {
            status(401)
        }
    });
    let case = case(
        gateway.cluster(),
        exec(json!({})),
        &credential(json!({"token": "new"})),
    )
    .file("answer1", credential(json!({"token": "revoked"})));
    case.plugin_connects("");
    assert_eq!(infos(&case).len(), 2);
}

#[test]
fn a_refused_client_certificate_is_replaced() {
    let expired = Certificate::request(Key::P256)
        .expired()
        .signed_by(&cluster().user_authority);
    let case = case(
        real_server(),
        exec(json!({})),
        &certificate_credential(&cluster().administrator(Key::P256)),
    )
    .file("answer1", certificate_credential(&expired));
    case.plugin_connects("");
    assert_eq!(infos(&case).len(), 2);
}

#[test]
fn a_request_is_not_sent_again_with_the_same_token() {
    let gateway = Gateway::answering(|_| status(401));
    case(
        gateway.cluster(),
        exec(json!({})),
        &credential(json!({"token": "s3cret"})),
    )
    .plugin("")
    .exits(2);
    assert_eq!(
        gateway
            .take_requests()
            .iter()
            .filter(|request| request.uri().path() == "/api")
            .count(),
        1
    );
}

#[test]
fn it_leaves_standard_input_to_the_manifests() {
    let manifest = "{apiVersion: v1, kind: Namespace, metadata: {name: default}}";
    let case =
        case(real_server(), exec(json!({})), &credential(with_token())).file("manifest", manifest);
    let run = Run::of(
        case.command(PLUGIN, "-f - -o json")
            .stdin(File::open(case.path("manifest")).unwrap()),
    );
    assert_eq!(run.exits(0).states(), ["live Namespace/default"]);
}

#[test]
fn on_a_terminal_it_may_prompt() {
    let script = r#"case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) ;; *) exit 1 ;; esac
                    echo 'Code?' >&2; read -r code; [ "$code" = 1234 ] && cat ~/answer"#;
    let case = case(
        real_server(),
        exec(json!({"interactiveMode": "Always"})),
        &credential(with_token()),
    )
    .script("bin/login", script);
    for (program, question) in [
        (binaries().join("kubectl"), KUBECTL_QUESTION),
        (PLUGIN.into(), PLUGIN_QUESTION),
    ] {
        let mut command = case.command(program, question);
        command.stdin(std::process::Stdio::inherit());
        let mut terminal = rexpect::session::spawn_command(command, Some(60_000)).unwrap();
        terminal.exp_string("Code?").unwrap();
        terminal.send_line("1234").unwrap();
        let output = terminal.exp_eof().unwrap();
        assert!(
            output.contains("namespace/default") || output.contains(r#""live""#),
            "{output}"
        );
    }
    case.both_refuse("", "`interactiveMode: Always`");
}

#[test]
fn a_missing_one_is_named_with_its_hint() {
    let user = exec(json!({"command": "absent-login", "installHint": "Get it from\nthe wiki."}));
    Case::new(real_server(), user)
        .both_refuse("", "`absent-login` is not installed: Get it from the wiki.");
}

#[test]
fn a_failing_one_shows_its_errors_and_never_its_output() {
    let failing = Case::new(real_server(), exec(json!({})))
        .script("bin/login", "echo s3cret; echo Sign in first >&2; exit 3");
    failing.both_refuse("", "`login` failed (exit status: 3)");
    failing.plugin("").mentions("Sign in first");

    for (answer, cause) in [
        ("s3cret".to_owned(), "bad YAML"),
        (String::new(), "it is empty"),
        (
            credential(json!({})),
            "neither a token nor a client certificate",
        ),
        (
            credential(json!({"clientKeyData": "s3cret"})),
            "only one of",
        ),
        (
            credential(json!({"token": "s3cret"})).replace(V1, V1_BETA),
            "its apiVersion",
        ),
    ] {
        case(real_server(), exec(json!({})), &answer).both_refuse("", cause);
    }
    let alpha = exec(json!({"apiVersion": "client.authentication.k8s.io/v1alpha1"}));
    case(real_server(), alpha, "").both_refuse("", "it must be client.authentication.k8s.io/v1");
}

fn kuberc(policy: &str) -> String {
    format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n{policy}\n")
}

fn allowing(command: &str) -> String {
    kuberc(&format!(
        "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{{command: {command}}}]"
    ))
}

#[test]
fn it_runs_only_if_the_kuberc_that_applies_allows_it() {
    let denied = || {
        case(real_server(), exec(json!({})), &credential(with_token()))
            .file(".kube/kuberc", kuberc("credentialPluginPolicy: DenyAll"))
            .file("broken", "{")
            .file("other", allowing("sh"))
            .file("listed", allowing("login"))
    };
    for (case, flags, cause) in [
        (denied(), "", "DenyAll"),
        (denied(), "--kuberc other", "is not in the"),
        (denied(), "--kuberc missing", "cannot read the kuberc"),
        (
            denied().file(".kube/kuberc", "{"),
            "",
            "cannot read the kuberc",
        ),
        (
            denied().variable("KUBERC", "listed"),
            "--kuberc broken",
            "bad YAML",
        ),
        (
            denied().variable("KUBERC", "off"),
            "--kuberc listed",
            "KUBERC=off",
        ),
    ] {
        case.plugin(flags).exits(2).mentions(cause);
        assert!(infos(&case).is_empty(), "{cause}");
    }
    for (name, value) in [
        ("KUBERC", "listed"),
        ("KUBERC", "off"),
        ("KUBECTL_KUBERC", "false"),
    ] {
        denied().variable(name, value).plugin_connects("");
    }
    let case = denied();
    Run::of(&mut case.command(PLUGIN, "__complete ns/")).exits(0);
    assert!(infos(&case).is_empty(), "completion ran it");
    Run::of(&mut case.command(PLUGIN, "__complete --kuberc listed ns/")).mentions("ns/default");
}

#[test]
fn an_allowlist_names_a_program_and_not_its_namesakes() {
    let with_namesake = |user: Value| {
        case(real_server(), exec(user), &credential(with_token()))
            .script(".kube/own/login", "echo >>~/namesake")
            .file(".kube/kuberc", allowing("login"))
    };
    with_namesake(json!({"command": "../bin/login"})).plugin_connects("");
    let by_path = with_namesake(json!({"command": "own/login"}));
    by_path.plugin("").exits(2).mentions("is not allowed");
    let path = json!({"env": [{"name": "PATH", "value": ".kube/own:/usr/bin:/bin"}]});
    let by_variable = with_namesake(path);
    by_variable.plugin_connects("");
    assert!(!by_path.path("namesake").exists() && !by_variable.path("namesake").exists());
}
