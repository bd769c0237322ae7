//! The application's pool of connections. Each command has one to itself, since it may block.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::{Context, Result, anyhow, bail};
use herdless_testkit::{Reply, encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::replicas::SERVICE;
use crate::servers::Kind;

/// Connections that the pool starts with: enough that a hiccup starts no storm of new ones. It grows on demand.
const POOL: usize = 512;
const PASSING_ERRORS: [&str; 3] = ["LOADING", "TRYAGAIN", "CLUSTERDOWN"];

/// Where commands go first.
#[derive(Clone, Copy)]
pub enum Address {
    Port(u16),
    /// To the primary that the Sentinel on this port names.
    Sentinel(u16),
}

/// The error of a command that found no server to answer it.
#[derive(Debug, thiserror::Error)]
#[error("the server is unavailable")]
pub struct Unavailable;

/// Everything that the readers send to one server or cluster.
pub struct Wire {
    kind: Kind,
    address: Address,
    port: Cell<u16>,
    /// Then a command that loses its connection is sent once more.
    may_go_away: bool,
    /// By port.
    idle: RefCell<HashMap<u16, Vec<TcpStream>>>,
    pub requests: Cell<usize>,
}

impl Wire {
    pub async fn connect(kind: Kind, address: Address, may_go_away: bool) -> Result<Wire> {
        let (port, idle, requests) = Default::default();
        let wire = Wire { kind, address, port, may_go_away, idle, requests };
        wire.find_server().await?;
        for _ in 0..POOL {
            wire.keep(wire.port.get(), open(wire.port.get()).await?);
        }
        Ok(wire)
    }

    pub async fn call(&self, args: &[&str]) -> Result<Reply> {
        match self.follow(args).await {
            Err(error) if self.may_go_away && error.is::<Unavailable>() => {
                self.idle.borrow_mut().remove(&self.port.get());
                self.find_server().await?;
                self.follow(args).await
            }
            reply => reply,
        }
    }

    async fn find_server(&self) -> Result<()> {
        self.port.set(match self.address {
            Address::Port(port) => port,
            Address::Sentinel(port) => {
                let reply = self.exchange(port, &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE]).await?;
                reply.items()[1].text().parse()?
            }
        });
        Ok(())
    }

    /// Goes where a cluster's node sends it. Without a map of its own, the client never goes by an old one.
    async fn follow(&self, args: &[&str]) -> Result<Reply> {
        let mut port = self.port.get();
        loop {
            self.requests.set(self.requests.get() + 1);
            let error = match self.exchange(port, args).await.context(Unavailable)? {
                Reply::Error(error) => error,
                reply => return Ok(reply),
            };
            match error.split([' ', ':']).collect::<Vec<_>>()[..] {
                ["MOVED", .., other] => port = other.parse()?,
                [code, ..] if PASSING_ERRORS.contains(&code) => {
                    return Err(anyhow!(error).context(Unavailable));
                }
                _ => bail!("{} answered {error}", args.join(" ")),
            }
        }
    }

    async fn exchange(&self, port: u16, args: &[&str]) -> io::Result<Reply> {
        let idle = self.idle.borrow_mut().get_mut(&port).and_then(Vec::pop);
        let mut stream = match idle {
            Some(stream) => stream,
            None => open(port).await?,
        };
        let is_meta = self.kind == Kind::Memcached;
        stream.write_all(&if is_meta { (args.join(" ") + "\r\n").into() } else { encode(args) }).await?;
        let mut input = Vec::with_capacity(256);
        while stream.read_buf(&mut input).await? > 0 {
            let reply = if is_meta { read_meta(&mut &input[..]) } else { Reply::read(&mut &input[..]) };
            if !reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof) {
                self.keep(port, stream);
                return reply;
            }
        }
        Err(ErrorKind::UnexpectedEof.into())
    }

    fn keep(&self, port: u16, stream: TcpStream) {
        self.idle.borrow_mut().entry(port).or_default().push(stream);
    }
}

async fn open(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true).map(|()| stream)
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
