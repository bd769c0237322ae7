//! Replicas of herdless, and herdless as a replica.
//!
//! ```text
//!  primary/                            journal/                      replica/
//!  the store's changes -> recording -> records in a backlog
//!  syncer: a snapshot  -> feed      <-+
//!                          +---------- a connection -------------->  link -> follower -> applier -> the store
//! ```
//!
//! Locks are taken in this order: the keyspace, shards, [`role::Role`], the [`History`].

pub mod failover;
pub mod journal;
pub mod journal_freeze;
pub mod link;
pub mod listener;
pub mod primary;
pub mod recording;
pub mod role;
pub mod tap;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use self::primary::acks::{ask_replicas, let_replicas_catch_up};
use self::primary::history::History;
pub use self::recording::{journal, seal_journal};
pub use crate::commands::replication::FAMILY;
use crate::commands::replication::report;
pub use crate::commands::replication::report::Summary;
use crate::config::Settings;
use crate::config::replication::Options;
pub use crate::config::replication::SETTINGS;
use crate::exec::session::Session;
use crate::exec::{Capability, Context, Report, Server};
use crate::platform::rates::Rates;
use crate::platform::threads::Threads;
use crate::replica;
pub use crate::replica::entry_of;
use crate::shared::outbox::Outbox;
use crate::shared::replication_flags::SharedFlags;
use herdless_store::Token;
use parking_lot::Mutex;

/// What all threads share.
pub struct Replication {
    pub history: Arc<Mutex<History>>,
    pub role: role::SharedRole,
    /// Of the bytes received and sent.
    pub rates: Rates<2>,
}

impl Replication {
    pub fn new(flags: Arc<SharedFlags>) -> Replication {
        Replication {
            history: Arc::new(Mutex::new(History::new(flags))),
            role: Default::default(),
            rates: Rates::default(),
        }
    }

    #[inline]
    pub fn of(server: &Server) -> &Replication {
        server.part()
    }
}

/// Whether the settings name a primary.
pub fn is_configured(settings: &Settings) -> bool {
    Options::of(settings).primary.is_some()
}

/// Whether the settings say how to reach a primary.
pub fn has_link_settings(settings: &Settings) -> bool {
    let options = Options::of(settings);
    !options.password.is_empty() || !options.user.is_empty() || options.uses_tls
}

pub fn write_acks(settings: &Settings) -> usize {
    Options::of(settings).write_acks
}

/// Has all later tokens be larger than `last`, and tells the replicas at the next tick.
pub fn count_tokens_from(server: &Server, last: Token) {
    server.store.count_tokens_from(last);
    Replication::of(server).history.lock().pulsed_us = 0;
}

/// Called once the dump is loaded, before connections are accepted.
pub fn start(server: &Arc<Server>, threads: &mut Threads) -> Result<(), crate::platform::StartError> {
    let settings = server.settings();
    let options = Options::of(&settings);
    options.tls(&settings)?;
    if let Some(primary) = options.primary.clone().filter(|_| !settings.take_over) {
        let ((mut keyspace, outbox), _permit) = (server.keyspace(None), server.keyspace_lock.enter_alone());
        role::follow(server, &mut keyspace, &outbox, primary);
    }
    let (syncer, follower) = (server.clone(), server.clone());
    threads.spawn("syncer", move || primary::syncer::run(&syncer))?;
    Ok(threads.spawn("follower", move || replica::follower::run(&follower))?)
}

impl Capability for Replication {
    fn report(&self, section: &str, cx: &mut Context<'_>, report: &mut Report) {
        report::report(self, section, cx, report);
    }

    fn reset_stats(&self) {
        self.history.lock().counts = Default::default();
    }

    fn take_settings(&self, settings: &Settings) {
        self.role.take_settings(settings);
        self.history.lock().take_settings(settings);
    }

    fn tick(&self, server: &Server, outbox: &Outbox) {
        self.role.publish_standing(server);
        primary::upkeep::tick(server, outbox);
        let bytes = [self.role.bytes_received.load(Relaxed), self.history.lock().counts.bytes_sent];
        self.rates.sample(server.clock.monotonic_us(), bytes);
    }

    fn clear_session(&self, server: &Server, session: &mut Session) {
        if session.feed.take().is_some() {
            session.closing = true;
        }
        session.introduction = None;
        Replication::of(server).history.lock().forget_waiter(session.client.id);
    }

    fn prepare_to_stop(&self, _: &Server) {
        self.role.cancel_link();
    }
}
