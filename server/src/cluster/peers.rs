//! Passing `PUBLISH` and `XTAG` on to the other nodes: in order, at most once, and without ever making a worker wait.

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
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::platform::control_plane::ControlLink;

/// With this much waiting for one peer, further messages to it are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How many messages are sent before their replies are read.
const BATCH_MESSAGES: usize = 1024;
const MAX_REPLY_BYTES: u64 = 1024;
/// For connecting, and for each write or reply.
const TIMEOUT: Duration = Duration::from_secs(5);
/// For all nodes to confirm an invalidation. Clients commonly give up after 5 seconds.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Connection = BufStream<TcpStream>;

struct Request {
    encoded: Bytes,
    /// Hears whether the peer has done it. Nobody waits for a published message.
    receipt: Option<oneshot::Sender<Result<(), String>>>,
}

/// The queue of requests for one peer. Dropping it ends the task that empties it.
struct Link {
    queue: mpsc::UnboundedSender<Request>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Link {
    /// Says whether there was room.
    fn send(&self, request: Request) -> bool {
        let bytes = request.encoded.len();
        let is_queued = self.queued_bytes.fetch_add(bytes, Relaxed) < MAX_QUEUED_BYTES
            && self.queue.send(request).is_ok();
        if !is_queued {
            self.queued_bytes.fetch_sub(bytes, Relaxed);
        }
        is_queued
    }
}

/// The other nodes, as of one version of the map.
#[derive(Default)]
struct Links {
    version: u64,
    by_address: BTreeMap<Address, Link>,
}

#[derive(Default)]
pub struct Counts {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub dropped: AtomicU64,
}

pub struct Peers {
    control: ControlLink,
    links: RwLock<Links>,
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
        let Links { version, by_address: links } = &mut *self.links.write();
        *version = map.version;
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
        for link in self.links.read().by_address.values() {
            if !link.send(Request { encoded: request.clone(), receipt: None }) {
                self.counts.dropped.fetch_add(1, Relaxed);
            }
        }
    }

    /// Sends the words that follow `XTAG` to every peer, and later tells `then` whether all have confirmed.
    pub fn invalidate(&self, words: &[&[u8]], then: impl FnOnce(Result<(), String>) + Send + 'static) {
        let links = self.links.read();
        let version = links.version.to_string();
        let encoded = encode(&[&[&b"CLUSTER"[..], b"XTAG", version.as_bytes()], words].concat());
        let ask = |(address, link): (&Address, &Link)| {
            let (receipt, confirmation) = oneshot::channel();
            link.send(Request { encoded: encoded.clone(), receipt: Some(receipt) });
            (address.clone(), confirmation)
        };
        let confirmations: Vec<_> = links.by_address.iter().map(ask).collect();
        self.control.0.spawn(async move {
            let (deadline, mut outcome) = (Instant::now() + CONFIRMATION_TIMEOUT, Ok(()));
            // Even after a failure the others are waited for, so that all who can be reached have been.
            for (address, confirmation) in confirmations {
                let confirmed = match timeout_at(deadline, confirmation).await {
                    Ok(Ok(confirmed)) => confirmed,
                    Ok(Err(_)) => Err("too much is waiting for it".into()),
                    Err(_) => Err("it has not answered in time".into()),
                };
                outcome = outcome.and(confirmed.map_err(|cause| format!("{address}: {cause}")));
            }
            then(outcome);
        });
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
        mut requests: mpsc::UnboundedReceiver<Request>,
        queued_bytes: Arc<AtomicUsize>,
        counts: Arc<Counts>,
    ) {
        let (mut batch, mut failing) = (Vec::new(), false);
        while requests.recv_many(&mut batch, BATCH_MESSAGES).await > 0 {
            let is_message = |request: &&Request| request.receipt.is_none();
            let mut messages = batch.iter().filter(is_message).count();
            let delivered = self.deliver(&mut batch).await;
            if let Err(error) = &delivered {
                if !failing {
                    tracing::warn!(peer = %self.address, %error, "cannot pass messages and invalidations on to a node");
                }
                // The backlog goes too: the peer may have left, and this task ends only with an empty queue.
                let tried = batch.len();
                batch.extend(std::iter::from_fn(|| requests.try_recv().ok()));
                messages += batch[tried..].iter().filter(is_message).count();
                for receipt in batch.iter_mut().filter_map(|request| request.receipt.take()) {
                    let _ = receipt.send(Err(error.to_string()));
                }
            }
            failing = delivered.is_err();
            if failing { &counts.dropped } else { &counts.sent }.fetch_add(messages as u64, Relaxed);
            queued_bytes.fetch_sub(batch.drain(..).map(|request| request.encoded.len()).sum(), Relaxed);
            if failing {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn deliver(&mut self, batch: &mut [Request]) -> io::Result<()> {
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
        let mut login = self.login.lock().clone().map(|encoded| Request { encoded, receipt: None });
        let mut connection = BufStream::new(stream);
        exchange(&mut connection, login.as_mut_slice()).await?;
        Ok(connection)
    }
}

/// False if the peer has closed an idle connection, which a write would find out only by losing its message.
fn is_open(connection: &Connection) -> bool {
    connection.get_ref().try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Sends requests that are each answered with `OK`. Another answer is a failure, unless there is a receipt to take it.
async fn exchange(connection: &mut Connection, requests: &mut [Request]) -> io::Result<()> {
    for request in requests.iter() {
        timeout(TIMEOUT, connection.write_all(&request.encoded)).await??;
    }
    timeout(TIMEOUT, connection.flush()).await??;
    let mut reply = String::new();
    for request in requests {
        reply.clear();
        timeout(TIMEOUT, connection.take(MAX_REPLY_BYTES).read_line(&mut reply)).await??;
        let outcome =
            if reply == "+OK\r\n" { Ok(()) } else { Err(format!("it answered {:?}", reply.trim_end())) };
        match request.receipt.take_if(|_| outcome.is_ok() || reply.starts_with('-') && reply.ends_with('\n'))
        {
            // Its client may have stopped waiting.
            Some(receipt) => drop(receipt.send(outcome)),
            None => outcome.map_err(io::Error::other)?,
        }
    }
    Ok(())
}
