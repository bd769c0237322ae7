//! What a command's handler works with.

use std::rc::Rc;
use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::{Keyspace, Tally};

use crate::Server;
use crate::clients::outbox::Outbox;
use crate::clients::session::Session;
use crate::config::Settings;
use crate::engine::Outcome;
use crate::engine::batch::MAX_UNSENT_BYTES;
use crate::engine::keyspace_lock::Permit;
use crate::engine::stats::Stat;

/// Who is running a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Transaction,
    Script,
    /// Another client's write, on behalf of a blocked one.
    Unblocking,
}

/// What a worker keeps for running commands, besides its [`Keyspace`].
pub struct WorkerState {
    pub server: &'static Server,
    pub index: usize,
    pub settings: Arc<Settings>,
    pub settings_version: u64,
    pub outbox: Rc<Outbox>,
    pub tally: Tally,
    pub permit: Option<Permit<'static>>,
    pub engine: crate::scripting::Engine,
}

impl WorkerState {
    pub fn new(server: &'static Server, worker: usize) -> (WorkerState, Keyspace<'static>) {
        let (keyspace, outbox) = server.keyspace(Some(worker));
        let (settings_version, settings) = (server.settings_version(), server.settings());
        let tally = server.stats.counters.tally();
        (
            WorkerState {
                server,
                index: worker,
                settings,
                settings_version,
                outbox,
                tally,
                permit: None,
                engine: Default::default(),
            },
            keyspace,
        )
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

    /// Gets a permit beside other workers, and reads the time. False while a script is busy.
    #[inline]
    pub fn enter(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        if self.permit.is_none() {
            self.permit = self.server.keyspace_lock.enter(self.index);
            self.catch_up(keyspace);
        }
        self.permit.is_some()
    }

    /// Trades the permit for the only one. No shard may be held. False while a script is busy.
    pub fn enter_alone(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        if !matches!(self.permit, Some(Permit::Exclusive { .. })) {
            self.permit = None;
            self.permit = self.server.keyspace_lock.enter_alone();
            self.catch_up(keyspace);
        }
        self.permit.is_some()
    }

    #[inline]
    fn catch_up(&mut self, keyspace: &mut Keyspace<'_>) {
        self.refresh_settings();
        keyspace.set_time(self.server.clock.now());
    }

    /// Gives up the permit, and does what was put off while it was held.
    #[inline]
    pub fn leave(&mut self, keyspace: &mut Keyspace<'_>) {
        keyspace.finish();
        keyspace.report_memory();
        keyspace.set_touches(true);
        self.permit = None;
        self.outbox.author.set(0);
        self.outbox.flush();
    }
}

pub struct Context<'a> {
    pub server: &'static Server,
    /// The shards of the command's keys are locked from their first use until the command ends.
    pub keyspace: &'a mut Keyspace<'static>,
    pub worker: &'a mut WorkerState,
    pub session: &'a mut Session,
    pub out: &'a mut Output,
    pub origin: Origin,
    /// Whether the client has sent more after this command.
    pub more_input: bool,
    /// Serves this worker's other connections once, while a script runs long.
    pub serve_others: &'a mut dyn FnMut(),
}

impl Context<'_> {
    /// Changes the settings for all threads. The command must hold the whole keyspace.
    pub fn replace_settings(&mut self, settings: Settings) {
        self.server.replace_settings(settings, self.keyspace);
        self.worker.refresh_settings();
    }

    /// Stops a reply that repeats values from outgrowing memory.
    #[inline]
    pub fn check_reply_size(&self) -> Outcome {
        let limit = MAX_UNSENT_BYTES as u64 + 2 * self.worker.settings.max_bulk_bytes;
        if self.out.len() as u64 > limit {
            Err("ERR the reply would be over twice proto-max-bulk-len".into())
        } else {
            Ok(())
        }
    }

    /// Chooses the connection's database.
    pub fn select(&mut self, db: usize) {
        self.session.db = db;
        self.keyspace.select(db);
    }

    /// Undoes all that the connection's commands have set up, as `RESET` and closing do.
    pub fn clear_session(&mut self) {
        self.session.transaction = None;
        self.unwatch_all();
        self.server.subscribers.unsubscribe_all(self.session);
        self.server.monitors.set(self.session, false);
        self.session.set_tracking(self.server, None);
    }

    /// Ends all watches, one shard at a time.
    pub fn unwatch_all(&mut self) {
        for ((db, key), watch) in std::mem::take(&mut self.session.watches) {
            self.keyspace.unwatch(db, &key, watch);
            self.keyspace.unlock();
        }
    }
}
