//! The journal, the replicas that read it, and this server's role.
//!
//! ```text
//! the store's changes -> listener -> journal/: records in a backlog
//! primary/syncer: a snapshot -> primary/feed <-+
//!                                  +-> a connection -> link -> the folder `replica` on the other server
//! ```
//!
//! Locks are taken in this order: the keyspace, shards, [`role::Role`], the [`History`].

pub mod change_tracker;
pub mod failover;
pub mod journal;
pub mod journal_freeze;
pub mod link;
mod listener;
pub mod primary;
pub mod role;
pub mod saved_journal;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_store::{Keyspace, Token};
use parking_lot::Mutex;

use self::change_tracker::ChangeTracker;
use self::primary::history::History;
use crate::config::Settings;
use crate::persistence::Persistence;
use crate::platform::rates::Rates;
use crate::shared::Shared;
use crate::shared::keyspace_lock::Permit;
use crate::shared::outbox::Outbox;

pub struct Replication {
    pub shared: Arc<Shared>,
    pub persistence: Arc<Persistence>,
    pub history: Mutex<History>,
    pub role: role::SharedRole,
    pub changes: ChangeTracker,
    /// Of the bytes received and sent.
    pub rates: Rates<2>,
}

impl Replication {
    pub fn new(shared: Arc<Shared>, persistence: Arc<Persistence>) -> Replication {
        let history = Mutex::new(History::new(shared.clone()));
        Replication {
            shared,
            persistence,
            history,
            role: Default::default(),
            changes: ChangeTracker::default(),
            rates: Rates::default(),
        }
    }

    /// Changes the settings for all threads, and the rules for the replicas too.
    pub fn replace_settings(&self, settings: Settings, keyspace: &mut Keyspace<'_>, permit: &Permit) {
        self.history.lock().take_settings(&settings);
        self.shared.publish_settings(settings, keyspace, permit);
    }

    /// Has all later tokens be larger than `last`, and tells the replicas at the next tick.
    pub fn count_tokens_from(&self, last: Token) {
        self.shared.store.count_tokens_from(last);
        self.history.lock().pulsed_us = 0;
    }

    /// One worker calls it about ten times a second.
    pub fn tick(&self, outbox: &Outbox) {
        let mut history = self.history.lock();
        primary::upkeep::tick(&mut history, &self.shared, outbox);
        let bytes = [self.role.bytes_received.load(Relaxed), history.counts.bytes_sent];
        self.rates.sample(self.shared.clock.monotonic_us(), bytes);
    }
}
