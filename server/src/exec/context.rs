//! What a command's handler works with.

use herdless_protocol::Output;
use herdless_store::{Keyspace, journal};

use super::batch::MAX_UNSENT_BYTES;
use super::group::Group;
use super::session::Session;
use super::stats::Stat;
use super::{Args, Error, Floats, Outcome, Server, Spec, WorkerState};
use crate::config::Settings;
use crate::shared::subscribers::Topic;
use crate::shared::tracking::{Tracking, TrackingMode};

/// Who is running a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Transaction,
    Script,
    /// Another client's write, on behalf of a blocked one.
    Unblocking,
}

pub struct Context<'a> {
    pub server: &'a Server,
    /// The shards of the command's keys are locked from their first use until the command ends.
    pub keyspace: &'a mut Keyspace<'static>,
    pub worker: &'a mut WorkerState,
    pub session: &'a mut Session,
    pub out: &'a mut Output,
    pub origin: Origin,
    /// Whether the client has sent more after this command and its group.
    pub more_input: bool,
    pub group: Group,
    /// Whether an earlier read of this turn has missed.
    pub has_missed: bool,
    /// The hash of the key whose fields this turn has last set.
    pub last_filled: u64,
    /// Serves this worker's other connections once, while a script runs long.
    pub serve_others: &'a mut dyn FnMut(),
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        server: &'a Server,
        (worker, keyspace): (&'a mut WorkerState, &'a mut Keyspace<'static>),
        (session, out): (&'a mut Session, &'a mut Output),
        origin: Origin,
        serve_others: &'a mut dyn FnMut(),
    ) -> Context<'a> {
        let (more_input, group, has_missed, last_filled) = Default::default();
        Context {
            server,
            keyspace,
            worker,
            session,
            out,
            origin,
            more_input,
            group,
            has_missed,
            last_filled,
            serve_others,
        }
    }

    /// Whether a wait of the running read would hold up no other caller, and no other load of this one's.
    #[inline]
    pub fn is_lone_read(&self) -> bool {
        !(self.more_input || self.has_missed || self.session.is_shared)
    }

    #[inline]
    pub fn may_run(&self) -> bool {
        self.session.wait.is_none() && !self.session.closing && self.out.len() < MAX_UNSENT_BYTES
    }

    /// Says whether the gate is closed. If so, this thread's reads remove nothing, until it next asks or leaves.
    #[inline(always)]
    pub fn heed_gate(&mut self) -> bool {
        let is_closed = self.server.gate.is_closed(self.keyspace.now().monotonic_us);
        self.keyspace.set_paused(is_closed);
        is_closed
    }

    /// Evicts if memory is full. No shard may be held.
    #[inline]
    pub fn make_room(&mut self) -> Outcome {
        let may_overdraw = |server: &Server| server.cluster.get().is_some_and(|member| member.may_overdraw());
        self.evict().or_else(|error| if may_overdraw(self.server) { Ok(()) } else { Err(error) })
    }

    /// Likewise, with no allowance for keys that are on their way to or from another node.
    #[inline]
    pub fn evict(&mut self) -> Outcome {
        if self.server.gate.is_closed(self.keyspace.now().monotonic_us) || self.server.store.is_replica() {
            return Ok(());
        }
        self.worker
            .outbox
            .anonymously(|| herdless_store::make_room(self.keyspace))
            .map_err(|_| Error::OUT_OF_MEMORY)
    }

    /// Ends a handler with the reply `OK`.
    #[inline]
    pub fn ok(&mut self) -> Outcome {
        self.out.ok();
        Ok(())
    }

    #[cold]
    pub fn reply_error(&mut self, error: &Error) {
        self.out.error(error.text());
        self.count_error(error);
    }

    pub fn count_error(&mut self, error: &Error) {
        self.worker.count(Stat::ErrorReplies, 1);
        self.server.stats.count_error(error.text());
    }

    #[inline]
    pub fn is_logged_in(&self) -> bool {
        self.session.login.authenticated || self.worker.settings.security.is_open()
    }

    /// Whether the connection's user is known to need no checks.
    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.session.login.unrestricted_in == Some(self.worker.settings_version)
    }

    /// The commands that `EXEC` would run.
    pub fn queued(&self) -> impl Iterator<Item = (&'static Spec, Vec<&[u8]>)> {
        let transaction = self.session.transaction.iter().filter(|transaction| !transaction.doomed);
        let queued = transaction.flat_map(|transaction| &transaction.queued);
        queued.map(|request| (self.server.commands.get(request.command), request.args()))
    }

    /// Changes the settings for all threads.
    pub fn replace_settings(&mut self, settings: Settings) {
        self.server.replication.replace_settings(settings, self.keyspace, self.worker.permit());
        self.worker.refresh_settings();
    }

    /// The longest value that a command may make. A primary has had its own limit, so only memory bounds its commands.
    pub fn max_value_bytes(&self) -> u64 {
        let settings = &self.worker.settings;
        match settings.store.max_memory {
            _ if !self.session.is_primary => settings.max_bulk_bytes,
            0 => u32::MAX.into(),
            memory => memory.clamp(settings.max_bulk_bytes, u32::MAX.into()),
        }
    }

    /// A float that a primary has taken must not stop the link.
    #[inline]
    pub fn floats(&self) -> Floats {
        if self.session.is_primary { Floats::Lenient } else { Floats::Strict }
    }

    /// Bounds a reply that is made up on the spot. For stored values there is [`Repeats`](super::reply::Repeats).
    #[inline]
    pub fn check_reply_size(&self) -> Outcome {
        let limit = MAX_UNSENT_BYTES as u64 + 2 * self.worker.settings.max_bulk_bytes;
        if self.out.len() as u64 > limit { Err(Error::REPLY_TOO_LARGE) } else { Ok(()) }
    }

    /// Refuses to watch or block on keys for which their share of memory has no room.
    pub fn check_room_to_observe(&self, keys: Args<'_>) -> Outcome {
        let refusal = Error::new("OOM too many keys are watched or blocked on for 'maxmemory'");
        if self.keyspace.has_room_to_observe(keys) { Ok(()) } else { Err(refusal) }
    }

    /// Has replicas run this command to make the same edits. A handler that edits by chance, or by how its value
    /// is laid out, calls [`Context::journal_instead`] first.
    #[inline(always)]
    pub fn journal_edits(&mut self, spec: &Spec, args: Args<'_>) {
        if self.keyspace.owes_command() {
            let keys = spec.keys_of(args).map(|key| (self.session.db, key));
            journal::record_command(self.keyspace, spec.name, &args[1..], keys);
        }
    }

    /// Has replicas run another command, on the one key that is its first argument.
    pub fn journal_instead(&mut self, name: &str, arguments: Args<'_>) {
        let key = (self.session.db, arguments[0]);
        journal::record_command(self.keyspace, name, arguments, [key].into_iter());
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
        self.set_tracking(None);
        let (server, session) = (self.server, &mut *self.session);
        for topic in Topic::ALL {
            for name in std::mem::take(&mut session.subscriptions[topic as usize]) {
                server.subscribers.remove(session.client.id, topic, &name);
            }
        }
        if std::mem::take(&mut session.monitor) {
            server.monitors.set(&session.client, false);
        }
        session.closing |= session.feed.take().is_some();
        (session.introduction, session.reads_replicas) = (None, false);
    }

    /// Turns the connection's tracking on with these options, or off.
    pub fn set_tracking(&mut self, tracking: Option<Tracking>) {
        if self.session.tracking != TrackingMode::Off || tracking.is_some() {
            self.session.tracking = tracking.as_ref().map_or(TrackingMode::Off, |tracking| tracking.mode);
            self.session.caching_exception = false;
            self.server.trackers.set(&self.server.store, &self.session.client, tracking);
        }
    }

    /// Ends all watches, one shard at a time.
    pub fn unwatch_all(&mut self) {
        self.session.watch_refused = false;
        for ((db, key), watch) in std::mem::take(&mut self.session.watches) {
            self.keyspace.unwatch(db, &key, watch);
            self.keyspace.unlock();
        }
    }
}
