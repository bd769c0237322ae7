//! A blocking connection to any Redis-protocol server.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use herdless_protocol::Output;
use redis_protocol::resp2::decode::decode;
pub use redis_protocol::resp2::types::OwnedFrame as Frame;

pub const PATIENCE: Duration = Duration::from_secs(10);

/// A socket, plain or with TLS. Its reads must time out often, for deadlines to be kept.
pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    /// The server's address, for messages.
    pub name: String,
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    taken: usize,
    /// A call got no reply, so the next might get the wrong one.
    is_broken: bool,
}

impl Connection {
    pub fn new(name: String, stream: Box<dyn Stream>) -> Connection {
        Connection { name, stream, input: Vec::new(), taken: 0, is_broken: false }
    }

    pub fn send(&mut self, requests: &Output) -> io::Result<()> {
        self.stream.write_all(&requests.to_vec())?;
        self.stream.flush()
    }

    pub fn receive(&mut self, deadline: Instant) -> io::Result<Frame> {
        let (mut chunk, mut may_be_whole) = (Vec::new(), true);
        loop {
            if may_be_whole
                && let Some((frame, length)) = decode(&self.input[self.taken..]).map_err(io::Error::other)?
            {
                self.taken += length;
                return Ok(frame);
            }
            if Instant::now() >= deadline {
                return Err(ErrorKind::TimedOut.into());
            }
            self.input.drain(..std::mem::take(&mut self.taken));
            chunk.resize(64 << 10, 0);
            let length = match self.stream.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => 0,
                length => length?,
            };
            self.input.extend(&chunk[..length]);
            // Decoding a huge line anew at each of its pieces would take quadratic time.
            may_be_whole = chunk[..length].contains(&b'\n');
        }
    }

    /// Runs one command. A failure names only its first word, since the others may be a password.
    pub fn call(&mut self, words: &[&str]) -> Result<Frame, String> {
        let mut request = Output::default();
        request.bulks(words);
        let reply = self.send(&request).and_then(|()| self.receive(Instant::now() + PATIENCE));
        self.is_broken |= reply.is_err();
        self.checked(words[0], reply)
    }

    /// Asks what the server may refuse. That is the inner error, and the outer one is the connection's end.
    pub fn optional<T>(
        &mut self,
        ask: impl FnOnce(&mut Connection) -> Result<T, String>,
    ) -> Result<Result<T, String>, String> {
        match ask(self) {
            Err(failure) if self.is_broken => Err(failure),
            _ if self.is_broken => Err(format!("the connection to {} has ended", self.name)),
            answer => Ok(answer),
        }
    }

    /// Puts a command's failure into words.
    pub fn checked(&self, command: &str, reply: io::Result<Frame>) -> Result<Frame, String> {
        let name = &self.name;
        match reply.map_err(|error| format!("{command} failed on {name}: {error}"))? {
            Frame::Error(error) => Err(match command {
                _ if error.starts_with("NOAUTH") => {
                    format!("{name} needs a password: give -a, or set REDISCLI_AUTH")
                }
                "XADVISE" if error.contains("unknown command") => {
                    format!("{name} does not know XADVISE; for Redis or Valkey, use --monitor")
                }
                "AUTH" => format!("{name} refuses the user or the password"),
                _ => format!("{name} refuses {command}: {error}"),
            }),
            reply => Ok(reply),
        }
    }

    /// Runs a command that gives a list of maps.
    pub fn list<T>(&mut self, words: &[&str], read: fn(&Frame) -> Option<T>) -> Result<Vec<T>, String> {
        let items = match self.call(words)? {
            Frame::Array(items) => items.iter().map(read).collect(),
            _ => None,
        };
        items.ok_or_else(|| format!("{} gave a reply that is not {}'s", self.name, words[0]))
    }
}

/// A string or a number in RESP2's flat form of a map.
pub fn field(map: &Frame, name: &str) -> Option<Vec<u8>> {
    let Frame::Array(items) = map else { return None };
    items.chunks(2).find_map(|pair| match pair {
        [Frame::BulkString(key), Frame::BulkString(value)] if key == name.as_bytes() => Some(value.clone()),
        [Frame::BulkString(key), Frame::Integer(value)] if key == name.as_bytes() => {
            Some(value.to_string().into())
        }
        _ => None,
    })
}

pub fn parsed<T: std::str::FromStr>(map: &Frame, name: &str) -> Option<T> {
    String::from_utf8_lossy(&field(map, name)?).parse().ok()
}
