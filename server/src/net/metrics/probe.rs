//! A thread that does the waiting for the metrics port: it tries each worker's share of the keyspace lock, and counts the keys.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_store::DatabaseSize;
use parking_lot::Mutex;

use crate::exec::Server;
use crate::platform::threads::Threads;

const INTERVAL: Duration = Duration::from_millis(500);
/// A round that takes this long means that clients are waiting too.
const STALL: Duration = Duration::from_secs(2);

pub struct Probe {
    pub server: Arc<Server>,
    /// When the round that is under way began.
    round_started: Mutex<Option<Instant>>,
    sizes: Mutex<Vec<(usize, DatabaseSize)>>,
}

impl Probe {
    pub fn start(server: &Arc<Server>, threads: &mut Threads) -> io::Result<Arc<Probe>> {
        let probe = Arc::new(Probe {
            server: server.clone(),
            round_started: Mutex::default(),
            sizes: Mutex::default(),
        });
        let shared = Arc::clone(&probe);
        threads.spawn("probe", move || shared.run())?;
        Ok(probe)
    }

    fn run(&self) {
        let (server, (mut keyspace, _)) = (&self.server, self.server.replication.keyspace(None));
        loop {
            *self.round_started.lock() = Some(Instant::now());
            if (0..server.inboxes.len()).all(|worker| server.keyspace_lock.enter(worker).is_some()) {
                let sizes = server.store.databases().map(|db| (db, keyspace.size(db))).collect();
                *self.sizes.lock() = sizes;
            }
            *self.round_started.lock() = None;
            if server.stopped.wait_for(INTERVAL) {
                return;
            }
        }
    }

    /// Why the workers cannot serve, if they cannot.
    pub fn trouble(&self) -> Option<String> {
        if self.server.keyspace_lock.is_busy() {
            return Some("a script is busy".into());
        }
        let stalled = self.round_started.lock().is_some_and(|started| started.elapsed() > STALL);
        stalled
            .then(|| "a command is holding up a worker".into())
            .or_else(|| self.server.cluster.get()?.trouble())
    }

    /// Each database that has been used, with its size as of the last round.
    pub fn sizes(&self) -> Vec<(usize, DatabaseSize)> {
        self.sizes.lock().clone()
    }
}
