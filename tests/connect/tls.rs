//! Client certificates that the real API server accepts, and server certificates that kubectl
//! accepts or refuses.

use serde_json::json;

use crate::case::{Case, plus, real_server, server, with_certificate, with_token};
use crate::certificate::{AUTHORITY, Certificate, Key, LOOPBACK, Request};
use crate::cluster::cluster;
use crate::gateway::{Gateway, REMOTE_NAME, pass_on, usual};

fn authority(name: &str) -> Request {
    Certificate::request(Key::P256).subject(&format!("/CN={name}"))
}

fn leaf() -> Request {
    Certificate::request(Key::P256).extensions(LOOPBACK)
}

#[track_caller]
fn both_trust(presented: &Certificate, trusted: &Certificate) {
    let gateway = Gateway::presenting(presented);
    Case::new(server(&gateway.url(), &trusted.pem), with_token()).both_connect("");
}

#[track_caller]
fn neither_trusts(presented: &Certificate, trusted: &Certificate, cause: &str) {
    let gateway = Gateway::presenting(presented);
    Case::new(server(&gateway.url(), &trusted.pem), with_token()).both_refuse("", cause);
    assert!(gateway.take_requests().is_empty());
}

#[test]
fn client_keys_of_every_type() {
    for key in [
        Key::Rsa,
        Key::P256,
        Key::P256WithParameters,
        Key::P384,
        Key::P521,
        Key::Ed25519,
    ] {
        println!("{key:?}");
        Case::new(
            real_server(),
            with_certificate(&cluster().administrator(key)),
        )
        .both_connect("");
    }
}

#[test]
fn a_client_certificate_in_x509_v1() {
    Case::new(
        real_server(),
        with_certificate(&Certificate::version_1(&cluster().user_authority)),
    )
    .both_connect("");
}

#[test]
fn a_client_certificate_with_its_chain_and_key_in_one_file() {
    let issuer = authority("team")
        .extensions(AUTHORITY)
        .signed_by(&cluster().user_authority);
    let user = Certificate::request(Key::P256)
        .signed_by(&issuer)
        .followed_by(&issuer);
    Case::new(
        real_server(),
        json!({"client-certificate": "all.pem", "client-key": "all.pem"}),
    )
    .file(
        ".kube/all.pem",
        format!("Bag Attributes\n{}{}", user.key, user.pem),
    )
    .both_connect("");
}

#[test]
fn a_client_key_that_cannot_be_used_is_explained() {
    let user = cluster().administrator(Key::P256);
    let with_key = |key: &str| {
        Case::new(
            real_server(),
            with_certificate(&Certificate {
                key: key.into(),
                ..user.clone()
            }),
        )
    };
    with_key(&usual().serving.key).both_refuse("", "does not belong to the client certificate");
    with_key("s3cret").both_refuse("", "not a private key in PEM");
    with_key("").both_refuse("", "no `client-key`");
    // kubectl still takes this one.
    let weak = with_certificate(&cluster().administrator(Key::Rsa1024));
    Case::new(real_server(), weak)
        .plugin("")
        .exits(2)
        .mentions("use RSA of 2048 to 8192 bits");
}

#[test]
fn server_and_authority_keys_of_every_type() {
    for key in [Key::Rsa, Key::P384, Key::P521, Key::Ed25519] {
        println!("{key:?}");
        let root = Certificate::request(key)
            .subject("/CN=root")
            .extensions(AUTHORITY)
            .self_signed();
        both_trust(
            &Certificate::request(key)
                .extensions(LOOPBACK)
                .signed_by(&root),
            &root,
        );
    }
}

#[test]
fn a_certificate_that_is_signed_with_sha_512() {
    let root = &usual().authority;
    both_trust(&leaf().digest("sha512").signed_by(root), root);
}

#[test]
fn a_server_with_tls_1_2_alone() {
    let gateway = Gateway::new(
        Some(usual().serving.server_config(&[&rustls::version::TLS12])),
        pass_on,
    );
    Case::new(gateway.cluster(), with_token()).both_connect("");
}

#[test]
fn a_chain_through_an_intermediate_to_one_of_several_authorities() {
    let root = authority("root").extensions(AUTHORITY).self_signed();
    let intermediate = authority("intermediate")
        .extensions(AUTHORITY)
        .signed_by(&root);
    let chain = leaf().signed_by(&intermediate).followed_by(&intermediate);
    both_trust(&chain, &usual().authority.clone().followed_by(&root));
    both_trust(&chain, &intermediate);
}

#[test]
fn a_server_certificate_that_is_its_own_authority() {
    let self_signed = leaf().extensions(AUTHORITY).self_signed();
    both_trust(&self_signed, &self_signed);
    both_trust(&usual().serving, &usual().serving);
}

#[test]
fn its_own_authority_still_needs_the_name_the_dates_and_the_purpose() {
    for (request, cause) in [
        (
            Certificate::request(Key::P256).extensions("subjectAltName=DNS:other.test"),
            "for another name",
        ),
        (leaf().expired(), "has expired"),
        (
            leaf().extensions("extendedKeyUsage=clientAuth"),
            "not meant for a server",
        ),
        (
            leaf().extensions("1.2.3.4=critical,ASN1:NULL"),
            "cannot be verified",
        ),
    ] {
        let certificate = request.extensions(AUTHORITY).self_signed();
        neither_trusts(&certificate, &certificate, cause);
    }
}

#[test]
fn a_bad_server_certificate_is_refused() {
    let root = &usual().authority;
    neither_trusts(&leaf().expired().signed_by(root), root, "has expired");
    neither_trusts(
        &leaf()
            .extensions("extendedKeyUsage=clientAuth")
            .signed_by(root),
        root,
        "not meant for a server",
    );
    neither_trusts(&leaf().self_signed(), root, "unknown authority");
    for key in [Key::P256, Key::P521] {
        let [real, namesake] = [(); 2].map(|()| {
            Certificate::request(key)
                .subject("/CN=root")
                .extensions(AUTHORITY)
                .self_signed()
        });
        neither_trusts(&leaf().signed_by(&namesake), &real, "unknown authority");
    }
}

#[test]
fn a_server_without_the_key_of_its_certificate_is_refused() {
    for key in [Key::P256, Key::P521] {
        let [real, other] =
            [(); 2].map(|()| Certificate::request(key).extensions(LOOPBACK).self_signed());
        neither_trusts(
            &Certificate {
                pem: real.pem.clone(),
                key: other.key,
            },
            &real,
            "its certificate",
        );
    }
}

/// webpki alone would accept each of these.
#[test]
fn an_authority_that_go_would_not_let_sign_is_refused() {
    for (request, cause) in [
        (
            authority("expired").extensions(AUTHORITY).expired(),
            "has expired",
        ),
        (
            authority("leaf").extensions("basicConstraints=CA:FALSE"),
            "unknown authority",
        ),
        (
            authority("usage")
                .extensions(AUTHORITY)
                .extensions("keyUsage=digitalSignature"),
            "unknown authority",
        ),
        (
            authority("clients")
                .extensions(AUTHORITY)
                .extensions("extendedKeyUsage=clientAuth"),
            "not meant for a server",
        ),
        (
            authority("critical")
                .extensions(AUTHORITY)
                .extensions("1.2.3.4=critical,ASN1:NULL"),
            "unknown authority",
        ),
    ] {
        let root = request.self_signed();
        neither_trusts(&leaf().signed_by(&root), &root, cause);
    }
    let root = authority("root")
        .extensions("basicConstraints=CA:TRUE,pathlen:0")
        .self_signed();
    let intermediate = authority("intermediate")
        .extensions(AUTHORITY)
        .signed_by(&root);
    neither_trusts(
        &leaf().signed_by(&intermediate).followed_by(&intermediate),
        &root,
        "cannot be verified",
    );
}

#[test]
fn server_certificates_that_only_kubectl_accepts_are_explained() {
    let weak = Certificate::request(Key::Rsa1024)
        .subject("/CN=weak")
        .extensions(AUTHORITY)
        .self_signed();
    let root = &usual().authority;
    for (presented, trusted, cause) in [
        (
            leaf().extensions(AUTHORITY).signed_by(root),
            root,
            "cannot be verified (CaUsedAsEndEntity)",
        ),
        (leaf().signed_by(&weak), &weak, "RSA under 2048 bits"),
    ] {
        let gateway = Gateway::presenting(&presented);
        let case = Case::new(server(&gateway.url(), &trusted.pem), with_token());
        case.kubectl("").exits(0);
        case.plugin("").exits(2).mentions(cause);
    }
}

#[test]
fn tls_server_name_replaces_the_host() {
    let named =
        Certificate::request(Key::P256).extensions(&format!("subjectAltName=DNS:{REMOTE_NAME}"));
    let gateway = Gateway::presenting(&named.signed_by(&usual().authority));
    Case::new(
        plus(gateway.cluster(), json!({"tls-server-name": REMOTE_NAME})),
        with_token(),
    )
    .both_connect("");
    let unnamed = Case::new(gateway.cluster(), with_token());
    unnamed.both_refuse("", "--tls-server-name");
    unnamed.both_connect(&format!("--tls-server-name {REMOTE_NAME}"));
}

#[test]
fn verification_is_skipped_only_when_asked_for_without_contradiction() {
    let gateway = Gateway::presenting(&Certificate::version_1(&cluster().user_authority));
    let insecure = json!({"insecure-skip-tls-verify": true});
    Case::new(
        plus(json!({"server": gateway.url()}), insecure.clone()),
        with_token(),
    )
    .both_connect("");
    Case::new(plus(gateway.cluster(), insecure), with_token()).both_refuse("", "has both");
    let verifying = Case::new(gateway.cluster(), with_token());
    verifying.both_connect("--insecure-skip-tls-verify");
    verifying.both_refuse("--insecure-skip-tls-verify=false", "its certificate");
    Case::new(server(&gateway.url(), "not PEM"), with_token())
        .both_refuse("", "holds no certificate");
}

/// Elsewhere the system's authorities cannot be set by a variable.
#[cfg(target_os = "linux")]
#[test]
fn without_an_authority_the_systems_are_used() {
    let gateway = Gateway::start();
    let trusting = |pem: &str| {
        Case::new(json!({"server": gateway.url()}), with_token())
            .file("roots", pem)
            .variable("SSL_CERT_FILE", "roots")
    };
    trusting(&usual().authority.pem).both_connect("");
    trusting(&cluster().authority_pem).both_refuse("", "unknown authority");
}
