//! Leases without a token that lapse: is their key slow to load, or never filled?

use std::sync::atomic::Ordering::Relaxed;

use crate::base::Now;
use crate::keyspace::LockedKey;
use crate::state::{ClientId, Holder, Lease, LoadState, Loader, MEMORY_US, Record, State, Unfilled};

/// A write that comes later than this many times `PROTECT` is not taken to be a load's.
const OVERDUE_LEASES: u64 = 10;
/// Each lapse doubles the next lease, this many times at most.
const MAX_DOUBLINGS: u32 = 5;
/// While nobody waits for it, a learned rule lets a load take this many times as long as the last.
const SLOW_LOADS: u64 = 16;

impl LoadState {
    /// Whether plain reads take the key to be simply absent.
    pub(crate) fn is_never_filled(&self) -> bool {
        self.setbacks.unfilled.is_some_and(|unfilled| unfilled.is_given_up)
    }

    pub(crate) fn overdue_us(&self) -> u64 {
        OVERDUE_LEASES * self.protect_ms().unwrap_or(0) * 1000
    }

    fn may_still_write(&self, loader: Loader, now: Now) -> bool {
        now.monotonic_us.saturating_sub(loader.granted_us) <= self.overdue_us()
    }

    pub(crate) fn protect_ms(&self) -> Option<u64> {
        self.rule.as_ref()?.terms.protect
    }

    /// Notes that a plain read gets nil, and so will load. `overlaps` is whether another load is known to be running.
    pub(crate) fn count_nil(&mut self, overlaps: bool) {
        if overlaps {
            self.rule.iter().for_each(|rule| _ = rule.counts.duplicate_loads.fetch_add(1, Relaxed));
        } else if let Some(unfilled) = self.setbacks.unfilled {
            self.setbacks.unfilled = Some(Unfilled { nils: unfilled.nils.saturating_add(1), ..unfilled });
        }
    }
}

impl LockedKey<'_> {
    /// The length of the lease that a plain read would take now.
    pub(crate) fn plain_lease_ms(&self, load: &LoadState) -> Option<u64> {
        let (rule, protect_ms) = (load.rule.as_ref()?, load.protect_ms()?);
        let servable_ms = match self.plain_state(load) {
            State::Fresh => self.use_fresh().ms + self.windows_left()[0],
            State::Stale => self.windows_left()[0],
            State::Miss => 0,
        };
        let unhurried_ms = (SLOW_LOADS * u64::from(load.delta)).min(servable_ms as u64 / 2);
        let first_ms = if rule.options.is_learned { protect_ms.max(unhurried_ms) } else { protect_ms };
        let lease_ms = load.setbacks.unfilled.map_or(first_ms, |unfilled| {
            let left_ms = unfilled.give_up_us.saturating_sub(self.local.now.monotonic_us) / 1000;
            let doubled_ms = first_ms << unfilled.lapses.min(MAX_DOUBLINGS);
            if servable_ms > 0 { doubled_ms } else { doubled_ms.min(left_ms).max(first_ms) }
        });
        Some(lease_ms.min(self.local.config.max_lease_ms))
    }

    /// Notes the lapse of a lease that `client`'s plain read held.
    ///
    /// A key is given up once a whole `WAIT` has brought no write. One that had a value lately is more likely
    /// to have a sick origin, and has a minute, unless its rule is learned: then waiting in vain is the greater harm.
    pub(crate) fn record_unfilled(&mut self, load: &mut LoadState, lease: &Lease, client: ClientId) {
        let (now, earlier, Some(rule)) = (self.local.now, load.setbacks.unfilled, &load.rule) else { return };
        let is_missing = self.plain_state(load) == State::Miss;
        if rule.options.is_learned && is_missing && load.pending_contention.contended == 0 {
            return;
        }
        let wait_us = rule.wait_ms(self.local.config.max_lease_ms).unwrap_or(0) * 1000;
        let patience_us = if lease.was_cached && !rule.options.is_learned { MEMORY_US } else { 0 };
        let give_up_us = earlier
            .filter(|_| is_missing)
            .map_or(lease.grant.granted_us + wait_us.max(patience_us), |earlier| earlier.give_up_us);
        let is_given_up = is_missing && lease.timer.deadline_us >= give_up_us;
        let latest = Loader { client, granted_us: lease.grant.granted_us };
        let running = earlier.filter(|earlier| load.may_still_write(earlier.first, now));
        let (first, nils) = running.map_or((latest, 0), |running| (running.first, running.nils));
        let lapses = earlier.map_or(0, |earlier| earlier.lapses).saturating_add(1);
        self.forget(load, Record::Unfilled);
        // It must outlast the next lease.
        let timer = self.start_record(load, MEMORY_US + 2 * lease.length_ms * 1000);
        load.setbacks.unfilled =
            Some(Unfilled { timer, lapses, nils, give_up_us, is_given_up, first, latest });
    }

    /// A key that has been given up stays so for as long as it is read and not written.
    pub(crate) fn remember_never_filled(&mut self, load: &mut LoadState) {
        let is_fading =
            |unfilled: &Unfilled| unfilled.timer.deadline_us < self.local.now.monotonic_us + MEMORY_US;
        if let Some(unfilled) =
            load.setbacks.unfilled.filter(|unfilled| unfilled.is_given_up && is_fading(unfilled))
        {
            self.forget(load, Record::Unfilled);
            load.setbacks.unfilled =
                Some(Unfilled { timer: self.start_record(load, 2 * MEMORY_US), ..unfilled });
        }
    }

    /// Tells the rule how long the load took that this write ends, if a plain read was told to load.
    /// Pools change connections, so a writer who held no lease is taken for the earliest who did.
    pub(crate) fn learn_from_write(&mut self, load: &LoadState) {
        let Some(rule) = &load.rule else { return };
        let (now, writer, unfilled) = (self.local.now, self.local.listener.author(), load.setbacks.unfilled);
        let lapsed = unfilled.into_iter().flat_map(|unfilled| [unfilled.first, unfilled.latest]);
        let open = load.lease.as_ref().and_then(|lease| match lease.holder {
            Holder::Tokenless(client) => Some(Loader { client, granted_us: lease.grant.granted_us }),
            Holder::Token | Holder::Bound(_) => None,
        });
        let mut loaders = lapsed.filter(|loader| load.may_still_write(*loader, now)).chain(open);
        if let Some(loader) =
            loaders.clone().find(|loader| loader.client == writer).or_else(|| loaders.next())
        {
            let load_us = now.monotonic_us.saturating_sub(loader.granted_us);
            rule.counts.note_fill(load_us);
            self.keep_load_time(rule, load_us);
            self.note_load_time(load_us);
        }
        if let Some(unfilled) = unfilled.filter(|unfilled| load.may_still_write(unfilled.first, now)) {
            rule.counts.duplicate_loads.fetch_add(unfilled.nils.into(), Relaxed);
        }
    }
}
