//! Tags: invalidating any number of values in constant time.
//!
//! ```text
//! entry -> Tag: when it was made stale, where its values lie -> Name: when it was deleted <- the database's Index
//! ```
//!
//! An invalidation stamps the tag, and leaves the places of its values to the sweep. Until that is done, whoever comes
//! to a tagged entry first looks at the stamps and carries the invalidation out. Fills bring their tags only at the
//! end of a load, so recent invalidations are also kept in a log.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use crate::entry::{Index, Places};

#[derive(Default)]
pub(crate) struct DatabaseTags {
    /// `None` until a value has a tag.
    index: RwLock<Option<Arc<Index>>>,
    /// The places where an invalidation may not have been carried out yet. Its lock comes before a shard's.
    pub(crate) unswept: Mutex<Vec<Box<dyn Iterator<Item = u32> + Send>>>,
    /// Whether there are any.
    pub(crate) is_outdated: AtomicBool,
}

impl DatabaseTags {
    pub(crate) fn index(&self, make: impl Fn() -> Index) -> MappedRwLockReadGuard<'_, Arc<Index>> {
        self.existing_index().unwrap_or_else(|| {
            self.index.write().get_or_insert_with(|| Arc::new(make()));
            self.index(make)
        })
    }

    pub(crate) fn existing_index(&self) -> Option<MappedRwLockReadGuard<'_, Arc<Index>>> {
        RwLockReadGuard::try_map(self.index.read(), Option::as_ref).ok()
    }

    /// All other threads must be kept out, here and below.
    pub(crate) fn outdate(&self, places: Places) {
        self.unswept.lock().push(places.into_iter());
        self.is_outdated.store(true, Relaxed);
    }

    /// For a flush.
    pub fn clear(&self) {
        if let Some(index) = self.index.write().take() {
            index.write_off();
        }
        self.unswept.lock().clear();
        self.is_outdated.store(false, Relaxed);
    }

    /// For two different databases that exchange their tables.
    pub fn exchange(&self, other: &DatabaseTags) {
        std::mem::swap(&mut *self.index.write(), &mut *other.index.write());
        std::mem::swap(&mut *self.unswept.lock(), &mut *other.unswept.lock());
        self.is_outdated.store(other.is_outdated.swap(self.is_outdated.load(Relaxed), Relaxed), Relaxed);
    }
}
