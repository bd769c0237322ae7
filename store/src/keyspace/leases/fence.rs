//! `FENCE`: a plain client's load that a delete overtook is not stored.
//!
//! Such a load has no token. A write from its own connection is taken for it, unless that connection sent the delete.
//! Any other may be the load, or a newer value that the load is yet to overwrite, so none is kept until the lease ends.

use std::sync::atomic::Ordering::Relaxed;

use super::{LeaseEnd, share};
use crate::entry::Entry;
use crate::keyspace::LockedKey;
use crate::state::{Holder, LoadState, Record};

impl LockedKey<'_> {
    /// Whether a write of this key would now be dropped.
    #[inline(always)]
    pub fn is_fenced(&self) -> bool {
        let is_open = |load: &LoadState| {
            load.lease.as_ref().is_some_and(|lease| lease.timer.deadline_us > self.local.now.monotonic_us)
        };
        self.load_state()
            .is_some_and(|load| load.is_fenced() && is_open(load) && !self.local.store.is_replica())
    }

    /// Drops a write of a fenced key. It is good only for those who waited before the delete.
    #[cold]
    pub(crate) fn fence(&mut self, entry: Entry) {
        self.with_load_state(|locked, load| {
            let Some(lease) = &mut load.lease else { return };
            let is_the_load =
                lease.holder == Holder::Tokenless(locked.local.listener.author()) && !lease.is_shared;
            let grant = lease.grant;
            if !std::mem::replace(&mut lease.written_since, true) {
                locked.learn_from_write(load);
            }
            locked.forget(load, Record::Unfilled);
            load.rule.iter().for_each(|rule| _ = rule.counts.fenced_writes.fetch_add(1, Relaxed));
            if is_the_load {
                locked.end_lease(load, LeaseEnd::Fenced);
            }
            if entry.collection().is_none() {
                locked.hand_over(load, grant, || (share(&entry), entry.tags().into()));
            }
        });
        let bytes = entry.memory();
        self.local.dispose(entry, bytes);
    }

    /// Takes back a write that was made in place, if the key is fenced, and says whether it was.
    pub(crate) fn fence_edit(&mut self) -> bool {
        let entry = self.is_fenced().then(|| self.unlink()).flatten();
        entry.map(|entry| self.fence(entry)).is_some()
    }
}
