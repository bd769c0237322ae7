//! Plain reads under a rule's `PROTECT`, and what a rule does to plain writes.

use std::sync::Arc;

use crate::base::key_shape::names::is_page_index;
use crate::entry::{Entry, Refresh};
use crate::keyspace::LockedKey;
use crate::state::{Change, EarlyRefresh, Lease, LoadState, Reader, Rule, State, Verdict};

impl LockedKey<'_> {
    /// Whether a plain read gets the value, whatever the rules say.
    #[inline(always)]
    fn is_sure_hit(&self) -> bool {
        self.get().is_some_and(|entry| !self.local.is_near_expiry(entry))
    }

    /// The rule that has a say in a plain read of this key as a hash, or else as a string. A replica grants no lease.
    /// Nor does a learned rule for a plain miss that cannot wait, since whatever crowd it is in could not either.
    #[inline(always)]
    pub fn protection(&self, as_hash: bool, can_wait: bool) -> Option<&Arc<Rule>> {
        let rule = match self.stored() {
            _ if self.is_sure_hit() => return None,
            None if !can_wait => self.local.config.explicit_rule_for(self.key)?,
            _ => self.local.config.rule_for(self.key)?,
        };
        let is_right_type =
            |entry: &Entry| if as_hash { entry.hash().is_some() } else { entry.collection().is_none() };
        let applies = rule.terms.protect.is_some()
            && (rule.options.early || !self.exists())
            && self.stored().is_none_or(is_right_type);
        (applies && !self.local.store.is_replica()).then_some(rule)
    }

    /// Decides a plain read under [that rule](LockedKey::protection). The read itself is yet to be made and counted.
    pub fn acquire_plain(&mut self, rule: &Arc<Rule>) -> Verdict {
        let client = self.local.listener.author();
        let is_rechecked = self.load_state().is_some_and(|load| load.is_rechecked_by(client));
        let verdict = if self.exists() && rule.options.is_renewed {
            self.renew_lifetime();
            self.use_fresh()
        } else if self.exists() && !is_rechecked && !self.picks(EarlyRefresh::PLAIN) {
            self.load_state_mut().into_iter().for_each(LoadState::note_spared);
            self.use_fresh()
        } else {
            self.with_load_state(|locked, load| {
                // Learned rules change without a visit to every load state.
                if load.lease.is_none() && !load.queue.has_waiters() {
                    load.rule = Some(rule.clone());
                }
                if locked.plain_state(load) != State::Miss
                    && (rule.options.is_renewed || is_page_index(locked.key))
                {
                    locked.stand_by(load, true)
                } else {
                    locked.contend(load, Reader::Protected)
                }
            })
        };
        self.count_verdict(verdict);
        verdict
    }

    pub(crate) fn plain_state(&self, load: &LoadState) -> State {
        self.state(load, Reader::Protected.takes_stale(load.rule.as_deref()))
    }

    fn renew_lifetime(&mut self) {
        let lifetime = self.get().and_then(|entry| Some(entry.expiry()? - entry.refresh()?.written_at));
        if let Some(lifetime) = lifetime.filter(|_| !self.local.is_paused) {
            self.set_expiry(Some(self.local.unix_ms + lifetime));
        }
    }

    /// For a write that adds to what is there. If a plain read has been told early that the key is gone, then from
    /// here on it is, as its loader expects.
    #[inline]
    pub fn expire_if_refreshed_early(&mut self) {
        let Some(lease) = self.load_state().and_then(|load| load.lease.as_ref()) else { return };
        let is_open = !lease.grant.is_void() && lease.timer.deadline_us > self.local.now.monotonic_us;
        if is_open && lease.is_tokenless() && self.exists() {
            self.erase();
            self.changed(Change::Expired);
        }
    }

    /// Removes a stale value that a plain client is reloading, as if its grace were over, which ends no lease. Says whether it has.
    pub fn drop_stale(&mut self) -> bool {
        let is_plain_load =
            self.load_state().and_then(|load| load.lease.as_ref()).is_some_and(Lease::is_tokenless);
        let drops = is_plain_load && self.stored().is_some_and(Entry::is_stale);
        if drops {
            // Readers who throw it away load after all.
            self.load_state_mut()
                .into_iter()
                .flat_map(|load| &mut load.lease)
                .for_each(|lease| lease.spared = 0);
            self.erase();
            self.changed(Change::Expired);
        }
        drops
    }

    /// The refresh data that a rule gives a value written with an expiry.
    #[inline]
    pub(crate) fn windows_by_rule(&self, is_hash: bool) -> Option<Refresh> {
        let rule = self.local.config.rule_for_write(self.key)?;
        // Only a protected read could be served a stale hash.
        (!is_hash || rule.terms.protect.is_some()).then(|| rule.windows(self.local.unix_ms))?
    }

    /// The refresh data of `entry` once it is given an expiry. Frameworks write with `MSET` or `HSET` and then
    /// `EXPIRE`, and a rule is meant for those values too.
    pub(crate) fn windows_at_expire(&self, entry: &Entry) -> Option<Refresh> {
        let is_hash = entry.hash().is_some();
        let is_early = || self.local.config.rule_for_write(self.key).is_some_and(|rule| rule.options.early);
        match entry.refresh() {
            Some(own) if is_early() => Some(Refresh { written_at: self.local.unix_ms, ..own }),
            None if !entry.is_volatile() && (is_hash || entry.string_len().is_some()) => {
                self.windows_by_rule(is_hash)
            }
            own => own,
        }
    }

    /// Keeps with a value that a plain client has just written how long it took to load, if its rule needs that.
    pub(crate) fn keep_load_time(&mut self, rule: &Rule, load_us: u64) {
        let Some(entry) = self.get().filter(|entry| entry.collection().is_none() || entry.hash().is_some())
        else {
            return;
        };
        let by_rule = || rule.options.early.then(|| rule.windows(self.local.unix_ms))?;
        if let Some(refresh) = entry.refresh().or_else(by_rule).filter(|_| !rule.options.is_renewed) {
            let (expiry, delta) = (entry.expiry(), load_us.div_ceil(1000).clamp(1, u32::MAX.into()) as u32);
            self.rebuild(|entry| entry.with_lifetime(expiry, Some(Refresh { delta, ..refresh })));
        }
    }
}
