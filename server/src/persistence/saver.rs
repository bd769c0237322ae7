//! When a save happens, on which thread, and what is remembered of it.

use std::io::{self, BufWriter};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use herdless_store::{Counter, Keyspace, Now, Rule, Snapshot};
use parking_lot::{Condvar, Mutex};

use super::encode::{Preface, write_dump};
use super::file::{Draft, draft_path, keep_skipped};
use crate::Server;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// After a failure, save points wait this long.
const RETRY_US: u64 = 5_000_000;
const WRITE_BUFFER_BYTES: usize = 256 * 1024;

/// What all threads share.
#[derive(Default)]
pub struct Persistence {
    /// Whoever needs both takes the keyspace lock first.
    pub(super) state: Mutex<State>,
    state_changed: Condvar,
    cancelled: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// When the save under way made its cut, on the monotonic clock.
    pub started_us: Option<u64>,
    /// A cut that waits for the saver's thread.
    handed_over: Option<Cut>,
    /// A save is to start as soon as it can.
    pub scheduled: bool,
    /// The end of the last good save, or else of the start.
    pub saved_at: Now,
    /// The count of changes that the dump reflects.
    pub saved_changes: u64,
    pub saves: u64,
    pub failures_in_a_row: u64,
    ended_us: u64,
    pub last_duration_us: Option<u64>,
    pub loaded_keys: u64,
    pub expired_keys: u64,
    /// The file on disk holds something that was not loaded.
    pub dump_was_skipped: bool,
    /// The rules that came from the settings, which are not saved.
    pub configured_rules: Vec<Arc<Rule>>,
}

/// The moment that a save records.
pub(super) struct Cut {
    snapshot: Snapshot,
    preface: Preface,
    changes: u64,
}

/// Another save is under way.
pub(super) struct AlreadySaving;

impl Server {
    pub(super) fn changes(&self) -> u64 {
        self.store.counters.lifetime(Counter::Changes as usize)
    }

    /// Starts a save, which [`Server::save`] must finish. The caller holds the whole keyspace.
    pub(super) fn cut(&self, keyspace: &mut Keyspace<'_>) -> Result<Cut, AlreadySaving> {
        let mut state = self.persistence.state.lock();
        if state.started_us.is_some() {
            return Err(AlreadySaving);
        }
        keyspace.set_time(self.clock.now());
        (state.started_us, state.scheduled) = (Some(keyspace.now().monotonic_us), false);
        let config = keyspace.config();
        let mut rules = config.rules.clone();
        rules.retain(|rule| !state.configured_rules.iter().any(|configured| Arc::ptr_eq(configured, rule)));
        drop(state);
        let preface = Preface { unix_ms: keyspace.unix_ms(), max_memory: config.max_memory, rules };
        Ok(Cut { snapshot: keyspace.begin_snapshot(), preface, changes: self.changes() })
    }

    /// Leaves the rest of a save to the saver's thread.
    pub(super) fn save_in_background(&self, cut: Cut) {
        self.persistence.state.lock().handed_over = Some(cut);
        self.persistence.state_changed.notify_all();
    }

    /// Writes the dump, and records and logs how that went.
    pub(super) fn save(&self, cut: Cut, keyspace: &mut Keyspace<'_>) -> io::Result<()> {
        let changes = cut.changes;
        let outcome = self.replace_dump(cut, keyspace);
        let (mut state, now) = (self.persistence.state.lock(), self.clock.now());
        let duration_us = now.monotonic_us - state.started_us.take().expect("a cut was made");
        (state.ended_us, state.last_duration_us) = (now.monotonic_us, Some(duration_us));
        let file = self.settings().persistence.path();
        match &outcome {
            Ok(keys) => {
                (state.saved_at, state.saved_changes, state.failures_in_a_row) = (now, changes, 0);
                state.saves += 1;
                tracing::info!(?file, keys, ms = duration_us / 1000, "saved");
            }
            Err(error) => {
                state.failures_in_a_row += 1;
                tracing::warn!(?file, %error, "cannot save");
            }
        }
        self.persistence.state_changed.notify_all();
        outcome.map(drop)
    }

    fn replace_dump(&self, mut cut: Cut, keyspace: &mut Keyspace<'_>) -> io::Result<u64> {
        let (settings, cancelled) = (self.settings(), &self.persistence.cancelled);
        let options = &settings.persistence;
        let written = Draft::create(options, &self.run_id).and_then(|draft| {
            let out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &draft.file);
            Ok((write_dump(out, keyspace, &mut cut.snapshot, &cut.preface, cancelled)?, draft))
        });
        keyspace.end_snapshot(cut.snapshot);
        let (keys, draft) = written?;
        if self.persistence.state.lock().dump_was_skipped {
            keep_skipped(&options.path(), cut.preface.unix_ms)?;
            self.persistence.state.lock().dump_was_skipped = false;
        }
        draft.commit(options).map(|()| keys)
    }

    fn is_save_due(&self, state: &State) -> bool {
        let (now_us, changes) = (self.clock.monotonic_us(), self.changes() - state.saved_changes);
        let seconds = (now_us - state.saved_at.monotonic_us) / 1_000_000;
        let may_retry = state.failures_in_a_row == 0 || now_us - state.ended_us >= RETRY_US;
        let points = &self.settings().persistence.save_points;
        let point_reached = points.iter().any(|point| seconds >= point.seconds && changes >= point.changes);
        state.started_us.is_none() && (state.scheduled || may_retry && point_reached)
    }

    /// The saver's thread. It keeps the workers' priority, since it takes their locks.
    pub(super) fn run_saver(&'static self) {
        let (mut keyspace, _) = self.keyspace(None);
        loop {
            let mut state = self.persistence.state.lock();
            if state.handed_over.is_none() {
                self.persistence.state_changed.wait_for(&mut state, CHECK_INTERVAL);
            }
            let (handed_over, due) = (state.handed_over.take(), self.is_save_due(&state));
            drop(state);
            let cut = handed_over.or_else(|| {
                let _permit = due.then(|| self.keyspace_lock.enter_alone())??;
                self.cut(&mut keyspace).ok()
            });
            if let Some(cut) = cut {
                // The outcome is logged, and shows in `INFO`.
                let _ = self.save(cut, &mut keyspace);
            }
        }
    }

    /// Saves in place of any background save. The caller holds the whole keyspace.
    pub(super) fn save_last(&self, keyspace: &mut Keyspace<'_>) -> io::Result<()> {
        let persistence = &self.persistence;
        persistence.cancelled.store(true, Relaxed);
        persistence
            .state_changed
            .wait_while(&mut persistence.state.lock(), |state| state.started_us.is_some());
        persistence.cancelled.store(false, Relaxed);
        let Ok(cut) = self.cut(keyspace) else { unreachable!("a cut needs the whole keyspace") };
        self.save(cut, keyspace)
    }

    /// Ends the process. The caller may hold the whole keyspace.
    pub(super) fn exit(&'static self) -> ! {
        tracing::info!("shutting down");
        self.leave_cluster();
        // There is one only if a background save is being cut short.
        let _ = std::fs::remove_file(draft_path(&self.settings().persistence, &self.run_id));
        std::process::exit(0)
    }

    /// Ends the process after SIGTERM or SIGINT, or returns if that would lose data.
    pub fn shut_down(&'static self) {
        if self.settings().persistence.save_points.is_empty() {
            self.exit();
        }
        if self.keyspace_lock.is_busy() {
            tracing::warn!("waiting for a script to end before saving; SHUTDOWN NOSAVE does not wait");
        }
        let _permit = loop {
            match self.keyspace_lock.enter_alone() {
                Some(permit) => break permit,
                None => std::thread::sleep(CHECK_INTERVAL),
            }
        };
        match self.save_last(&mut self.keyspace(None).0) {
            Ok(()) => self.exit(),
            Err(_) => {
                tracing::error!("not shutting down, since the save failed; SHUTDOWN NOSAVE does not save")
            }
        }
    }
}
