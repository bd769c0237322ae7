//! The server to ask, and how to reach it.

use std::error::Error;
use std::io;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::ArgMatches;
use clap::parser::ValueSource;
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use socket2::{SockAddr, Socket, Type};

use crate::connection::{Connection, PATIENCE, Stream};

const READ_SLICE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Target {
    host: String,
    port: u16,
    socket: Option<PathBuf>,
    user: Option<String>,
    password: Option<String>,
    pub db: u32,
    tls: Option<Arc<ClientConfig>>,
}

impl Target {
    pub fn from_flags(flags: &ArgMatches) -> Result<Target, String> {
        let text = |name| flags.get_one::<String>(name).cloned();
        let (uri, is_secure) = Target::from_uri(&text("uri").unwrap_or("redis://".into()))
            .ok_or("-u: the form is redis://user:password@host:port/db, or rediss:// for TLS")?;
        let is_overridden =
            uri.password.is_some() && flags.value_source("password") == Some(ValueSource::EnvVariable);
        let is_tls = is_secure || flags.get_flag("tls");
        let target = Target {
            host: text("host").unwrap_or(uri.host),
            port: flags.get_one("port").copied().unwrap_or(uri.port),
            socket: flags.get_one("socket").cloned(),
            user: text("user").or(uri.user),
            password: text("password").filter(|given| !given.is_empty() && !is_overridden).or(uri.password),
            db: flags.get_one::<u16>("db").map_or(uri.db, |db| (*db).into()),
            tls: is_tls.then(|| tls_settings(flags)).transpose()?.map(Arc::new),
        };
        if target.user.is_some() && target.password.is_none() {
            return Err("a user needs a password: give --pass, or set REDISCLI_AUTH".into());
        }
        let has_files = flags.contains_id("cacert") || flags.contains_id("cert");
        if (has_files && !is_tls) || (is_tls && target.socket.is_some()) {
            return Err("certificates need --tls, and TLS needs a host and port".into());
        }
        Ok(target)
    }

    /// Also says whether the scheme asks for TLS.
    fn from_uri(uri: &str) -> Option<(Target, bool)> {
        let (scheme, rest) = uri.split('?').next()?.split_once("://")?;
        let is_secure = ["rediss", "valkeys"].contains(&scheme);
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (address, db) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) =
            address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "6379"));
        let decoded =
            |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into());
        let target = Target {
            host: decoded(host.trim_matches(['[', ']'])).unwrap_or("127.0.0.1".into()),
            port: port.parse().ok()?,
            user: decoded(user),
            password: decoded(password),
            db: if db.is_empty() { 0 } else { db.parse().ok()? },
            ..Target::default()
        };
        (is_secure || ["redis", "valkey"].contains(&scheme)).then_some((target, is_secure))
    }

    /// Another server, which is reached in the same way.
    pub fn at(&self, host: &str, port: u16) -> Target {
        Target { host: host.into(), port, socket: None, ..self.clone() }
    }

    pub fn on_socket(path: PathBuf) -> Target {
        Target { socket: Some(path), ..Target::default() }
    }

    pub fn name(&self) -> String {
        self.socket.as_ref().map_or(format!("{}:{}", self.host, self.port), |path| path.display().to_string())
    }

    pub fn connect(&self) -> Result<Connection, String> {
        let name = self.name();
        let stream = self.open().map_err(|error| format!("cannot connect to {name}: {error}"))?;
        let mut connection = Connection::new(name, stream);
        if let Some(password) = &self.password {
            let words: Vec<&str> =
                ["AUTH"].into_iter().chain(self.user.as_deref()).chain([&**password]).collect();
            connection.call(&words).map_err(|error| format!("cannot connect: {error}"))?;
        }
        if self.db != 0 {
            connection.call(&["SELECT", &self.db.to_string()])?;
        }
        Ok(connection)
    }

    fn open(&self) -> Result<Box<dyn Stream>, Box<dyn Error>> {
        let addresses = match &self.socket {
            Some(path) => vec![SockAddr::unix(path)?],
            None => (&*self.host, self.port).to_socket_addrs()?.map(SockAddr::from).collect(),
        };
        let mut socket = Err(io::Error::other("the host has no address"));
        for address in addresses {
            socket = socket.or_else(|_| {
                let socket = Socket::new(address.domain(), Type::STREAM, None)?;
                socket.connect_timeout(&address, PATIENCE).map(|()| socket)
            });
        }
        let mut socket = socket?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let Some(settings) = &self.tls else {
            socket.set_read_timeout(Some(READ_SLICE))?;
            return Ok(Box::new(socket));
        };
        let mut session = ClientConnection::new(settings.clone(), self.host.clone().try_into()?)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        session.complete_io(&mut socket)?;
        socket.set_read_timeout(Some(READ_SLICE))?;
        Ok(Box::new(StreamOwned::new(session, socket)))
    }
}

fn tls_settings(flags: &ArgMatches) -> Result<ClientConfig, String> {
    let file = |name| flags.get_one::<PathBuf>(name);
    let unreadable = |path: &PathBuf, error| format!("cannot read {}: {error}", path.display());
    let certificates = |path| {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| unreadable(path, error))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file("cacert") {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the lighter build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let settings = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let settings = settings.map_err(|error| error.to_string())?.with_root_certificates(roots);
    let Some((chain, key)) = file("cert").zip(file("key")) else { return Ok(settings.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    settings
        .with_client_auth_cert(certificates(chain)?, key)
        .map_err(|error| format!("--cert and --key: {error}"))
}
