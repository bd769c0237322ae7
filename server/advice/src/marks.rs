//! Which keys are followed, in a form that any thread can ask with one load and no lock.
//!
//! ```text
//! a bucket:  [ muted:1 ignored:1 tag:14 ] x 4        a tag of 0 is an empty place
//! ```

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const BUCKETS: usize = 4096;
pub const PLACES_PER_BUCKET: usize = 4;

const EACH_PLACE: u64 = 0x0001_0001_0001_0001;
const MUTED: u64 = 0x8000;
const IGNORED: u64 = 0x4000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Absent,
    Followed,
    /// Followed, but for its misses.
    Muted,
    /// Too busy to follow, and not to be taken up again for now.
    Ignored,
}

/// It has one writer at a time. At worst, one key in 2,000 reads the mark of another.
pub struct Marks([AtomicU64; BUCKETS]);

#[inline(always)]
pub fn bucket_of(hash: u64) -> usize {
    hash as usize % BUCKETS
}

#[inline(always)]
fn tag_of(hash: u64) -> u64 {
    (hash >> 50) | 1
}

impl Default for Marks {
    fn default() -> Marks {
        Marks([const { AtomicU64::new(0) }; BUCKETS])
    }
}

impl Marks {
    #[inline(always)]
    pub fn get(&self, hash: u64) -> Mark {
        let bucket = self.0[bucket_of(hash)].load(Relaxed);
        if bucket == 0 {
            return Mark::Absent;
        }
        // Only a place whose tag is the same borrows, which sets its top bit.
        let differences = (bucket & !((MUTED | IGNORED) * EACH_PLACE)) ^ (tag_of(hash) * EACH_PLACE);
        match differences.wrapping_sub(EACH_PLACE) & (MUTED * EACH_PLACE) {
            0 => Mark::Absent,
            same if same & bucket != 0 => Mark::Muted,
            same if same & bucket << 1 != 0 => Mark::Ignored,
            _ => Mark::Followed,
        }
    }

    pub fn set(&self, place: usize, hash: u64, mark: Mark) {
        let bits = match mark {
            Mark::Absent => 0,
            Mark::Followed => tag_of(hash),
            Mark::Muted => tag_of(hash) | MUTED,
            Mark::Ignored => tag_of(hash) | IGNORED,
        };
        let (bucket, shift) = (&self.0[place / PLACES_PER_BUCKET], place % PLACES_PER_BUCKET * 16);
        bucket.store(bucket.load(Relaxed) & !(0xffff << shift) | bits << shift, Relaxed);
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|bucket| bucket.store(0, Relaxed));
    }
}
