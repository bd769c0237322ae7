//! What other threads can see of a connection, and how they reach it.

use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use herdless_protocol::Protocol;
use herdless_store::{Answer, ClientId, TagNames};
use parking_lot::Mutex;

use super::request::Blocked;
use super::tracking::{Tracking, TrackingMode, redirect_number};
use crate::config::users::DEFAULT_USER;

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
    /// The result of a blocking command that another thread runs. It is locked meanwhile.
    Unblocked(Arc<Mutex<Rerun>>),
    /// The encoded reply to a blocking command that has not run again.
    Interrupted(Vec<u8>),
    /// `CLIENT UNBLOCK` of a `WAIT`, with the error that it is to give.
    EndWait(Option<&'static str>),
    /// Only a turn: what the connection waits for may have come, or its feed has more.
    Wake,
    /// This node has stopped serving slots, perhaps one that the connection waits for or listens to.
    Reroute,
    /// This server now follows another primary.
    Demoted,
    /// Close once the replies so far are sent.
    Dismiss,
    Kill,
}

#[derive(Default)]
pub struct Rerun {
    /// Empty if the command blocks on.
    pub reply: Vec<u8>,
    pub has_written: bool,
}

/// A connection's state as of its last batch, for `CLIENT LIST`.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub last_us: u64,
    pub command: Option<&'static str>,
    pub db: usize,
    pub protocol: Protocol,
    /// Channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub queued: Option<usize>,
    pub watches: usize,
    pub input_bytes: usize,
    pub output_bytes: usize,
    /// All the bytes that have been received, and sent.
    pub traffic: [u64; 2],
    pub commands: u64,
    pub is_waiting: bool,
    /// Its command has yet to be admitted.
    pub is_held: bool,
    /// It is in `WAIT`.
    pub awaits_replicas: bool,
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

#[derive(Default)]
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
    /// The bytes of its buffers that count towards `maxmemory-clients`.
    pub buffered: AtomicU64,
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
            ..Client::default()
        }
    }

    /// One line of `CLIENT LIST`.
    pub fn describe(&self, now_us: u64) -> String {
        let (activity, identity, tracking) =
            (*self.activity.lock(), self.identity.lock().clone(), self.tracking.lock().clone());
        let flags = [
            ('O', activity.monitor),
            ('S', activity.is_replica),
            ('M', activity.is_primary),
            ('P', activity.is_subscriber()),
            ('x', activity.queued.is_some()),
            ('b', activity.is_waiting),
            ('t', tracking.is_some()),
            ('R', tracking.as_ref().is_some_and(|tracking| tracking.redirect_broken)),
            ('B', tracking.as_ref().is_some_and(|tracking| tracking.mode == TrackingMode::Broadcast)),
            ('e', activity.no_evict),
            ('T', activity.no_touch),
        ];
        let flags: String = flags.iter().filter(|(_, set)| *set).map(|(letter, _)| letter).collect();
        let Activity { db, subscriptions: [sub, psub, ssub], watches, input_bytes, output_bytes, .. } =
            activity;
        let [age, idle] =
            [self.connected_us, activity.last_us].map(|since_us| now_us.saturating_sub(since_us) / 1_000_000);
        format!(
            "id={} addr={} laddr={} fd={} name={} age={age} idle={idle} flags={} db={db} sub={sub} psub={psub} ssub={ssub} \
         multi={} watch={watches} qbuf={input_bytes} qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 \
         omem={output_bytes} tot-mem={} events=r cmd={} user={} redir={} resp={} lib-name={} lib-ver={} \
         tot-net-in={} tot-net-out={} tot-cmds={}\n",
            self.id,
            self.endpoints.peer,
            self.endpoints.local,
            self.endpoints.descriptor,
            identity.name,
            if flags.is_empty() { "N" } else { &flags },
            activity.queued.map_or(-1, |queued| queued as i64),
            size_of::<Client>() + input_bytes + output_bytes,
            activity.command.unwrap_or("NULL"),
            identity.user,
            redirect_number(tracking.as_ref()),
            activity.protocol as u8,
            identity.library,
            identity.library_version,
            activity.traffic[0],
            activity.traffic[1],
            activity.commands,
        )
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
