//! A consistent cut of all databases, read while writes go on.
//!
//! At the cut, every entry is *owed* to the snapshot. It is settled in one of two ways: the snapshot's walk
//! reaches it, or a writer gets there first and sends the old state aside. A bit in an entry's pointer marks
//! those that are settled or newer than the cut, so a snapshot needs no memory per key.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};

use smallvec::SmallVec;

use crate::change::Change;
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::local::ThreadState;
use crate::locked_key::LockedKey;
use crate::replica::Authority;
use crate::shard::Shard;
use crate::store::ShardId;
use crate::table::{KeyHasher, Place, Table};

/// What a visitor has done with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    /// It is dealt with, and the step may go on.
    Next,
    /// It is dealt with, and the step ends.
    Pause,
    /// The step ends, and the next one starts with the same value, its items in the same order.
    Again,
}

enum Aside {
    Entry(Entry),
    /// A flushed table, with settled entries among the owed ones.
    Table(Table),
}

/// A shard's part in a snapshot.
pub(crate) struct SnapshotCursor {
    owed: usize,
    /// Where the walk goes on. Entries move, so it circles until nothing is owed.
    bucket: usize,
    aside: Sender<(usize, Aside)>,
}

/// A cut that is being read. It must be stepped to its end or abandoned before the next one begins.
pub struct Snapshot {
    unread: Vec<ShardId>,
    incoming: Receiver<(usize, Aside)>,
    /// Old states with their databases, to be visited before the walk goes on.
    aside: VecDeque<(usize, Entry)>,
    /// The key in the last of `unread` that is to be visited again.
    unfinished: Option<Box<[u8]>>,
    has_field_expiries: bool,
    has_tags: bool,
    /// The number of the cut, and its Unix millisecond.
    cut: (u16, i64),
}

impl Snapshot {
    /// Whether any hash in the cut has a field that expires.
    pub fn has_field_expiries(&self) -> bool {
        self.has_field_expiries
    }

    /// Whether any value in the cut may have a tag.
    pub fn has_tags(&self) -> bool {
        self.has_tags
    }

    fn collect(&mut self, hasher: &KeyHasher) {
        for (db, aside) in self.incoming.try_iter() {
            match aside {
                Aside::Entry(entry) => self.aside.push_back((db, entry)),
                Aside::Table(mut table) => {
                    for bucket in 0..table.buckets() {
                        while let Some(place) = first_in(&table, bucket, |_| true) {
                            let entry = table.remove(place, hasher);
                            self.aside.extend((!entry.is_settled()).then_some((db, entry)));
                        }
                    }
                }
            }
        }
    }
}

fn first_in(table: &Table, bucket: usize, wanted: impl Fn(&Entry) -> bool) -> Option<Place> {
    table.bucket(bucket).find(|(_, entry)| wanted(entry)).map(|(place, _)| place)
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
    fn next_owed(&mut self) -> Option<Place> {
        let cursor = self.metadata.as_mut()?.cursor.as_mut().filter(|cursor| cursor.owed > 0)?;
        loop {
            if let Some(place) = first_in(&self.table, cursor.bucket, |entry| !entry.is_settled()) {
                return Some(place);
            }
            cursor.bucket = (cursor.bucket + 1) % self.table.buckets();
            self.table.bucket(cursor.bucket + 2).for_each(|(_, entry)| entry.prefetch());
        }
    }

    fn settle(&mut self, place: Place) {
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

    fn leave_snapshot(&mut self, local: &ThreadState) {
        for bucket in 0..self.table.buckets() {
            let places: SmallVec<[Place; 8]> = self.table.bucket(bucket).map(|(place, _)| place).collect();
            places.into_iter().for_each(|place| self.table.get_mut(place).set_settled(false));
        }
        self.metadata_mut().cursor = None;
        self.tidy_metadata();
        self.update_marks(local);
    }
}

impl Snapshot {
    /// Makes the cut. The host must keep all other threads out; any thread may then read the snapshot.
    pub fn begin(keyspace: &mut Keyspace<'_>) -> Snapshot {
        let (store, (aside, incoming)) = (keyspace.store, channel());
        let mut unread: Vec<ShardId> = store.occupied_shards().collect();
        for id in &unread {
            let (shard, _) = keyspace.shard(*id);
            assert!(!shard.is_in_snapshot(), "one snapshot at a time");
            shard.metadata_mut().cursor =
                Some(SnapshotCursor { owed: shard.table.len(), bucket: 0, aside: aside.clone() });
            keyspace.unlock();
        }
        unread.reverse();
        let has_field_expiries = store.databases().any(|db| keyspace.expiring_hashes(db) > 0);
        let has_tags = store.tag_totals().tags > 0;
        let cut = (store.last_cut.fetch_add(1, Relaxed).wrapping_add(1), keyspace.unix_ms());
        Snapshot {
            unread,
            incoming,
            aside: VecDeque::new(),
            unfinished: None,
            has_field_expiries,
            has_tags,
            cut,
        }
    }

    /// Visits some entries with their databases, as they were at the cut, and says whether to call again.
    /// Hidden and overdue entries are among them. `visit` may run under a shard's lock.
    ///
    /// An entry whose tag was invalidated before the cut is left out or visited as stale.
    pub fn step(
        &mut self,
        keyspace: &mut Keyspace<'_>,
        mut visit: impl FnMut(usize, &Entry) -> Visit,
    ) -> bool {
        let (hasher, cut) = (&keyspace.store.hasher, self.cut);
        let mut visit =
            |db, entry: &Entry| entry.show_as_of(cut, |entry| visit(db, entry)).unwrap_or(Visit::Next);
        if self.unfinished.is_none() {
            self.collect(hasher);
            while let Some((db, entry)) = self.aside.front() {
                let outcome = visit(*db, entry);
                if outcome != Visit::Again {
                    self.aside.pop_front();
                }
                if outcome != Visit::Next {
                    return true;
                }
            }
        }
        let Some(&id) = self.unread.last() else { return false };
        let (shard, local) = keyspace.shard(id);
        let mut next = match self.unfinished.take() {
            None => shard.next_owed(),
            Some(key) => {
                let found = shard.table.find(hasher.hash(&key), &key);
                let Some(place) = found.filter(|place| shard.owes(shard.table.get(*place))) else {
                    keyspace.unlock();
                    self.collect(hasher);
                    let old = self.aside.iter().position(|(db, old)| (*db, old.key()) == (id.db(), &key));
                    self.aside.swap(0, old.expect("a writer has set it aside"));
                    return true;
                };
                Some(place)
            }
        };
        if next.is_none() {
            shard.leave_snapshot(local);
            self.unread.pop();
        }
        while let Some(place) = next {
            let outcome = visit(id.db(), shard.table.get(place));
            match outcome {
                Visit::Again => self.unfinished = Some(shard.table.get(place).key().into()),
                Visit::Next | Visit::Pause => shard.settle(place),
            }
            next = if outcome == Visit::Next { shard.next_owed() } else { None };
        }
        keyspace.unlock();
        true
    }

    /// Ends a snapshot, however much of it has been read.
    pub fn end(self, keyspace: &mut Keyspace<'_>) {
        for id in self.unread {
            let (shard, local) = keyspace.shard(id);
            shard.leave_snapshot(local);
            keyspace.unlock();
        }
    }
}

/// Loading.
impl LockedKey<'_> {
    /// Puts back a saved entry, telling no client, and says whether it is still worth keeping.
    pub fn load(&mut self, mut entry: Entry, was_stale: bool) -> bool {
        // What is overdue by this clock may have been saved by a change that is still on its way.
        let now = if self.local.authority == Authority::Client { self.local.unix_ms } else { i64::MIN };
        if was_stale || entry.is_expired(now) {
            if entry.last_servable().is_none_or(|last| last < now) {
                return false;
            }
            entry.mark_stale();
        }
        self.put(entry);
        self.changed(Change::Loaded);
        true
    }
}
