//! From the TLS settings to what rustls needs.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion};

use super::Settings;
use super::value::{name_in, one_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    Required,
    Optional,
    NotAsked,
}

pub const CLIENT_CERTIFICATES: [(&str, ClientCertificates); 3] = [
    ("yes", ClientCertificates::Required),
    ("no", ClientCertificates::NotAsked),
    ("optional", ClientCertificates::Optional),
];

static VERSIONS: [(&str, &SupportedProtocolVersion); 2] =
    [("TLSv1.2", &rustls::version::TLS12), ("TLSv1.3", &rustls::version::TLS13)];

#[derive(Clone, Debug)]
pub struct Options {
    pub port: u16,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authorities: Option<PathBuf>,
    pub client_certificates: ClientCertificates,
    /// What this server shows as a client, if not `certificate`.
    pub outgoing_certificate: Option<PathBuf>,
    pub outgoing_key: Option<PathBuf>,
    pub resumes_sessions: bool,
    pub picks_cipher: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl Default for Options {
    fn default() -> Options {
        let versions = VERSIONS.map(|(_, version)| version).into();
        Options {
            port: 0,
            certificate: None,
            key: None,
            authorities: None,
            client_certificates: ClientCertificates::Required,
            outgoing_certificate: None,
            outgoing_key: None,
            resumes_sessions: true,
            picks_cipher: false,
            versions,
        }
    }
}

pub fn set_versions(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    words
        .iter()
        .map(|word| one_of(&VERSIONS)(word))
        .collect::<Result<_, _>>()
        .map(|versions| settings.security.tls.versions = versions)
}

pub fn show_versions(settings: &Settings) -> String {
    settings
        .security
        .tls
        .versions
        .iter()
        .map(|version| name_in(&VERSIONS)(version))
        .collect::<Vec<_>>()
        .join(" ")
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no more than a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Reads the file of a setting, which the error names.
fn load<T, E: Display>(
    setting: &str,
    path: &Option<PathBuf>,
    read: impl FnOnce(&Path) -> Result<T, E>,
) -> Result<T, String> {
    let path = path.as_ref().ok_or_else(|| format!("tls-port needs {setting}"))?;
    read(path).map_err(|error| format!("cannot use {setting} {}: {error}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, rustls::pki_types::pem::Error> {
    CertificateDer::pem_file_iter(path)?.collect()
}

impl Options {
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, String> {
        let chain = load("tls-cert-file", &self.certificate, certificates)?;
        let key = load("tls-key-file", &self.key, |path| PrivateKeyDer::from_pem_file(path))?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&self.versions)
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(self.verifier()?);
        let mut config = builder
            .with_single_cert(chain, key)
            .map_err(|error| format!("cannot use tls-cert-file with tls-key-file: {error}"))?;
        config.ignore_client_order = self.picks_cipher;
        if !self.resumes_sessions {
            config.session_storage = Arc::new(NoServerSessionStorage {});
        }
        Ok(Arc::new(config))
    }

    /// For connections to other servers, which the setting `wanted_by` asks for.
    /// [`herdless_cluster::tls::explain`] puts their failures into words.
    pub fn client_config(&self, wanted_by: &str) -> Result<Arc<ClientConfig>, String> {
        let authorities = self.authorities.as_deref().ok_or(format!("{wanted_by} needs tls-ca-cert-file"))?;
        let identity = match (self.outgoing_certificate.as_deref(), self.outgoing_key.as_deref()) {
            (None, None) => self.certificate.as_deref().zip(self.key.as_deref()),
            (Some(certificate), Some(key)) => Some((certificate, key)),
            _ => return Err("tls-client-cert-file and tls-client-key-file go together".into()),
        };
        herdless_cluster::tls::client_config(Some(authorities), identity).map(Arc::new)
    }

    fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, String> {
        if self.client_certificates == ClientCertificates::NotAsked {
            return Ok(WebPkiClientVerifier::no_client_auth());
        }
        if self.authorities.is_none() {
            return Err("tls-port needs tls-ca-cert-file, or tls-auth-clients no".into());
        }
        load("tls-ca-cert-file", &self.authorities, |path| -> Result<_, Box<dyn std::error::Error>> {
            let mut roots = RootCertStore::empty();
            certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
            let optional = self.client_certificates == ClientCertificates::Optional;
            Ok(if optional { verifier.allow_unauthenticated() } else { verifier }.build()?)
        })
    }
}
