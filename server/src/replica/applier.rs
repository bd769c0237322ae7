//! What a thread needs to make a primary's changes here. It runs commands as a worker does.

use std::collections::BTreeSet;
use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::{Keyspace, Rule, Token};

use crate::config::Settings;
use crate::exec::session::Session;
use crate::exec::{Args, Context, Origin, Server, Spec, WorkerState, dispatch};
use crate::replication::link::Fault;
use crate::shared::client::{Client, Endpoints};

/// Each reason for skipping is logged once, up to this many.
const MAX_LOGGED_SKIPS: usize = 64;

/// What a stretch of input came to.
#[derive(Default)]
pub struct Progress {
    pub used: usize,
    /// The primary wants to hear at once how far this is.
    pub is_asked: bool,
    pub farewell: Option<Box<crate::replication::journal::Farewell>>,
}

pub struct Applier {
    pub server: Arc<Server>,
    pub worker: WorkerState,
    pub keyspace: Keyspace<'static>,
    pub session: Session,
    out: Output,
    /// That of the link which it works for.
    pub generation: u64,
    /// It copies the process that this one is to replace.
    pub is_successor: bool,
    logged_skips: BTreeSet<String>,
}

#[inline]
pub fn check_generation(server: &Server, generation: u64) -> Result<(), Fault> {
    if server.replication.role.generation() == generation { Ok(()) } else { Err(Fault::Cancelled) }
}

impl Applier {
    pub fn new(server: &Arc<Server>, generation: u64, endpoints: Endpoints) -> Applier {
        let (worker, keyspace) = WorkerState::new(server, server.keyspace_lock.spare_share());
        let client = Client::new(server.clients.next_id(), 0, endpoints, server.clock.monotonic_us());
        let mut session = Session::new(Arc::new(client));
        (session.is_primary, session.login.authenticated) = (true, true);
        Applier {
            server: server.clone(),
            worker,
            keyspace,
            session,
            out: Output::default(),
            generation,
            is_successor: false,
            logged_skips: BTreeSet::new(),
        }
    }

    /// Gets a share of the keyspace, or all of it. No shard may be held.
    #[inline]
    pub fn enter(&mut self, alone: bool) -> Result<(), Fault> {
        let Applier { worker, keyspace, server, .. } = self;
        while !(if alone { worker.enter_alone(keyspace) } else { worker.enter(keyspace) }) {
            // A script is busy, or the server has stopped.
            server.keyspace_lock.outwait_shared().ok_or(Fault::Cancelled)?;
        }
        check_generation(server, self.generation)
    }

    pub fn leave(&mut self) {
        self.worker.leave(&mut self.keyspace);
    }

    pub fn with_context<T>(&mut self, work: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let Applier { server, worker, keyspace, session, out, .. } = self;
        work(&mut Context::new(server, (worker, keyspace), (session, out), Origin::Transaction, &mut || {}))
    }

    /// Ends what has to be seen in one piece, and serves the readers that were blocked on it.
    #[inline]
    pub fn finish(&mut self) {
        self.with_context(dispatch::finish_command);
    }

    pub fn select(&mut self, db: usize) {
        self.session.db = db;
        self.keyspace.select(db);
    }

    /// The command or subcommand that `words` name, if they have its arity.
    #[inline]
    pub fn find(&self, words: Args<'_>) -> Option<&'static Spec> {
        let name: &[u8] = words.first()?;
        // A node of Redis Cluster passes on the keys that migrate to it under this name.
        let name = if name.eq_ignore_ascii_case(b"restore-asking") { b"restore" } else { name };
        let spec =
            self.server.commands.find(name).filter(|spec| spec.name.as_bytes().eq_ignore_ascii_case(name));
        let spec = spec.or_else(|| self.server.commands.find_original(name));
        // Redis's stream has the names that its own `rename-command` gave.
        let spec = spec.or_else(|| self.server.commands.find(name))?;
        Spec::check(Some(spec.subcommand(words).unwrap_or(spec)), words).ok()
    }

    /// Runs a command whose keys are locked or safe to lock. The error is its reply.
    #[inline]
    pub fn run(&mut self, spec: &'static Spec, words: Args<'_>) -> Result<(), String> {
        self.session.last_command = Some(spec);
        let outcome = self.with_context(|cx| dispatch::run_nested(cx, spec, words));
        self.out.consume(self.out.len());
        outcome.map_err(|error| error.text().escape_ascii().to_string())
    }

    /// Lets what cannot be held pass, if `skip-unloadable-keys` says so.
    pub fn skip(&mut self, what: String) -> Result<(), Fault> {
        if !self.worker.settings.persistence.skip_unloadable {
            return Err(Fault::Unholdable(what));
        }
        self.server.replication.role.lock().skipped += 1;
        if self.logged_skips.len() < MAX_LOGGED_SKIPS && self.logged_skips.insert(what.clone()) {
            tracing::warn!(skipped = what, "going on without a part of what the primary sends");
        }
        Ok(())
    }

    /// Skips what concerns a database past the last one here, and says whether this is none.
    #[inline]
    pub fn has_database(&mut self, db: usize) -> Result<bool, Fault> {
        let last = self.worker.settings.databases - 1;
        if db > last {
            self.skip(format!(
                "a key in a database past {last}, the last that the setting databases allows"
            ))?;
        }
        Ok(db <= last)
    }

    /// Skips a write for which there is no room, and says whether there is.
    #[inline]
    pub fn has_room(&mut self) -> Result<bool, Fault> {
        let is_short = self.keyspace.is_full() && !self.server.replication.role.lock().is_known_to_fit;
        if is_short {
            self.skip("more than fits in maxmemory".into())?;
        }
        Ok(!is_short)
    }

    pub fn replace_rules(&mut self, rules: Vec<Arc<Rule>>) {
        // A cluster's node has them from the cluster, and may be ahead of its primary.
        if self.server.cluster.get().is_some() {
            return;
        }
        let mut settings = Settings::clone(&self.server.settings());
        settings.store.rules = rules.into();
        self.with_context(|cx| cx.replace_settings(settings));
    }

    pub fn hear_of_tokens(&self, last_token: Token) {
        self.server.store.count_tokens_from(last_token);
        self.server.replication.role.lock().tokens_heard_us = Some(self.server.clock.monotonic_us());
    }
}

impl Drop for Applier {
    fn drop(&mut self) {
        self.leave();
        self.server.clients.remove(self.session.client.id);
    }
}
