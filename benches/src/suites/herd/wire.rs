//! The application's connections: one that all share, and a pool for commands that block.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::{Context, Result, anyhow, bail};
use herdless_testkit::{Reply, encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::replicas::SERVICE;
use crate::servers::Kind;

/// Connections that the pool starts with: enough that a hiccup starts no storm of new ones. It grows on demand.
const POOL: usize = 512;
const PASSING_ERRORS: [&str; 3] = ["LOADING", "TRYAGAIN", "CLUSTERDOWN"];

/// Where new connections go.
#[derive(Clone, Copy)]
pub enum Address {
    Port(u16),
    /// To the primary that the Sentinel on this port names.
    Sentinel(u16),
    /// To the cluster's node on this port, and wherever that redirects.
    Cluster(u16),
}

/// The error of a command that found no server to answer it.
#[derive(Debug)]
pub struct Unavailable;

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server is unavailable")
    }
}

/// The error of a command whose key is on the node with this port.
#[derive(Debug)]
struct Moved(u16);

impl fmt::Display for Moved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key is on port {}", self.0)
    }
}

/// Everything that the readers send to one server or cluster.
pub struct Wire {
    kind: Kind,
    port: Cell<u16>,
    sentinel: Option<Connection>,
    /// None if the server may go away. Then each command that loses its connection is sent once more.
    shared: Option<Connection>,
    idle: RefCell<Vec<Connection>>,
    /// To a cluster's other nodes, by port.
    idle_elsewhere: RefCell<HashMap<u16, Vec<Connection>>>,
    pub requests: Cell<usize>,
}

impl Wire {
    pub async fn connect(kind: Kind, address: Address, may_go_away: bool) -> Result<Wire> {
        let (port, sentinel) = match address {
            Address::Port(port) | Address::Cluster(port) => (port, None),
            Address::Sentinel(port) => (0, Some(Connection::open(Kind::Redis, port).await?)),
        };
        let (idle, idle_elsewhere, requests) = Default::default();
        let mut wire =
            Wire { kind, port: Cell::new(port), sentinel, shared: None, idle, idle_elsewhere, requests };
        for _ in 0..POOL {
            let connection = wire.open().await?;
            wire.idle.get_mut().push(connection);
        }
        if !may_go_away {
            wire.shared = Some(wire.open().await?);
        }
        Ok(wire)
    }

    /// Sends a command that never blocks.
    pub async fn call(&self, args: &[&str]) -> Result<Reply> {
        match &self.shared {
            Some(shared) => self.call_on(shared, args).await,
            None => self.call_alone(args).await,
        }
    }

    /// Sends a command on a connection that nobody else uses meanwhile.
    pub async fn call_alone(&self, args: &[&str]) -> Result<Reply> {
        let idle = self.idle.borrow_mut().pop();
        match self.call_and_keep(idle, args).await {
            Err(error) if self.shared.is_none() && error.is::<Unavailable>() => {
                self.idle.borrow_mut().clear();
                self.call_and_keep(None, args).await
            }
            reply => reply,
        }
    }

    async fn call_and_keep(&self, idle: Option<Connection>, args: &[&str]) -> Result<Reply> {
        let connection = match idle {
            Some(connection) => connection,
            None => self.open().await?,
        };
        let reply = self.call_on(&connection, args).await;
        if is_answer(&reply) {
            self.idle.borrow_mut().push(connection);
        }
        self.follow(reply, args).await
    }

    /// Goes where a cluster's node sends it. Without a map of its own, the client never goes by an old one.
    async fn follow(&self, mut reply: Result<Reply>, args: &[&str]) -> Result<Reply> {
        while let Some(&Moved(port)) = reply.as_ref().err().and_then(|error| error.downcast_ref()) {
            let idle = self.idle_elsewhere.borrow_mut().entry(port).or_default().pop();
            let connection = match idle {
                Some(connection) => connection,
                None => Connection::open(self.kind, port).await.context(Unavailable)?,
            };
            reply = self.call_on(&connection, args).await;
            if is_answer(&reply) {
                self.idle_elsewhere.borrow_mut().entry(port).or_default().push(connection);
            }
        }
        reply
    }

    async fn open(&self) -> Result<Connection> {
        if let Some(sentinel) = &self.sentinel {
            let reply = sentinel.call(encode(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE])).await;
            self.port.set(reply.context("Sentinel closed its connection")??.items()[1].text().parse()?);
        }
        Connection::open(self.kind, self.port.get()).await.context(Unavailable)
    }

    async fn call_on(&self, connection: &Connection, args: &[&str]) -> Result<Reply> {
        self.requests.set(self.requests.get() + 1);
        let bytes = match self.kind {
            Kind::Memcached => (args.join(" ") + "\r\n").into_bytes(),
            _ => encode(args),
        };
        match connection.call(bytes).await.context(Unavailable)?? {
            Reply::Error(error) if PASSING_ERRORS.iter().any(|code| error.starts_with(code)) => {
                Err(anyhow!(error).context(Unavailable))
            }
            Reply::Error(error) if error.starts_with("MOVED") => {
                bail!(Moved(error.rsplit(':').next().unwrap_or_default().parse()?))
            }
            Reply::Error(error) => bail!("{} answered {error}", args.join(" ")),
            reply => Ok(reply),
        }
    }
}

fn is_answer(reply: &Result<Reply>) -> bool {
    reply.as_ref().err().is_none_or(|error| error.is::<Moved>())
}

type Caller = oneshot::Sender<io::Result<Reply>>;

/// Pipelines its callers' requests, and answers them in order.
struct Connection {
    requests: mpsc::UnboundedSender<Vec<u8>>,
    callers: mpsc::UnboundedSender<Caller>,
}

impl Connection {
    async fn open(kind: Kind, port: u16) -> Result<Connection> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.context("connecting")?;
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        let ((requests, to_send), (callers, waiting)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        spawn_local(send(writer, to_send));
        spawn_local(receive(reader, kind, waiting));
        Ok(Connection { requests, callers })
    }

    async fn call(&self, request: Vec<u8>) -> Option<io::Result<Reply>> {
        let (caller, reply) = oneshot::channel();
        self.callers.send(caller).ok()?;
        self.requests.send(request).ok()?;
        reply.await.ok()
    }
}

async fn send(mut writer: OwnedWriteHalf, mut requests: mpsc::UnboundedReceiver<Vec<u8>>) -> io::Result<()> {
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, 256).await > 0 {
        writer.write_all(&batch.concat()).await?;
        batch.clear();
    }
    Ok(())
}

async fn receive(mut reader: OwnedReadHalf, kind: Kind, mut callers: mpsc::UnboundedReceiver<Caller>) {
    let (mut buffer, mut start) = (Vec::new(), 0);
    while let Some(caller) = callers.recv().await {
        let reply = loop {
            let mut rest = &buffer[start..];
            let parsed = if kind == Kind::Memcached { read_meta(&mut rest) } else { Reply::read(&mut rest) };
            if !parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof) {
                start = buffer.len() - rest.len();
                break parsed;
            }
            buffer.drain(..std::mem::take(&mut start));
            buffer.reserve(1024);
            if !matches!(reader.read_buf(&mut buffer).await, Ok(1..)) {
                return;
            }
        };
        // The run may be over.
        let _ = caller.send(reply);
    }
}

/// One reply of memcached's meta protocol: its line, and the value too where it has one.
fn read_meta(from: &mut &[u8]) -> io::Result<Reply> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    let line = line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?;
    Ok(match line.split(' ').collect::<Vec<_>>()[..] {
        ["VA", size, ..] => {
            let mut value = vec![0; size.parse().map_err(io::Error::other)?];
            Read::read_exact(from, &mut value)?;
            Read::read_exact(from, &mut [0; 2])?;
            Reply::Array(vec![Reply::Status(line.into()), Reply::Bulk(value)])
        }
        ["HD" | "NF" | "EX", ..] => Reply::Status(line.into()),
        _ => Reply::Error(line.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_meta_reply_is_read_whole_or_not_at_all() {
        let bytes = b"VA 2 c7 W\r\n42\r\n";
        for length in 0..bytes.len() {
            assert_eq!(read_meta(&mut &bytes[..length]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
        assert_eq!(read_meta(&mut &bytes[..]).unwrap().to_string(), "[+VA 2 c7 W '42']");
        assert_eq!(read_meta(&mut &b"CLIENT_ERROR no\r\n"[..]).unwrap().to_string(), "-CLIENT_ERROR no");
    }
}
