//! Parses the URL of an API server or a proxy. A user name and password in the URL are kept apart,
//! so that an `Address` is always safe to print.

use std::fmt;
use std::net::IpAddr;

use anyhow::{anyhow, bail};
use http::Uri;
use percent_encoding::percent_decode_str;

/// A parsed URL. It may have a path prefix, as Rancher's `/k8s/clusters/c-1`.
#[derive(Clone)]
pub struct Address {
    /// Without userinfo, query or final slash.
    text: String,
    /// The scheme and authority alone.
    pub origin: Uri,
    pub scheme: String,
    /// In lower case, and without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    pub login: Option<Login>,
}

/// A user name and password, for basic authentication or a SOCKS proxy.
#[derive(Clone)]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl Address {
    /// Fails unless the scheme is one of `schemes`. As in Go, an address without a scheme means
    /// `http://`.
    pub fn parse(url: &str, schemes: &[&str]) -> anyhow::Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let scheme = scheme.to_ascii_lowercase();
        let invalid = || {
            anyhow!(
                "`{}` is not a valid URL",
                without_userinfo(url).escape_debug()
            )
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, authority) = match authority.rsplit_once('@') {
            Some((userinfo, authority)) => (Some(Login::parse(userinfo)), authority),
            None => (None, authority),
        };
        let origin: Uri = format!("{scheme}://{authority}")
            .parse()
            .map_err(|_| invalid())?;
        if !schemes.contains(&scheme.as_str()) {
            bail!(
                "its scheme is `{scheme}`, which is none of {}",
                schemes.join(", ")
            );
        }
        let host = origin
            .host()
            .filter(|host| !host.is_empty())
            .ok_or_else(invalid)?;
        let port = match (origin.port_u16(), scheme.as_str()) {
            (Some(port), _) => port,
            // There is text after the host, and it is not a valid port.
            _ if authority.trim_end_matches(':') != host => return Err(invalid()),
            (None, "https") => 443,
            (None, "http") => 80,
            (None, _socks) => 1080,
        };
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let prefix = path
            .split(['?', '#'])
            .next()
            .unwrap_or_default()
            .trim_end_matches('/');
        let text = format!("{scheme}://{authority}{prefix}");
        text.parse::<Uri>().map_err(|_| invalid())?;
        Ok(Self {
            text,
            origin,
            scheme,
            host,
            port,
            login,
        })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_same(&self, other: &Self) -> bool {
        fn parts(address: &Address) -> (&str, &str, u16, Option<&str>) {
            let path = address.text.splitn(4, '/').nth(3);
            (&address.scheme, &address.host, address.port, path)
        }
        parts(self) == parts(other)
    }

    pub fn is_https(&self) -> bool {
        self.scheme == "https"
    }

    pub fn is_socks(&self) -> bool {
        self.scheme.starts_with("socks")
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// The full URL of an API path, under this address's path prefix.
    pub fn join(&self, path: &Uri) -> Option<Uri> {
        let path = path
            .path_and_query()
            .filter(|path| path.as_str().starts_with('/'))?;
        format!("{}{path}", self.text).parse().ok()
    }

    /// The full URL of a `Location` header, unless it leads to another scheme, host or port.
    pub fn resolve_within(&self, location: &str) -> Option<Uri> {
        if location.starts_with('/') && !location.starts_with("//") {
            return format!("{}://{}{location}", self.scheme, self.origin.authority()?)
                .parse()
                .ok();
        }
        let other = Self::parse(location, &[&self.scheme]).ok()?;
        let same = other.host == self.host && other.port == self.port && other.login.is_none();
        location
            .parse()
            .ok()
            .filter(|uri: &Uri| same && uri.scheme().is_some())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Login {
    fn parse(userinfo: &str) -> Self {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (username, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        Self {
            username: decode(username),
            password: decode(password),
        }
    }
}

/// Removes the user name and password from a URL. Works on any text, so that a URL that does not
/// parse can be shown too.
pub fn without_userinfo(url: &str) -> String {
    match url.rsplit_once('@') {
        None => url.to_owned(),
        Some((before, after)) => match before.split_once("://") {
            Some((scheme, _)) => format!("{scheme}://{after}"),
            None => after.to_owned(),
        },
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn address(url: &str) -> Address {
        Address::parse(url, &["http", "https"]).unwrap()
    }

    #[test]
    fn paths_go_under_the_prefix() {
        let server = address("https://me:p%40ss@Rancher.test/k8s/clusters/c-1/?x=1");
        assert_eq!(server.as_str(), "https://Rancher.test/k8s/clusters/c-1");
        assert_eq!((server.host.as_str(), server.port), ("rancher.test", 443));
        assert_eq!(server.login.as_ref().unwrap().password, "p@ss");
        let joined = server.join(&Uri::from_static("/api?limit=1")).unwrap();
        assert_eq!(joined, "https://Rancher.test/k8s/clusters/c-1/api?limit=1");
        assert_eq!(address("[::1]:8001").as_str(), "http://[::1]:8001");
    }

    #[test]
    fn a_bad_address_is_refused_without_its_password() {
        let urls = [
            "https://me:s3cret@a b",
            "https://me:s3cret/x@host",
            "ftp://me:s3cret@host",
            "https://",
            "h:99999",
        ];
        for url in urls {
            let message = Address::parse(url, &["http", "https"])
                .err()
                .unwrap()
                .to_string();
            assert!(!message.contains("s3cret"), "{message}");
        }
    }

    #[test]
    fn redirects_stay_on_the_server() {
        let server = address("https://api.test/prefix");
        assert_eq!(
            server.resolve_within("/a?b").unwrap(),
            "https://api.test/a?b"
        );
        assert_eq!(
            server.resolve_within("https://api.test:443/a").unwrap(),
            "https://api.test:443/a"
        );
        for location in [
            "http://api.test/a",
            "https://api.test:8443/a",
            "https://other.test/a",
            "//other.test/a",
            "a",
        ] {
            assert_eq!(server.resolve_within(location), None, "{location}");
        }
    }
}
