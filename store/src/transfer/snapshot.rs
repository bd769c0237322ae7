//! A consistent cut of all databases, read while writes go on.
//!
//! At the cut, every entry is *owed* to the snapshot. It is settled in one of two ways: the snapshot's walk
//! reaches it, or a writer gets there first and sends the old state aside. A bit in an entry's pointer marks
//! those that are settled or newer than the cut, so a snapshot needs no memory per key.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};

use crate::base::{KeyHasher, ShardId};
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::shard::{Aside, SnapshotCursor};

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
                        while let Some(place) = table.first_in(bucket, |_| true) {
                            let entry = table.remove(place, hasher);
                            self.aside.extend((!entry.is_settled()).then_some((db, entry)));
                        }
                    }
                }
            }
        }
    }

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
