//! `XTAG`: all that is done before the reply.

use std::sync::atomic::Ordering::Relaxed;

use crate::change::Mutation;
use crate::keyspace::Keyspace;

/// What is to happen to the values that have a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalidation {
    /// As by `DEL`.
    Delete,
    /// As by `XSTALE`.
    Stale,
}

impl Keyspace<'_> {
    /// Invalidates the selected database's values that have one of the tags, and the loads under way that will.
    /// The time does not grow with their number. The host must keep all other threads out.
    pub fn invalidate_tags(&mut self, how: Invalidation, tags: &[&[u8]]) {
        let (db, mut had_values) = (self.db(), 0);
        let now = (self.store.last_cut.load(Relaxed), self.local.unix_ms);
        let state = &self.store.database(db).tags;
        if let Some(index) = state.existing_index() {
            for shards in tags.iter().filter_map(|tag| index.invalidate(tag, how, now)) {
                state.outdate(shards);
                had_values += 1;
            }
        }
        self.local.calls_for_a_sweep |= had_values > 0;
        self.local.log_invalidation(db, how, tags);
        self.local.commit(Mutation::Tags { db, how, tags, had_values, unix_ms: self.local.unix_ms });
    }
}
