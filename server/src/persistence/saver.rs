//! When a save happens, on which thread, and what is remembered of it.

use std::fs;
use std::io::{self, BufWriter};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use herdless_store::{Counter, Keyspace, Now, Rule, Snapshot};
use parking_lot::{Condvar, Mutex};

use super::encode::{Preface, write_dump};
use super::export::Contents;
use super::file::{Draft, aside_path, draft_path, keep_skipped, sync_dir};
use crate::config::persistence::SavePoint;
use crate::config::rule_words;
use crate::shared::Shared;
use crate::shared::keyspace_lock::Permit;
use crate::shared::replication_flags::ReplicationFlags;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// After a failure, save points wait this long.
const RETRY_US: u64 = 5_000_000;
const WRITE_BUFFER_BYTES: usize = 256 * 1024;

/// What all threads share.
pub struct Persistence {
    pub shared: Arc<Shared>,
    /// Whoever needs both takes the keyspace lock first.
    pub state: Mutex<State>,
    pub state_changed: Condvar,
    pub cancelled: AtomicBool,
}

#[derive(Default)]
pub struct State {
    /// When the save under way made its cut, on the monotonic clock.
    pub started_us: Option<u64>,
    /// A cut that waits for the saver's thread.
    handed_over: Option<Cut>,
    /// A save is to start as soon as it can.
    pub scheduled: bool,
    /// The end of the last good save, or else of the start.
    pub saved_at: Now,
    /// The count of changes that the dump reflects. It wraps below 0 for changes that an earlier process left unsaved.
    pub saved_changes: u64,
    pub saves: u64,
    /// Under which fixed list the keys are valid, if under any.
    pub cluster_stamp: String,
    pub failures_in_a_row: u64,
    ended_us: u64,
    pub last_duration_us: Option<u64>,
    pub loaded_keys: u64,
    pub expired_keys: u64,
    /// The file on disk holds something that was not loaded.
    pub dump_was_skipped: bool,
    /// `FLUSHALL` has run since the last cut.
    is_flushed: bool,
    /// The directory took no file at the start, which is then no reason not to stop.
    pub is_read_only: bool,
    /// The rules that came from the settings, which are not saved.
    pub configured_rules: Vec<String>,
}

impl State {
    fn is_save_due(&self, points: &[SavePoint], now_us: u64, changes_so_far: u64) -> bool {
        let changes = changes_so_far.wrapping_sub(self.saved_changes);
        let seconds = (now_us - self.saved_at.monotonic_us) / 1_000_000;
        let may_retry = self.failures_in_a_row == 0 || now_us - self.ended_us >= RETRY_US;
        let point_reached = points.iter().any(|point| seconds >= point.seconds && changes >= point.changes);
        self.scheduled || may_retry && point_reached
    }
}

/// The moment that a save records.
pub struct Cut {
    pub snapshot: Snapshot,
    pub preface: Preface,
    changes: u64,
}

/// Another save is under way.
pub struct AlreadySaving;

impl Persistence {
    pub fn new(shared: Arc<Shared>) -> Persistence {
        Persistence {
            shared,
            state: Mutex::default(),
            state_changed: Condvar::new(),
            cancelled: false.into(),
        }
    }

    /// Otherwise a save would replace the dump with a part of the keys, or with older ones.
    pub fn holds_all_keys(&self) -> bool {
        !self.shared.flags.get().intersects(ReplicationFlags::LOADING | ReplicationFlags::HANDING_OVER)
    }

    pub fn changes_so_far(&self) -> u64 {
        self.shared.store.counters.lifetime(Counter::Changes as usize)
    }

    /// Starts a save, which [`Persistence::save`] must finish.
    pub fn cut(&self, keyspace: &mut Keyspace<'_>, permit: &Permit) -> Result<Cut, AlreadySaving> {
        self.cut_for(keyspace, Contents::default(), permit).inspect(|_| self.state.lock().scheduled = false)
    }

    pub fn cut_for(
        &self,
        keyspace: &mut Keyspace<'_>,
        contents: Contents,
        _: &Permit,
    ) -> Result<Cut, AlreadySaving> {
        let mut state = self.state.lock();
        if state.started_us.is_some() {
            return Err(AlreadySaving);
        }
        keyspace.set_time(self.shared.clock.now());
        (state.started_us, state.is_flushed) = (Some(keyspace.now().monotonic_us), false);
        let config = keyspace.config();
        let mut rules = config.rules.to_vec();
        let is_configured = |rule: &Arc<Rule>| state.configured_rules.contains(&rule_words::show(rule));
        rules.retain(|rule| contents.has_all_rules || !is_configured(rule));
        let cluster_stamp = state.cluster_stamp.clone();
        drop(state);
        // On loading, each of these goes ahead of those before it.
        let firsts = rules.partition_point(|rule| rule.options.first);
        rules[..firsts].reverse();
        let preface = Preface {
            unix_ms: keyspace.unix_ms(),
            has_overdue: contents.has_overdue,
            dialect: contents.dialect,
            max_memory: config.max_memory,
            journal: None,
            last_token: self.shared.store.last_token(),
            cluster_stamp,
            rules,
            lessons: self.shared.lessons(),
        };
        Ok(Cut { snapshot: Snapshot::begin(keyspace), preface, changes: self.changes_so_far() })
    }

    /// Leaves the rest of a save to the saver's thread.
    pub fn save_in_background(&self, cut: Cut) {
        self.state.lock().handed_over = Some(cut);
        self.state_changed.notify_all();
    }

    /// Writes the dump, and records and logs how that went.
    pub fn save(&self, cut: Cut, keyspace: &mut Keyspace<'_>) -> io::Result<()> {
        let changes = cut.changes;
        let outcome = self.replace_dump(cut, keyspace);
        let (mut state, now) = (self.state.lock(), self.shared.clock.now());
        let duration_us = now.monotonic_us - state.started_us.take().expect("a cut was made");
        (state.ended_us, state.last_duration_us) = (now.monotonic_us, Some(duration_us));
        let file = self.shared.settings().persistence.path();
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
        self.shared.flags.set(ReplicationFlags::UNSAVED, outcome.is_err());
        self.state_changed.notify_all();
        outcome.map(drop)
    }

    fn replace_dump(&self, mut cut: Cut, keyspace: &mut Keyspace<'_>) -> io::Result<u64> {
        let (settings, cancelled) = (self.shared.settings(), &self.cancelled);
        let options = &settings.persistence;
        let written = Draft::create(options, &self.shared.run_id).and_then(|draft| {
            let out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &draft.file);
            Ok((write_dump(out, keyspace, &mut cut.snapshot, &cut.preface, cancelled)?, draft))
        });
        cut.snapshot.end(keyspace);
        let (keys, draft) = written?;
        draft.file.sync_all()?;
        let mut state = self.state.lock();
        self.keep_if_skipped(&mut state)?;
        draft.commit(&if state.is_flushed { aside_path(options) } else { options.path() })?;
        drop(state);
        sync_dir(options).map(|()| keys)
    }

    fn keep_if_skipped(&self, state: &mut State) -> io::Result<()> {
        if state.dump_was_skipped {
            keep_skipped(&self.shared.settings().persistence.path(), self.shared.clock.now().unix_us / 1000)?;
            state.dump_was_skipped = false;
        }
        Ok(())
    }

    /// Renames the dump, since it is outdated or about to be, so that a start after a crash does not load it.
    pub fn set_dump_aside(&self) {
        let (options, mut state) = (&self.shared.settings().persistence, self.state.lock());
        (state.is_flushed, state.scheduled) = (true, state.scheduled || !options.save_points.is_empty());
        let renamed =
            self.keep_if_skipped(&mut state).and_then(|()| fs::rename(options.path(), aside_path(options)));
        match renamed.and_then(|()| sync_dir(options)) {
            Ok(()) => tracing::info!(file = ?aside_path(options), "set the dump aside"),
            Err(_) if !options.path().exists() => {}
            Err(error) => {
                tracing::warn!(%error, "cannot set the dump aside, so the next start will load it again")
            }
        }
    }

    /// Whether a save would start now, were no other snapshot in the way.
    pub fn is_save_due(&self) -> bool {
        let (settings, state) = (self.shared.settings(), self.state.lock());
        state.is_save_due(
            &settings.persistence.save_points,
            self.shared.clock.monotonic_us(),
            self.changes_so_far(),
        )
    }

    /// The saver's thread. It keeps the workers' priority, since it takes their locks.
    pub fn run_saver(&self, keyspace: &mut Keyspace<'_>) {
        while !self.shared.stopped.is_set() {
            let mut state = self.state.lock();
            if state.handed_over.is_none() {
                self.state_changed.wait_for(&mut state, CHECK_INTERVAL);
            }
            let handed_over = state.handed_over.take();
            drop(state);
            let due = self.is_save_due() && !self.is_saving();
            let cut = handed_over.or_else(|| {
                let permit = due.then(|| self.shared.keyspace_lock.enter_alone())??;
                self.holds_all_keys().then(|| self.cut(keyspace, &permit).ok())?
            });
            if let Some(cut) = cut {
                // The outcome is logged, and shows in `INFO`.
                let _ = self.save(cut, keyspace);
            }
        }
    }

    /// Saves in place of any background save, with the journal if there is one.
    pub fn save_last(
        &self,
        keyspace: &mut Keyspace<'_>,
        journal: Option<Vec<u8>>,
        permit: &Permit,
    ) -> io::Result<()> {
        self.cancelled.store(true, Relaxed);
        self.state_changed.wait_while(&mut self.state.lock(), |state| state.started_us.is_some());
        self.cancelled.store(false, Relaxed);
        let contents = Contents {
            has_overdue: journal.is_some(),
            has_all_rules: self.shared.store.is_replica(),
            ..Contents::default()
        };
        let Ok(mut cut) = self.cut_for(keyspace, contents, permit) else {
            unreachable!("a cut needs the whole keyspace")
        };
        cut.preface.journal = journal;
        self.save(cut, keyspace)
    }

    /// Cuts a background save short.
    pub fn abandon(&self) {
        self.cancelled.store(true, Relaxed);
        // The process may end before the saver's thread has noticed.
        let _ = std::fs::remove_file(draft_path(&self.shared.settings().persistence, &self.shared.run_id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_point_needs_its_time_and_its_changes_and_a_rest_after_a_failure() {
        let points = [SavePoint { seconds: 60, changes: 3 }];
        let due =
            |state: &State, seconds: u64, changes| state.is_save_due(&points, seconds * 1_000_000, changes);
        let saved = State { saved_changes: 10, ..State::default() };
        assert_eq!([due(&saved, 59, 13), due(&saved, 160, 12), due(&saved, 60, 13)], [false, false, true]);
        let failed = State { failures_in_a_row: 1, ended_us: 60_000_000, ..saved };
        assert_eq!([due(&failed, 64, 13), due(&failed, 65, 13)], [false, true]);
    }
}
