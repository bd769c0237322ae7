//! The application's connections: one that all share, and a pool for commands that block.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::{Context, Result, bail};
use herdless_testkit::{Reply, encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::servers::Kind;

/// Connections that the pool starts with: enough that a hiccup starts no storm of new ones. It grows on demand.
const POOL: usize = 512;

/// Everything that the readers send to one server.
pub struct Wire {
    kind: Kind,
    port: u16,
    shared: Connection,
    idle: RefCell<Vec<Connection>>,
    pub requests: Cell<usize>,
}

impl Wire {
    pub async fn connect(kind: Kind, port: u16) -> Result<Wire> {
        let mut idle = Vec::new();
        for _ in 0..POOL {
            idle.push(Connection::open(kind, port).await?);
        }
        let shared = Connection::open(kind, port).await?;
        Ok(Wire { kind, port, shared, idle: RefCell::new(idle), requests: Cell::new(0) })
    }

    /// Sends a command that never blocks.
    pub async fn call(&self, args: &[&str]) -> Result<Reply> {
        self.call_on(&self.shared, args).await
    }

    /// Sends a command on a connection that nobody else uses meanwhile.
    pub async fn call_alone(&self, args: &[&str]) -> Result<Reply> {
        let idle = self.idle.borrow_mut().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => Connection::open(self.kind, self.port).await?,
        };
        let reply = self.call_on(&connection, args).await;
        self.idle.borrow_mut().push(connection);
        reply
    }

    async fn call_on(&self, connection: &Connection, args: &[&str]) -> Result<Reply> {
        self.requests.set(self.requests.get() + 1);
        let bytes = match self.kind {
            Kind::Memcached => (args.join(" ") + "\r\n").into_bytes(),
            _ => encode(args),
        };
        match connection.call(bytes).await.context("the server closed a connection")?? {
            Reply::Error(error) => bail!("{} answered {error}", args.join(" ")),
            reply => Ok(reply),
        }
    }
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
