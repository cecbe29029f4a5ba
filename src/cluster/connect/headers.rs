//! Builds the HTTP headers for authentication and impersonation from the kubeconfig.

use anyhow::{anyhow, bail};
use base64::Engine as _;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::address::{Address, Login};
use super::kubeconfig::UserEntry;

pub const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("kubectl-why-stuck/", env!("CARGO_PKG_VERSION")));

/// The server percent-decodes the key in the name of an `Impersonate-Extra-` header.
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The headers that stay the same for the whole run. The user's own credentials can be renewed, so
/// they are added to each request separately.
pub fn for_every_request(
    user: &UserEntry,
    server: &Address,
    proxy: Option<&Address>,
) -> anyhow::Result<HeaderMap> {
    let mut headers = impersonation(user)?;
    headers.insert(USER_AGENT, AGENT);
    if let Some(login) = &server.login {
        headers.insert(AUTHORIZATION, basic(login)?);
    }
    // Only an HTTP proxy in front of an `http://` server sees the requests themselves. Any other
    // proxy gets its login when the tunnel is opened.
    if let Some(proxy) = proxy.filter(|proxy| !server.is_https() && !proxy.is_socks())
        && let Some(login) = &proxy.login
    {
        headers.insert(PROXY_AUTHORIZATION, basic(login)?);
    }
    Ok(headers)
}

pub fn basic(Login { username, password }: &Login) -> anyhow::Result<HeaderValue> {
    secret(&format!(
        "Basic {}",
        base64::engine::general_purpose::STANDARD.encode(format!("{username}:{password}"))
    ))
}

pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    secret(&format!("Bearer {}", token.trim()))
}

/// A header value that is hidden from debug output.
fn secret(text: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| anyhow!("the token holds a line break or another control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn impersonation(user: &UserEntry) -> anyhow::Result<HeaderMap> {
    let mut fields: Vec<(String, &String)> = Vec::new();
    fields.extend(user.as_user.iter().map(|name| ("user".to_owned(), name)));
    fields.extend(user.as_uid.iter().map(|uid| ("uid".to_owned(), uid)));
    fields.extend(
        user.as_groups
            .iter()
            .map(|group| ("group".to_owned(), group)),
    );
    for (key, values) in &user.as_user_extra {
        let field = format!("extra-{}", utf8_percent_encode(key, ESCAPED_IN_NAMES));
        fields.extend(values.iter().map(|value| (field.clone(), value)));
    }
    if user.as_user.is_none() && !fields.is_empty() {
        bail!("impersonating a group, a UID or extra fields needs a user as well; give --as");
    }
    let mut headers = HeaderMap::new();
    for (field, value) in fields {
        let header = HeaderValue::from_bytes(value.as_bytes())
            .map_err(|_| anyhow!("cannot impersonate {value:?}: it holds a control character"))?;
        headers.try_append(
            HeaderName::try_from(format!("impersonate-{field}"))?,
            header,
        )?;
    }
    Ok(headers)
}
