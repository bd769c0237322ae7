//! The certificates for `https` endpoints.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::Access;

pub fn config(access: &Access) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the lighter build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    if let Some(file) = &access.ca_file {
        roots.add_parsable_certificates(certificates(file)?);
    }
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(|error| error.to_string())?.with_root_certificates(roots);
    let Some((certificate_file, key_file)) = &access.identity_files else {
        return Ok(config.with_no_client_auth());
    };
    let chain = certificates(certificate_file)?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(about(key_file))?;
    config.with_client_auth_cert(chain, key).map_err(about(key_file))
}

fn about<E: Display>(file: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("cannot use {}: {error}", file.display())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(about(file))?;
    if found.is_empty() { Err(about(file)("it holds no PEM certificate")) } else { Ok(found) }
}
