//! The user's credentials, and where they come from: the kubeconfig's fields, the files that it
//! names, or a credential plugin. `session` decides when to fetch them again.

use std::path::Path;

use anyhow::{Context as _, bail};
use base64::Engine as _;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};

use super::address::{Address, Login};
use super::exec::Plugin;
use super::kubeconfig::{AuthProvider, ClusterEntry, UserEntry, file_or_data};
use super::tls::ClientCertificate;
use super::{Prompting, headers};

/// A Pod's token is replaced in its file well before it expires.
const REREAD_FILES_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// What is presented to the API server.
#[derive(Clone, Default)]
pub struct Credentials {
    /// The value of the Authorization header.
    pub authorization: Option<HeaderValue>,
    pub identity: Option<ClientCertificate>,
    /// When to fetch the credentials again.
    pub expiry: Option<Timestamp>,
}

/// Where credentials are fetched from, at the start and on each renewal.
pub enum CredentialSource {
    Anonymous,
    /// The kubeconfig's own fields, and the files that they name.
    Stored(Box<UserEntry>),
    Plugin(Plugin),
}

impl Credentials {
    pub fn have_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= Timestamp::now())
    }

    pub fn differ_from(&self, other: &Self) -> bool {
        self.authorization != other.authorization || self.identity != other.identity
    }
}

impl CredentialSource {
    /// Chooses the source as kubectl does. A token, a client certificate or a user name wins over
    /// `exec`.
    pub fn new(
        mut user: UserEntry,
        server: &Address,
        cluster: &ClusterEntry,
        prompting: Prompting,
        kuberc: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // Like kubectl, never send the user's credentials over plain HTTP.
        if !server.is_https() {
            return Ok(Self::Anonymous);
        }
        let token = user.token.is_some() || user.token_file.is_some();
        if token && user.username.is_some() {
            bail!("the user has both a token and a user name with a password; remove one");
        }
        let certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        match user.exec.take() {
            Some(_) if user.auth_provider.is_some() => {
                bail!("the user has both `exec` and `auth-provider`; remove one")
            }
            Some(exec) if !token && !certificate && user.username.is_none() => Ok(Self::Plugin(
                Plugin::new(exec, server, cluster, prompting, kuberc)?,
            )),
            _ => Ok(Self::Stored(Box::new(user))),
        }
    }

    pub async fn obtain(&self) -> anyhow::Result<Credentials> {
        match self {
            Self::Anonymous => Ok(Credentials::default()),
            Self::Stored(user) => Ok(Credentials {
                authorization: stored_authorization(user)?,
                identity: stored_identity(user)?,
                expiry: Timestamp::now().checked_add(REREAD_FILES_AFTER).ok(),
            }),
            Self::Plugin(plugin) => plugin.run().await,
        }
    }

    /// Fetches the credentials again. If a file cannot be read, the old credentials are kept: the
    /// file may be missing for a moment while it is replaced.
    pub async fn renew(&self, old: &Credentials) -> anyhow::Result<Credentials> {
        match (self.obtain().await, self) {
            (Err(_), Self::Stored(_)) => Ok(old.clone()),
            (result, _) => result,
        }
    }
}

fn stored_authorization(user: &UserEntry) -> anyhow::Result<Option<HeaderValue>> {
    // `tokenFile` wins over `token`, as long as the file can be read.
    let token = match (user.token_file.as_deref().map(read_token), &user.token) {
        (Some(Ok(token)), _) => Some(token),
        (Some(Err(error)), None) => return Err(error),
        (_, inline) => inline.clone(),
    };
    let header = match (token, &user.username, &user.auth_provider) {
        (Some(token), ..) => headers::bearer(&token),
        (None, Some(username), _) => headers::basic(&Login {
            username: username.clone(),
            password: user.password.clone().unwrap_or_default(),
        }),
        (None, None, Some(provider)) => headers::bearer(provider_token(provider)?),
        (None, None, None) => return Ok(None),
    };
    header.map(Some)
}

fn read_token(path: &Path) -> anyhow::Result<String> {
    let token = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the token file {}", path.display()))?;
    if token.trim().is_empty() {
        bail!("the token file {} is empty", path.display());
    }
    Ok(token)
}

fn stored_identity(user: &UserEntry) -> anyhow::Result<Option<ClientCertificate>> {
    let file = user.client_certificate.as_deref();
    let data = user.client_certificate_data.as_deref();
    let Some(certificate) = file_or_data("client-certificate", file, data)? else {
        return Ok(None);
    };
    let key = file_or_data(
        "client-key",
        user.client_key.as_deref(),
        user.client_key_data.as_deref(),
    )?
    .context("the user has a client certificate, but no `client-key`")?;
    ClientCertificate::from_pem(&certificate, &key).map(Some)
}

/// The id-token of an `oidc` auth-provider. Renewing it is left to kubectl: a refresh token may be
/// valid only once, and kubectl saves the next one in the kubeconfig.
fn provider_token(provider: &AuthProvider) -> anyhow::Result<&str> {
    if provider.name != "oidc" {
        bail!(
            "kubectl no longer supports the auth-provider `{}`; \
             use your provider's `exec` plugin",
            provider.name
        );
    }
    let token = provider
        .config
        .get("id-token")
        .and_then(Option::as_deref)
        .unwrap_or_default();
    if token.is_empty() || jwt_expiry(token).is_some_and(|expiry| expiry <= Timestamp::now()) {
        bail!(
            "the kubeconfig's OIDC id-token is missing or has expired; \
             run `kubectl version` to renew it"
        );
    }
    Ok(token)
}

fn jwt_expiry(token: &str) -> Option<Timestamp> {
    let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1)?)
        .ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    Timestamp::from_second(claims.get("exp")?.as_i64()?).ok()
}
