//! Listening, and letting connections in or turning them away.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use herdless_store::Tally;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::inbox::Notice;
use super::stream::Stream;
use crate::client::{Client, Endpoints};
use crate::settings::Settings;
use crate::stats::Stat;
use crate::{Server, StartError};

/// How long to rest after an error that would otherwise repeat at once.
const ERROR_PAUSE: Duration = Duration::from_millis(50);
const KEEPALIVE_PROBES: u32 = 3;

pub struct Listener {
    socket: Socket,
}

fn listen(address: &SockAddr, backlog: u64) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.domain() == Domain::IPV6 {
        socket.set_only_v6(true)?;
    }
    socket.bind(address)?;
    socket.listen(backlog as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub fn bind(settings: &Settings) -> Result<Vec<Listener>, StartError> {
    let mut listeners = Vec::new();
    for bind in settings.bind.iter().filter(|_| settings.port != 0) {
        let address = SocketAddr::new(bind.address, settings.port);
        match listen(&address.into(), settings.tcp_backlog) {
            Ok(socket) => {
                tracing::info!(%address, "listening");
                listeners.push(Listener { socket });
            }
            Err(error) if bind.optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::warn!(%address, %error, "skipping an optional address");
            }
            Err(error) => return Err(format!("cannot listen on {address}: {error}").into()),
        }
    }
    if listeners.is_empty() {
        return Err("there is nothing to listen on: set a port".to_owned().into());
    }
    Ok(listeners)
}

fn describe(address: &SockAddr) -> String {
    address.as_socket().map_or_else(String::new, |address| address.to_string())
}

pub struct Acceptor {
    server: &'static Server,
    poll: Poll,
    listeners: Vec<Listener>,
    tally: Tally,
    /// Given up when descriptors run out, so that a caller can still be accepted and told why it is refused.
    spare_descriptor: Option<File>,
}

impl Acceptor {
    pub fn new(server: &'static Server, listeners: Vec<Listener>) -> io::Result<Acceptor> {
        let poll = Poll::new()?;
        for listener in &listeners {
            poll.registry().register(
                &mut SourceFd(&listener.socket.as_raw_fd()),
                Token(0),
                Interest::READABLE,
            )?;
        }
        let spare_descriptor = Some(File::open("/dev/null")?);
        Ok(Acceptor { server, poll, listeners, tally: server.stats.counters.tally(), spare_descriptor })
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(8);
        loop {
            let accepted = (0..self.listeners.len()).filter(|index| self.accept(*index)).count();
            if accepted == 0 && self.poll.poll(&mut events, None).is_err() {
                std::thread::sleep(ERROR_PAUSE);
            }
        }
    }

    /// Deals with one caller, and says whether there may be more.
    fn accept(&mut self, listener: usize) -> bool {
        let accepted = self.listeners[listener].socket.accept();
        let outcome = match accepted {
            Ok((socket, peer)) => self.admit(socket, &peer),
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                self.spare_descriptor = None;
                let refused = self.listeners[listener].socket.accept();
                let refused = refused.map(|(socket, _)| {
                    self.refuse(socket, "ERR max number of clients reached: no file descriptor is left")
                });
                self.spare_descriptor = File::open("/dev/null").ok();
                refused
            }
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)
                ) =>
            {
                tracing::warn!(%error, "cannot accept a connection");
                std::thread::sleep(ERROR_PAUSE);
            }
            Err(error) => tracing::debug!(%error, "a connection ended as it was accepted"),
            Ok(()) => {}
        }
        true
    }

    fn refuse(&mut self, socket: Socket, error: &str) {
        self.tally.add(Stat::RejectedConnections as usize, 1);
        // A new socket has room for one line, and a caller that has left needs no reason.
        let _ = socket.send(format!("-{error}\r\n").as_bytes());
    }

    fn admit(&mut self, socket: Socket, peer: &SockAddr) -> io::Result<()> {
        let (server, settings) = (self.server, self.server.settings());
        socket.set_nonblocking(true)?;
        if server.clients.count() as u64 >= settings.max_clients {
            self.refuse(socket, "ERR max number of clients reached");
            return Ok(());
        }
        socket.set_tcp_nodelay(true)?;
        if settings.tcp_keepalive_seconds > 0 {
            let idle = Duration::from_secs(settings.tcp_keepalive_seconds);
            let interval = (idle / KEEPALIVE_PROBES).max(Duration::from_secs(1));
            socket.set_tcp_keepalive(
                &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(KEEPALIVE_PROBES),
            )?;
        }
        let endpoints = Endpoints {
            peer: describe(peer),
            local: describe(&socket.local_addr()?),
            descriptor: socket.as_raw_fd(),
        };
        let id = server.clients.next_id();
        let client = Arc::new(Client::new(
            id,
            id as usize % server.inboxes.len(),
            endpoints,
            server.clock.monotonic_us(),
        ));
        server.clients.add(client.clone());
        self.tally.add(Stat::Connections as usize, 1);
        let inbox = &server.inboxes[client.worker];
        inbox.push(Notice::Accepted(Stream::new(socket.into()), client));
        inbox.wake();
        Ok(())
    }
}
