//! What every other folder builds on: the store with its lock, the settings, and the clients with their mail.

pub mod client;
pub mod gate;
pub mod inbox;
pub mod keyspace_lock;
pub mod outbox;
pub mod registry;
pub mod replication_flags;
pub mod request;
pub mod subscribers;
pub mod trackers;
pub mod tracking;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::*;

use arc_swap::ArcSwap;
use herdless_advice::SharedWatcher;
use herdless_store::{Keyspace, Store};

use self::client::Mail;
use self::gate::{Gate, Reason};
use self::inbox::Inbox;
use self::keyspace_lock::{KeyspaceLock, Permit};
use self::outbox::Outbox;
use self::registry::Clients;
use self::replication_flags::SharedFlags;
use self::subscribers::Subscribers;
use self::trackers::Trackers;
use crate::config::Settings;
use crate::platform::clock::Clock;
use crate::platform::janitor::Janitor;
use crate::platform::latch::Latch;
use crate::platform::logging;
use crate::platform::text::random_id;

pub struct Shared {
    pub clock: Clock,
    pub store: Arc<Store>,
    pub advice: Arc<SharedWatcher>,
    pub keyspace_lock: KeyspaceLock,
    pub gate: Gate,
    pub flags: SharedFlags,
    settings: ArcSwap<Settings>,
    settings_version: AtomicU64,
    /// One for each worker.
    pub inboxes: Arc<[Inbox]>,
    pub clients: Arc<Clients>,
    pub subscribers: Subscribers,
    pub trackers: Trackers,
    pub janitor: Janitor,
    pub run_id: String,
    pub stopped: Latch,
}

impl Shared {
    pub fn new(settings: Settings, clock: Clock, inboxes: Arc<[Inbox]>) -> io::Result<Shared> {
        let store = Store::new(settings.store_config(), rand::random(), settings.random_seed);
        let (store, clients) = (Arc::new(store.checking_lock_order()), Arc::new(Clients::default()));
        let advice = Arc::new(SharedWatcher::new(store.clone()));
        advice.with(|watcher| watcher.configure(settings.protection()));
        Ok(Shared {
            clock,
            store,
            advice,
            keyspace_lock: KeyspaceLock::new(inboxes.len()),
            gate: Gate::default(),
            flags: SharedFlags::default(),
            settings: ArcSwap::from_pointee(settings),
            settings_version: AtomicU64::new(0),
            inboxes,
            trackers: Trackers::new(clients.clone()),
            clients,
            subscribers: Subscribers::default(),
            janitor: Janitor::start()?,
            run_id: random_id(),
            stopped: Latch::default(),
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    #[inline]
    pub fn settings_version(&self) -> u64 {
        self.settings_version.load(Acquire)
    }

    /// The last step of `replace_settings`, which also tells the replicas.
    pub fn publish_settings(&self, settings: Settings, keyspace: &mut Keyspace<'_>, _: &Permit) {
        self.advice.with(|watcher| {
            watcher.configure(settings.protection());
            if !settings.is_watching() {
                watcher.reset();
            }
        });
        keyspace.configure(settings.store_config());
        logging::set_level(settings.log_level);
        self.settings.store(Arc::new(settings));
        self.settings_version.fetch_add(1, Release);
    }

    /// What `auto-protect` has learned, for another process.
    pub fn lessons(&self) -> String {
        self.advice.with(|watcher| watcher.export(self.clock.monotonic_us()))
    }

    /// Adds another process's lessons, or with `is_copy` takes them in place of its own.
    pub fn learn(&self, lessons: &[u8], is_copy: bool) {
        if let Err(error) =
            self.advice.with(|watcher| watcher.import(lessons, is_copy, self.clock.monotonic_us()))
        {
            tracing::warn!(%error, "cannot read what auto-protect had learned, so it learns anew");
        }
    }

    /// For posting outside a worker's batch. The addressees are woken when it is dropped.
    pub fn outbox(&self) -> Outbox {
        Outbox::new(self.inboxes.clone(), None)
    }

    pub fn post_to_all(&self, mail: fn() -> Mail) {
        let outbox = self.outbox();
        self.clients.all().iter().for_each(|client| outbox.post(client, mail()));
    }

    /// Has the commands that were held for this reason try again.
    pub fn open_gate(&self, reason: Reason) {
        self.gate.open(reason);
        self.post_to_all(|| Mail::Wake);
    }

    pub fn wake_workers(&self) {
        self.inboxes.iter().for_each(Inbox::wake);
    }
}
