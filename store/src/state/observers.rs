//! Clients that `WATCH` a key or are blocked on it.

use std::collections::BTreeMap;

use super::{ClientId, Listener};

#[derive(Default)]
pub(crate) struct Watched {
    pub watchers: usize,
    pub version: u64,
}

#[derive(Default)]
pub(crate) struct Observers {
    pub watched: BTreeMap<Box<[u8]>, Watched>,

    /// By the order in which they blocked.
    pub blocked: BTreeMap<Box<[u8]>, BTreeMap<u64, ClientId>>,
}

impl Observers {
    pub fn is_empty(&self) -> bool {
        self.watched.is_empty() && self.blocked.is_empty()
    }

    /// Tells watchers and blocked clients of a change.
    pub fn trip(&mut self, db: usize, key: &[u8], listener: &dyn Listener) {
        if let Some(watched) = self.watched.get_mut(key) {
            watched.version += 1;
        }
        if self.blocked.contains_key(key) {
            listener.ready(db, key);
        }
    }

    /// Has the clients that are blocked on any key look again.
    pub fn wake_all(&self, db: usize, listener: &dyn Listener) {
        self.blocked.keys().for_each(|key| listener.ready(db, key));
    }

    /// Trips the watchers of each key that is `affected`.
    pub fn trip_all(&mut self, affected: impl Fn(&[u8]) -> bool) {
        self.watched.iter_mut().for_each(|(key, watched)| watched.version += u64::from(affected(key)));
    }
}
