//! All of one server's state, a field for each capability.

use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;

use super::Table;
use super::stats::Stats;
use crate::cluster::member::Member;
use crate::cluster::reconcile::leaving;
use crate::config::Lines;
use crate::persistence::Persistence;
use crate::platform::service;
use crate::replication::Replication;
use crate::services::denials::DenialLog;
use crate::services::monitors::Monitors;
use crate::services::scripts::Scripts;
use crate::services::slowlog::SlowLog;
use crate::shared::Shared;
use crate::shared::gate::Reason;

/// What ends when a server stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Server,
    Process,
}

pub struct Server {
    shared: Arc<Shared>,
    pub persistence: Arc<Persistence>,
    pub replication: Arc<Replication>,
    /// Set in cluster mode, before the first connection.
    pub cluster: OnceLock<Arc<Member>>,
    /// Under the names that `rename-command` has given them.
    pub commands: Table,
    pub scripts: Scripts,
    pub monitors: Monitors,
    pub denials: DenialLog,
    pub slow_log: SlowLog,
    pub stats: Stats,
    /// Orders the clients that are blocked on a key.
    pub blocking_turns: AtomicU64,
    /// The most that `maxclients` may be, given the limit on open files.
    pub client_ceiling: u64,
    pub(super) ending: Ending,
    /// The settings as the file and the flags gave them, by which a take-over tells what has changed since.
    pub settings_as_read: Mutex<Lines>,
    stopping: Once,
}

/// The store, the clock and the clients read as the server's own fields.
impl Deref for Server {
    type Target = Shared;

    #[inline(always)]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Server {
    pub fn new(
        shared: Shared,
        commands: &Table,
        client_ceiling: u64,
        ending: Ending,
    ) -> io::Result<Arc<Server>> {
        let shared = Arc::new(shared);
        let persistence = Arc::new(Persistence::new(shared.clone()));
        Ok(Arc::new(Server {
            commands: commands.renamed(&shared.settings().renamed_commands).map_err(io::Error::other)?,
            replication: Arc::new(Replication::new(shared.clone(), persistence.clone())),
            stats: Stats::new(commands, shared.inboxes.len()),
            shared,
            persistence,
            cluster: OnceLock::new(),
            scripts: Scripts::default(),
            monitors: Monitors::default(),
            denials: DenialLog::default(),
            slow_log: SlowLog::default(),
            blocking_turns: AtomicU64::new(0),
            client_ceiling,
            ending,
            settings_as_read: Mutex::default(),
            stopping: Once::new(),
        }))
    }

    pub fn reset_stats(&self) {
        self.stats.reset();
        self.replication.history.lock().counts = Default::default();
        self.scripts.cache.lock().evicted = 0;
        self.denials.0.lock().totals = Default::default();
        self.store.counters.reset();
        self.store.reset_contention();
        self.settings().store.rules.iter().for_each(|rule| rule.counts.reset());
    }

    /// Stops without saving, and ends the process if that is this server's [`Ending`].
    /// If the caller has the whole keyspace, no other command runs any more.
    pub fn shut_down(&self) {
        tracing::info!("shutting down");
        self.stop();
        if self.ending == Ending::Process {
            // After a take-over, the service goes on in another process.
            if !self.gate.is_closed_for(Reason::TakeOver) {
                service::withdraw(self.settings().pid_path(), self.settings().is_supervised());
            }
            std::process::exit(
                self.cluster.get().is_some_and(|member| member.abandons_keys.load(Relaxed)).into(),
            );
        }
    }

    /// Tells every thread to end.
    pub fn stop(&self) {
        self.stopping.call_once(|| {
            self.replication.role.cancel_link();
            self.cluster.get().into_iter().for_each(|member| leaving::depart(member));
            self.persistence.abandon();
            self.keyspace_lock.close();
            self.stopped.set();
            self.wake_workers();
        });
    }
}
