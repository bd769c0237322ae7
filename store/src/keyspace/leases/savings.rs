//! Counting the loads that protection has saved.
//!
//! With no protection, all who came during one load would have loaded too. Those who came before it, behind a dead
//! holder or a full budget, might have found another's value. So only a load that is stored counts, and only its own time.

use crate::base::Counter;
use crate::keyspace::{Keyspace, LockedKey};
use crate::state::{FinishedLoad, Lease, LoadState};

impl LoadState {
    /// Notes a reader who gets the old value while another loads.
    pub(crate) fn note_spared(&mut self) {
        self.lease.iter_mut().for_each(|lease| lease.spared = lease.spared.saturating_add(1));
    }
}

impl LockedKey<'_> {
    /// The key's load state, for a change that no timer or registry has to hear of.
    #[inline]
    pub(crate) fn load_state_mut(&mut self) -> Option<&mut LoadState> {
        self.shard.metadata.as_mut()?.loads.by_key.get_mut(self.key).map(|load| &mut **load)
    }

    /// How much of its lifetime the value has had. Refreshing at half of it means twice the loads, each worth half.
    pub(crate) fn percent_lived(&self) -> u8 {
        let Some(entry) = self.stored().filter(|entry| !entry.is_stale()) else { return 100 };
        let written_at = entry.refresh().map(|refresh| refresh.written_at).filter(|at| *at != 0);
        written_at.zip(entry.expiry()).map_or(0, |(written_at, expiry)| {
            ((self.local.unix_ms - written_at) * 100 / (expiry - written_at).max(1)).clamp(0, 100) as u8
        })
    }

    /// Books a load that has ended in a write, before its waiters are answered. `lease` is its own, if it is stored.
    pub(crate) fn count_load(&mut self, load: &LoadState, lease: Option<&Lease>, load_us: u64) {
        let saved = lease.map_or(0, |lease| {
            let latest = load.queue.waiters.values().rev();
            let waiters = latest.take_while(|waiter| waiter.since_us >= lease.grant.granted_us).count();
            (u64::from(lease.spared) + waiters as u64) * u64::from(lease.percent_lived) / 100
        });
        self.local.count(Counter::LeasedLoads);
        self.local.tally.add(Counter::LoadsSaved as usize, saved);
        self.local.tally.add(Counter::SavedMicros as usize, saved.saturating_mul(load_us));
        self.local.finished_load = Some(FinishedLoad { hash: self.hash(), load_us, saved });
    }
}

impl Keyspace<'_> {
    /// The load that this thread's last write under a lease ended, if that was of the key with this hash.
    pub fn take_finished_load(&mut self, hash: u64) -> Option<FinishedLoad> {
        self.local.finished_load.take().filter(|load| load.hash == hash)
    }
}
