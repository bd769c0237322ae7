//! The queue of requests for one node. While it has any, a thread of the control plane's pool delivers them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use herdless_cluster::{Address, tls};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Failure, Link, Peers, connect};
use crate::platform::peer_connection::PeerConnection;

/// With this much waiting for one peer, further messages to it are dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// How many messages are sent before their replies are read.
const BATCH_MESSAGES: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Request {
    pub encoded: Bytes,
    /// Hears the peer's answer. Nobody waits for a published message.
    pub receipt: Option<oneshot::Sender<Result<String, Failure>>>,
}

#[derive(Default)]
struct Queue {
    requests: Vec<Request>,
    /// Also of those that are being sent. A thread is at work unless this is 0.
    bytes: usize,
    idle_connection: Option<PeerConnection>,
    /// When the connection was made, if there is one.
    opened_unix_ms: Option<i64>,
    is_failing: bool,
}

pub struct PeerSender {
    address: Address,
    queue: Mutex<Queue>,
}

impl PeerSender {
    pub fn new(address: Address) -> Arc<PeerSender> {
        Arc::new(PeerSender { address, queue: Mutex::default() })
    }

    pub fn link(&self, node: &str) -> Option<Link> {
        let queue = self.queue.lock();
        Some(Link { node: node.into(), opened_unix_ms: queue.opened_unix_ms?, queued_bytes: queue.bytes })
    }

    /// Says whether there was room.
    pub fn send(self: &Arc<PeerSender>, request: Request, peers: &Arc<Peers>) -> bool {
        let mut queue = self.queue.lock();
        if queue.bytes >= MAX_QUEUED_BYTES {
            return false;
        } else if queue.bytes == 0 {
            let (sender, peers) = (self.clone(), peers.clone());
            peers.control.0.clone().spawn_blocking(move || while sender.send_queued(&peers) {});
        }
        queue.bytes += request.encoded.len();
        queue.requests.push(request);
        true
    }

    /// Says whether more has come meanwhile.
    fn send_queued(&self, peers: &Peers) -> bool {
        let mut queue = self.queue.lock();
        let (mut requests, idle) = (std::mem::take(&mut queue.requests), queue.idle_connection.take());
        let (was_failing, opened_unix_ms) = (queue.is_failing, queue.opened_unix_ms);
        drop(queue);
        let messages = requests.iter().filter(|request| request.receipt.is_none()).count();
        let open = idle.and_then(|mut idle| idle.is_open().then_some(idle));
        let opened_unix_ms = opened_unix_ms
            .filter(|_| open.is_some())
            .unwrap_or_else(|| peers.shared.clock.now().unix_us / 1000);
        let delivered =
            open.map_or_else(|| connect(&peers.shared, &self.address), Ok).and_then(|mut connection| {
                requests.chunks_mut(BATCH_MESSAGES).try_for_each(|batch| exchange(&mut connection, batch))?;
                Ok(connection)
            });
        if delivered.is_ok() { &peers.counts.sent } else { &peers.counts.dropped }
            .fetch_add(messages as u64, Relaxed);
        if let Err(error) = &delivered {
            let error = tls::explain(error);
            if !was_failing {
                tracing::warn!(peer = %self.address, error, "cannot pass messages and commands on to a node");
            }
            for receipt in requests.iter_mut().filter_map(|request| request.receipt.take()) {
                let _ = receipt.send(Err(Failure::Unanswered(error.clone())));
            }
            peers.shared.stopped.wait_for(RETRY_PAUSE);
        }
        let mut queue = self.queue.lock();
        queue.opened_unix_ms = delivered.is_ok().then_some(opened_unix_ms);
        (queue.is_failing, queue.idle_connection) = (delivered.is_err(), delivered.ok());
        queue.bytes -= requests.iter().map(|request| request.encoded.len()).sum::<usize>();
        queue.bytes > 0
    }
}

/// A refusal ends the connection, unless there is a receipt to take it.
fn exchange(connection: &mut PeerConnection, requests: &mut [Request]) -> io::Result<()> {
    connection.send_bytes(&requests.iter().map(|request| &*request.encoded).collect::<Vec<_>>().concat())?;
    for request in requests {
        let reply = connection.reply()?.map_err(Failure::Refused);
        match request.receipt.take() {
            // Its client may have stopped waiting.
            Some(receipt) => drop(receipt.send(reply)),
            None => drop(reply.map_err(io::Error::other)?),
        }
    }
    Ok(())
}
