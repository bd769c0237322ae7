//! The server to ask, and how to reach it.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgMatches;
use clap::parser::ValueSource;
use redis::{
    Client, ClientTlsConfig, Connection, ConnectionAddr, IntoConnectionInfo, RedisError, TlsCertificates,
};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Target(Client);

impl Target {
    pub fn from_flags(flags: &ArgMatches) -> Result<Target, String> {
        let text = |name| flags.get_one::<String>(name);
        let uri = text("uri").map_or("redis://127.0.0.1", String::as_str);
        let info = uri.into_connection_info().map_err(|error| format!("-u: {error}"))?;
        let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(user) = text("user") {
            settings = settings.set_username(user);
        }
        let is_overridden =
            settings.password().is_some() && flags.value_source("password") == Some(ValueSource::EnvVariable);
        if let Some(password) = text("password").filter(|password| !password.is_empty() && !is_overridden) {
            settings = settings.set_password(password);
        }
        if settings.username().is_some() && settings.password().is_none() {
            return Err("a user needs a password: give --pass, or set REDISCLI_AUTH".into());
        }
        if let Some(db) = flags.get_one::<u16>("db") {
            settings = settings.set_db((*db).into());
        }
        let address = address(flags, info.addr());
        let is_tls = matches!(address, ConnectionAddr::TcpTls { .. });
        let info = info.set_addr(address).set_redis_settings(settings);
        let [root_cert, client_cert, client_key] = ["cacert", "cert", "key"].map(|name| {
            let read = |path: &PathBuf| {
                std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
            };
            flags.get_one(name).map(read).transpose()
        });
        let client_tls = client_cert?
            .zip(client_key?)
            .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        let client = match (TlsCertificates { client_tls, root_cert: root_cert? }) {
            certificates if is_tls => Client::build_with_tls(info, certificates),
            TlsCertificates { client_tls: None, root_cert: None } if !flags.get_flag("tls") => {
                Client::open(info)
            }
            _ => return Err("certificates need --tls, and TLS needs a host and port".into()),
        };
        client.map(Target).map_err(|error| error.to_string())
    }

    /// Another server, which is reached in the same way.
    pub fn at(&self, host: &str, port: u16) -> Result<Target, String> {
        let info = self.0.get_connection_info().clone();
        let address = match info.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host: host.into(), port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host.into(), port),
        };
        Client::open(info.set_addr(address)).map(Target).map_err(|error| error.to_string())
    }

    pub fn connect(&self) -> Result<Connection, String> {
        let connected = self.0.get_connection_with_timeout(PATIENCE).and_then(|connection| {
            connection.set_read_timeout(Some(PATIENCE))?;
            connection.set_write_timeout(Some(PATIENCE))?;
            Ok(connection)
        });
        connected.map_err(|error| format!("cannot connect to {self}: {error}"))
    }

    /// Puts a command's failure into words.
    pub fn failure(&self, command: &str, error: &RedisError) -> String {
        match (error.code(), error.detail()) {
            (Some("NOAUTH"), _) => format!("{self} needs a password: give -a, or set REDISCLI_AUTH"),
            (Some(code), Some(detail)) => format!("{self} refuses {command}: {code} {detail}"),
            _ => format!("{command} failed on {self}: {error}"),
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.get_connection_info().addr().fmt(out)
    }
}

fn address(flags: &ArgMatches, from_uri: &ConnectionAddr) -> ConnectionAddr {
    let (host, port, is_tls) = match (flags.get_one::<PathBuf>("socket"), from_uri) {
        (Some(socket), _) => return ConnectionAddr::Unix(socket.clone()),
        (None, ConnectionAddr::Tcp(host, port)) => (host, port, flags.get_flag("tls")),
        (None, ConnectionAddr::TcpTls { host, port, .. }) => (host, port, true),
        (None, other) => return other.clone(),
    };
    let (host, port) =
        (flags.get_one("host").unwrap_or(host).clone(), *flags.get_one("port").unwrap_or(port));
    if is_tls {
        ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
    } else {
        ConnectionAddr::Tcp(host, port)
    }
}
