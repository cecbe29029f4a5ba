//! Finding, reading and merging kubeconfig files.

use serde_json::json;

use crate::case::{Case, base64, kubeconfig, plus, real_server, with_token};
use crate::certificate::Key;
use crate::cluster::cluster;
use crate::gateway::Gateway;
use crate::support::{PLUGIN, Run, binaries};

fn as_yaml() -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: main\ncontexts:\n- name: main\n  \
         context: {{cluster: main, user: main}}\n\
         clusters:\n- name: main\n  cluster:\n    server: {}\n    certificate-authority-data: {}\n\
         users:\n- name: main\n  user:\n    token: {}\n",
        cluster().plane.url(),
        base64(&cluster().authority_pem),
        cluster().token
    )
}

fn of_text(text: impl AsRef<[u8]>) -> Case {
    Case::empty().file(".kube/config", text)
}

#[test]
fn a_list_of_files_is_merged_and_the_first_definition_wins() {
    let first = json!({"current-context": "", "clusters": null, "users": [{"name": "main", "user": with_token()}]});
    Case::empty()
        .file("blank", "")
        .file("first", first.to_string())
        .file(
            "second",
            kubeconfig(real_server(), json!({"token": "wrong", "as": "nobody"})).to_string(),
        )
        .file(".kube/config", "not: [read")
        .variable("KUBECONFIG", "missing::blank:first:second:first:")
        .both_connect("");
}

#[test]
fn the_flag_replaces_the_list() {
    let case = Case::empty()
        .file("good", as_yaml())
        .file("bad", "not: [read")
        .variable("KUBECONFIG", "bad");
    case.both_connect("--kubeconfig good");
    case.both_refuse("--kubeconfig missing", "cannot read the kubeconfig missing");
}

#[test]
fn any_encoding_that_kubectl_reads_is_read() {
    let text = as_yaml();
    of_text(format!("\u{feff}{}", text.replace('\n', "\r\n"))).both_connect("");
    let units = || {
        format!("\u{feff}{text}")
            .encode_utf16()
            .collect::<Vec<_>>()
            .into_iter()
    };
    of_text(units().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).both_connect("");
    of_text(units().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).both_connect("");
    let indented = serde_json::to_string_pretty(&kubeconfig(real_server(), with_token())).unwrap();
    of_text(indented.replace("  ", "\t")).both_connect("");
}

#[test]
fn untidy_yaml_is_read() {
    let authority = base64(&cluster().authority_pem);
    let (start, rest) = authority.split_at(64);
    let text = as_yaml()
        .replace(&authority, &format!("|\n      {start}\n      {rest}"))
        .replace(
            "contexts:\n",
            "unknown: &shared {user: main}\ncontexts:\n- name: unused\n  context: {<<: *shared}\n",
        )
        .replace("    token:", "    token: replaced-by-the-next\n    token:");
    of_text(format!("---\n{text}---\nsecond: document\n")).both_connect("");
}

#[test]
fn empty_fields_are_unset() {
    let gateway = Gateway::start();
    let blanks = json!({"tls-server-name": "", "proxy-url": "", "certificate-authority": "", "extensions": null});
    let user = json!({
        "token": "t", "tokenFile": "", "client-certificate-data": "", "client-key-data": "", "client-key": "",
        "as": "", "as-groups": null, "username": "", "exec": null,
    });
    Case::new(plus(gateway.cluster(), blanks), user)
        .both_connect("--context= --kubeconfig= --token= -n ''");
    assert!(gateway.take_headers("impersonate").is_empty());
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let user = cluster().administrator(Key::P256);
    let files = json!({"client-certificate": "user.crt", "client-key": "../keys/user.key"});
    let server = json!({"server": cluster().plane.url(), "certificate-authority": "ca.crt", "certificate-authority-data": ""});
    Case::empty()
        .file(
            "users/config",
            json!({"users": [{"name": "main", "user": files}]}).to_string(),
        )
        .file("users/user.crt", user.pem)
        .file("keys/user.key", user.key)
        .file("clusters/config", kubeconfig(server, json!({})).to_string())
        .file("clusters/ca.crt", &cluster().authority_pem)
        .variable("KUBECONFIG", "users/config:clusters/config")
        .both_connect("");
}

#[test]
fn flags_choose_the_context_the_cluster_and_the_user() {
    let gateway = Gateway::start();
    let config = json!({
        "current-context": "dangling",
        "contexts": [{"name": "real", "context": {"cluster": "real", "user": "admin"}}],
        "clusters": [{"name": "real", "cluster": real_server()}, {"name": "gateway", "cluster": gateway.cluster()}],
        "users": [{"name": "admin", "user": with_token()}, {"name": "other", "user": {"token": "other"}}],
    });
    let case = of_text(config.to_string());
    case.both_connect("--context real");
    case.both_connect("--context real --cluster gateway --user other");
    assert_eq!(
        gateway.take_headers("authorization"),
        ["authorization: Bearer other"]
    );
    case.both_refuse("", "no context `dangling`");
    case.both_refuse("--context real --user typo", "no user `typo`");
    case.both_refuse("--context real --cluster typo", "no cluster `typo`");
}

#[test]
fn flags_are_enough_without_any_file() {
    let (url, token, user) = (
        cluster().plane.url(),
        &cluster().token,
        cluster().administrator(Key::P256),
    );
    let case = Case::empty()
        .file("ca", &cluster().authority_pem)
        .file("crt", user.pem)
        .file("key", user.key);
    case.both_connect(&format!(
        "--server {url} --token {token} --certificate-authority ca"
    ));
    case.both_connect(&format!(
        "-s {url} --client-certificate crt --client-key key --insecure-skip-tls-verify"
    ));
}

#[test]
fn the_namespace_is_the_flags_else_the_contexts_else_the_default() {
    let gateway = Gateway::start();
    for (in_context, flag, expected) in [
        ("", "", "default"),
        ("shop", "", "shop"),
        ("shop", "-nother", "other"),
    ] {
        let mut config = kubeconfig(gateway.cluster(), with_token());
        config["contexts"][0]["context"]["namespace"] = in_context.into();
        let case = of_text(config.to_string());
        for (program, verb) in [(binaries().join("kubectl"), "get"), (PLUGIN.into(), "")] {
            let run =
                Run::of(&mut case.command(program, &format!("{verb} configmap/absent {flag}")));
            let start = format!("/api/v1/namespaces/{expected}/configmaps");
            assert!(
                gateway
                    .take_requests()
                    .iter()
                    .any(|request| request.uri().path().starts_with(&start)),
                "{run}"
            );
        }
    }
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    of_text(format!("{}    s3cret: [\n", as_yaml())).both_refuse("", ".kube/config: bad YAML");
    of_text(as_yaml().replace("user:\n    token:", "user:")).both_refuse("", "line 14");
    of_text(b"users: \xff\xfe s3cret").both_refuse("", "cannot read the kubeconfig");
    of_text("apiVersion: v1\nkind: Pod\n").both_refuse("", "its `kind` is not `Config`");
    of_text(format!("{}- name: main\n", as_yaml()))
        .both_refuse("", "defines the user `main` twice");
    let not_base64 = json!({"client-certificate-data": "s3cret!", "client-key-data": "s3cret!"});
    Case::new(real_server(), not_base64).both_refuse(
        "",
        "`client-certificate-data` in the kubeconfig is not base64",
    );
    let both = plus(real_server(), json!({"certificate-authority": "ca"}));
    Case::new(both, with_token())
        .file(".kube/ca", &cluster().authority_pem)
        .both_refuse("", "has both");
}

/// kubectl goes on to a default server here.
#[test]
fn no_server_is_guessed() {
    let gateway = Gateway::plain();
    let refusal = |case: Case| {
        case.variable("KUBERNETES_MASTER", &gateway.url())
            .plugin("")
            .exits(2)
    };
    refusal(Case::empty()).mentions("no kubeconfig");
    refusal(of_text(as_yaml()).variable("KUBECONFIG", "typo"))
        .mentions("KUBECONFIG names no file that exists (typo)");
    refusal(of_text(as_yaml().replace("current-context: main", "")))
        .mentions("has no current context");
    refusal(Case::new(json!({}), with_token())).mentions("has no server for the cluster `main`");
    assert!(gateway.take_requests().is_empty());
}
