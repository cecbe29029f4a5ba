//! Chooses the proxy by Go's rules, as kubectl does. They differ from curl's and from hyper's in
//! what `NO_PROXY` matches.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context as _;
use ipnet::IpNet;

use super::address::Address;
use super::environment::ProxyVariables;

const SCHEMES: &[&str] = &["http", "https", "socks5", "socks5h"];

/// The cluster's `proxy-url` always applies. A proxy from the environment does not apply to a
/// loopback address, or to a server that `NO_PROXY` matches.
pub fn choose(
    proxy_url: Option<&str>,
    server: &Address,
    variables: &ProxyVariables,
) -> anyhow::Result<Option<Address>> {
    if let Some(url) = proxy_url {
        return Address::parse(url, SCHEMES)
            .map(Some)
            .context("cannot use --proxy-url or the kubeconfig's `proxy-url`");
    }
    let mut exceptions = variables
        .exceptions
        .as_deref()
        .unwrap_or_default()
        .split(',');
    if server.is_loopback() || exceptions.any(|entry| exempts(&entry.trim().to_lowercase(), server))
    {
        return Ok(None);
    }
    let (name, url) = if server.is_https() {
        ("HTTPS_PROXY", &variables.https)
    } else {
        ("HTTP_PROXY", &variables.http)
    };
    url.as_deref()
        .map(|url| Address::parse(url, SCHEMES))
        .transpose()
        .with_context(|| format!("cannot use {name}"))
}

/// Whether one entry of `NO_PROXY` matches the server. A malformed entry matches nothing.
fn exempts(entry: &str, server: &Address) -> bool {
    if entry == "*" {
        return true;
    }
    if let Some(ip) = server.ip() {
        let is_in_network = entry
            .parse()
            .is_ok_and(|network: IpNet| network.contains(&ip));
        let is_same_ip = entry
            .parse()
            .is_ok_and(|other: IpAddr| other.to_canonical() == ip);
        let is_same_ip_and_port = entry.parse() == Ok(SocketAddr::new(ip, server.port));
        return is_in_network || is_same_ip || is_same_ip_and_port;
    }
    let (domain, port) = entry.split_once(':').unwrap_or((entry, ""));
    if domain.is_empty() || !(port.is_empty() || port == server.port.to_string()) {
        return false;
    }
    match domain
        .strip_prefix("*.")
        .or_else(|| domain.strip_prefix('.'))
    {
        Some(parent) => server.host.ends_with(&format!(".{parent}")),
        None => server.host == domain || server.host.ends_with(&format!(".{domain}")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::address::tests::address;
    use super::*;

    fn proxy_for(server: &str, proxy_url: Option<&str>, exceptions: &str) -> Option<String> {
        let variables = ProxyVariables {
            https: Some("secure.test:3128".to_owned()),
            http: Some("socks5://plain.test".to_owned()),
            exceptions: Some(exceptions.to_owned()),
        };
        choose(proxy_url, &address(server), &variables)
            .unwrap()
            .map(|proxy| proxy.to_string())
    }

    #[test]
    fn the_servers_scheme_picks_the_variable_and_proxy_url_beats_both() {
        assert_eq!(
            proxy_for("https://api.test", None, "").unwrap(),
            "http://secure.test:3128"
        );
        assert_eq!(
            proxy_for("http://api.test", None, "").unwrap(),
            "socks5://plain.test"
        );
        assert_eq!(
            proxy_for("https://localhost", Some("http://own.test"), "*").unwrap(),
            "http://own.test"
        );
    }

    #[test]
    fn no_proxy_matches_as_in_go() {
        let cases = [
            ("https://localhost:6443", "", true),
            ("https://127.0.0.9", "", true),
            ("https://[::1]", "", true),
            ("https://api.corp.test", "corp.test", true),
            ("https://corp.test", "CORP.test", true),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://corp.test", ".corp.test", false),
            ("https://notcorp.test", "corp.test", false),
            ("https://corp.test", "corp.test:443", true),
            ("https://corp.test:6443", "corp.test:443", false),
            ("https://corp.test", "a b, corp.test ,", true),
            ("https://corp.test", "a,*", true),
            ("https://corp.test", ",,:443", false),
            ("https://192.0.2.7", "192.0.2.0/24", true),
            ("https://192.0.2.7", "192.0.2.7:443", true),
            ("https://192.0.2.7", "2.7", false),
            ("https://[2001:db8::1]", "2001:db8::1", true),
        ];
        for (server, exceptions, direct) in cases {
            assert_eq!(
                proxy_for(server, None, exceptions).is_none(),
                direct,
                "{server} with {exceptions}"
            );
        }
    }
}
