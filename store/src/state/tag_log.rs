//! The invalidations that a token which is still out may have missed.
//!
//! A record is kept while there is a token from before it. If they outgrow their memory, the oldest are folded into a
//! sketch of fixed size, which can refuse a fill that was in order but never lets a void one pass.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use crate::entry::Invalidation;
use crate::state::Token;

/// With its part of the map and of the queue.
const RECORD_BYTES: u64 = 96;
const SKETCH_CELLS: usize = 1 << 15;
const SKETCH_BYTES: u64 = (SKETCH_CELLS * size_of::<Token>()) as u64;
const TRIMS_PER_STEP: usize = 1024;

/// A tag of a database, by its hash. Two that collide share their invalidations, which errs on the safe side.
pub(crate) type TagId = u64;

struct Record {
    /// The first turn of a waiter who came later.
    next_turn: NonZeroU64,
    /// The last token that a delete of this tag has overtaken so far, or 0.
    deleted_through: Token,
}

/// How an invalidation has overtaken a load.
#[derive(Clone, Copy)]
pub(crate) struct Overtaken {
    /// The first turn that is too late to be given its value, unless that has been forgotten.
    pub next_turn: Option<NonZeroU64>,
    pub by_delete: bool,
}

#[derive(Default)]
pub(crate) struct Log {
    /// By tag, and the last token that had been granted.
    records: BTreeMap<(TagId, Token), Record>,
    /// Their keys, oldest first.
    order: VecDeque<(TagId, Token)>,
    /// For each forgotten record, its two cells are at least its token. Empty while none matters.
    sketch: Box<[Token]>,
    last_sketched: Token,
    /// No token that is still out is older.
    pub horizon: Token,
}

fn cells(tag: TagId) -> [usize; 2] {
    [tag, tag >> 32].map(|bits| bits as usize % SKETCH_CELLS)
}

impl Log {
    pub(crate) fn bytes(&self) -> u64 {
        self.order.len() as u64 * RECORD_BYTES + size_of_val(&*self.sketch) as u64
    }

    fn last_record(&self, tag: TagId) -> Option<&Record> {
        self.records.range((tag, 0)..=(tag, Token::MAX)).next_back().map(|(_, record)| record)
    }

    /// With no grant between them, two invalidations of a tag overtake the same loads and share a record.
    pub(crate) fn add(&mut self, tag: TagId, how: Invalidation, last_token: Token, next_turn: NonZeroU64) {
        let deleted_through = match how {
            Invalidation::Delete => last_token,
            Invalidation::Stale => self.last_record(tag).map_or(0, |record| record.deleted_through),
        };
        let record = self.records.entry((tag, last_token)).or_insert_with(|| {
            self.order.push_back((tag, last_token));
            Record { next_turn, deleted_through }
        });
        record.deleted_through = deleted_through;
    }

    pub(crate) fn fit_into(&mut self, bytes: u64) {
        while self.order.len() as u64 * RECORD_BYTES + SKETCH_BYTES > bytes
            && let Some((tag, token)) = self.order.pop_front()
        {
            self.records.remove(&(tag, token));
            if self.sketch.is_empty() {
                self.sketch = vec![0; SKETCH_CELLS].into();
            }
            cells(tag).into_iter().for_each(|cell| self.sketch[cell] = token);
            self.last_sketched = token;
        }
    }

    /// Drops some of what no token needs, and says whether there may be more.
    pub(crate) fn trim(&mut self) -> bool {
        let is_spent = |(_, token): &&(TagId, Token)| *token < self.horizon;
        let spent = self.order.iter().take(TRIMS_PER_STEP).take_while(is_spent).count();
        self.order.drain(..spent).for_each(|key| _ = self.records.remove(&key));
        if self.order.len() * 4 <= self.order.capacity() {
            self.order.shrink_to_fit();
        }
        if self.last_sketched < self.horizon {
            self.sketch = Box::default();
        }
        spent == TRIMS_PER_STEP
    }

    pub(crate) fn overtaken(&self, tag: TagId, token: Token) -> Option<Overtaken> {
        if !self.sketch.is_empty() && cells(tag).iter().all(|cell| self.sketch[*cell] >= token) {
            return Some(Overtaken { next_turn: None, by_delete: true });
        }
        let (_, first) = self.records.range((tag, token)..=(tag, Token::MAX)).next()?;
        let by_delete = self.last_record(tag).is_some_and(|record| record.deleted_through >= token);
        Some(Overtaken { next_turn: Some(first.next_turn), by_delete })
    }
}

/// It is one for all databases, and outlasts a flush as the tokens of keys with waiters do.
#[derive(Default)]
pub(crate) struct SharedLog {
    pub log: Mutex<Log>,
    /// No later token has been overtaken.
    pub last_token: AtomicU64,
    /// During a search for the oldest token: the next shard, and the oldest so far.
    pub search: Mutex<Option<(usize, Token)>>,
}
