//! Sets up rustls from a kubeconfig's cluster, and loads client certificates. `verify` checks the
//! server's certificate.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsConnector;

use super::address::Address;
use super::kubeconfig::ClusterEntry;
use super::verify;

/// A client certificate and its key.
#[derive(Clone)]
pub struct ClientCertificate(Arc<CertifiedKey>);

impl ClientCertificate {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificate)
            .filter_map(Result::ok)
            .collect();
        let leaf = chain
            .first()
            .and_then(|der| verify::parse(der))
            .context("the client certificate is not valid PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| anyhow!("the client key is not a private key in PEM, or is encrypted"))?;
        let key = any_supported_type(&key).ok().context(
            "the client key is of an unsupported type; \
                 use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519",
        )?;
        if key
            .public_key()
            .is_some_and(|public| public.as_ref() != leaf.public_key().raw)
        {
            bail!("the client key does not belong to the client certificate");
        }
        // rustls' checked constructors refuse X.509 v1, which MicroK8s issues and the API server
        // accepts.
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

/// A cluster's TLS settings. As in Go, they apply to an `https` proxy too.
#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    server_name: Option<String>,
}

impl Tls {
    pub fn new(cluster: &ClusterEntry) -> anyhow::Result<Self> {
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        // Since 1.33 the API server picks the post-quantum key exchange wherever it stands. Unless
        // it is first, and so has its key in the greeting, each connection loses a round trip.
        provider.kx_groups = vec![
            kx_group::X25519MLKEM768,
            kx_group::X25519,
            kx_group::SECP256R1,
            kx_group::SECP384R1,
        ];
        let provider = Arc::new(provider);
        let verifier = verify::verifier(cluster, &provider)?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        Ok(Self {
            config: Arc::new(config),
            server_name: cluster.tls_server_name.clone(),
        })
    }

    /// The same settings, with this client certificate.
    pub fn presenting(&self, identity: Option<&ClientCertificate>) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        if let Some(ClientCertificate(key)) = identity {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key.clone()));
        }
        // Start with an empty session cache: a resumed TLS session would keep the client
        // certificate that it began with.
        config.resumption = Resumption::default();
        Self {
            config: Arc::new(config),
            server_name: self.server_name.clone(),
        }
    }

    pub fn connector(&self) -> TlsConnector {
        TlsConnector::from(self.config.clone())
    }

    /// The name that the peer's certificate must have: `tls-server-name`, or else the peer's host.
    pub fn name_of(&self, peer: &Address) -> anyhow::Result<ServerName<'static>> {
        let name = self.server_name.as_ref().unwrap_or(&peer.host);
        ServerName::try_from(name.clone())
            .map_err(|_| anyhow!("`{name}` is not a valid name for TLS"))
    }
}
