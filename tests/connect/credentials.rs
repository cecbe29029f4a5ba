//! Tokens, passwords and impersonation.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::case::{Case, base64, plus, real_server, with_token};
use crate::cluster::cluster;
use crate::gateway::{Gateway, bearer_token, pass_on, status};

#[test]
fn a_token_file_is_trimmed_and_beats_an_inline_token() {
    let with_file =
        |user| Case::new(real_server(), user).file(".kube/token", format!("{}\n", cluster().token));
    with_file(json!({"tokenFile": "token"})).both_connect("");
    with_file(json!({"tokenFile": "token", "token": "wrong"})).both_connect("");
    with_file(plus(with_token(), json!({"tokenFile": "missing"}))).both_connect("");
    with_file(json!({"tokenFile": "missing"})).both_refuse("", "cannot read the token file");
}

#[test]
fn the_token_flag_beats_the_kubeconfig() {
    let flag = format!("--token {}", cluster().token);
    Case::new(real_server(), json!({"token": "wrong"})).both_connect(&flag);
    // kubectl 1.34 lets the file win, and so acts as someone other than the user asked for.
    Case::new(real_server(), json!({"tokenFile": "token"}))
        .file(".kube/token", "wrong")
        .plugin_connects(&flag);
}

#[test]
fn a_token_file_is_read_again_after_a_401() {
    let case = Case::empty().file("token", "old");
    let path = case.path("token");
    let gateway = Gateway::answering(move |request| {
        if bearer_token(request) == "new" {
            return pass_on(request);
        }
        let replacement = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
        std::fs::write(&replacement, "new").unwrap();
        replacement.persist(&path).unwrap();
        status(401)
    });
    let config = crate::case::kubeconfig(gateway.cluster(), json!({"tokenFile": "../token"}));
    case.file(".kube/config", config.to_string())
        .plugin_connects("");
    assert_eq!(bearer_token(&gateway.take_requests()[0]), "old");
}

#[test]
fn a_bad_token_is_refused_and_not_shown() {
    Case::new(real_server(), json!({"token": "s3cret"})).both_refuse("", "credentials");
    Case::new(real_server(), json!({"token": "s3cret\nmore"})).both_refuse("", "line break");
    Case::new(
        real_server(),
        json!({"token": "s3cret", "username": "me", "password": "s3cret"}),
    )
    .both_refuse("", "both");
}

#[test]
fn a_password_is_sent_as_basic_authentication() {
    let gateway = Gateway::start();
    Case::new(
        gateway.cluster(),
        json!({"username": "me", "password": "s3cret"}),
    )
    .both_connect("");
    Case::new(gateway.cluster(), json!({})).both_connect("--username me --password s3cret");
    let in_url = json!({"server": gateway.url().replace("://", "://me:s3cret@")});
    Case::new(plus(gateway.cluster(), in_url), json!({"token": "unused"})).both_connect("");
    assert_eq!(
        gateway.take_headers("authorization"),
        [format!("authorization: Basic {}", base64("me:s3cret"))]
    );
}

#[test]
fn no_token_goes_to_a_plain_server() {
    let gateway = Gateway::plain();
    Case::new(gateway.cluster(), with_token()).both_connect("");
    Case::new(
        json!({"server": format!("127.0.0.1:{}", gateway.port())}),
        with_token(),
    )
    .both_connect("");
    assert!(gateway.take_headers("authorization").is_empty());
}

#[test]
fn impersonation_sends_the_same_headers() {
    let gateway = Gateway::start();
    let user = json!({
        "token": "t", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"acme.io/team": ["x", "y"]},
    });
    let case = Case::new(gateway.cluster(), user);
    case.both_connect("");
    assert_eq!(gateway.take_headers("impersonate").len(), 6);
    case.both_connect("--as jo --as-group c --as-uid 8");
    assert!(
        gateway
            .take_headers("impersonate")
            .contains(&"impersonate-user: jo".to_owned())
    );
    case.plugin_connects("--as-user-extra scope=a=b --as-user-extra scope=c");
    assert_eq!(
        gateway.take_headers("impersonate-extra-scope"),
        ["impersonate-extra-scope: a=b", "impersonate-extra-scope: c"]
    );
}

#[test]
fn the_server_acts_on_impersonation() {
    let case = Case::new(real_server(), with_token());
    case.both_connect("--as jo --as-group system:masters");
    case.kubectl("--as jo").exits(1).mentions("forbidden");
    let run = case.plugin("--as jo");
    assert!(matches!(run.code, Some(2 | 3)), "{run}");
    case.both_refuse("--as-group system:masters", "give --as");
}

fn oidc(expiry: i64) -> (String, Value) {
    let token = format!(
        "e30.{}.c2ln",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string())
    );
    let config =
        json!({"idp-issuer-url": cluster().plane.url(), "client-id": "c", "id-token": token});
    (
        token,
        json!({"auth-provider": {"name": "oidc", "config": config}}),
    )
}

#[test]
fn an_oidc_token_is_sent_until_it_expires() {
    let gateway = Gateway::start();
    let (token, user) = oidc(jiff::Timestamp::now().as_second() + 3600);
    Case::new(gateway.cluster(), user).both_connect("");
    assert_eq!(
        gateway.take_headers("authorization"),
        [format!("authorization: Bearer {token}")]
    );
    Case::new(gateway.cluster(), oidc(1).1).both_refuse("", "run `kubectl version` to renew it");
}

#[test]
fn removed_auth_providers_are_named() {
    for name in ["gcp", "azure"] {
        let user = json!({"auth-provider": {"name": name}});
        Case::new(real_server(), user).both_refuse("", &format!("auth-provider `{name}`"));
    }
}
