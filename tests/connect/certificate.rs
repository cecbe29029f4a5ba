//! Certificates as people make them, with `openssl`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_parser::x509::X509Version;

use crate::support::Run;

const ADMINISTRATOR: &str = "/O=system:masters/CN=tester";

pub const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
pub const LOOPBACK: &str = "subjectAltName=IP:127.0.0.1";

#[derive(Clone, Copy, Debug)]
pub enum Key {
    Rsa,
    Rsa1024,
    P256,
    /// With an `EC PARAMETERS` block before the key.
    P256WithParameters,
    P384,
    P521,
    Ed25519,
}

#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key: String,
}

pub struct Request {
    key: Key,
    subject: String,
    extensions: String,
    expired: bool,
    digest: &'static str,
}

impl Certificate {
    /// By default for an administrator.
    pub fn request(key: Key) -> Request {
        Request {
            key,
            subject: ADMINISTRATOR.into(),
            extensions: String::new(),
            expired: false,
            digest: "sha256",
        }
    }

    /// With `issuer` after it in the chain.
    pub fn followed_by(self, issuer: &Self) -> Self {
        Self {
            pem: self.pem + &issuer.pem,
            ..self
        }
    }

    /// An administrator's, in X.509 v1.
    pub fn version_1(issuer: &Self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let key = Key::Rsa.generate(folder);
        for (name, content) in [("key", &key), ("ca", &issuer.pem), ("ca-key", &issuer.key)] {
            fs::write(folder.join(name), content).unwrap();
        }
        fs::write(
            folder.join("config"),
            "[req]\ndistinguished_name=any\n[any]\n",
        )
        .unwrap();
        openssl(
            folder,
            &format!("req -config config -new -key key -subj {ADMINISTRATOR} -out request"),
        );
        // From OpenSSL 3.2 on, v1 has to be asked for.
        let help = Run::of(Command::new("openssl").args(["req", "-help"]));
        let command = if help.has_words("-x509v1") {
            "req -config config -x509v1"
        } else {
            "x509 -req"
        };
        let pem = openssl(
            folder,
            &format!("{command} -in request -CA ca -CAkey ca-key -set_serial 1 -days 2"),
        );
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        assert_eq!(
            x509_parser::parse_x509_certificate(&der)
                .unwrap()
                .1
                .version(),
            X509Version::V1
        );
        Self { pem, key }
    }

    pub fn server_config(
        &self,
        versions: &[&'static rustls::SupportedProtocolVersion],
    ) -> ServerConfig {
        let chain = CertificateDer::pem_slice_iter(self.pem.as_bytes())
            .map(Result::unwrap)
            .collect();
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key);
        ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(versions)
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                chain,
                key.unwrap(),
            ))))
    }
}

impl Request {
    pub fn subject(self, subject: &str) -> Self {
        Self {
            subject: subject.into(),
            ..self
        }
    }

    /// Adds lines in the form of openssl's configuration.
    pub fn extensions(self, lines: &str) -> Self {
        Self {
            extensions: format!("{}{lines}\n", self.extensions),
            ..self
        }
    }

    pub fn digest(self, digest: &'static str) -> Self {
        Self { digest, ..self }
    }

    pub fn expired(self) -> Self {
        Self {
            expired: true,
            ..self
        }
    }

    pub fn self_signed(self) -> Certificate {
        self.issue(None)
    }

    pub fn signed_by(self, issuer: &Certificate) -> Certificate {
        self.issue(Some(issuer))
    }

    // `openssl ca` is the one command that takes any dates in every version.
    fn issue(self, issuer: Option<&Certificate>) -> Certificate {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let write = |name: &str, content: &str| fs::write(folder.join(name), content).unwrap();
        let config = "[req]\ndistinguished_name=any\n[any]\norganizationName=optional\ncommonName=optional\n\
                      [ca]\ndefault_ca=own\n[own]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=any\n";
        write("config", config);
        write("index", "");
        write("serial", &format!("1{:015x}\n", fastrand::u64(..1 << 60)));
        write("extensions", &self.extensions);
        let key = self.key.generate(folder);
        write("key", &key);
        openssl(
            folder,
            &format!(
                "req -config config -new -key key -subj {} -out request",
                self.subject
            ),
        );

        let signer = match issuer {
            None => "-selfsign -keyfile key",
            Some(issuer) => {
                write("issuer", &issuer.pem);
                write("issuer-key", &issuer.key);
                "-cert issuer -keyfile issuer-key"
            }
        };
        let end = if self.expired {
            "-enddate 20210101000000Z"
        } else {
            "-days 2"
        };
        let extensions = if self.extensions.is_empty() {
            ""
        } else {
            "-extfile extensions"
        };
        let arguments = "ca -config config -batch -notext -in request -startdate 20200101000000Z";
        Certificate {
            pem: openssl(
                folder,
                &format!(
                    "{arguments} {end} {signer} {extensions} -md {}",
                    self.digest
                ),
            ),
            key,
        }
    }
}

impl Key {
    fn generate(self, folder: &Path) -> String {
        match self {
            Self::Rsa => {
                openssl(folder, "genrsa -out pkcs8 2048");
                openssl(folder, "pkey -in pkcs8 -traditional")
            }
            Self::Rsa1024 => openssl(folder, "genrsa 1024"),
            Self::P256 => openssl(folder, "ecparam -genkey -noout -name prime256v1"),
            Self::P256WithParameters => openssl(folder, "ecparam -genkey -name prime256v1"),
            Self::P384 => openssl(
                folder,
                "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:secp384r1",
            ),
            Self::P521 => openssl(folder, "ecparam -genkey -noout -name secp521r1"),
            Self::Ed25519 => openssl(folder, "genpkey -algorithm ed25519"),
        }
    }
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn openssl(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new("openssl");
    command
        .args(arguments.split_whitespace())
        .current_dir(folder);
    let output = command
        .output()
        .expect("these tests need the program `openssl`");
    Run::new(&command, &output).exits(0).stdout
}
