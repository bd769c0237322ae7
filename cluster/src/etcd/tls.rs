//! The certificates for `https` endpoints.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::Access;

pub fn config(access: &Access) -> Result<TlsConfig, String> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the lighter build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots = access.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default();
    let mut config = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&for_ureq(&roots)));
    if let Some((certificate_file, key_file)) = &access.identity_files {
        let chain = certificates(certificate_file)?;
        let pem = std::fs::read(key_file).map_err(about(key_file))?;
        // ureq would panic on a key that is not the certificate's.
        let key = PrivateKeyDer::from_pem_slice(&pem).map_err(about(key_file))?;
        CertifiedKey::from_der(chain.clone(), key, &provider).map_err(about(key_file))?;
        let key = PrivateKey::from_pem(&pem).map_err(about(key_file))?;
        config = config.client_cert(Some(ClientCert::new_with_certs(&for_ureq(&chain), key)));
    }
    Ok(config.unversioned_rustls_crypto_provider(provider).build())
}

fn about<E: Display>(file: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("cannot use {}: {error}", file.display())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(about(file))?;
    if found.is_empty() { Err(about(file)("it holds no PEM certificate")) } else { Ok(found) }
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
