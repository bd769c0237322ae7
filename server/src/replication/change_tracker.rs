//! What has changed in the slots that are being sent.
//!
//! A small key that changes is sent again. A large one that has been sent is followed: its edits travel as commands.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{SLOTS, SlotSet, key_slot};
use herdless_store::{Change, Entry, Invalidation, Mutation, Store};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::journal::encode;
use crate::shared::keyspace_lock::Permit;

/// A value of this size is worth following.
pub const LARGE_BYTES: usize = 256 << 10;
/// To send any key takes about as long as to send so many bytes.
const BYTES_PER_KEY: usize = 2048;
/// With more than this waiting, a key that is edited is sent again instead.
const MAX_EDIT_BYTES: usize = 256 << 20;

type Key = Box<[u8]>;

/// What has happened to more than one key. It must reach the receivers before any key that is read after it.
#[derive(Default)]
pub struct BulkChanges {
    pub invalidations: Vec<(Invalidation, Vec<Vec<u8>>)>,
    pub is_flushed: bool,
    /// Dropping these lets the commands be answered.
    waiting: Vec<oneshot::Sender<()>>,
}

/// The journal's records for a followed key.
#[derive(Default)]
pub struct Edits {
    pub commands: Vec<Vec<u8>>,
    /// Only the latest counts, and it goes last: an earlier one may be over before the key has arrived.
    pub lifetime: Option<Vec<u8>>,
}

/// What has yet to be sent.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub keys: usize,
    pub key_bytes: usize,
    pub edit_bytes: usize,
}

#[derive(Default)]
struct Noted {
    keys: HashSet<Key>,
    /// Each with whether it has had an edit whose command has yet to come.
    followed: HashMap<Key, bool>,
    edits: HashMap<Key, Edits>,
    backlog: Backlog,
    bulk: Option<BulkChanges>,
}

fn record(mutation: Mutation<'_>) -> Vec<u8> {
    let mut record = Vec::new();
    encode::mutation(&mut record, mutation);
    record
}

impl Noted {
    fn unfollow(&mut self, key: &[u8]) {
        self.followed.remove(key).and_then(|_| self.edits.remove(key));
    }

    fn send_again(&mut self, key: &[u8], bytes: usize) {
        self.unfollow(key);
        if !self.keys.contains(key) && self.keys.insert(key.into()) {
            self.backlog.key_bytes += BYTES_PER_KEY + bytes;
        }
    }

    fn note(&mut self, mutation: Mutation<'_>, is_edit: bool) {
        match mutation {
            Mutation::Key { key, change: Change::NewExpiry, entry: Some(_), .. }
                if self.followed.contains_key(key) =>
            {
                self.edits.entry(key.into()).or_default().lifetime = Some(record(mutation));
            }
            Mutation::Key { key, entry: Some(_), .. }
                if is_edit && let Some(is_owed) = self.followed.get_mut(key) =>
            {
                *is_owed = true
            }
            Mutation::Key { key, entry, .. } => {
                self.send_again(key, entry.map_or(0, Entry::value_bytes));
            }
            Mutation::ReplayCommand(command) => {
                for (_, key) in command.keys {
                    if !self.followed.get_mut(*key).is_some_and(std::mem::take) {
                        continue;
                    }
                    // The receiver may not have another key as the command found it.
                    if command.keys.len() > 1 || self.backlog.edit_bytes > MAX_EDIT_BYTES {
                        self.send_again(key, LARGE_BYTES);
                    } else {
                        let record = record(mutation);
                        self.backlog.edit_bytes += record.len();
                        self.edits.entry((*key).into()).or_default().commands.push(record);
                    }
                }
            }
            Mutation::Tags { how, tags, .. } => {
                let tags = tags.iter().map(|tag| tag.to_vec()).collect();
                self.bulk.get_or_insert_default().invalidations.push((how, tags));
            }
            Mutation::Flush { .. } => self.bulk.get_or_insert_default().is_flushed = true,
            _ => {}
        }
    }
}

pub struct ChangeTracker {
    /// By slot.
    is_tracked: Box<[AtomicBool]>,
    noted: Mutex<Option<Noted>>,
}

impl Default for ChangeTracker {
    fn default() -> ChangeTracker {
        ChangeTracker {
            is_tracked: (0..SLOTS).map(|_| AtomicBool::new(false)).collect(),
            noted: Mutex::default(),
        }
    }
}

impl ChangeTracker {
    pub fn open(&self, store: &Store, slots: &SlotSet, _: &Permit) {
        (0..)
            .zip(&self.is_tracked)
            .for_each(|(slot, is_tracked)| is_tracked.store(slots.contains(slot), Relaxed));
        *self.noted.lock() = Some(Noted::default());
        store.tap_changes(true);
    }

    pub fn close(&self, store: &Store) {
        store.tap_changes(false);
        let noted = self.noted.lock().take();
        drop(noted);
    }

    fn with<T>(&self, work: impl FnOnce(&mut Noted) -> T) -> Option<T> {
        self.noted.lock().as_mut().map(work)
    }

    pub fn note(&self, mutation: Mutation<'_>, is_edit: bool) {
        let key = match mutation {
            Mutation::Key { key, .. } => Some(key),
            Mutation::ReplayCommand(command) => command.keys.first().map(|(_, key)| *key),
            _ => None,
        };
        if key.is_none_or(|key| self.is_tracked[usize::from(key_slot(key))].load(Relaxed)) {
            self.with(|noted| noted.note(mutation, is_edit));
        }
    }

    /// Says that a key, whose shard is held, is being sent as it is now. If its entry is given, it is followed.
    pub fn note_sent(&self, key: &[u8], followed: Option<&Entry>) {
        self.with(|noted| {
            noted.unfollow(key);
            noted.keys.remove(key);
            if followed.is_some() {
                noted.followed.insert(key.into(), false);
                noted.note(Mutation::Key { db: 0, key, change: Change::NewExpiry, entry: followed }, false);
            }
        });
    }

    pub fn backlog(&self) -> Backlog {
        self.with(|noted| Backlog { keys: noted.keys.len(), ..noted.backlog }).unwrap_or_default()
    }

    pub fn take_changed(&self) -> HashSet<Key> {
        self.with(|noted| {
            noted.backlog.key_bytes = 0;
            std::mem::take(&mut noted.keys)
        })
        .unwrap_or_default()
    }

    pub fn take_edits(&self) -> HashMap<Key, Edits> {
        self.with(|noted| {
            noted.backlog.edit_bytes = 0;
            std::mem::take(&mut noted.edits)
        })
        .unwrap_or_default()
    }

    pub fn take_bulk_changes(&self) -> Option<BulkChanges> {
        self.with(|noted| noted.bulk.take()).flatten()
    }

    /// For the command that has just invalidated tags. Were it answered before
    /// the receivers have had this too, that could hit values which are written after its answer.
    pub fn forwarded(&self, _: &Permit) -> Option<oneshot::Receiver<()>> {
        let (sender, receiver) = oneshot::channel();
        self.with(|noted| noted.bulk.get_or_insert_default().waiting.push(sender)).map(|()| receiver)
    }
}
