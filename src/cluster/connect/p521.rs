//! ECDSA on the curve P-521, which Go has and ring lacks.
//!
//! The provider aws-lc-rs has it, but builds a large C library, and on Windows needs NASM or
//! prebuilt objects.

use std::sync::{Arc, OnceLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier as _;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::pkcs8::DecodePrivateKey as _;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{SignatureAlgorithm, SignatureScheme};
use sha2::{Digest as _, Sha256, Sha384, Sha512};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// ring's algorithms, and this curve.
pub fn with_p521(ring: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    const IN_CERTIFICATES: &[Algorithm] = &[
        &Verification::Sha256,
        &Verification::Sha384,
        &Verification::Sha512,
    ];
    const IN_HANDSHAKES: &[Algorithm] = &[&Verification::Sha512];
    static ALL: OnceLock<Vec<Algorithm>> = OnceLock::new();
    static MAPPING: OnceLock<Vec<(SignatureScheme, &[Algorithm])>> = OnceLock::new();
    WebPkiSupportedAlgorithms {
        all: ALL.get_or_init(|| [ring.all, IN_CERTIFICATES].concat()),
        mapping: MAPPING.get_or_init(|| [ring.mapping, &[(SCHEME, IN_HANDSHAKES)]].concat()),
    }
}

#[derive(Debug)]
enum Verification {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self {
            // The library refuses a digest of less than half the curve's size. Leading zeros leave
            // its value alone.
            Self::Sha256 => [&[0; 32][..], &Sha256::digest(message)].concat(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        VerifyingKey::from_sec1_bytes(public_key)
            .and_then(|key| key.verify_prehash(&digest, &Signature::from_der(signature)?))
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

/// `None` if the key is of another type.
pub fn signing_key(der: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let secret = match der {
        PrivateKeyDer::Sec1(der) => p521::SecretKey::from_sec1_der(der.secret_sec1_der()).ok()?,
        PrivateKeyDer::Pkcs8(der) => {
            p521::SecretKey::from_pkcs8_der(der.secret_pkcs8_der()).ok()?
        }
        _ => return None,
    };
    Some(Arc::new(P521Key(secret.into())))
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&SCHEME)
            .then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(
            &alg_id::ECDSA_P521,
            self.0.verifying_key().to_sec1_point(false),
        ))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature = self
            .0
            .try_sign(message)
            .map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
