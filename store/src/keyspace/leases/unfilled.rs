//! Leases without a token that lapse: is their key slow to load, or never filled?

use std::sync::atomic::Ordering::Relaxed;

use super::MEMORY_US;
use crate::base::Now;
use crate::keyspace::LockedKey;
use crate::state::{ClientId, Holder, Lease, LoadState, Loader, Record, State, Unfilled};

/// A key that is taken to be never filled makes nobody wait, at first for this many times `PROTECT`.
/// A write that comes later than that after a grant is not taken to be its load.
const QUIET_LEASES: u64 = 10;
/// This many lapses in a row make a key count as never filled.
const LAPSES_TO_GIVE_UP: u32 = 2;

impl LoadState {
    /// Whether plain reads take the key to be simply absent.
    pub(crate) fn is_never_filled(&self, now: Now) -> bool {
        self.setbacks.unfilled.is_some_and(|unfilled| now.monotonic_us < unfilled.quiet_until_us)
    }

    fn may_still_write(&self, loader: Loader, now: Now) -> bool {
        now.monotonic_us.saturating_sub(loader.granted_us)
            <= QUIET_LEASES * self.protect_ms().unwrap_or(0) * 1000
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
    /// Notes the lapse of a lease that `client`'s plain read held.
    pub(crate) fn record_unfilled(&mut self, load: &mut LoadState, lease: &Lease, client: ClientId) {
        let (now, earlier) = (self.local.now, load.setbacks.unfilled);
        let is_missing = self.state(load, true) == State::Miss;
        let lapses = earlier.map_or(0, |earlier| earlier.lapses).saturating_add(is_missing.into());
        let quiet_ms = lapses.checked_sub(LAPSES_TO_GIVE_UP).filter(|_| is_missing).map_or(0, |doublings| {
            let first_ms = QUIET_LEASES * load.protect_ms().unwrap_or(0);
            first_ms.saturating_mul(2u64.saturating_pow(doublings)).min(self.local.config.max_lease_ms)
        });
        let latest = Loader { client, granted_us: lease.grant.granted_us };
        let running = earlier.filter(|earlier| load.may_still_write(earlier.first, now));
        let (first, nils) = running.map_or((latest, 0), |running| (running.first, running.nils));
        self.forget(load, Record::Unfilled);
        let timer = self.start_record(load, quiet_ms * 1000 + MEMORY_US);
        let quiet_until_us = now.monotonic_us + quiet_ms * 1000;
        load.setbacks.unfilled = Some(Unfilled { timer, lapses, nils, quiet_until_us, first, latest });
    }

    /// Tells the rule how long the load took that this write ends, if a plain read was told to load.
    ///
    /// Pools change connections, so a writer who held no lease is taken for the earliest who did: a lease that is
    /// too long only slows the replacement of a dead holder, but one that is too short lets a herd through.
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
            rule.counts.note_fill(load_us, now.monotonic_us);
            self.note_load_time(load_us);
        }
        if let Some(unfilled) = unfilled.filter(|unfilled| load.may_still_write(unfilled.first, now)) {
            rule.counts.duplicate_loads.fetch_add(unfilled.nils.into(), Relaxed);
        }
    }
}
