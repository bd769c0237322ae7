//! The listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::config::Settings;
use crate::platform::StartError;

const NOWHERE: &str = "there is nothing to listen on: set port, tls-port or unixsocket";

pub struct Listener {
    pub socket: Socket,
    pub tls: Option<Arc<ServerConfig>>,
}

/// The sockets of the process that this one replaces. Those that it has no use for are closed.
#[derive(Default)]
pub struct Inherited(pub Vec<Socket>);

impl Inherited {
    fn take(&mut self, wanted: &SockAddr) -> Option<Socket> {
        let is_same = |has: SockAddr| {
            (has.as_socket(), has.as_pathname(), has.as_abstract_namespace())
                == (wanted.as_socket(), wanted.as_pathname(), wanted.as_abstract_namespace())
        };
        let index = self.0.iter().position(|socket| socket.local_addr().is_ok_and(is_same))?;
        Some(self.0.swap_remove(index))
    }
}

/// `prepare` runs before anyone can connect, unless the socket is inherited.
pub fn listen(
    address: &SockAddr,
    settings: &Settings,
    inherited: &mut Inherited,
    prepare: impl FnOnce() -> io::Result<()>,
) -> io::Result<Socket> {
    if let Some(socket) = inherited.take(address) {
        socket.listen(settings.tcp_backlog as i32)?;
        return prepare().map(|()| socket);
    }
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.domain() == Domain::IPV6 {
        socket.set_only_v6(true)?;
    }
    socket.bind(address)?;
    prepare()?;
    socket.listen(settings.tcp_backlog as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn listen_unix(path: &Path, settings: &Settings, inherited: &mut Inherited) -> io::Result<Socket> {
    // A socket that nobody answers on was left by an earlier run. Anything else there is not ours to remove.
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    listen(&SockAddr::unix(path)?, settings, inherited, || match settings.security.unix_socket_mode {
        0 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode)),
    })
}

/// Listens on each of the `bind` addresses.
fn listen_on_port(
    settings: &Settings,
    port: u16,
    inherited: &mut Inherited,
) -> Result<Vec<(SocketAddr, Socket)>, String> {
    let mut sockets = Vec::new();
    for bind in &settings.bind {
        let address = SocketAddr::new(bind.address, port);
        match listen(&address.into(), settings, inherited, || Ok(())) {
            Ok(socket) => sockets.push((address, socket)),
            Err(error) if bind.optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::warn!(%address, %error, "skipping an optional address");
            }
            Err(error) => return Err(format!("cannot listen on {address}: {error}")),
        }
    }
    Ok(sockets)
}

pub fn bind_metrics(settings: &Settings, inherited: &mut Inherited) -> Result<Vec<TcpListener>, StartError> {
    let sockets = match settings.metrics_port {
        0 => Vec::new(),
        port => {
            listen_on_port(settings, port, inherited).map_err(|error| format!("metrics-port: {error}"))?
        }
    };
    sockets.iter().for_each(|(address, _)| tracing::info!(%address, "serving metrics"));
    Ok(sockets.into_iter().map(|(_, socket)| socket.into()).collect())
}

/// Says what is wrong before any port is opened, and otherwise gives what the TLS port needs.
pub fn check(settings: &Settings) -> Result<Option<Arc<ServerConfig>>, String> {
    let tls = &settings.security.tls;
    if settings.port == 0 && tls.port == 0 && settings.security.unix_socket.is_none() {
        return Err(NOWHERE.into());
    }
    (tls.port != 0).then(|| tls.server_config()).transpose()
}

pub fn bind(settings: &Settings, inherited: &mut Inherited) -> Result<Vec<Listener>, StartError> {
    let (mut listeners, tls, tls_config) = (Vec::new(), &settings.security.tls, check(settings)?);
    for (port, tls) in
        [(settings.port, None), (tls.port, tls_config)].into_iter().filter(|(port, _)| *port != 0)
    {
        for (address, socket) in listen_on_port(settings, port, inherited)? {
            tracing::info!(%address, tls = tls.is_some(), "listening");
            listeners.push(Listener { socket, tls: tls.clone() });
        }
    }
    if let Some(path) = &settings.security.unix_socket {
        let socket = listen_unix(path, settings, inherited)
            .map_err(|error| format!("cannot listen on {}: {error}", path.display()))?;
        tracing::info!(?path, "listening");
        listeners.push(Listener { socket, tls: None });
    }
    if listeners.is_empty() {
        return Err(NOWHERE.to_owned().into());
    }
    Ok(listeners)
}
