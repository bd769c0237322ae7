//! Picking one reader to refresh a value before it expires.

use rand::Rng;

use crate::entry::Entry;
use crate::keyspace::LockedKey;
use crate::shard::ThreadState;
use crate::state::{EarlyRefresh, Hint, Policy, State, Verdict};

/// `-ln(u)` for the smallest possible draw, rounded up.
const MAX_NEGATIVE_LOG: f64 = 37.0;
const RATE_READS: f64 = 100_000.0;
const RATE_CEILING: f64 = 0.1;

impl ThreadState {
    /// The verdict on a fresh entry, if that takes neither a draw nor a count of reads.
    #[inline(always)]
    pub(crate) fn sure_verdict(&self, entry: &Entry, early: Option<EarlyRefresh>) -> Option<Verdict> {
        let verdict = |ms| Verdict { hint: Hint::Use, state: State::Fresh, ms };
        let Some(expiry) = entry.expiry() else { return Some(verdict(-1)) };
        let left = expiry - self.unix_ms;
        let is_sure = match early {
            None | Some(EarlyRefresh { policy: Policy::None, .. }) => true,
            Some(EarlyRefresh { policy: Policy::Rate, .. }) => false,
            Some(EarlyRefresh { policy, beta, after }) => {
                let refresh = entry.refresh().unwrap_or_default();
                let age = (self.unix_ms - refresh.written_at).max(0) as f64;
                let reach = || self.delta_or_default(refresh.delta) as f64 * beta * MAX_NEGATIVE_LOG;
                refresh.written_at != 0 && age < after * (expiry - refresh.written_at) as f64
                    || policy == Policy::XFetch && reach() < left as f64
            }
        };
        is_sure.then(|| verdict(left))
    }

    /// Whether a rule's `EARLY` could pick a plain read of this fresh entry.
    #[inline(always)]
    pub(crate) fn is_near_expiry(&self, entry: &Entry) -> bool {
        entry.refresh().is_some_and(|refresh| refresh.written_at != 0 && self.is_within_reach(entry))
    }

    #[inline(never)]
    fn is_within_reach(&self, entry: &Entry) -> bool {
        self.sure_verdict(entry, Some(EarlyRefresh::PLAIN)).is_none()
    }

    #[inline]
    pub(crate) fn delta_or_default(&self, measured: u32) -> u64 {
        if measured == 0 { self.config.default_delta } else { u64::from(measured) }
    }
}

impl LockedKey<'_> {
    /// A number in (0, 1].
    #[inline]
    pub(crate) fn draw(&mut self) -> f64 {
        1.0 - match &self.local.store.seeded_draws {
            Some(rng) => rng.lock().random::<f64>(),
            None => self.local.rng.random::<f64>(),
        }
    }

    /// Whether this read of a fresh value is the one to refresh it.
    #[inline]
    pub(crate) fn picks(&mut self, early: EarlyRefresh) -> bool {
        let (Some(place), Some(entry)) = (self.place, self.stored()) else { return false };
        let Some(expiry) = entry.expiry().filter(|_| early.policy != Policy::None) else { return false };
        let mut refresh = entry.refresh().unwrap_or_default();
        let has_lifetime = refresh.written_at != 0;
        if has_lifetime && early.policy == Policy::Rate {
            refresh.reads = refresh.reads.saturating_add(1);
            self.shard.table.get_mut(place).update_refresh(refresh);
        }
        let draw = self.draw();
        let left = (expiry - self.local.unix_ms) as f64;
        let lifetime = (expiry - refresh.written_at) as f64;
        let age = (lifetime - left).max(0.0);
        match early.policy {
            _ if has_lifetime && age < early.after * lifetime => false,
            Policy::Linear if has_lifetime => draw < age / lifetime,
            Policy::Rate if has_lifetime => draw < RATE_CEILING.min(f64::from(refresh.reads) / RATE_READS),
            _ => {
                let reach = self.local.delta_or_default(refresh.delta) as f64 * early.beta;
                reach * MAX_NEGATIVE_LOG >= left && -reach * draw.ln() >= left
            }
        }
    }
}
