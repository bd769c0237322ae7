//! zstd's dictionaries and contexts, and the memory that they take.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use zstd_safe::{CCtx, CDict, DCtx, DDict};

use crate::base::KeyHasher;

const LEVEL: i32 = 1;
pub(crate) const MAX_DICTIONARY_BYTES: usize = 64 * 1024;

thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// What a dictionary needs of its store.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub hasher: &'a KeyHasher,
    pub used_memory: &'a Arc<CachePadded<AtomicI64>>,
    pub max_memory: u64,
}

/// What one rule's compression comes to at present.
#[derive(Debug, Default)]
pub(crate) struct Savings {
    pub values: AtomicI64,
    /// Less what its dictionaries and samples take.
    pub bytes: AtomicI64,
}

/// Bytes that count as used memory, and against a rule's savings, for as long as this lives.
pub(crate) struct Charge {
    bytes: i64,
    used_memory: Arc<CachePadded<AtomicI64>>,
    pub savings: Arc<Savings>,
}

impl Charge {
    pub fn new(store: Owner<'_>, savings: &Arc<Savings>, bytes: usize) -> Charge {
        let mut charge =
            Charge { bytes: 0, used_memory: store.used_memory.clone(), savings: savings.clone() };
        charge.set(bytes);
        charge
    }

    pub fn set(&mut self, bytes: usize) {
        let more = bytes as i64 - std::mem::replace(&mut self.bytes, bytes as i64);
        self.used_memory.fetch_add(more, Relaxed);
        self.savings.bytes.fetch_sub(more, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The half of a dictionary that compresses.
pub(crate) struct Encoder(CDict<'static>);

impl Encoder {
    /// `None` if `content` only looks like a trained dictionary. Any other bytes will do as one.
    pub fn new(content: &[u8]) -> Option<Encoder> {
        CDict::try_create(content, LEVEL).map(Encoder)
    }

    pub fn memory(&self) -> usize {
        self.0.sizeof()
    }

    /// A frame, unless it would be no shorter.
    pub fn compress(&self, string: &[u8]) -> Option<Vec<u8>> {
        let mut frame = Vec::with_capacity(string.len());
        ENCODER.with_borrow_mut(|context| context.compress_using_cdict(&mut frame, string, &self.0)).ok()?;
        Some(frame)
    }

    pub fn compressed_len(&self, string: &[u8]) -> usize {
        self.compress(string).map_or(string.len(), |frame| frame.len())
    }
}

/// The half that decompresses. It lives as long as a value needs it.
pub(crate) struct Decoder {
    dictionary: DDict<'static>,
    pub charge: Charge,
    /// The store's, by which a value that was opened is found again.
    pub hasher: KeyHasher,
}

impl Decoder {
    pub fn new(content: &[u8], store: Owner<'_>, savings: &Arc<Savings>) -> Option<Decoder> {
        let dictionary = DDict::try_create(content)?;
        let charge = Charge::new(store, savings, dictionary.sizeof());
        Some(Decoder { dictionary, charge, hasher: store.hasher.clone() })
    }

    pub fn decompress(&self, frame: &[u8], len: usize) -> Vec<u8> {
        let mut string = Vec::with_capacity(len);
        let outcome = DECODER
            .with_borrow_mut(|context| context.decompress_using_ddict(&mut string, frame, &self.dictionary));
        assert_eq!(outcome, Ok(len), "a frame that was made here decompresses");
        string
    }
}
