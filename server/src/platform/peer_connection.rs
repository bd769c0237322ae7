//! A blocking connection to another server: a replica's to its primary, or one node's to another.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_protocol::Output;
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, Stream};
use socket2::Socket;

/// How long one read or write may block, so that its thread notices when it is to give up.
pub const STEP: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const BUFFER_BYTES: usize = 256 * 1024;
const MAX_LINE_BYTES: usize = 4096;

/// The text of a status, or of an error.
pub type Reply = Result<String, String>;
/// Hears how many bytes each read has brought, and of each pause. Its error ends the wait.
pub type Check = Box<dyn FnMut(usize) -> io::Result<()> + Send>;

trait Transport: Read + Write {}

impl<T: Read + Write> Transport for T {}

pub struct PeerConnection {
    socket: Socket,
    tls: Option<ClientConnection>,
    check: Check,
    /// For any one write or reply.
    pub patience: Duration,
    /// What has been read and not consumed lies between the two.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Output::default();
    request.bulks(words);
    request.to_vec()
}

impl PeerConnection {
    pub fn new(socket: Socket, check: Check) -> io::Result<PeerConnection> {
        socket.set_read_timeout(Some(STEP))?;
        socket.set_write_timeout(Some(STEP))?;
        let buffer = vec![0; BUFFER_BYTES];
        Ok(PeerConnection { socket, tls: None, check, patience: Duration::MAX, buffer, start: 0, end: 0 })
    }

    pub fn connect(
        host: &str,
        port: u16,
        tls: Option<Arc<ClientConfig>>,
        check: Check,
    ) -> io::Result<PeerConnection> {
        let mut outcome = Err(io::Error::other("its name has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = outcome.map_err(|error| io::Error::other(format!("cannot connect: {error}")))?;
        socket.set_nodelay(true)?;
        let mut connection = PeerConnection::new(socket.into(), check)?;
        if let Some(tls) = tls {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            connection.tls = Some(ClientConnection::new(tls, name).map_err(io::Error::other)?);
        }
        Ok(connection)
    }

    /// Its own address and its peer's.
    pub fn ends(&self) -> [String; 2] {
        let ends = [self.socket.local_addr(), self.socket.peer_addr()];
        ends.map(|end| {
            end.ok().and_then(|end| end.as_socket()).map(|end| end.to_string()).unwrap_or_default()
        })
    }

    /// False if the peer has closed an idle connection, which a write would find out only by losing its request.
    pub fn is_open(&mut self) -> bool {
        let read = self.socket.set_nonblocking(true).and_then(|()| self.socket.read(&mut [0]));
        read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && self.socket.set_nonblocking(false).is_ok()
    }

    /// `None` after a pause. The work is given the buffer's free part.
    fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Transport, &mut [u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let free = &mut self.buffer[self.end..];
        let outcome = match &mut self.tls {
            Some(tls) => work(&mut Stream::new(tls, &mut self.socket), free),
            None => work(&mut self.socket, free),
        };
        match outcome.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                (self.check)(0).map(|()| None)
            }
            _ => outcome.map(Some),
        }
    }

    fn check_patience(&self, since: Instant) -> io::Result<()> {
        if since.elapsed() < self.patience {
            Ok(())
        } else {
            Err(io::Error::other("it has not answered in time"))
        }
    }

    fn persist<T>(&mut self, work: impl Fn(&mut dyn Transport) -> io::Result<T>) -> io::Result<T> {
        let started = Instant::now();
        loop {
            match self.attempt(|transport, _| work(transport))? {
                Some(outcome) => return Ok(outcome),
                None => self.check_patience(started)?,
            }
        }
    }

    pub fn send_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.persist(|transport| transport.write(bytes))?..];
        }
        self.persist(|transport| transport.flush())
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.send_bytes(&encode(words))
    }

    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Reads once, which may bring nothing. The buffer grows only by what has really come.
    pub fn fill(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.buffer.truncate(BUFFER_BYTES.max(2 * self.end));
            self.buffer.shrink_to_fit();
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        match self.attempt(|transport, free| transport.read(free))? {
            None => Ok(()),
            Some(0) => Err(io::Error::other("the connection was closed")),
            Some(count) => {
                self.end += count;
                (self.check)(count)
            }
        }
    }

    /// The next line that is not empty, with its end. A primary sends empty ones while it prepares a dump.
    pub fn line(&mut self) -> io::Result<&[u8]> {
        let started = Instant::now();
        loop {
            self.start = self.end - self.buffered().trim_ascii_start().len();
            let window = &self.buffered()[..self.buffered().len().min(MAX_LINE_BYTES)];
            match memchr::memchr(b'\n', window) {
                None if window.len() == MAX_LINE_BYTES => {
                    return Err(io::Error::other("it does not speak Redis's protocol"));
                }
                None => self.check_patience(started).and_then(|()| self.fill())?,
                Some(last) => {
                    self.consume(last + 1);
                    return Ok(&self.buffer[self.start - last - 1..self.start]);
                }
            }
        }
    }

    /// No request between servers has a reply of more than one line.
    pub fn reply(&mut self) -> io::Result<Reply> {
        let plain = |text: &str| text.replace(char::is_control, " ");
        match decode(self.line()?) {
            Ok(Some((OwnedFrame::SimpleString(text), _))) => Ok(Ok(plain(&String::from_utf8_lossy(&text)))),
            Ok(Some((OwnedFrame::Error(text), _))) => Ok(Err(plain(&text))),
            _ => Err(io::Error::other("its reply is neither a status nor an error")),
        }
    }

    pub fn ask(&mut self, words: &[&str]) -> io::Result<Reply> {
        self.send(words)?;
        self.reply()
    }
}
