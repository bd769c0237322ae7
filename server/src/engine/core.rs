//! What all threads share.

use std::any::Any;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, mpsc};

use herdless_store::{Keyspace, Store};
use parking_lot::Mutex;

use crate::clients::client::Clients;
use crate::clients::inbox::Inbox;
use crate::clients::outbox::Outbox;
use crate::config::Settings;
use crate::engine::keyspace_lock::KeyspaceLock;
use crate::engine::stats::Stats;
use crate::features::pubsub::Subscribers;
use crate::features::tracking::Trackers;
use crate::observe::monitor::Monitors;
use crate::observe::slowlog::SlowLog;
use crate::platform::clock::Clock;

/// A running server. It lives until the process ends.
pub struct Server {
    pub(crate) clock: Clock,
    pub(crate) store: Arc<Store>,
    pub(crate) keyspace_lock: KeyspaceLock,
    settings: Mutex<Arc<Settings>>,
    settings_version: AtomicU64,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) clients: Clients,
    pub(crate) subscribers: Subscribers,
    pub(crate) trackers: Trackers,
    pub(crate) monitors: Monitors,
    pub(crate) slow_log: SlowLog,
    pub(crate) stats: Stats,
    /// Orders the clients that are blocked on a key.
    pub(crate) blocking_turns: AtomicU64,
    /// Each piece of garbage travels with a clone of `garbage_tags`, whose count is thus the backlog.
    janitor: mpsc::Sender<(Box<dyn Any + Send>, Arc<()>)>,
    garbage_tags: Arc<()>,
    pub(crate) run_id: String,
    pub(crate) scripts: crate::scripting::Scripts,
    pub(crate) persistence: crate::persistence::Persistence,
    pub(crate) cluster: crate::cluster::Cluster,
}

impl Server {
    pub(crate) fn new(
        settings: Settings,
        clock: Clock,
        inboxes: Box<[Inbox]>,
    ) -> io::Result<&'static Server> {
        let (janitor, garbage) = mpsc::channel();
        crate::spawn_background("janitor", move || garbage.into_iter().for_each(drop))?;
        let subscribers = Subscribers::default();
        subscribers.choose_event_channels(settings.event_channels);
        Ok(Box::leak(Box::new(Server {
            clock,
            store: Arc::new(Store::new(settings.store.clone(), rand::random(), settings.random_seed)),
            keyspace_lock: KeyspaceLock::new(inboxes.len()),
            settings: Mutex::new(Arc::new(settings)),
            settings_version: AtomicU64::new(0),
            inboxes,
            clients: Clients::default(),
            subscribers,
            trackers: Trackers::default(),
            monitors: Monitors::default(),
            slow_log: SlowLog::default(),
            stats: Stats::default(),
            blocking_turns: AtomicU64::new(0),
            janitor,
            garbage_tags: Arc::default(),
            scripts: Default::default(),
            persistence: Default::default(),
            cluster: Default::default(),
            run_id: rand::random::<[u8; 20]>().map(|byte| format!("{byte:02x}")).concat(),
        })))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    #[inline]
    pub(crate) fn settings_version(&self) -> u64 {
        self.settings_version.load(Acquire)
    }

    /// The caller holds the whole keyspace.
    pub(crate) fn replace_settings(&self, settings: Settings, keyspace: &mut Keyspace<'_>) {
        keyspace.configure(settings.store.clone());
        crate::platform::logging::set_level(settings.log_level);
        self.subscribers.choose_event_channels(settings.event_channels);
        *self.settings.lock() = Arc::new(settings);
        self.settings_version.fetch_add(1, Release);
    }

    /// A handle on the store for one thread, with the outbox that its consequences go through.
    pub(crate) fn keyspace(&'static self, worker: Option<usize>) -> (Keyspace<'static>, Rc<Outbox>) {
        let outbox = Rc::new(Outbox::new(self, worker));
        let mut keyspace = Keyspace::new(&self.store, outbox.clone(), rand::random());
        keyspace.set_time(self.clock.now());
        (keyspace, outbox)
    }

    /// Frees something large away from the workers.
    pub(crate) fn discard(&self, garbage: Box<dyn Any + Send>) {
        // Should the janitor be gone, the garbage is dropped here with the error.
        let _ = self.janitor.send((garbage, self.garbage_tags.clone()));
    }

    pub(crate) fn pending_garbage(&self) -> usize {
        Arc::strong_count(&self.garbage_tags) - 1
    }

    /// Moves a simulated clock: the monotonic one by `elapsed_ms`, and the wall clock by `wall_ms`.
    pub fn move_clock(&self, elapsed_ms: u64, wall_ms: i64) {
        if let Clock::Simulated(now) = &self.clock {
            let mut now = now.lock();
            now.monotonic_us += elapsed_ms * 1000;
            now.unix_us += wall_ms * 1000;
        }
        self.inboxes.iter().for_each(Inbox::wake);
    }
}
