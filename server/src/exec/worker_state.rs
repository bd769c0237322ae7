//! What a worker keeps for running commands.

use std::rc::Rc;
use std::sync::Arc;

use herdless_advice::Probe;
use herdless_store::{Keyspace, Tally};

use super::Server;
use super::stats::Stat;
use crate::config::Settings;
use crate::shared::keyspace_lock::{Permit, Share};
use crate::shared::outbox::Outbox;

/// What a worker keeps for running commands, besides its [`Keyspace`].
pub struct WorkerState {
    pub server: Arc<Server>,
    pub index: usize,
    pub settings: Arc<Settings>,
    pub settings_version: u64,
    pub outbox: Rc<Outbox>,
    pub tally: Tally,
    /// At most one of these two is held.
    share: Option<Share>,
    permit: Option<Permit>,
    /// Made for the first miss or write.
    pub probe: Option<Probe>,
}

impl WorkerState {
    pub fn new(server: &Arc<Server>, index: usize) -> (WorkerState, Keyspace<'static>) {
        let (keyspace, outbox) = server.replication.keyspace(Some(index));
        let worker = WorkerState {
            server: server.clone(),
            index,
            // In this order, so that the settings are no older than their version.
            settings_version: server.settings_version(),
            settings: server.settings(),
            outbox,
            tally: server.stats.counters.tally(),
            share: None,
            permit: None,
            probe: None,
        };
        (worker, keyspace)
    }

    #[inline]
    pub fn count(&mut self, stat: Stat, amount: usize) {
        self.tally.add(stat as usize, amount as u64);
    }

    #[inline]
    pub fn refresh_settings(&mut self) {
        let version = self.server.settings_version();
        if version != self.settings_version {
            (self.settings, self.settings_version) = (self.server.settings(), version);
        }
    }

    /// Gets a share beside other workers, and reads the time. False while a script is busy.
    #[inline(always)]
    pub fn enter(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        self.has_entered() || self.enter_anew(keyspace)
    }

    #[inline(never)]
    fn enter_anew(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        self.share = self.server.keyspace_lock.enter(self.index);
        self.catch_up(keyspace);
        self.share.is_some()
    }

    /// Trades the share for the whole keyspace. No shard may be held. False while a script is busy.
    pub fn enter_alone(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        if !self.is_alone() {
            self.share = None;
            self.permit = self.server.keyspace_lock.enter_alone();
            keyspace.set_alone(self.permit.is_some());
            self.catch_up(keyspace);
        }
        self.permit.is_some()
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.permit.is_some()
    }

    #[inline]
    pub fn has_entered(&self) -> bool {
        self.share.is_some() || self.is_alone()
    }

    /// For a command that runs alone, as its line of the table says.
    pub fn permit(&self) -> &Permit {
        self.permit.as_ref().expect("the command has been given the whole keyspace")
    }

    /// Lets the other workers go on, between two commands.
    pub fn share_again(&mut self, keyspace: &mut Keyspace<'_>) {
        keyspace.set_alone(false);
        self.permit = None;
        self.enter_anew(keyspace);
    }

    #[inline]
    fn catch_up(&mut self, keyspace: &mut Keyspace<'_>) {
        self.refresh_settings();
        keyspace.set_time(self.server.clock.now());
    }

    /// Gives up the keyspace, and does what was put off while it was held.
    #[inline]
    pub fn leave(&mut self, keyspace: &mut Keyspace<'_>) {
        keyspace.finish();
        keyspace.report_memory();
        keyspace.set_touches(true);
        keyspace.set_paused(false);
        keyspace.set_alone(false);
        (self.share, self.permit) = (None, None);
        self.outbox.author.set(0);
        if self.outbox.has_follow_up.get() {
            self.server.trackers.send_broadcasts(&self.outbox);
        }
        self.outbox.flush();
    }
}
