//! What a connection's commands have set up. Only its own worker touches this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::Watch;

use crate::clients::client::{Activity, Client};
use crate::engine::Spec;
use crate::features::leases::waiting::Wait;
use crate::features::tracking::TrackingMode;
use crate::security::Login;

/// Why a connection runs no commands for now.
pub enum Pause {
    /// For a lease. The next command ends it.
    Wait(Wait),
    /// In `BLPOP` or its like.
    Blocked,
}

/// A request that outlives its read buffer.
pub struct OwnedRequest {
    pub spec: &'static Spec,
    args: Vec<Box<[u8]>>,
}

impl OwnedRequest {
    pub fn new(spec: &'static Spec, args: &[&[u8]]) -> OwnedRequest {
        OwnedRequest { spec, args: args.iter().map(|arg| Box::from(*arg)).collect() }
    }

    pub fn args(&self) -> Vec<&[u8]> {
        self.args.iter().map(|arg| &**arg).collect()
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.args.iter().map(|arg| size_of_val(arg) + arg.len()).sum::<usize>()
    }
}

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

pub struct Session {
    pub client: Arc<Client>,
    pub login: Login,
    pub db: usize,
    pub pause: Option<Pause>,
    /// When the pause ends by itself, on the monotonic clock.
    pub deadline_us: Option<u64>,
    pub transaction: Option<Transaction>,
    pub watches: BTreeMap<(usize, Box<[u8]>), Watch>,
    /// By [`Topic`](crate::features::pubsub::Topic).
    pub subscriptions: [BTreeSet<Box<[u8]>>; 3],
    pub tracking: TrackingMode,
    /// `CLIENT CACHING` was the last command.
    pub caching_exception: bool,
    pub replies: Replies,
    pub monitor: bool,
    /// Bytes of invalidations written since the connection last had nothing to send.
    pub invalidation_bytes: usize,
    pub no_touch: bool,
    pub no_evict: bool,
    pub has_bound_leases: bool,
    /// Close once the replies so far are sent.
    pub closing: bool,
    /// Close at once.
    pub killed: bool,
    pub last_command: Option<&'static Spec>,
    pub last_active_us: u64,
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
            subscriptions: Default::default(),
            tracking: TrackingMode::Off,
            caching_exception: false,
            replies: Replies::On,
            monitor: false,
            invalidation_bytes: 0,
            no_touch: false,
            no_evict: false,
            has_bound_leases: false,
            closing: false,
            killed: false,
            last_command: None,
            last_active_us: client.connected_us,
            client,
        }
    }

    #[inline]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    pub fn resume(&mut self) -> Option<Pause> {
        self.deadline_us = None;
        self.pause.take()
    }

    /// Shows the current state to other threads.
    #[inline]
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
            monitor: self.monitor,
            no_touch: self.no_touch,
            no_evict: self.no_evict,
        };
    }
}
