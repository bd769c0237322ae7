//! Tags: invalidating any number of values in constant time.
//!
//! ```text
//! entry -> Tag: when it was made stale -> Name: when it was deleted, which shards have it <- the database's Index
//! ```
//!
//! An invalidation stamps the tag and marks its shards as outdated. In such a shard, whoever comes to a tagged entry
//! first looks at the stamps and carries the invalidation out, and a sweep does so for the entries that nobody comes
//! to. Fills bring their tags only at the end of a load, so recent invalidations are also kept in a log.

use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use crate::base::{SHARDS, ShardBitmap};
use crate::entry::{Index, Shards};

#[derive(Default)]
pub(crate) struct DatabaseTags {
    /// `None` until a value has a tag.
    index: RwLock<Option<Arc<Index>>>,
    /// Shards where an invalidation may not have been carried out yet.
    pub(crate) outdated: ShardBitmap,
    /// Those of them that got another since their sweep began.
    pub(crate) outdated_again: ShardBitmap,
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
    pub(crate) fn outdate(&self, shards: Shards) {
        shards.indices().for_each(|index| self.mark(index, true));
    }

    fn mark(&self, index: usize, outdated: bool) {
        self.outdated.set(index, outdated);
        self.outdated_again.set(index, outdated);
    }

    /// For a flush.
    pub fn clear(&self) {
        if let Some(index) = self.index.write().take() {
            index.write_off();
        }
        self.outdated.round(0).for_each(|index| self.mark(index, false));
    }

    /// For two different databases that exchange their tables.
    pub fn exchange(&self, other: &DatabaseTags) {
        std::mem::swap(&mut *self.index.write(), &mut *other.index.write());
        for index in 0..SHARDS {
            let (mine, theirs) = (self.outdated.has(index), other.outdated.has(index));
            self.mark(index, theirs);
            other.mark(index, mine);
        }
    }
}
