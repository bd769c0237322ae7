//! Expiry: on access, and by a sweep that reclaims keys which nobody reads.
//!
//! There is no table of expiries. Each shard knows a time before which nothing in it is due, and the sweep
//! reads the shards that are past it. Its pace follows what it finds.

use crate::base::{KeyHash, ShardId};
use crate::keyspace::Keyspace;
use crate::shard::{Shard, Store, ThreadState};

/// Entries that the sweep may read per round, if it finds nothing: about half a millisecond's work.
const READS_PER_ROUND: i64 = 50_000;
/// Reads earned by each expired entry. The sweep goes on while more than one entry in this many is due.
const READS_PER_FIND: i64 = 25;
/// A step ends after this many finds, even inside a shard.
const FINDS_PER_STEP: usize = 256;
pub(crate) const BUCKETS_AHEAD: usize = 4;

/// One thread's progress in its sweep.
#[derive(Default)]
pub struct Sweeper {
    next_shard: usize,
    reads_left: i64,
    /// Whether this round has already wrapped around once.
    wrapped: bool,
    /// The hashes that have been found due, and are yet to be finished with.
    due_hashes: Vec<(ShardId, KeyHash)>,

    /// Whether this round has looked for the oldest token.
    pub(crate) has_sought_tokens: bool,
}

impl Shard {
    /// Lists the hashes that are due, and returns how many entries were read.
    fn find_due_hashes(&mut self, due: &mut Vec<(ShardId, KeyHash)>, local: &ThreadState) -> usize {
        self.fields_due = i64::MAX;
        for bucket in 0..self.table.buckets() {
            self.table.bucket(bucket + BUCKETS_AHEAD).for_each(|(_, entry)| entry.prefetch());
            for (_, entry) in self.table.bucket(bucket) {
                let Some(expiry) = entry.field_expiry() else { continue };
                self.fields_due = self.fields_due.min(expiry);
                if expiry < local.unix_ms {
                    due.push((self.id, local.store.hasher.hash(entry.key())));
                }
            }
        }
        self.update_marks(local);
        self.table.len()
    }

    /// Expires what is due, and returns how many entries were read and how many were due.
    fn sweep(&mut self, local: &mut ThreadState) -> (usize, usize) {
        let (now, mut earliest) = (local.unix_ms, i64::MAX);
        let (mut bucket, mut found) = (0, 0);
        while bucket < self.table.buckets() && found < FINDS_PER_STEP {
            let ahead = self.table.bucket(bucket + BUCKETS_AHEAD);
            ahead.filter(|(_, entry)| entry.is_volatile()).for_each(|(_, entry)| entry.prefetch());
            // A removal may pull a later entry into this bucket, so it is read again after each.
            loop {
                let mut volatile = self.table.bucket(bucket).filter(|(_, entry)| entry.is_volatile());
                let due = volatile.find_map(|(place, entry)| {
                    let due = entry.due()?;
                    earliest = if due < now { earliest } else { earliest.min(due) };
                    (due < now).then_some(place)
                });
                drop(volatile);
                let Some(place) = due else { break };
                let buckets = self.table.buckets();
                self.with_key_at(place, local, |locked| {
                    if !locked.apply_invalidation() {
                        locked.expire();
                    }
                });
                found += 1;
                if self.table.buckets() != buckets {
                    // A delete by a tag has shrunk the table. The shard stays due, so it is read again.
                    return (bucket, found);
                }
            }
            bucket += 1;
        }
        let read = self.volatile as usize * bucket / self.table.buckets().max(1) + bucket;
        if bucket == self.table.buckets() {
            self.due = earliest;
            self.shrink(local);
            self.update_marks(local);
        }
        (read, found)
    }
}

impl Sweeper {
    /// Allows the sweep another round. Call it about ten times a second.
    pub fn start(&mut self, keyspace: &mut Keyspace<'_>) {
        self.reads_left = self.reads_left.min(0) + READS_PER_ROUND;
        (self.wrapped, self.has_sought_tokens) = (false, false);
        keyspace.local.forget_evictions_if_over();
    }

    /// Frees some values whose tags were invalidated, and sweeps one shard of every `threads`th from `thread` on.
    /// Says whether the round goes on.
    pub fn step(&mut self, keyspace: &mut Keyspace<'_>, thread: usize, threads: usize) -> bool {
        self.tag_sweep_step(keyspace)
            | (!keyspace.store.is_replica() && self.expiry_step(keyspace, thread, threads))
    }

    fn expiry_step(&mut self, keyspace: &mut Keyspace<'_>, thread: usize, threads: usize) -> bool {
        let next_with_fields =
            |store: &Store, from| store.next_marked_shard(from, |database| &database.expiring_fields);
        let has_fields = next_with_fields(keyspace.store, 0).is_some();
        while self.reads_left > 0 {
            if !self.due_hashes.is_empty() {
                self.reads_left += self.sweep_due_hashes(keyspace, FINDS_PER_STEP) as i64 * READS_PER_FIND;
                return true;
            }
            let from = self.next_shard;
            let with_fields = has_fields.then(|| next_with_fields(keyspace.store, from)).flatten();
            let Some(id) = keyspace.store.next_volatile_shard(from).into_iter().chain(with_fields).min()
            else {
                self.next_shard = 0;
                if std::mem::replace(&mut self.wrapped, true) {
                    self.reads_left = 0;
                    break;
                }
                continue;
            };
            self.next_shard = id.number() + 1;
            if id.number() % threads == thread && self.sweep_shard(keyspace, id) {
                return true;
            }
        }
        false
    }

    /// Removes about `limit` fields from the hashes that the sweep has listed, and returns how many.
    fn sweep_due_hashes(&mut self, keyspace: &mut Keyspace<'_>, limit: usize) -> usize {
        let mut removed = 0;
        while removed < limit
            && let Some((id, hash)) = self.due_hashes.pop()
        {
            let (shard, local) = keyspace.shard(id);
            shard.with_key(hash, local, |locked| {
                removed += locked.expire_fields(locked.local.unix_ms, limit - removed)
            });
            if removed == limit {
                self.due_hashes.push((id, hash));
            }
        }
        keyspace.finish();
        removed
    }

    /// Says whether the shard had to be read.
    fn sweep_shard(&mut self, keyspace: &mut Keyspace<'_>, id: ShardId) -> bool {
        let (shard, local) = keyspace.shard(id);
        let (keys_due, fields_due) = (shard.due < local.unix_ms, shard.fields_due < local.unix_ms);
        let (mut read, found) = if keys_due { shard.sweep(local) } else { (0, 0) };
        if shard.due < local.unix_ms {
            self.next_shard = id.number();
        } else if fields_due {
            read += shard.find_due_hashes(&mut self.due_hashes, local);
        }

        self.reads_left += found as i64 * READS_PER_FIND - read as i64;
        keyspace.finish();
        keys_due || fields_due
    }
}
