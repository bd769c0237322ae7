//! What makes the changes a journal: where one piece of it ends, and replay commands in place of large values.

use std::sync::atomic::Ordering::Relaxed;

use super::{Keyspace, LockedKey};
use crate::shard::ThreadState;
use crate::state::{Change, Mutation, Reports};

/// A smaller value is journalled whole, which costs a replica less than making it again.
pub(super) const MIN_REPLAYED_BYTES: usize = 4096;

impl ThreadState {
    pub fn keeps_journal(&self) -> bool {
        Reports::from_bits_retain(self.store.reports.load(Relaxed))
            .intersects(Reports::JOURNAL | Reports::TAP)
    }

    pub(crate) fn journal(&mut self, mutation: Mutation<'_>) {
        let is_edit = self.journalling.is_editing
            && matches!(
                mutation,
                Mutation::Key { change: Change::Written | Change::Deleted | Change::Amended, .. }
            );
        let reports = Reports::from_bits_retain(self.store.reports.load(Relaxed));
        self.journalling.owes_command |= is_edit;
        self.journalling.is_open |= reports.contains(Reports::JOURNAL);
        if reports.contains(Reports::JOURNAL) && !is_edit {
            self.listener.journal(mutation);
        }
        if reports.contains(Reports::TAP) {
            self.listener.tap(mutation, is_edit);
        }
    }
}

impl LockedKey<'_> {
    /// Invalidating an absent key changes nothing here, but a copy may have a value or a token for it.
    #[inline]
    pub(crate) fn invalidated_while_absent(&mut self, change: Change) {
        self.tell_load_state(change);
        if self.local.keeps_journal() {
            self.local.journal(Mutation::Key { db: self.shard.id.db(), key: self.key, change, entry: None });
        }
    }
}

impl Keyspace<'_> {
    /// Says whether the host keeps all other threads out, so that only [`Keyspace::finish`] ends a piece.
    #[inline]
    pub fn set_alone(&mut self, is_alone: bool) {
        self.local.journalling.is_alone = is_alone;
    }

    /// Whether changes have been left out of the journal, for which the host is to give it a command.
    #[inline(always)]
    pub fn owes_command(&self) -> bool {
        self.local.journalling.owes_command
    }

    /// Runs `work`, which stores a value of `bytes` that the running command has made from other keys. If that is large,
    /// the journal gets the command instead, which must give the same result on any equal store.
    pub fn as_edits<T>(&mut self, bytes: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.local.journalling.is_editing = bytes >= MIN_REPLAYED_BYTES;
        let result = work(self);
        self.local.journalling.is_editing = false;
        result
    }

    /// Ends a piece of the journal now. [`Keyspace::finish`] does so by itself.
    #[inline(always)]
    pub fn seal_journal(&mut self) {
        if self.local.journalling.is_open {
            let state = &mut self.local.journalling;
            (state.is_open, state.is_editing) = (false, false);
            self.local.listener.seal_journal(!std::mem::take(&mut state.owes_command));
        }
    }
}
