//! Carrying out what is overdue when a key is reached, and evicting it.

use super::LockedKey;
use crate::base::Counter;
use crate::entry::{Entry, Overdue};
use crate::state::{Change, Event, EventClass};

impl LockedKey<'_> {
    pub(crate) fn evict(&mut self) {
        self.expire_if_due();
        let bytes = self.stored().map_or(0, Entry::memory);
        let Some(was_visible) = self.erase() else { return };
        self.local.note_evicted(bytes);
        self.local.count(Counter::EvictedKeys);
        if was_visible {
            self.changed(Change::Evicted);
            self.notify(Event(EventClass::EVICTED, "evicted"));
        } else {
            self.changed(Change::HiddenEvicted);
        }
    }

    #[inline(always)]
    pub(crate) fn expire_if_due(&mut self) {
        let Some(entry) = self.stored() else { return };
        if let Some(overdue) = entry.overdue(self.local.unix_ms, || self.may_be_invalidated()) {
            self.carry_out(overdue);
        }
    }

    #[inline(never)]
    fn carry_out(&mut self, overdue: Overdue) {
        if self.local.only_hides() {
            return match overdue {
                Overdue::Invalidation if !self.local.is_paused => _ = self.apply_invalidation(),
                Overdue::Invalidation | Overdue::Expiry => self.place = None,
                Overdue::Fields => self.hide_expired_fields(),
            };
        }
        self.show_hidden_fields();
        match overdue {
            Overdue::Invalidation => _ = self.apply_invalidation(),
            _ if self.local.store.is_replica() => {}
            Overdue::Fields => _ = self.expire_fields(self.local.unix_ms, usize::MAX),
            Overdue::Expiry => {
                self.expire();
                if self.place.is_none() {
                    self.shard.shrink(self.local);
                }
            }
        }
    }

    /// Makes a due entry stale, or removes it if its windows are over.
    #[cold]
    pub(crate) fn expire(&mut self) {
        let (Some(place), Some(entry)) = (self.place, self.stored()) else { return };
        let visible = !entry.is_hidden();
        if entry.last_servable().is_some_and(|last| self.local.unix_ms <= last)
            && entry.field_expiry().is_none()
        {
            self.mark_stale();
        } else {
            self.place = None;
            self.shard.erase(place, self.local);
        }
        self.changed(Change::Expired);
        self.tell_blocked_of_expiry();
        if visible {
            self.local.count(Counter::ExpiredKeys);
            self.notify(Event::EXPIRED);
        }
    }

    pub(crate) fn mark_stale(&mut self) {
        self.rebuild(|mut entry| {
            entry.mark_stale();
            entry
        });
    }
}
