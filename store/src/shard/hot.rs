//! A thread's own copies of strings that several threads read at once.
//!
//! Taking turns at one lock moves its cache line between cores for every read. So a reader that has had to wait
//! copies the entry, and reads the copy for as long as nothing in its shard changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossbeam_utils::CachePadded;

use super::{Place, Shard};
use crate::base::{KeyHash, Now};
use crate::entry::Entry;

const MAX_COPIES: usize = 8;
/// The real entry is read this often, so that eviction knows it to be in use.
const COPY_US: u64 = 1000;
/// A copy that has been read this often is made again when it ends.
const READS_TO_RENEW: u32 = 16;

/// A shard's word that it has not changed. It is broken by being dropped.
#[derive(Default)]
pub(crate) struct ChangeFlag(Arc<CachePadded<AtomicBool>>);

impl Drop for ChangeFlag {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

struct HotCopy {
    hash: KeyHash,
    db: usize,
    entry: Entry,
    is_broken: Arc<CachePadded<AtomicBool>>,
    made_us: u64,
    reads: u32,
}

#[derive(Default)]
pub(crate) struct HotKeys {
    copies: Vec<HotCopy>,
    /// Whether this thread has had to wait for a shard, since its host last asked.
    pub has_waited: bool,
}

impl HotKeys {
    #[inline(always)]
    pub fn holds(&self, hash: KeyHash) -> bool {
        self.copies.iter().any(|copy| copy.hash == hash)
    }

    pub fn is_empty(&self) -> bool {
        self.copies.is_empty()
    }

    pub fn entry(&self, index: usize) -> &Entry {
        &self.copies[index].entry
    }

    /// The index of the key's copy, if that is current. If not, whether the key is worth another.
    #[inline]
    pub fn find(&mut self, db: usize, key: &[u8], now: Now) -> Result<usize, bool> {
        let index =
            self.copies.iter().position(|copy| copy.db == db && copy.entry.key() == key).ok_or(false)?;
        let copy = &mut self.copies[index];
        if !copy.is_broken.load(SeqCst)
            && now.monotonic_us < copy.made_us + COPY_US
            && copy.entry.is_live(now.unix_us / 1000, || true)
        {
            copy.reads = copy.reads.saturating_add(1);
            return Ok(index);
        }
        Err(self.copies.swap_remove(index).reads >= READS_TO_RENEW)
    }

    #[cold]
    pub fn copy(&mut self, shard: &mut Shard, place: Place, hash: KeyHash, made_us: u64) {
        if self.copies.len() < MAX_COPIES && !self.holds(hash) {
            let (entry, is_broken) =
                (shard.table.get(place), shard.change_flag.get_or_insert_default().0.clone());
            let (db, entry) = (shard.id.db(), entry.copy_as(entry.key()));
            self.copies.push(HotCopy { hash, db, entry, is_broken, made_us, reads: 0 });
        }
    }

    /// Drops the copies that no read has come to renew.
    #[inline(always)]
    pub fn age(&mut self, now_us: u64) {
        if !self.copies.is_empty() {
            self.copies.retain(|copy| now_us < copy.made_us + 2 * COPY_US);
        }
    }
}
