//! What goes over the connection: paths, headers, compression and redirects.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::Response;
use serde_json::json;

use crate::case::{Case, plus, server, with_token};
use crate::gateway::{Gateway, REMOTE_NAME, pass_on, pass_on_to, status, usual};
use crate::proxy::Proxy;

fn redirect(location: &str) -> Response<Bytes> {
    Response::builder()
        .status(307)
        .header("Location", location)
        .body(Bytes::new())
        .unwrap()
}

#[test]
fn the_user_agent_names_the_program_and_its_version() {
    let gateway = Gateway::start();
    Case::new(gateway.cluster(), with_token()).plugin_connects("");
    assert_eq!(
        gateway.take_headers("user-agent"),
        [concat!(
            "user-agent: kubectl-why-stuck/",
            env!("CARGO_PKG_VERSION")
        )]
    );
}

#[test]
fn a_server_may_have_a_path_prefix() {
    let gateway = Gateway::answering(|request| {
        match request.uri().to_string().strip_prefix("/k8s/clusters/c-1") {
            Some(path) if !path.starts_with("//") => pass_on_to(path, request),
            _ => status(404),
        }
    });
    let prefixed = json!({"server": format!("{}/k8s/clusters/c-1/", gateway.url())});
    Case::new(plus(gateway.cluster(), prefixed), with_token()).both_connect("");
}

#[test]
fn gzip_is_asked_for_from_a_remote_server_unless_disabled() {
    let gateway = Gateway::answering(|request| {
        let (mut head, body) = pass_on(request).into_parts();
        if request
            .headers()
            .get("accept-encoding")
            .is_none_or(|value| value != "gzip")
        {
            return Response::from_parts(head, body);
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&body).unwrap();
        head.headers
            .insert("content-encoding", "gzip".parse().unwrap());
        Response::from_parts(head, encoder.finish().unwrap().into())
    });
    let proxy = Proxy::to(gateway.port());
    let route = json!({"server": format!("https://{REMOTE_NAME}"), "proxy-url": format!("http://{}", proxy.address)});
    let remote = plus(gateway.cluster(), route);

    Case::new(remote.clone(), with_token()).both_connect("");
    assert_eq!(
        gateway.take_headers("accept-encoding"),
        ["accept-encoding: gzip"]
    );

    Case::new(remote.clone(), with_token()).both_connect("--disable-compression");
    Case::new(
        plus(remote, json!({"disable-compression": true})),
        with_token(),
    )
    .both_connect("");
    Case::new(gateway.cluster(), with_token()).plugin_connects("");
    assert!(gateway.take_headers("accept-encoding").is_empty());
}

#[test]
fn a_redirect_within_the_server_is_followed() {
    let gateway =
        Gateway::answering(
            |request| match request.uri().to_string().strip_prefix("/moved") {
                Some(path) => pass_on_to(path, request),
                None => redirect(&format!("/moved{}", request.uri())),
            },
        );
    Case::new(gateway.cluster(), with_token()).both_connect("");

    let endless = Gateway::answering(|request| redirect(&request.uri().to_string()));
    Case::new(endless.cluster(), with_token()).both_refuse("", "redirects without end");
}

#[test]
fn a_redirect_to_another_server_is_not_followed() {
    let other = Gateway::start();
    let url = other.url();
    let gateway = Gateway::answering(move |request| redirect(&format!("{url}{}", request.uri())));
    let case = Case::new(gateway.cluster(), with_token());
    case.plugin("").exits(2).mentions("307");
    assert!(other.take_requests().is_empty());
    case.kubectl("").exits(0);
}

#[test]
fn a_failed_request_is_not_sent_again() {
    let gateway = Gateway::answering(|_| status(503));
    Case::new(gateway.cluster(), with_token())
        .plugin("")
        .exits(2)
        .mentions("503");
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
fn a_server_that_cannot_be_reached_is_named_without_its_password() {
    // Bound and not listening, so nothing else can answer there.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    Case::new(
        server(
            &format!("https://me:s3cret@{address}"),
            &usual().authority.pem,
        ),
        with_token(),
    )
    .both_refuse(
        "",
        &format!("cannot connect to https://{address}: connection refused"),
    );

    let plain = Gateway::plain();
    Case::new(
        server(
            &plain.url().replace("http", "https"),
            &usual().authority.pem,
        ),
        with_token(),
    )
    .both_refuse("", "does not speak TLS");
    Case::new(
        json!({"server": format!("https://me:s3cret@{address} x")}),
        with_token(),
    )
    .both_refuse("", "not a valid URL");
}
