//! What all threads of one server share.

use std::any::{Any, TypeId};
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, Once, OnceLock};

use herdless_store::{Keyspace, Store};
use parking_lot::Mutex;

use super::routing::Router;
use super::stats::Stats;
use super::{Capability, Hooks, Table};
use crate::config::{Settings, SettingsTable};
use crate::platform::clock::Clock;
use crate::platform::janitor::Janitor;
use crate::platform::latch::Latch;
use crate::platform::logging;
use crate::shared::gate::Gate;
use crate::shared::inbox::Inbox;
use crate::shared::keyspace_lock::KeyspaceLock;
use crate::shared::outbox::Outbox;
use crate::shared::registry::Clients;
use crate::shared::replication_flags::SharedFlags;

/// What ends when a server stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Server,
    Process,
}

/// What the wiring makes a server of.
pub struct Parts {
    pub commands: &'static Table,
    pub settings_table: SettingsTable,
    pub hooks: Hooks,
    pub clients: Arc<Clients>,
    pub flags: Arc<SharedFlags>,
    pub capabilities: Vec<Arc<dyn Capability>>,
}

pub struct Server {
    /// Under the names that `rename-command` has given them.
    pub commands: Table,
    pub settings_table: SettingsTable,
    pub hooks: Hooks,
    capabilities: Box<[(TypeId, Arc<dyn Capability>)]>,
    /// Set in cluster mode.
    pub router: OnceLock<Arc<dyn Router>>,
    /// Whether a client is in `MONITOR`.
    pub is_monitored: AtomicBool,
    pub suspension: Gate,
    pub flags: Arc<SharedFlags>,
    pub clock: Clock,
    pub store: Arc<Store>,
    pub keyspace_lock: KeyspaceLock,
    settings: Mutex<Arc<Settings>>,
    settings_version: AtomicU64,
    /// The most that `maxclients` may be, given the limit on open files.
    pub client_ceiling: OnceLock<u64>,
    /// One for each worker.
    pub inboxes: Arc<[Inbox]>,
    pub clients: Arc<Clients>,
    pub stats: Stats,
    pub janitor: Janitor,
    pub run_id: String,
    ending: Ending,
    stopping: Once,
    pub stopped: Latch,
}

impl Server {
    pub fn new(
        parts: Parts,
        settings: Settings,
        clock: Clock,
        inboxes: Arc<[Inbox]>,
        ending: Ending,
    ) -> io::Result<Arc<Server>> {
        let Parts { commands, settings_table, hooks, clients, flags, capabilities } = parts;
        capabilities.iter().for_each(|capability| capability.take_settings(&settings));
        let with_type = |capability: Arc<dyn Capability>| ((&*capability as &dyn Any).type_id(), capability);
        Ok(Arc::new(Server {
            commands: commands.renamed(&settings.renamed_commands).map_err(io::Error::other)?,
            settings_table,
            hooks,
            capabilities: capabilities.into_iter().map(with_type).collect(),
            router: OnceLock::new(),
            is_monitored: AtomicBool::new(false),
            suspension: Gate::default(),
            flags,
            clock,
            store: Arc::new(
                Store::new(settings.store_config(), rand::random(), settings.random_seed)
                    .checking_lock_order(),
            ),
            keyspace_lock: KeyspaceLock::new(inboxes.len() + 1),
            settings: Mutex::new(Arc::new(settings)),
            settings_version: AtomicU64::new(0),
            client_ceiling: OnceLock::new(),
            inboxes,
            clients,
            stats: Stats::new(commands),
            janitor: Janitor::start()?,
            run_id: rand::random::<[u8; 20]>().map(|byte| format!("{byte:02x}")).concat(),
            ending,
            stopping: Once::new(),
            stopped: Latch::default(),
        }))
    }

    /// A capability's shared state.
    #[inline]
    pub fn part<T: Capability>(&self) -> &T {
        let found = self.capabilities.iter().find(|(kind, _)| *kind == TypeId::of::<T>());
        let found = found.and_then(|(_, capability)| (&**capability as &dyn Any).downcast_ref());
        found.expect("the wiring lists every capability")
    }

    /// The share of the keyspace lock that is no worker's, for the thread that takes in another server's changes.
    pub fn spare_share(&self) -> usize {
        self.inboxes.len()
    }

    pub fn capabilities(&self) -> impl Iterator<Item = &dyn Capability> {
        self.capabilities.iter().map(|(_, capability)| &**capability)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    #[inline]
    pub fn settings_version(&self) -> u64 {
        self.settings_version.load(Acquire)
    }

    /// The caller holds the whole keyspace.
    pub fn replace_settings(&self, settings: Settings, keyspace: &mut Keyspace<'_>) {
        keyspace.configure(settings.store_config());
        logging::set_level(settings.log_level);
        self.capabilities().for_each(|capability| capability.take_settings(&settings));
        *self.settings.lock() = Arc::new(settings);
        self.settings_version.fetch_add(1, Release);
    }

    /// A handle on the store for one thread, with the outbox that its consequences go through.
    pub fn keyspace(self: &Arc<Server>, worker: Option<usize>) -> (Keyspace<'static>, Rc<Outbox>) {
        let outbox = Rc::new(Outbox::new(self.inboxes.clone(), worker));
        let listener = (self.hooks.listener)(self.clone(), outbox.clone());
        let mut keyspace = Keyspace::owning(&self.store, listener, rand::random());
        keyspace.set_thread(worker.unwrap_or(0));
        keyspace.set_time(self.clock.now());
        (keyspace, outbox)
    }

    pub fn reset_stats(&self) {
        self.stats.reset();
        self.capabilities().for_each(Capability::reset_stats);
        self.store.counters.reset();
        self.store.reset_contention();
        let rules = &self.settings().store.rules;
        rules.iter().for_each(|rule| rule.counts.reset());
    }

    pub fn wake_workers(&self) {
        self.inboxes.iter().for_each(Inbox::wake);
    }

    /// Stops without saving, and ends the process if that is this server's [`Ending`].
    /// The caller may hold the whole keyspace, and then no other command runs any more.
    pub fn shut_down(&self) {
        tracing::info!("shutting down");
        self.stop();
        if self.ending == Ending::Process {
            std::process::exit(0);
        }
    }

    /// Tells every thread to end.
    pub fn stop(&self) {
        self.stopping.call_once(|| {
            self.capabilities().for_each(|capability| capability.prepare_to_stop(self));
            self.keyspace_lock.close();
            self.stopped.set();
            self.wake_workers();
        });
    }
}
