//! What a connection's commands have set up. Only its own worker touches this.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::Watch;

use super::wait::{Pause, PreviousCommand};
use crate::shared::client::{Activity, Client};
use crate::shared::confirmation::Unconfirmed;
use crate::shared::feed::{Feed, Introduction};
use crate::shared::request::{CommandId, OwnedRequest};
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

/// A connection's standing.
#[derive(Default)]
pub struct Login {
    /// Once true, it stays so even if passwords change, as in Redis.
    pub authenticated: bool,
    /// The user as of a version of the settings, unless it has been deleted.
    pub user: Option<(u64, Arc<dyn Any + Send + Sync>)>,
    /// The version of the settings under which nothing needs checking.
    pub unrestricted_in: Option<u64>,
}

pub struct Session {
    pub client: Arc<Client>,
    pub login: Login,
    pub db: usize,
    pub pause: Option<Pause>,
    /// When the pause ends by itself, on the monotonic clock.
    pub deadline_us: Option<u64>,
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
    pub last_command: Option<CommandId>,
    /// Counts the connection's commands.
    pub command_number: u64,
    /// With the number of the command that it is meant for.
    pub previous_command: Option<(u64, Box<PreviousCommand>)>,
    pub last_active_us: u64,
    /// The running command has made a write that replicas must confirm. Its reply begins at `reply_start`.
    pub has_written: bool,
    pub reply_start: usize,
    pub unconfirmed: Option<Box<Unconfirmed>>,
    pub introduction: Option<Box<Introduction>>,
    /// Set for a replica's connection.
    pub feed: Option<Box<dyn Feed>>,
    /// Its commands are the primary's.
    pub is_primary: bool,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Session {
        Session {
            login: Login::default(),
            db: 0,
            pause: None,
            deadline_us: None,
            transaction: None,
            watches: BTreeMap::new(),
            watch_refused: false,
            subscriptions: Default::default(),
            tracking: TrackingMode::Off,
            caching_exception: false,
            replies: Replies::On,
            monitor: false,
            invalidation_bytes: 0,
            reads_replicas: false,
            no_touch: false,
            no_evict: false,
            has_bound_leases: false,
            closing: false,
            killed: false,
            last_command: None,
            command_number: 0,
            previous_command: None,
            last_active_us: client.connected_us,
            has_written: false,
            reply_start: 0,
            unconfirmed: None,
            introduction: None,
            feed: None,
            is_primary: false,
            client,
        }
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

    pub fn resume(&mut self) -> Option<Pause> {
        self.deadline_us = None;
        self.pause.take()
    }

    /// When the connection needs a turn even if nothing happens.
    #[inline]
    pub fn wake_us(&self) -> Option<u64> {
        let Some(unconfirmed) = &self.unconfirmed else { return self.deadline_us };
        unconfirmed.wait.iter().map(|(_, deadline_us)| *deadline_us).chain(self.deadline_us).min()
    }

    /// Shows the current state to other threads.
    #[inline(always)]
    pub fn publish(&self, input_bytes: usize, out: &Output) {
        *self.client.activity.lock() = Activity {
            last_us: self.last_active_us,
            command: self.last_command,
            db: self.db,
            protocol: out.protocol,
            subscriptions: self.subscriptions.each_ref().map(BTreeSet::len),
            queued: self.transaction.as_ref().map(|transaction| transaction.queued.len()),
            watches: self.watches.len(),
            input_bytes,
            output_bytes: out.len(),
            paused: self.pause.is_some(),
            postponed: matches!(self.pause, Some(Pause::Postponed)),
            has_deadline: self.deadline_us.is_some(),
            monitor: self.monitor,
            no_touch: self.no_touch,
            no_evict: self.no_evict,
            is_replica: self.feed.is_some(),
            is_primary: self.is_primary,
        };
    }
}
