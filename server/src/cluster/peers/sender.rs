//! The queue of requests for one node, and the task that delivers them.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use herdless_cluster::{Address, tls};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream,
};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::{Counts, encode};
use crate::config::Settings;
use crate::config::cluster::{peer_login, peer_tls};
use crate::platform::control_plane::ControlLink;

/// With this much waiting for one peer, further messages to it are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How many messages are sent before their replies are read.
const BATCH_MESSAGES: usize = 1024;
const MAX_REPLY_BYTES: u64 = 1024;
/// For connecting, and for each write or reply.
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Connection = BufStream<Box<dyn Stream>>;

/// Why a node has not confirmed a request.
pub struct Failure {
    pub cause: String,
    /// It has said `TRYAGAIN`.
    pub is_passing: bool,
}

impl Failure {
    pub fn lasting(cause: impl Into<String>) -> Failure {
        Failure { cause: cause.into(), is_passing: false }
    }
}

pub struct Request {
    pub encoded: Bytes,
    /// Hears whether the peer has done it. Nobody waits for a published message.
    pub receipt: Option<oneshot::Sender<Result<(), Failure>>>,
}

/// Dropping it ends the task that empties it.
pub struct Link {
    queue: mpsc::UnboundedSender<Request>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Link {
    pub fn open(
        control: &ControlLink,
        address: Address,
        settings: Arc<Mutex<Settings>>,
        counts: Arc<Counts>,
    ) -> Link {
        let ((queue, requests), queued_bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        control.0.spawn(Courier { address, settings, connection: None }.run(
            requests,
            queued_bytes.clone(),
            counts,
        ));
        Link { queue, queued_bytes }
    }

    /// Says whether there was room.
    pub fn send(&self, request: Request) -> bool {
        let bytes = request.encoded.len();
        let is_queued = self.queued_bytes.fetch_add(bytes, Relaxed) < MAX_QUEUED_BYTES
            && self.queue.send(request).is_ok();
        if !is_queued {
            self.queued_bytes.fetch_sub(bytes, Relaxed);
        }
        is_queued
    }
}

struct Courier {
    address: Address,
    settings: Arc<Mutex<Settings>>,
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
                let error = tls::explain(error);
                if !failing {
                    tracing::warn!(peer = %self.address, error, "cannot pass messages and commands on to a node");
                }
                // The backlog goes too: the peer may have left, and this task ends only with an empty queue.
                let tried = batch.len();
                batch.extend(std::iter::from_fn(|| requests.try_recv().ok()));
                messages += batch[tried..].iter().filter(is_message).count();
                for receipt in batch.iter_mut().filter_map(|request| request.receipt.take()) {
                    let _ = receipt.send(Err(Failure::lasting(&error)));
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
        let mut connection = self.connection.take();
        if let Some(idle) = &mut connection
            && !is_open(idle).await
        {
            connection = None;
        }
        let mut connection = match connection {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        exchange(&mut connection, batch).await?;
        self.connection = Some(connection);
        Ok(())
    }

    async fn connect(&mut self) -> io::Result<Connection> {
        let (settings, host) = (self.settings.lock().clone(), self.address.host.clone());
        let socket = timeout(TIMEOUT, TcpStream::connect((&*host, self.address.port))).await??;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match peer_tls(&settings).map_err(io::Error::other)? {
            None => Box::new(socket),
            Some(config) => {
                let name = ServerName::try_from(host).map_err(io::Error::other)?;
                Box::new(timeout(TIMEOUT, TlsConnector::from(config).connect(name, socket)).await??)
            }
        };
        let login = peer_login(&settings)
            .map(|[user, password]| encode(&[b"AUTH", user.as_bytes(), password.as_bytes()]));
        let mut connection = BufStream::new(stream);
        exchange(&mut connection, login.map(|encoded| Request { encoded, receipt: None }).as_mut_slice())
            .await?;
        Ok(connection)
    }
}

/// False if the peer has closed an idle connection, which a write would find out only by losing its message.
async fn is_open(connection: &mut Connection) -> bool {
    poll_fn(|context| Poll::Ready(Pin::new(&mut *connection).poll_fill_buf(context).is_pending())).await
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
            Some(receipt) => drop(receipt.send(
                outcome.map_err(|cause| Failure { cause, is_passing: reply.starts_with("-TRYAGAIN") }),
            )),
            None => outcome.map_err(io::Error::other)?,
        }
    }
    Ok(())
}
