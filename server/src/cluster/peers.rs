//! Passing `PUBLISH` on to the other nodes: in order, at most once, and without ever making a worker wait.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use herdless_cluster::{Address, Node, SlotMap};
use herdless_protocol::Output;
use parking_lot::RwLock;

use crate::Server;
use crate::engine::Context;

/// With this much waiting for one peer, further messages to it are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How many messages are sent before their replies are read.
const BATCH_MESSAGES: usize = 1024;
const MAX_REPLY_BYTES: u64 = 1024;
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An encoded request, shared by all queues.
type Request = Arc<Vec<u8>>;

/// The queue of one peer. Dropping it ends the thread that empties it.
struct Link {
    queue: mpsc::Sender<Request>,
    queued_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
pub struct Peers {
    links: RwLock<BTreeMap<Address, Link>>,
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub dropped: AtomicU64,
}

impl Peers {
    /// Keeps one link to each other node of `map`.
    pub fn follow(&self, server: &'static Server, map: &SlotMap, myself: &Node) {
        let addresses = || map.members.iter().map(|member| &member.node.address);
        let mut links = self.links.write();
        links.retain(|linked, _| addresses().any(|address| address == linked));
        for address in addresses().filter(|address| **address != myself.address) {
            if links.contains_key(address) {
                continue;
            }
            let ((queue, requests), queued_bytes) = (mpsc::channel(), Arc::<AtomicUsize>::default());
            let courier = Courier { server, address: address.clone(), connection: None };
            links.insert(address.clone(), Link { queue, queued_bytes: queued_bytes.clone() });
            if let Err(error) = crate::spawn("peer", move || courier.run(&requests, &queued_bytes)) {
                tracing::error!(peer = %address, %error, "cannot start passing messages on");
            }
        }
    }

    fn send(&self, request: &Request) {
        for link in self.links.read().values() {
            let has_room = link.queued_bytes.fetch_add(request.len(), Relaxed) < MAX_QUEUED_BYTES;
            if !has_room || link.queue.send(request.clone()).is_err() {
                link.queued_bytes.fetch_sub(request.len(), Relaxed);
                self.dropped.fetch_add(1, Relaxed);
            }
        }
    }
}

impl Context<'_> {
    pub fn publish_to_peers(&mut self, channel: &[u8], message: &[u8]) {
        if self.server.cluster.ownership.get().is_some() {
            self.server.cluster.peers.send(&encode(&[b"CLUSTER", b"RELAY", channel, message]));
        }
    }
}

fn encode(words: &[&[u8]]) -> Request {
    let mut out = Output::default();
    out.bulks(words);
    Arc::new(out.to_vec())
}

/// The thread behind a [`Link`].
struct Courier {
    server: &'static Server,
    address: Address,
    connection: Option<TcpStream>,
}

impl Courier {
    fn run(mut self, requests: &mpsc::Receiver<Request>, queued_bytes: &AtomicUsize) {
        let (peers, mut failing) = (&self.server.cluster.peers, false);
        while let Ok(first) = requests.recv() {
            let batch: Vec<Request> =
                [first].into_iter().chain(requests.try_iter()).take(BATCH_MESSAGES).collect();
            let delivered = self.deliver(&batch);
            queued_bytes.fetch_sub(batch.iter().map(|request| request.len()).sum(), Relaxed);
            let mut count = batch.len();
            if let Err(error) = &delivered {
                if !failing {
                    tracing::warn!(peer = %self.address, %error, "dropping published messages for a node");
                }
                // The backlog goes too: the peer may have left, and this thread ends only with an empty queue.
                for request in requests.try_iter() {
                    queued_bytes.fetch_sub(request.len(), Relaxed);
                    count += 1;
                }
                std::thread::sleep(RETRY_PAUSE);
            }
            failing = delivered.is_err();
            if failing { &peers.dropped } else { &peers.sent }.fetch_add(count as u64, Relaxed);
        }
    }

    fn deliver(&mut self, batch: &[Request]) -> io::Result<()> {
        let connection = self.connection.take().filter(is_open).map_or_else(|| self.connect(), Ok)?;
        exchange(&connection, batch)?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for address in (&*self.address.host, self.address.port).to_socket_addrs()? {
            connected = connected.or_else(|_: io::Error| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let connection = connected?;
        connection.set_nodelay(true)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        if let Some([user, password]) = super::options::peer_login(&self.server.settings()) {
            exchange(&connection, &[encode(&[b"AUTH", user.as_bytes(), password.as_bytes()])])?;
        }
        Ok(connection)
    }
}

/// False if the peer has closed an idle connection, which a write would find out only by losing its message.
fn is_open(connection: &TcpStream) -> bool {
    let peeked = connection.set_nonblocking(true).and_then(|()| connection.peek(&mut [0]));
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        && connection.set_nonblocking(false).is_ok()
}

/// Sends requests that are each answered with `OK`.
fn exchange(connection: &TcpStream, requests: &[Request]) -> io::Result<()> {
    let mut writer = io::BufWriter::new(connection);
    requests.iter().try_for_each(|request| writer.write_all(request))?;
    writer.flush()?;
    let (mut reader, mut reply) = (BufReader::new(connection), String::new());
    for _ in requests {
        reply.clear();
        reader.by_ref().take(MAX_REPLY_BYTES).read_line(&mut reply)?;
        if reply != "+OK\r\n" {
            return Err(io::Error::other(format!("it answered {:?}", reply.trim_end())));
        }
    }
    Ok(())
}
