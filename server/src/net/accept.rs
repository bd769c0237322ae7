//! Letting connections in or turning them away.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use herdless_store::Tally;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use rustix::io::Errno;
use rustls::ServerConnection;
use socket2::{SockAddr, Socket, TcpKeepalive};

use super::Doors;
use super::listen::Listener;
use crate::exec::Server;
use crate::exec::stats::Stat;
use crate::shared::client::Endpoints;
use crate::shared::replication_flags::ReplicationFlags;

/// How long to rest after an error that would otherwise repeat at once.
const ERROR_PAUSE: Duration = Duration::from_millis(50);
const HANDOVER_PAUSE: Duration = Duration::from_millis(1);
const KEEPALIVE_PROBES: u32 = 3;

const PROTECTED: &str = "DENIED herdless is in protected mode: the default user has no password, so only this machine may \
                         connect. Set requirepass, or protected-mode no if the network is trusted.";

fn describe(address: &SockAddr) -> String {
    let path = || address.as_pathname().map_or_else(String::new, |path| format!("{}:0", path.display()));
    address.as_socket().map_or_else(path, |address| address.to_string())
}

pub struct Acceptor {
    server: Arc<Server>,
    doors: Doors,
    poll: Poll,
    /// Rung when the server stops.
    _waker: Arc<Waker>,
    listeners: Vec<Listener>,
    tally: Tally,
    /// Given up when descriptors run out, so that a caller can still be accepted and told why it is refused.
    spare_descriptor: Option<File>,
}

impl Acceptor {
    pub fn new(server: Arc<Server>, listeners: Vec<Listener>, doors: Doors) -> io::Result<Acceptor> {
        let poll = Poll::new()?;
        for listener in &listeners {
            poll.registry().register(
                &mut SourceFd(&listener.socket.as_raw_fd()),
                Token(0),
                Interest::READABLE,
            )?;
        }
        let spare_descriptor = Some(File::open("/dev/null")?);
        let waker = Arc::new(Waker::new(poll.registry(), Token(0))?);
        let (tally, _waker) = (server.stats.counters.tally(), waker.clone());
        server.stopped.when_set(move || waker.wake().expect("a waker's counter is far from full"));
        Ok(Acceptor { server, doors, poll, _waker, listeners, tally, spare_descriptor })
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(8);
        while !self.server.stopped.is_set() {
            if self.server.flags.has(ReplicationFlags::HANDING_OVER) {
                // Callers wait in the kernel's queue for whichever process goes on.
                std::thread::sleep(HANDOVER_PAUSE);
                continue;
            }
            let accepted = (0..self.listeners.len()).filter(|index| self.accept(*index)).count();
            // A process that is stopped and continued has its poll interrupted, which is no reason to rest.
            let failed = |error: io::Error| error.kind() != ErrorKind::Interrupted;
            if accepted == 0 && self.poll.poll(&mut events, None).is_err_and(failed) {
                std::thread::sleep(ERROR_PAUSE);
            }
        }
    }

    /// Deals with one caller, and says whether there may be more.
    fn accept(&mut self, listener: usize) -> bool {
        let accepted = self.listeners[listener].socket.accept();
        let outcome = match accepted {
            Ok((socket, peer)) => self.admit(socket, &peer, listener),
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

    fn admit(&mut self, socket: Socket, peer: &SockAddr, listener: usize) -> io::Result<()> {
        let (server, settings) = (self.server.clone(), self.server.settings());
        socket.set_nonblocking(true)?;
        if server.clients.count() as u64 >= settings.max_clients {
            self.refuse(socket, "ERR max number of clients reached");
            return Ok(());
        }
        if let Some(peer) = peer.as_socket() {
            let is_local = peer.ip() == Ipv4Addr::LOCALHOST || peer.ip() == Ipv6Addr::LOCALHOST;
            if !is_local && settings.security.protected_mode && settings.security.is_open() {
                self.refuse(socket, PROTECTED);
                return Ok(());
            }
            tune(&socket, settings.tcp_keepalive_seconds)?;
        }
        let local = describe(&socket.local_addr()?);
        let peer = if peer.is_unix() { local.clone() } else { describe(peer) };
        let is_tls = self.listeners[listener].tls.is_some();
        let endpoints = Endpoints { peer, local, descriptor: socket.as_raw_fd(), is_tls };
        let tls = self.listeners[listener]
            .tls
            .clone()
            .map(ServerConnection::new)
            .transpose()
            .map_err(io::Error::other)?;
        self.tally.add(Stat::Connections as usize, 1);
        self.doors.let_in(&server, socket, tls, endpoints);
        Ok(())
    }
}

fn tune(socket: &Socket, keepalive_seconds: u64) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if keepalive_seconds == 0 {
        return Ok(());
    }
    let idle = Duration::from_secs(keepalive_seconds);
    let interval = (idle / KEEPALIVE_PROBES).max(Duration::from_secs(1));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(KEEPALIVE_PROBES),
    )
}
