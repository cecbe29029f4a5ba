//! Which proxy is taken, and how it is spoken to.

use serde_json::{Value, json};

use crate::case::{Case, plus, real_server, with_token};
use crate::cluster::cluster;
use crate::gateway::{Gateway, REMOTE_NAME, usual};
use crate::proxy::{BANNED, Proxy};

/// A gateway that can be reached only through the proxy.
fn remote() -> (Gateway, Proxy, Value) {
    let gateway = Gateway::start();
    let cluster = plus(
        gateway.cluster(),
        json!({"server": format!("https://{REMOTE_NAME}")}),
    );
    let proxy = Proxy::to(gateway.port());
    (gateway, proxy, cluster)
}

#[track_caller]
fn both_ask(case: &Case, proxy: &Proxy, expected: &str) {
    case.kubectl("").exits(0);
    assert_eq!(proxy.take_log(), [expected], "kubectl");
    case.plugin_connects("");
    assert_eq!(proxy.take_log(), [expected], "the plugin");
}

#[test]
fn proxy_url_applies_even_to_loopback_and_despite_no_proxy() {
    let proxy = Proxy::to(cluster().port());
    let server = plus(
        real_server(),
        json!({"proxy-url": format!("http://{}", proxy.address)}),
    );
    let case = Case::new(server, with_token()).variable("NO_PROXY", "*");
    both_ask(
        &case,
        &proxy,
        &format!("CONNECT 127.0.0.1:{}", cluster().port()),
    );
}

#[test]
fn the_flag_replaces_the_kubeconfigs_proxy() {
    let [own, given] = [(); 2].map(|()| Proxy::to(cluster().port()));
    let server = plus(
        real_server(),
        json!({"proxy-url": format!("http://{}", own.address)}),
    );
    Case::new(server, with_token())
        .plugin_connects(&format!("--proxy-url http://{}", given.address));
    assert!(own.take_log().is_empty() && !given.take_log().is_empty());
}

#[test]
fn the_environments_proxy_does_not_apply_to_loopback() {
    let proxy = Proxy::to(cluster().port());
    Case::new(real_server(), with_token())
        .variable("HTTPS_PROXY", &proxy.address.to_string())
        .both_connect("");
    assert!(proxy.take_log().is_empty());
}

#[test]
fn the_environments_proxy_needs_no_scheme_and_survives_an_untidy_no_proxy() {
    let (_gateway, proxy, server) = remote();
    for name in ["HTTPS_PROXY", "https_proxy"] {
        let case = Case::new(server.clone(), with_token())
            .variable(name, &proxy.address.to_string())
            .variable(
                "NO_PROXY",
                &format!("a b, .{REMOTE_NAME},{REMOTE_NAME}:1,uster.test,"),
            );
        both_ask(&case, &proxy, &format!("CONNECT {REMOTE_NAME}:443"));
    }
}

#[test]
fn a_proxys_password_goes_to_the_proxy_alone() {
    let (gateway, proxy, server) = remote();
    for (scheme, method) in [("http", "CONNECT"), ("socks5", "SOCKS")] {
        let url = format!("{scheme}://me:s3cret%40@{}", proxy.address);
        let case = Case::new(
            plus(server.clone(), json!({"proxy-url": url})),
            with_token(),
        );
        both_ask(
            &case,
            &proxy,
            &format!("{method} {REMOTE_NAME}:443 as me:s3cret@"),
        );
    }
    assert!(gateway.take_headers("proxy-").is_empty());
}

#[test]
fn a_socks_proxy_resolves_the_name() {
    let (_gateway, proxy, server) = remote();
    for scheme in ["socks5", "socks5h"] {
        let case = Case::new(server.clone(), with_token())
            .variable("HTTPS_PROXY", &format!("{scheme}://{}", proxy.address));
        both_ask(&case, &proxy, &format!("SOCKS {REMOTE_NAME}:443"));
    }
}

#[test]
fn an_https_proxy_is_verified_against_the_clusters_authority() {
    let (gateway, _, server) = remote();
    let proxy = Proxy::new(
        gateway.port(),
        Some(usual().serving.server_config(rustls::ALL_VERSIONS)),
    );
    let proxy_url = json!({"proxy-url": format!("https://{}", proxy.address)});
    both_ask(
        &Case::new(plus(server, proxy_url.clone()), with_token()),
        &proxy,
        &format!("CONNECT {REMOTE_NAME}:443"),
    );
    Case::new(plus(real_server(), proxy_url), with_token()).both_refuse("", "unknown authority");
}

#[test]
fn a_plain_server_takes_http_proxy() {
    let gateway = Gateway::plain();
    let (proxy, other) = (Proxy::to(gateway.port()), Proxy::to(gateway.port()));
    let case = Case::new(
        json!({"server": format!("http://{REMOTE_NAME}:8001")}),
        json!({}),
    )
    .variable("HTTP_PROXY", &format!("me:s3cret@{}", proxy.address))
    .variable("HTTPS_PROXY", &other.address.to_string());
    both_ask(
        &case,
        &proxy,
        &format!("FORWARD {REMOTE_NAME}:8001 as me:s3cret"),
    );
    assert!(other.take_log().is_empty());
}

#[test]
fn a_proxy_that_refuses_is_named_without_its_password() {
    let proxy = Proxy::to(cluster().port());
    let through =
        |url: String| Case::new(plus(real_server(), json!({"proxy-url": url})), with_token());
    through(format!("http://{BANNED}:s3cret@{}", proxy.address)).both_refuse(
        "",
        &format!(
            "through the proxy http://{}: tunnel error: proxy authorization required",
            proxy.address
        ),
    );
    through(format!("ftp://me:s3cret@{}", proxy.address))
        .both_refuse("", "`proxy-url`: its scheme is `ftp`");
}
