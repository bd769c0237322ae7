//! All that a database knows of the tags of its entries. It goes wherever their tables go.

use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::index::{Index, Shards, TagTotals};
use crate::store::{SHARDS, ShardBitmap, Store};

#[derive(Default)]
pub(crate) struct DatabaseTags {
    /// `None` until a value has a tag.
    index: RwLock<Option<Arc<Index>>>,
    /// Shards where an invalidation may not have been carried out yet.
    pub(super) outdated: ShardBitmap,
    /// Those of them that got another since their sweep began.
    pub(super) outdated_again: ShardBitmap,
}

impl DatabaseTags {
    pub(super) fn index(&self, make: impl Fn() -> Index) -> MappedRwLockReadGuard<'_, Arc<Index>> {
        self.existing_index().unwrap_or_else(|| {
            self.index.write().get_or_insert_with(|| Arc::new(make()));
            self.index(make)
        })
    }

    pub(super) fn existing_index(&self) -> Option<MappedRwLockReadGuard<'_, Arc<Index>>> {
        RwLockReadGuard::try_map(self.index.read(), Option::as_ref).ok()
    }

    /// All other threads must be kept out, here and below.
    pub(super) fn outdate(&self, shards: Shards) {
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

impl Store {
    /// Over all databases. The bytes are a part of [`Store::used_memory`].
    pub fn tag_totals(&self) -> TagTotals {
        let mut totals = TagTotals::default();
        for db in self.databases() {
            self.database(db).tags.existing_index().inspect(|index| index.add_to(&mut totals));
        }
        totals
    }
}
