//! TLS as a client, of etcd or of another node, with the certificates that people really make.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

const MAKE_ANOTHER: &str = "give it a certificate with an RSA, P-256, P-384 or Ed25519 key";

/// Trusts the authorities in `ca_file`, and shows the certificate and key of `identity`. Errors name their file.
pub fn client_config(
    ca_file: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the lighter build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let (config, mut roots) = (config.map_err(|error| error.to_string())?, RootCertStore::empty());
    let config = match ca_file {
        None => config.with_root_certificates(roots),
        Some(file) => {
            let trusted = certificates(file)?;
            roots.add_parsable_certificates(trusted.iter().cloned());
            let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            let verifier = Verifier { usual: usual.map_err(about(file))?, trusted };
            config.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    let Some((certificate_file, key_file)) = identity else { return Ok(config.with_no_client_auth()) };
    let chain = certificates(certificate_file)?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(about(key_file))?;
    let key = provider.key_provider.load_private_key(key).map_err(about(key_file))?;
    let identity = CertifiedKey::new(chain, key);
    // rustls cannot read a version 1 certificate. It need not: that is for the server.
    if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
        return Err(about(key_file)(format!("it is not the key of {}", certificate_file.display())));
    }
    Ok(config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn about<E: Display>(file: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("cannot use {}: {error}", file.display())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(about(file))?;
    if found.is_empty() { Err(about(file)("it holds no PEM certificate")) } else { Ok(found) }
}

/// The usual checks, except that a certificate which is itself in the file of authorities need only be in date.
/// `openssl req -x509` marks a server's own as an authority, which the usual checks refuse.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(shown, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(fault))
                if !is_out_of_date(&fault) && self.trusted.contains(shown) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

fn is_out_of_date(fault: &CertificateError) -> bool {
    use CertificateError::*;
    matches!(fault, Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. })
}

/// The root cause of a connection's failure. If TLS failed, it comes with its cure.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    // The source of an I/O error skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    match (error.downcast_ref(), wrapped.map(|inner| inner as &dyn Error).or(error.source())) {
        (Some(error), _) => explain_tls(error),
        (None, Some(cause)) => explain(cause),
        (None, None) => error.to_string(),
    }
}

fn explain_tls(error: &rustls::Error) -> String {
    use AlertDescription::{BadCertificate, CertificateRequired, HandshakeFailure, UnknownCA};
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let says = |name: &str| error.to_string().contains(name);
    match error {
        _ if says("UnsupportedCertVersion") => {
            "its certificate is of X.509 version 1, which can name no host: make one with a subjectAltName".into()
        }
        _ if says("UnsupportedSignatureAlgorithm") => {
            format!("its certificate is signed with SHA-1, P-521 or the like: {MAKE_ANOTHER}, and SHA-256")
        }
        InvalidCertificate(fault) if matches!(fault, UnknownIssuer | BadSignature) || says("CaUsedAsEndEntity") => {
            "its certificate is from no authority in the ca-cert-file: add that authority, or the certificate \
             itself if it is self-signed"
                .into()
        }
        InvalidCertificate(fault @ (NotValidForName | NotValidForNameContext { .. })) => {
            format!("{fault}: connect to a name that it has, or add this one to its subjectAltName")
        }
        AlertReceived(HandshakeFailure) => {
            format!("it has no key that we can check, as with the P-521 of etcd's --auto-tls: {MAKE_ANOTHER}")
        }
        AlertReceived(BadCertificate | CertificateRequired | UnknownCA) => {
            "it wants a client certificate from an authority that it trusts: set the cert-file and key-file".into()
        }
        InvalidMessage(_) => "it does not speak TLS on that port".into(),
        _ => error.to_string(),
    }
}
