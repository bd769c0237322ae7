//! Reading a compressed string.
//!
//! A reader borrows a string from its entry, so the entry keeps the plain bytes until its shard is let go.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::Decoder;
use crate::base::KeyHash;

/// The lengths of the strings that are compressed. To decompress a longer one would stall its reader's thread.
pub(crate) const LENGTHS: std::ops::RangeInclusive<usize> = 256..=8 << 20;
/// How much of a string stands for it in a sample.
pub(crate) const SAMPLE_BYTES: usize = 16 * 1024;

/// A string is hot once it has been decompressed this often within a second, or twice and for this many bytes.
const HOT_READS: u8 = 16;
const HOT_BYTES: usize = 1 << 20;

thread_local! {
    /// The keys whose strings this thread has opened since it last let go of its shards.
    static OPENED: RefCell<SmallVec<[KeyHash; 4]>> = RefCell::default();
    /// Their lengths. This needs no destructor, so it is quicker to read.
static OPENED_BYTES: Cell<usize> = const { Cell::new(0) };
}

#[inline(always)]
pub(crate) fn opened_bytes() -> usize {
    OPENED_BYTES.get()
}

pub(crate) fn take_opened() -> SmallVec<[KeyHash; 4]> {
    OPENED_BYTES.set(0);
    OPENED.take()
}

/// What goes with a frame.
pub(crate) struct Packing {
    decoder: Arc<Decoder>,
    plain: OnceLock<Arc<Vec<u8>>>,
    /// The length, shifted over the number of reads in `second`.
    len_and_reads: u32,
    /// The low bits of a monotonic second, under the bytes saved.
    saved_and_second: u32,
}

impl Packing {
    pub(crate) fn new(decoder: Arc<Decoder>, len: usize, saved: usize) -> Packing {
        const { assert!(*LENGTHS.end() < 1 << 24) };
        let savings = &decoder.charge.savings;
        savings.values.fetch_add(1, Relaxed);
        savings.bytes.fetch_add(saved as i64, Relaxed);
        let [len_and_reads, saved_and_second] = [len, saved].map(|bytes| (bytes as u32) << 8);
        Packing { decoder, plain: OnceLock::new(), len_and_reads, saved_and_second }
    }

    pub fn len(&self) -> usize {
        self.len_and_reads as usize >> 8
    }

    fn saved(&self) -> usize {
        self.saved_and_second as usize >> 8
    }

    pub fn open(&self, frame: &[u8], key: &[u8]) -> &[u8] {
        self.plain.get_or_init(|| {
            OPENED.with_borrow_mut(|opened| opened.push(self.decoder.hasher.hash(key)));
            OPENED_BYTES.set(OPENED_BYTES.get() + self.len());
            Arc::new(self.decoder.decompress(frame, self.len()))
        })
    }

    pub fn open_later(&self, frame: &[u8]) -> impl FnOnce() -> Vec<u8> + Send + use<> {
        let (decoder, frame, len) = (self.decoder.clone(), frame.to_vec(), self.len());
        move || decoder.decompress(&frame, len)
    }

    pub(crate) fn close(&mut self) -> Option<Arc<Vec<u8>>> {
        self.plain.take()
    }

    /// Counts a read, and says whether the string is now hot.
    pub(crate) fn count_read(&mut self, second: u8) -> bool {
        let earlier = if self.saved_and_second as u8 == second { self.len_and_reads as u8 } else { 0 };
        let reads = earlier.saturating_add(1);
        self.len_and_reads = self.len_and_reads & !0xff | u32::from(reads);
        self.saved_and_second = self.saved_and_second & !0xff | u32::from(second);
        reads >= HOT_READS || reads > 1 && usize::from(reads) * self.len() >= HOT_BYTES
    }
}

impl Clone for Packing {
    fn clone(&self) -> Packing {
        Packing::new(self.decoder.clone(), self.len(), self.saved())
    }
}

impl Drop for Packing {
    fn drop(&mut self) {
        let savings = &self.decoder.charge.savings;
        savings.values.fetch_sub(1, Relaxed);
        savings.bytes.fetch_sub(self.saved() as i64, Relaxed);
    }
}
