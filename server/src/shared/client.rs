//! What other threads can see of a connection, and how they reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use bytes::Bytes;
use herdless_protocol::Protocol;
use herdless_store::{Answer, ClientId, TagNames};
use parking_lot::Mutex;

use super::request::CommandId;
use super::tracking::Tracking;
use crate::exec::wait::Blocked;

pub const DEFAULT_USER: &str = "default";

/// Something for a connection to send or do, from any thread.
pub enum Mail {
    /// A pub/sub message: its number of items, and those items encoded.
    Message(usize, Bytes),
    /// Keys that a client-side cache must drop; `None` for all.
    Invalidate(Option<Vec<Box<[u8]>>>),
    /// The connection to which this one's invalidations go has closed.
    RedirectBroken(ClientId),
    /// A line of `MONITOR`.
    Monitor(Bytes),
    /// The end of a wait for a lease, and the tags of its value.
    Answer(Answer, TagNames),
    /// The end of a wait for the other nodes, or why one may have been missed.
    Spread(Result<(), String>),
    /// The encoded reply to a blocking command. It is locked while the command runs, and empty if that blocks on.
    Unblocked(Arc<Mutex<Vec<u8>>>),
    /// The encoded reply to a blocking command that has not run again.
    Interrupted(Vec<u8>),
    /// Replicas have come as far as this connection waits for.
    Acknowledged,
    /// There is more for this connection's feed.
    Fed,
    /// A key on which the connection is blocked has expired.
    KeyExpired,
    /// This node has stopped serving slots, perhaps one that the connection waits for or listens to.
    Reroute,
    /// `CLIENT UNPAUSE`.
    Resume,
    /// Close once the replies so far are sent.
    Dismiss,
    Kill,
}

/// A connection's state as of its last batch, for `CLIENT LIST`.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub last_us: u64,
    pub command: Option<CommandId>,
    pub db: usize,
    pub protocol: Protocol,
    /// Channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub queued: Option<usize>,
    pub watches: usize,
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub paused: bool,
    /// By `CLIENT PAUSE`.
    pub postponed: bool,
    pub has_deadline: bool,
    pub monitor: bool,
    pub no_touch: bool,
    pub no_evict: bool,
    pub is_replica: bool,
    pub is_primary: bool,
}

impl Activity {
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

/// What a client has said about itself.
#[derive(Clone, Default)]
pub struct Identity {
    pub name: String,
    pub library: String,
    pub library_version: String,
    pub user: String,
}

/// The two ends of a connection.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    pub peer: String,
    pub local: String,
    pub descriptor: i32,
    pub is_tls: bool,
}

pub struct Client {
    pub id: ClientId,
    pub worker: usize,
    pub endpoints: Endpoints,
    pub connected_us: u64,
    pub activity: Mutex<Activity>,
    pub identity: Mutex<Identity>,
    pub tracking: Mutex<Option<Tracking>>,
    /// Whoever takes this out, under the locks of its keys, answers the command.
    pub blocked: Mutex<Option<Arc<Blocked>>>,
    /// Told to close, which its worker may not have done yet.
    pub killed: AtomicBool,
    has_mail: AtomicBool,
    mailbox: Mutex<Vec<Mail>>,
}

impl Client {
    pub fn new(id: ClientId, worker: usize, endpoints: Endpoints, now_us: u64) -> Client {
        Client {
            id,
            worker,
            endpoints,
            connected_us: now_us,
            activity: Mutex::new(Activity { last_us: now_us, ..Activity::default() }),
            identity: Mutex::new(Identity { user: DEFAULT_USER.into(), ..Identity::default() }),
            tracking: Mutex::default(),
            blocked: Mutex::default(),
            killed: AtomicBool::new(false),
            has_mail: AtomicBool::new(false),
            mailbox: Mutex::default(),
        }
    }

    /// Adds mail, and says whether the worker must be told of it.
    pub fn push_mail(&self, mail: Mail) -> bool {
        let mut mailbox = self.mailbox.lock();
        mailbox.push(mail);
        !self.has_mail.swap(true, Release)
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    pub fn take_mail(&self) -> Vec<Mail> {
        let mut mailbox = self.mailbox.lock();
        self.has_mail.store(false, Release);
        std::mem::take(&mut mailbox)
    }
}
