//! Passing `PUBLISH` on to the other nodes: in order, at most once, and without ever making a worker wait.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use herdless_cluster::{Address, Node, SlotMap};
use herdless_protocol::Output;
use parking_lot::{Mutex, RwLock};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::platform::control_plane::ControlLink;

/// With this much waiting for one peer, further messages to it are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How many messages are sent before their replies are read.
const BATCH_MESSAGES: usize = 1024;
const MAX_REPLY_BYTES: u64 = 1024;
/// For connecting, and for each write or reply.
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Connection = BufStream<TcpStream>;

/// The queue of encoded requests for one peer. Dropping it ends the task that empties it.
struct Link {
    queue: mpsc::UnboundedSender<Bytes>,
    queued_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
pub struct Counts {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub dropped: AtomicU64,
}

pub struct Peers {
    control: ControlLink,
    links: RwLock<BTreeMap<Address, Link>>,
    /// The request that logs in to a peer, if one is needed.
    login: Arc<Mutex<Option<Bytes>>>,
    pub counts: Arc<Counts>,
}

impl Peers {
    pub fn new(control: ControlLink) -> Peers {
        Peers { control, links: RwLock::default(), login: Arc::default(), counts: Arc::default() }
    }

    pub fn set_login(&self, login: Option<[String; 2]>) {
        *self.login.lock() =
            login.map(|[user, password]| encode(&[b"AUTH", user.as_bytes(), password.as_bytes()]));
    }

    /// Keeps one link to each other node of `map`.
    pub fn follow(&self, map: &SlotMap, myself: &Node) {
        let addresses = || map.members.iter().map(|member| &member.node.address);
        let mut links = self.links.write();
        links.retain(|linked, _| addresses().any(|address| address == linked));
        for address in addresses().filter(|address| **address != myself.address) {
            links.entry(address.clone()).or_insert_with(|| {
                let ((queue, requests), queued_bytes) =
                    (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
                let courier =
                    Courier { address: address.clone(), login: self.login.clone(), connection: None };
                self.control.0.spawn(courier.run(requests, queued_bytes.clone(), self.counts.clone()));
                Link { queue, queued_bytes }
            });
        }
    }

    pub fn publish(&self, channel: &[u8], message: &[u8]) {
        let request = encode(&[b"CLUSTER", b"RELAY", channel, message]);
        for link in self.links.read().values() {
            let has_room = link.queued_bytes.fetch_add(request.len(), Relaxed) < MAX_QUEUED_BYTES;
            if !has_room || link.queue.send(request.clone()).is_err() {
                link.queued_bytes.fetch_sub(request.len(), Relaxed);
                self.counts.dropped.fetch_add(1, Relaxed);
            }
        }
    }
}

fn encode(words: &[&[u8]]) -> Bytes {
    let mut out = Output::default();
    out.bulks(words);
    out.to_vec().into()
}

/// The task behind a [`Link`].
struct Courier {
    address: Address,
    login: Arc<Mutex<Option<Bytes>>>,
    connection: Option<Connection>,
}

impl Courier {
    async fn run(
        mut self,
        mut requests: mpsc::UnboundedReceiver<Bytes>,
        queued_bytes: Arc<AtomicUsize>,
        counts: Arc<Counts>,
    ) {
        let (mut batch, mut failing) = (Vec::new(), false);
        while requests.recv_many(&mut batch, BATCH_MESSAGES).await > 0 {
            let delivered = self.deliver(&batch).await;
            if let Err(error) = &delivered {
                if !failing {
                    tracing::warn!(peer = %self.address, %error, "dropping published messages for a node");
                }
                // The backlog goes too: the peer may have left, and this task ends only with an empty queue.
                batch.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            }
            failing = delivered.is_err();
            if failing { &counts.dropped } else { &counts.sent }.fetch_add(batch.len() as u64, Relaxed);
            queued_bytes.fetch_sub(batch.drain(..).map(|request| request.len()).sum(), Relaxed);
            if failing {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn deliver(&mut self, batch: &[Bytes]) -> io::Result<()> {
        let mut connection = match self.connection.take().filter(is_open) {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        exchange(&mut connection, batch).await?;
        self.connection = Some(connection);
        Ok(())
    }

    async fn connect(&self) -> io::Result<Connection> {
        let stream = timeout(TIMEOUT, TcpStream::connect((&*self.address.host, self.address.port))).await??;
        stream.set_nodelay(true)?;
        let (mut connection, login) = (BufStream::new(stream), self.login.lock().clone());
        exchange(&mut connection, login.as_slice()).await?;
        Ok(connection)
    }
}

/// False if the peer has closed an idle connection, which a write would find out only by losing its message.
fn is_open(connection: &Connection) -> bool {
    connection.get_ref().try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Sends requests that are each answered with `OK`.
async fn exchange(connection: &mut Connection, requests: &[Bytes]) -> io::Result<()> {
    for request in requests {
        timeout(TIMEOUT, connection.write_all(request)).await??;
    }
    timeout(TIMEOUT, connection.flush()).await??;
    let mut reply = String::new();
    for _ in requests {
        reply.clear();
        timeout(TIMEOUT, connection.take(MAX_REPLY_BYTES).read_line(&mut reply)).await??;
        if reply != "+OK\r\n" {
            return Err(io::Error::other(format!("it answered {:?}", reply.trim_end())));
        }
    }
    Ok(())
}
