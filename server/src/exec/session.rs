//! What a connection's commands have set up. Only its own worker touches this.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::Watch;

use super::wait::plain_reads::{HeldRead, PreviousCommand};
use super::wait::{Awaited, Wait};
use super::{Flags, Spec};
use crate::config::user::User;
use crate::replication::primary::feed::Subscription;
use crate::shared::client::{Activity, Client};
use crate::shared::request::OwnedRequest;
use crate::shared::tracking::TrackingMode;

/// The commands between `MULTI` and `EXEC`.
#[derive(Default)]
pub struct Transaction {
    pub queued: Vec<OwnedRequest>,
    pub bytes: usize,
    /// A command was refused, so `EXEC` will be.
    pub doomed: bool,
}

/// The setting of `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
}

/// Who a connection is.
#[derive(Default)]
pub struct Login {
    /// Once true, it stays so even if passwords change, as in Redis.
    pub authenticated: bool,
    /// The user as of a version of the settings, unless it has been deleted.
    pub user: Option<(u64, Arc<User>)>,
    /// The version of the settings under which nothing needs checking.
    pub unrestricted_in: Option<u64>,
}

/// What a replica says of itself before it asks for data.
#[derive(Default)]
pub struct Introduction {
    pub host: Option<String>,
    pub port: u16,
    /// In a cluster: its own id, and that of the node which it means to follow.
    pub node_id: Option<Vec<u8>>,
    pub primary_id: Option<Vec<u8>>,
    pub reads_journal: bool,
    /// It can tell a dump's end by a mark, so the length need not be known ahead.
    pub reads_marked_dump: bool,
    pub wants_only_dump: bool,
    pub dialect: herdless_rdb::Dialect,
}

#[derive(Default)]
pub struct Session {
    pub client: Arc<Client>,
    pub login: Login,
    pub db: usize,
    pub wait: Option<Wait>,
    pub transaction: Option<Transaction>,
    pub watches: BTreeMap<(usize, Box<[u8]>), Watch>,
    /// A `WATCH` was refused, so the transaction that relies on it must fail.
    pub watch_refused: bool,
    /// Channels, patterns and shard channels.
    pub subscriptions: [BTreeSet<Box<[u8]>>; 3],
    pub tracking: TrackingMode,
    /// `CLIENT CACHING` was the last command.
    pub caching_exception: bool,
    pub replies: Replies,
    pub monitor: bool,
    /// Bytes of invalidations written since the connection last had nothing to send.
    pub invalidation_bytes: usize,
    /// It has sent `READONLY`.
    pub reads_replicas: bool,
    pub no_touch: bool,
    pub no_evict: bool,
    pub has_bound_leases: bool,
    /// Close once the replies so far are sent.
    pub closing: bool,
    /// Close at once.
    pub killed: bool,
    /// The client has closed its side.
    pub has_ended: bool,
    /// Many callers use this one socket, so `auto-protect` keeps none of them waiting.
    pub is_shared: bool,
    pub held_read: Option<Box<HeldRead>>,
    pub last_command: Option<&'static Spec>,
    /// Counts the connection's commands.
    pub command_number: u64,
    /// All the bytes that have been received, and sent.
    pub traffic: [u64; 2],
    /// With the number of the command that it is meant for.
    pub previous_command: Option<(u64, Box<PreviousCommand>)>,
    /// Likewise, the shard from which `RANDOMKEY` goes on.
    pub random_key_search: Option<(u64, usize)>,
    pub last_active_us: u64,
    /// The running command has made a write that replicas must confirm.
    pub has_written: bool,
    /// Where the replies to such writes lie in the output, none of which is sent while there are any.
    pub unconfirmed: Vec<Range<usize>>,
    pub introduction: Option<Box<Introduction>>,
    /// Set for a replica's connection.
    pub feed: Option<Subscription>,
    /// Its commands are the primary's.
    pub is_primary: bool,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Session {
        Session { last_active_us: client.connected_us, client, ..Session::default() }
    }

    #[inline]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    /// Whether the command that is running is to have its reads tracked.
    #[inline]
    pub fn tracks_reads(&self) -> bool {
        match self.tracking {
            TrackingMode::Off | TrackingMode::Broadcast => false,
            TrackingMode::All => true,
            TrackingMode::OptIn => self.caching_exception,
            TrackingMode::OptOut => !self.caching_exception,
        }
    }

    /// Whether a command is to be queued instead of run.
    #[inline]
    pub fn queues(&self, spec: &Spec) -> bool {
        self.transaction.is_some() && !spec.flags.contains(Flags::UNQUEUED)
    }

    pub fn begin_wait(&mut self, awaited: Awaited, deadline_us: Option<u64>) {
        self.wait = Some(Wait { awaited, deadline_us, is_put_off: false });
    }

    #[inline]
    pub fn awaited(&self) -> Option<&Awaited> {
        self.wait.as_ref().map(|wait| &wait.awaited)
    }

    pub fn end_wait(&mut self) -> Option<Awaited> {
        self.wait.take().map(|wait| wait.awaited)
    }

    /// When the connection needs a turn even if nothing happens.
    #[inline]
    pub fn wake_us(&self) -> Option<u64> {
        self.wait.as_ref().and_then(|wait| if wait.is_put_off { Some(0) } else { wait.deadline_us })
    }

    /// Shows the current state to other threads.
    #[inline(always)]
    pub fn publish(&self, input_bytes: usize, out: &Output) {
        let awaited = self.awaited();
        *self.client.activity.lock() = Activity {
            last_us: self.last_active_us,
            command: self.last_command.map(|spec| spec.name),
            db: self.db,
            protocol: out.protocol,
            subscriptions: self.subscriptions.each_ref().map(BTreeSet::len),
            queued: self.transaction.as_ref().map(|transaction| transaction.queued.len()),
            watches: self.watches.len(),
            input_bytes,
            output_bytes: out.len(),
            traffic: self.traffic,
            commands: self.command_number,
            is_waiting: !matches!(awaited, None | Some(Awaited::Confirmation(_))),
            is_held: matches!(awaited, Some(Awaited::Admission)),
            awaits_replicas: matches!(awaited, Some(Awaited::Replicas(_))),
            has_deadline: self.wake_us().is_some(),
            monitor: self.monitor,
            no_touch: self.no_touch,
            no_evict: self.no_evict,
            is_replica: self.feed.is_some(),
            is_primary: self.is_primary,
        };
    }
}
