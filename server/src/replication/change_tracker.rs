//! What has changed in the slots that are being sent.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{SLOTS, SlotSet, key_slot};
use herdless_store::{Invalidation, Mutation, Store};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::shared::keyspace_lock::Permit;

/// What has happened to more than one key. It must reach the receivers before any key that is read after it.
#[derive(Default)]
pub struct BulkChanges {
    pub invalidations: Vec<(Invalidation, Vec<Vec<u8>>)>,
    pub is_flushed: bool,
    /// Dropping these lets the commands be answered.
    waiting: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Noted {
    keys: HashSet<Box<[u8]>>,
    bulk: Option<BulkChanges>,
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

    pub fn note(&self, mutation: Mutation<'_>) {
        match mutation {
            Mutation::Key { key, .. } if self.is_tracked[usize::from(key_slot(key))].load(Relaxed) => {
                self.with(|noted| noted.keys.contains(key) || noted.keys.insert(key.into()));
            }
            Mutation::Tags { how, tags, .. } => {
                let tags = tags.iter().map(|tag| tag.to_vec()).collect();
                self.with(|noted| noted.bulk.get_or_insert_default().invalidations.push((how, tags)));
            }
            Mutation::Flush { .. } => {
                _ = self.with(|noted| noted.bulk.get_or_insert_default().is_flushed = true)
            }
            _ => {}
        }
    }

    pub fn changed_count(&self) -> usize {
        self.with(|noted| noted.keys.len()).unwrap_or(0)
    }

    pub fn take_changed(&self) -> HashSet<Box<[u8]>> {
        self.with(|noted| std::mem::take(&mut noted.keys)).unwrap_or_default()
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
