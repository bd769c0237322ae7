//! The invalidations that a token which is still out may have missed.
//!
//! A record is kept while there is a token from before it. If they outgrow their memory, the oldest are folded into a
//! sketch of fixed size, which can refuse a fill that was in order but never lets a void one pass.

use crate::Sweeper;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Invalidation, TagList};
use crate::bookkeeping::Bookkeeping;
use crate::keyspace::Keyspace;
use crate::local::ThreadState;
use crate::stampede::Token;
use crate::store::Store;

/// With its part of the map and of the queue.
const RECORD_BYTES: u64 = 96;
/// Even without `maxmemory`.
const MAX_BYTES: u64 = 16 << 20;
const SKETCH_CELLS: usize = 1 << 15;
const SKETCH_BYTES: u64 = (SKETCH_CELLS * size_of::<Token>()) as u64;
const TRIMS_PER_STEP: usize = 1024;
/// Shards and load states that the search for the oldest token may look at per round.
const READS_PER_ROUND: usize = 2048;

/// A tag of a database, by its hash. Two that collide share their invalidations, which errs on the safe side.
type TagId = u64;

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
struct Log {
    /// By tag, and the last token that had been granted.
    records: BTreeMap<(TagId, Token), Record>,
    /// Their keys, oldest first.
    order: VecDeque<(TagId, Token)>,
    /// For each forgotten record, its two cells are at least its token. Empty while none matters.
    sketch: Box<[Token]>,
    last_sketched: Token,
    /// No token that is still out is older.
    horizon: Token,
}

fn cells(tag: TagId) -> [usize; 2] {
    [tag, tag >> 32].map(|bits| bits as usize % SKETCH_CELLS)
}

impl Log {
    fn bytes(&self) -> u64 {
        self.order.len() as u64 * RECORD_BYTES + size_of_val(&*self.sketch) as u64
    }

    fn last_record(&self, tag: TagId) -> Option<&Record> {
        self.records.range((tag, 0)..=(tag, Token::MAX)).next_back().map(|(_, record)| record)
    }

    /// With no grant between them, two invalidations of a tag overtake the same loads and share a record.
    fn add(&mut self, tag: TagId, how: Invalidation, last_token: Token, next_turn: NonZeroU64) {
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

    fn fit_into(&mut self, bytes: u64) {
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
    fn trim(&mut self) -> bool {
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

    fn overtaken(&self, tag: TagId, token: Token) -> Option<Overtaken> {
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
    log: Mutex<Log>,
    /// No later token has been overtaken.
    last_token: AtomicU64,
    /// During a search for the oldest token: the next shard, and the oldest so far.
    search: Mutex<Option<(usize, Token)>>,
}

impl Store {
    fn tag_id(&self, db: usize, name: &[u8]) -> TagId {
        self.hasher.hash(name).bits().wrapping_add(db as u64 * (1 << 32 | 1))
    }

    /// Whether one of a fill's tags was invalidated after its token was granted.
    pub(crate) fn overtaken(&self, db: usize, token: Token, tags: &TagList<'_>) -> Option<Overtaken> {
        let shared = &self.invalidations;
        if tags.names().is_empty() || token > shared.last_token.load(Relaxed) {
            return None;
        }
        let log = shared.log.lock();
        let all = tags.names().iter().filter_map(|name| log.overtaken(self.tag_id(db, name), token));
        all.reduce(|one, other| Overtaken {
            next_turn: one.next_turn.min(other.next_turn),
            by_delete: one.by_delete || other.by_delete,
        })
    }
}

impl ThreadState {
    fn change_log<T>(&mut self, work: impl FnOnce(&mut Log, &Store) -> T) -> T {
        let mut log = self.store.invalidations.log.lock();
        let before = log.bytes();
        let result = work(&mut log, &self.store);
        let after = log.bytes();
        drop(log);
        self.rebook(Bookkeeping::Invalidations, before, after);
        result
    }

    pub(super) fn log_invalidation(&mut self, db: usize, how: Invalidation, tags: &[&[u8]]) {
        let Some((last_token, next_turn)) = self.store.leases.watermark() else {
            return;
        };
        self.store.invalidations.last_token.store(last_token, Relaxed);
        let room = self.config.share_of(Bookkeeping::Invalidations).min(MAX_BYTES);
        self.change_log(|log, store| {
            for name in tags {
                log.add(store.tag_id(db, name), how, last_token, next_turn);
                log.fit_into(room);
            }
        });
    }
}

impl Sweeper {
    /// Drops some records that no token needs any more, and says whether to call again.
    pub(super) fn trim_invalidations(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        if keyspace.store.bookkeeping_bytes(Bookkeeping::Invalidations) == 0 {
            return false;
        }
        let searches = !std::mem::replace(&mut self.has_sought_tokens, true);
        let oldest = searches.then(|| seek_oldest_token(keyspace)).flatten();
        keyspace.local.change_log(|log, _| {
            log.horizon = log.horizon.max(oldest.unwrap_or(0));
            log.trim()
        })
    }
}

/// Takes the search a step further. At its end, gives a token that none which is still out is older than.
fn seek_oldest_token(keyspace: &mut Keyspace<'_>) -> Option<Token> {
    let shared = &keyspace.store.invalidations;
    let mut search = shared.search.try_lock()?;
    let after_all = shared.last_token.load(Relaxed) + 1;
    let ((next, oldest), mut reads) = (search.get_or_insert((0, after_all)), 0);
    while let Some(id) = keyspace.store.next_occupied_shard(*next) {
        if reads >= READS_PER_ROUND {
            return None;
        }
        for load in keyspace.shard(id).0.metadata.iter().flat_map(|metadata| metadata.loads.by_key.values()) {
            *oldest = load.oldest_token().map_or(*oldest, |token| token.min(*oldest));
            reads += 1;
        }
        keyspace.unlock();
        (*next, reads) = (id.number() + 1, reads + 1);
    }
    search.take().map(|(_, oldest)| oldest)
}
