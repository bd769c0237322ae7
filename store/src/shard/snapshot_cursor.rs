//! A shard's part in a snapshot: which entries it still owes, and sending those aside that are about to change.

use std::sync::mpsc::Sender;

use smallvec::SmallVec;

use super::{Place, Shard, Table, ThreadState};
use crate::entry::Entry;

pub(crate) enum Aside {
    Entry(Entry),
    /// A flushed table, with settled entries among the owed ones.
    Table(Table),
}

/// A shard's part in a snapshot.
pub(crate) struct SnapshotCursor {
    pub owed: usize,
    /// Where the walk goes on. Entries move, so it circles until nothing is owed.
    pub bucket: usize,
    pub aside: Sender<(usize, Aside)>,
}

/// The writers' side.
impl Shard {
    #[inline(always)]
    pub(crate) fn is_in_snapshot(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.cursor.is_some())
    }

    #[inline(always)]
    pub(crate) fn owes(&self, entry: &Entry) -> bool {
        self.is_in_snapshot() && !entry.is_settled()
    }

    fn cursor(&mut self) -> Option<&mut SnapshotCursor> {
        self.metadata.as_mut()?.cursor.as_mut()
    }

    /// Gives the snapshot an owed entry that has left the table, or its copy.
    #[cold]
    pub(crate) fn set_aside(&mut self, entry: Entry) {
        let db = self.id.db();
        let cursor = self.cursor().expect("an entry is owed");
        cursor.owed -= 1;
        // An abandoned snapshot has no use for it.
        let _ = cursor.aside.send((db, Aside::Entry(entry)));
    }

    /// Frees an entry that has left the table, unless a snapshot needs it.
    #[inline(always)]
    pub(crate) fn retire(&mut self, entry: Entry, bytes: usize, local: &mut ThreadState) {
        if self.owes(&entry) { self.set_aside(entry) } else { local.dispose(entry, bytes) }
    }

    /// Takes the table that [`Shard::clear`] gave, and returns it unless a snapshot needs it.
    pub(crate) fn retire_table(&mut self, table: Table) -> Option<Table> {
        let Some(cursor) = self.metadata.as_mut().and_then(|metadata| metadata.cursor.take()) else {
            return Some(table);
        };
        let _ = cursor.aside.send((self.id.db(), Aside::Table(table)));
        None
    }
}

/// The snapshot's side.
impl Shard {
    pub(crate) fn next_owed(&mut self) -> Option<Place> {
        let cursor = self.metadata.as_mut()?.cursor.as_mut().filter(|cursor| cursor.owed > 0)?;
        loop {
            if let Some(place) = self.table.first_in(cursor.bucket, |entry| !entry.is_settled()) {
                return Some(place);
            }
            cursor.bucket = (cursor.bucket + 1) % self.table.buckets();
            self.table.bucket(cursor.bucket + 2).for_each(|(_, entry)| entry.prefetch());
        }
    }

    pub(crate) fn settle(&mut self, place: Place) {
        self.table.get_mut(place).set_settled(true);
        self.cursor().expect("an entry is owed").owed -= 1;
    }

    /// Gives a running snapshot copies of all that it is owed, so that the entries can go to another shard.
    pub(crate) fn settle_all(&mut self, local: &ThreadState) {
        if self.is_in_snapshot() {
            while let Some(place) = self.next_owed() {
                self.set_aside(self.table.get(place).duplicate());
                self.table.get_mut(place).set_settled(true);
            }
            self.leave_snapshot(local);
        }
    }

    pub(crate) fn leave_snapshot(&mut self, local: &ThreadState) {
        for bucket in 0..self.table.buckets() {
            let places: SmallVec<[Place; 8]> = self.table.bucket(bucket).map(|(place, _)| place).collect();
            places.into_iter().for_each(|place| self.table.get_mut(place).set_settled(false));
        }
        self.metadata_mut().cursor = None;
        self.tidy_metadata();
        self.update_marks(local);
    }
}
