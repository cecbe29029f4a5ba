//! Turns a network or TLS error into one line that says why a request got no response, and what to
//! do about it.

use std::error::Error;
use std::{fmt, io, iter};

use http::Uri;
use rustls::{AlertDescription, CertificateError};

use super::address::Address;

/// A request got no HTTP response.
#[derive(Clone, Debug)]
pub struct SendError {
    message: String,
    /// Whether the connection was lost after sending had begun. If not, the API server has
    /// certainly not acted on the request.
    pub was_under_way: bool,
}

/// No connection could be opened.
#[derive(Debug)]
pub struct DialError {
    pub peer: Peer,
    pub cause: anyhow::Error,
}

/// The host at which opening a connection failed.
#[derive(Debug)]
pub enum Peer {
    Server,
    Proxy(String),
}

type SourceError<'a> = &'a (dyn Error + 'static);

impl SendError {
    fn unsent(message: String) -> Self {
        Self {
            message,
            was_under_way: false,
        }
    }

    pub(super) fn bad_path(path: &Uri) -> Self {
        Self::unsent(format!(
            "cannot request `{path}`: it is not a path, or is too long"
        ))
    }

    pub(super) fn endless_redirects(server: &Address) -> Self {
        Self::unsent(format!(
            "{server} redirects without end; check the cluster's `server` in the kubeconfig"
        ))
    }

    pub(super) fn renewal(error: &anyhow::Error) -> Self {
        Self::unsent(format!("cannot renew the credentials: {error:#}"))
    }

    pub(super) fn transport(server: &Address, error: SourceError<'_>) -> Self {
        let cause = innermost(error);
        let tls = cause.downcast_ref().and_then(explain_tls);
        let peer = causes(error)
            .find_map(|cause| cause.downcast_ref::<DialError>())
            .map(|error| &error.peer);
        // Under TLS 1.3 a refusal of the client's certificate arrives only after the request has
        // been written.
        let is_refused =
            tls.is_some() && matches!(cause.downcast_ref(), Some(rustls::Error::AlertReceived(_)));
        let was_under_way = peer.is_none() && !is_refused;
        let message = match (peer, tls) {
            (Some(Peer::Proxy(proxy)), tls) => {
                let cause = tls.unwrap_or_else(|| {
                    format!(
                        "{}; check `proxy-url`, HTTPS_PROXY and NO_PROXY",
                        plain(cause)
                    )
                });
                format!("cannot reach {server} through the proxy {proxy}: {cause}")
            }
            (_, Some(tls)) => format!("cannot connect to {server}: {tls}"),
            (Some(Peer::Server), None) => format!(
                "cannot connect to {server}: {}; \
                 check that the cluster is up, and that this is the right context",
                plain(cause)
            ),
            (None, None) => format!(
                "lost the connection to {server}: {}; try again",
                plain(cause)
            ),
        };
        Self {
            message,
            was_under_way,
        }
    }
}

/// The error, and the chain of errors below it.
fn causes(error: SourceError<'_>) -> impl Iterator<Item = SourceError<'_>> {
    iter::successors(Some(error), |&error| {
        match error.downcast_ref::<io::Error>() {
            // `source` would skip the error that this one wraps.
            Some(error) => error.get_ref().map(|inner| inner as SourceError<'_>),
            None => error.source(),
        }
    })
}

fn innermost(error: SourceError<'_>) -> SourceError<'_> {
    causes(error).last().unwrap_or(error)
}

/// The error's message, without the "(os error N)" of the two commonest errors.
fn plain(cause: SourceError<'_>) -> String {
    match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(kind @ (io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset)) => {
            kind.to_string()
        }
        _ => cause.to_string(),
    }
}

fn explain_tls(error: &rustls::Error) -> Option<String> {
    use AlertDescription as Alert;
    let explanation = match error {
        rustls::Error::InvalidCertificate(error) => return Some(explain_certificate(error)),
        rustls::Error::InvalidMessage(_) => "it does not speak TLS; check the scheme and the port",
        rustls::Error::AlertReceived(Alert::CertificateRequired) => {
            "it demands a client certificate, and the user has none"
        }
        rustls::Error::AlertReceived(
            Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired
            | Alert::CertificateUnknown,
        ) => "it refused the client certificate; get a new kubeconfig",
        rustls::Error::AlertReceived(Alert::HandshakeFailure | Alert::ProtocolVersion)
        | rustls::Error::PeerIncompatible(_) => {
            "the TLS handshake failed; the server must offer TLS 1.3, or TLS 1.2 with ECDHE, \
             and may want a client certificate"
        }
        _ => return None,
    };
    Some(explanation.to_owned())
}

fn explain_certificate(error: &CertificateError) -> String {
    use CertificateError as Certificate;
    let explanation = match error {
        Certificate::BadSignature => {
            "does not match a signature; \
             check the cluster's `certificate-authority` and the server's key"
        }
        Certificate::UnknownIssuer => {
            "is signed by an unknown authority; \
             check the cluster's `certificate-authority` in the kubeconfig"
        }
        Certificate::Expired | Certificate::ExpiredContext { .. } => {
            "or its authority has expired; renew it, or check this machine's clock"
        }
        Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => {
            "or its authority is not valid yet; check this machine's clock"
        }
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
            "is for another name; use that name as the server, or give it as --tls-server-name"
        }
        Certificate::InvalidPurpose | Certificate::InvalidPurposeContext { .. } => {
            "is not meant for a server; reissue it with the usage serverAuth"
        }
        Certificate::Other(other) => {
            return format!("its certificate cannot be verified ({other}); reissue it");
        }
        other => return format!("its certificate cannot be verified ({other}); reissue it"),
    };
    format!("its certificate {explanation}")
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for SendError {}

impl fmt::Display for DialError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot open a connection")
    }
}

impl Error for DialError {
    fn source(&self) -> Option<SourceError<'_>> {
        Some(self.cause.as_ref())
    }
}
