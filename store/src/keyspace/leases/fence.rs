//! `FENCE`: a plain client's load that a delete overtook is not stored.
//!
//! Such a load has no token. A write from its own connection is taken for it, unless that connection sent the delete.
//! Any other may be the load, or a newer value that the load is yet to overwrite, so none is kept until the lease ends.
//!
//! A load that outlasts its lease is a *straggler*. Until an overtaken one has written or is long overdue, only the
//! connection that holds a newer lease can store a value.

use std::sync::atomic::Ordering::Relaxed;

use super::{LeaseEnd, share};
use crate::entry::Entry;
use crate::keyspace::LockedKey;
use crate::state::{Change, ClientId, Holder, LoadState, Record, Stragglers};

impl LoadState {
    /// Notes that `client` has deleted the key, or made it stale.
    pub(crate) fn note_overtaking(&mut self, client: ClientId) {
        if let Some(lease) = &mut self.lease {
            lease.is_shared |= lease.holder == Holder::Tokenless(client);
            lease.deleter = client as u32;
        }
        if self.setbacks.stragglers.is_some()
            && let Some(stragglers) = &mut self.setbacks.stragglers
        {
            stragglers.loader.take_if(|loader| *loader == client);
            stragglers.deleter = Some(client as u32);
        }
    }

    fn drops_write_of(&self, client: ClientId, now_us: u64) -> bool {
        let is_fencing =
            |stragglers: &Stragglers| stragglers.deleter.is_some() && stragglers.timer.deadline_us > now_us;
        let is_holder = self.lease.as_ref().is_some_and(|lease| lease.holder == Holder::Tokenless(client));
        self.fenced_lease().is_some()
            || self.setbacks.stragglers.as_deref().is_some_and(is_fencing) && !is_holder
    }
}

impl LockedKey<'_> {
    /// Whether a write of this key would now be dropped.
    #[inline(always)]
    pub fn is_fenced(&mut self) -> bool {
        self.load_state().is_some_and(LoadState::has_fence) && self.has_fence_up()
    }

    #[cold]
    fn has_fence_up(&mut self) -> bool {
        let (client, now_us) = (self.local.listener.author(), self.local.now.monotonic_us);
        !self.local.store.is_replica() && self.with_load_state(|_, load| load.drops_write_of(client, now_us))
    }

    /// Drops a write of a fenced key. It is good only for those who waited before the delete.
    #[cold]
    pub(crate) fn fence(&mut self, entry: Entry) {
        let writer = self.local.listener.author();
        let may_be_newer = self.with_load_state(|locked, load| {
            load.rule.iter().for_each(|rule| _ = rule.counts.fenced_writes.fetch_add(1, Relaxed));
            let is_stragglers =
                load.setbacks.stragglers.as_ref().is_some_and(|late| late.loader == Some(writer));
            if is_stragglers || load.lease.is_none() {
                locked.count_straggler_home(load);
            } else if load.fenced_lease().is_some() {
                locked.fence_lease(load, &entry);
            } else {
                // It is most likely the new load, on another connection of a pool.
                locked.end_lease(load, LeaseEnd::Fenced);
            }
            locked.forget(load, Record::Unfilled);
            !is_stragglers
        });
        // When it is unclear which of two values is the newer, neither is kept.
        if may_be_newer && self.exists() {
            self.erase();
            self.changed(Change::Evicted);
        }
        let bytes = entry.memory();
        self.local.dispose(entry, bytes);
    }

    fn fence_lease(&mut self, load: &mut LoadState, entry: &Entry) {
        let (writer, Some(lease)) = (self.local.listener.author(), &mut load.lease) else { return };
        let (grant, is_the_load) =
            (lease.grant, lease.holder == Holder::Tokenless(writer) && !lease.is_shared);
        if !is_the_load && load.setbacks.stragglers.is_some() {
            // It may be older still.
            return;
        }
        // Whoever deletes a key may well write its new value next.
        if lease.deleter != writer as u32 && !std::mem::replace(&mut lease.written_since, true) {
            self.learn_from_write(load);
        }
        if is_the_load {
            self.end_lease(load, LeaseEnd::Fenced);
        }
        if entry.collection().is_none() {
            self.hand_over(load, grant, || (share(entry), entry.tags().into()));
        }
    }

    /// Takes back a write that was made in place, if the key is fenced, and says whether it was.
    pub(crate) fn fence_edit(&mut self) -> bool {
        let entry = self.is_fenced().then(|| self.unlink()).flatten();
        entry.map(|entry| self.fence(entry)).is_some()
    }

    /// Notes a plain load that goes on without a lease. It has a `deleter` if it has been overtaken already.
    pub(crate) fn add_straggler(
        &mut self,
        load: &mut LoadState,
        loader: Option<ClientId>,
        deleter: Option<u32>,
    ) {
        if !load.has_fence() {
            return;
        }
        let earlier = load.setbacks.stragglers.as_ref().map(|earlier| (earlier.count, earlier.deleter));
        let (count, earlier_deleter) = earlier.unwrap_or_default();
        if let (Some(stragglers), Some(_), None) = (&mut load.setbacks.stragglers, earlier_deleter, deleter) {
            // It is not outdated, but its write must not be taken for that of one which is.
            stragglers.count = count.saturating_add(1);
            return;
        }
        self.forget(load, Record::Stragglers);
        let timer = self.start_record(load, load.overdue_us());
        load.setbacks.stragglers =
            Some(Box::new(Stragglers { timer, count: count.saturating_add(1), loader, deleter }));
    }

    /// For a write that is stored. It ends one load, so if it ends the lease, as many stragglers are left as before.
    pub(crate) fn count_load_home(&mut self, load: &mut LoadState) {
        let writer = self.local.listener.author();
        match (load.lease.as_ref().map(|lease| lease.holder), load.setbacks.stragglers.is_some()) {
            (Some(Holder::Tokenless(holder)), true) => {
                let stragglers = load.setbacks.stragglers.iter_mut();
                stragglers
                    .filter(|late| late.loader == Some(writer))
                    .for_each(|late| late.loader = Some(holder));
            }
            _ => self.count_straggler_home(load),
        }
    }

    /// Takes a write for a straggler's, unless it is more likely the lease's or the deleter's own.
    fn count_straggler_home(&mut self, load: &mut LoadState) {
        let (writer, Some(stragglers)) = (self.local.listener.author(), &load.setbacks.stragglers) else {
            return;
        };
        let is_holder = load.lease.as_ref().is_some_and(|lease| lease.holder == Holder::Tokenless(writer));
        if is_holder || stragglers.deleter == Some(writer as u32) {
            return;
        }
        match &mut load.setbacks.stragglers {
            Some(stragglers) if stragglers.count > 1 => {
                stragglers.count -= 1;
                stragglers.loader.take_if(|loader| *loader == writer);
            }
            _ => self.forget(load, Record::Stragglers),
        }
    }
}
