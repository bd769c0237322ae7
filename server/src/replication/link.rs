//! A blocking connection to a primary, which gives up when it is cancelled or silent.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use herdless_protocol::Output;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::Replication;
use super::journal::Malformed;
use crate::config::replication::Address;

/// How long one read or write may block, so that the link notices that it is cancelled.
pub const STEP: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const BUFFER_BYTES: usize = 256 * 1024;
const MAX_LINE_BYTES: usize = 4096;

/// Its reads and writes time out after [`STEP`].
pub trait Transport: Read + Write {}

impl<T: Read + Write> Transport for T {}

pub struct Link {
    replication: Arc<Replication>,
    generation: u64,
    transport: Box<dyn Transport>,
    /// What has been read and not consumed lies between the two.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    moved_us: u64,
}

fn is_a_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// Also gives the socket's own address and its peer's.
pub fn connect(
    primary: &Address,
    tls: Option<Arc<ClientConfig>>,
) -> io::Result<(Box<dyn Transport>, [String; 2])> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for address in (&*primary.host, primary.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(STEP))?;
    socket.set_write_timeout(Some(STEP))?;
    let ends = [socket.local_addr()?, socket.peer_addr()?].map(|address| address.to_string());
    let Some(tls) = tls else { return Ok((Box::new(socket), ends)) };
    let name = ServerName::try_from(primary.host.clone()).map_err(io::Error::other)?;
    Ok((
        Box::new(StreamOwned::new(ClientConnection::new(tls, name).map_err(io::Error::other)?, socket)),
        ends,
    ))
}

impl Link {
    pub fn new(replication: &Arc<Replication>, generation: u64, transport: Box<dyn Transport>) -> Link {
        let (buffer, moved_us) = (vec![0; BUFFER_BYTES], replication.shared.clock.monotonic_us());
        Link { replication: replication.clone(), generation, transport, buffer, start: 0, end: 0, moved_us }
    }

    /// Fails if the link is cancelled, or nothing has come for `repl-timeout`.
    fn check(&self) -> Result<(), Fault> {
        // A link can begin after a stopping server has cancelled the last one.
        if self.replication.role.generation() != self.generation
            || self.replication.shared.keyspace_lock.is_closed()
        {
            return Err(Fault::Cancelled);
        }
        let silent_seconds = (self.replication.shared.clock.monotonic_us() - self.moved_us) / 1_000_000;
        if silent_seconds > self.replication.shared.settings().replication.timeout_seconds {
            return Err(Fault::Broken("the primary has been silent for repl-timeout".into()));
        }
        Ok(())
    }

    fn persist<T>(&mut self, mut work: impl FnMut(&mut dyn Transport) -> io::Result<T>) -> Result<T, Fault> {
        loop {
            match work(&mut *self.transport) {
                Err(error) if is_a_pause(&error) => self.check()?,
                outcome => return Ok(outcome?),
            }
        }
    }

    pub fn send_bytes(&mut self, mut bytes: &[u8]) -> Result<(), Fault> {
        while !bytes.is_empty() {
            bytes = &bytes[self.persist(|transport| transport.write(bytes))?..];
        }
        self.persist(|transport| transport.flush())
    }

    pub fn send(&mut self, words: &[&str]) -> Result<(), Fault> {
        let mut request = Output::default();
        request.bulks(words);
        self.send_bytes(&request.to_vec())
    }

    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Reads once, which may bring nothing. The buffer grows only by what has really come.
    pub fn fill(&mut self) -> Result<(), Fault> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.buffer.truncate(BUFFER_BYTES.max(2 * self.end));
            self.buffer.shrink_to_fit();
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        match self.transport.read(&mut self.buffer[self.end..]) {
            Ok(0) => return Err(Fault::Broken("the connection was closed".into())),
            Ok(count) => {
                (self.end, self.moved_us) = (self.end + count, self.replication.shared.clock.monotonic_us());
                let role = &self.replication.role;
                role.heard_us.store(self.moved_us, Relaxed);
                role.bytes_received.fetch_add(count as u64, Relaxed);
            }
            Err(error) if is_a_pause(&error) => {}
            Err(error) => return Err(error.into()),
        }
        self.check()
    }

    /// The next line that is not empty. A primary sends empty ones while it prepares a dump.
    pub fn line(&mut self) -> Result<String, Fault> {
        loop {
            let start = &self.buffered()[..self.buffered().len().min(MAX_LINE_BYTES)];
            match memchr::memchr(b'\n', start) {
                None if start.len() == MAX_LINE_BYTES => {
                    return Err(Fault::Broken("it does not speak Redis's protocol".into()));
                }
                None => self.fill()?,
                Some(end) => {
                    let line =
                        String::from_utf8_lossy(start[..end].trim_ascii()).replace(char::is_control, " ");
                    self.consume(end + 1);
                    if !line.is_empty() {
                        return Ok(line);
                    }
                }
            }
        }
    }

    /// Sends a command, and gives the first line of its reply.
    pub fn ask(&mut self, words: &[&str]) -> Result<String, Fault> {
        self.send(words)?;
        self.line()
    }
}

/// Why a link ends.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// By `REPLICAOF`, or because the server stops.
    #[error("the link was cancelled")]
    Cancelled,
    /// It may work the next time.
    #[error("{0}")]
    Broken(String),
    /// The keys here may differ from the primary's, so the next sync is a full one.
    #[error("{0}")]
    Astray(String),
    /// Trying again would fail again.
    #[error(
        "the primary has what herdless cannot hold: {0}. With skip-unloadable-keys yes, the link goes on without it"
    )]
    Unholdable(String),
    #[error("herdless cannot read the primary's dump: {0}")]
    Unreadable(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        error.downcast().unwrap_or_else(|error| Fault::Broken(error.to_string()))
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Fault {
        Fault::Astray(error.to_string())
    }
}
