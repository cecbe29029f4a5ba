//! Verifies a server's certificate as Go does.
//!
//! webpki is stricter than Go in one way: it refuses a server certificate that is itself listed as
//! the certificate authority. It is laxer in another: it treats an authority as a bare key, where
//! Go also checks the authority's dates, key usages and path length.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, OtherError, SignatureScheme};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_parser::certificate::X509Certificate;
use x509_parser::public_key::PublicKey;
use x509_parser::x509::X509Version;

use super::kubeconfig::ClusterEntry;

/// The OIDs of the extensions that a CA certificate may mark as critical: key usage, alternative
/// names, basic constraints, name constraints, CRL distribution points, policies and extended key
/// usage.
const MAY_BE_CRITICAL: [&str; 7] = [
    "2.5.29.15",
    "2.5.29.17",
    "2.5.29.19",
    "2.5.29.30",
    "2.5.29.31",
    "2.5.29.32",
    "2.5.29.37",
];

/// The verifier for a cluster. It trusts the cluster's certificate authority, or the system's if
/// there is none, or anything with `insecure-skip-tls-verify`.
pub fn verifier(
    cluster: &ClusterEntry,
    provider: &Arc<CryptoProvider>,
) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let trust = match (
        cluster.authority_pem()?.filter(|pem| !pem.is_empty()),
        cluster.insecure_skip_tls_verify,
    ) {
        (Some(_), true) => {
            bail!(
                "the cluster has both a certificate authority and `insecure-skip-tls-verify`; \
                 remove one"
            )
        }
        (None, true) => TrustedRoots::Anyone,
        (Some(pem), false) => {
            let certificates = CertificateDer::pem_slice_iter(&pem).filter_map(Result::ok);
            let authorities: Vec<_> = certificates.filter(|der| parse(der).is_some()).collect();
            if authorities.is_empty() {
                bail!("the cluster's certificate authority holds no certificate in PEM");
            }
            TrustedRoots::Authorities(authorities)
        }
        (None, false) => {
            let system = rustls_platform_verifier::Verifier::new(provider.clone()).context(
                "the cluster has no certificate authority, and the system's cannot be loaded",
            )?;
            return Ok(Arc::new(system));
        }
    };
    Ok(Arc::new(Verifier {
        trust,
        algorithms: provider.signature_verification_algorithms,
    }))
}

pub fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    x509_parser::parse_x509_certificate(der)
        .ok()
        .map(|(_, certificate)| certificate)
}

#[derive(Debug)]
enum TrustedRoots {
    /// `insecure-skip-tls-verify`.
    Anyone,
    Authorities(Vec<CertificateDer<'static>>),
}

#[derive(Debug)]
struct Verifier {
    trust: TrustedRoots,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Succeeds if the leaf leads to any of the authorities. Each is tried alone, so that its own
    /// dates and path length can be checked.
    fn verify_chain(
        &self,
        leaf: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        authorities: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let intermediates: Vec<_> = intermediates
            .iter()
            .filter(|der| parse(der).as_ref().is_some_and(may_sign))
            .cloned()
            .collect();
        let mut refusal = CertificateError::UnknownIssuer;
        for der in authorities {
            let Some(authority) = parse(der).filter(may_sign) else {
                continue;
            };
            let Ok(anchor) = webpki::anchor_from_trusted_cert(der) else {
                continue;
            };
            let limit = authority
                .basic_constraints()
                .ok()
                .flatten()
                .and_then(|basic| basic.value.path_len_constraint);
            let within_limit = |path: &VerifiedPath<'_>| match limit {
                Some(limit) if path.intermediate_certificates().count() > limit as usize => {
                    Err(webpki::Error::PathLenConstraintViolated)
                }
                _ => Ok(()),
            };
            let anchors = [anchor];
            let usage = KeyUsage::server_auth();
            let outcome = leaf
                .verify_for_usage(
                    self.algorithms.all,
                    &anchors,
                    &intermediates,
                    now,
                    usage,
                    None,
                    Some(&within_limit),
                )
                .map_err(|error| match error {
                    // webpki does not tell a key that is too short from a signature that is wrong.
                    webpki::Error::InvalidSignatureForPublicKey
                        if has_short_rsa_key(&authority) =>
                    {
                        other("its authority has a key of RSA under 2048 bits")
                    }
                    error => translate(error),
                })
                .and_then(|_| check_dates_and_purpose(&authority, now));
            match outcome {
                Ok(()) => return Ok(()),
                Err(CertificateError::UnknownIssuer) => {}
                Err(more_specific) => refusal = more_specific,
            }
        }
        Err(refusal)
    }

    /// Whether to skip the check of the handshake's signature. Servers that are used with
    /// `insecure-skip-tls-verify` often have an X.509 v1 certificate, from which webpki cannot take
    /// the key.
    fn skips_signature_of(&self, certificate: &CertificateDer<'_>) -> bool {
        matches!(self.trust, TrustedRoots::Anyone) && EndEntityCert::try_from(certificate).is_err()
    }
}

/// Whether Go would accept this certificate as the issuer of another.
fn may_sign(certificate: &X509Certificate<'_>) -> bool {
    let usage_allows = certificate
        .key_usage()
        .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
    let understood = certificate.extensions().iter().all(|extension| {
        !extension.critical || MAY_BE_CRITICAL.contains(&extension.oid.to_id_string().as_str())
    });
    usage_allows && understood && (certificate.is_ca() || certificate.version() == X509Version::V1)
}

fn has_short_rsa_key(certificate: &X509Certificate<'_>) -> bool {
    matches!(certificate.public_key().parsed(), Ok(PublicKey::RSA(key)) if key.key_size() < 2048)
}

fn check_dates_and_purpose(
    certificate: &X509Certificate<'_>,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    let purposes = certificate
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    if now < certificate.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > certificate.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth && !purposes.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

fn translate(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey => {
            CertificateError::UnknownIssuer
        }
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::CertNotValidForName(_) => CertificateError::NotValidForName,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        webpki::Error::UnsupportedSignatureAlgorithmContext(_)
        | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            other("it is signed with an unsupported algorithm")
        }
        error => other(&error.to_string()),
    }
}

fn other(reason: &str) -> CertificateError {
    CertificateError::Other(OtherError(
        Box::<dyn std::error::Error + Send + Sync>::from(reason).into(),
    ))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let TrustedRoots::Authorities(authorities) = &self.trust {
            let leaf = EndEntityCert::try_from(der).map_err(translate)?;
            if authorities.contains(der) {
                check_dates_and_purpose(&parse(der).ok_or(CertificateError::BadEncoding)?, now)?;
            } else {
                self.verify_chain(&leaf, intermediates, authorities, now)?;
            }
            leaf.verify_is_valid_for_subject_name(name)
                .map_err(translate)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skips_signature_of(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skips_signature_of(certificate) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
