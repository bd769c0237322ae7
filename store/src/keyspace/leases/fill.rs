//! Answering a lease and invalidating: `XSET`, `XRENEW`, `XRELEASE` and `XSTALE`.

use super::{LeaseEnd, share};
use crate::base::Counter;
use crate::entry::{Entry, Refresh, TagList, Value, WrongType};
use crate::keyspace::LockedKey;
use crate::state::{Change, Event, Grant, Lease, LoadState, Record, State, Token};

const FIRST_BACKOFF_US: u64 = 100_000;
const MAX_BACKOFF_US: u64 = 5_000_000;

/// A value to store with its lifetime. Durations are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fill<'a> {
    /// `None` caches "not found".
    pub value: Option<&'a [u8]>,
    /// `None` writes as `SET` does.
    pub token: Option<Token>,
    /// At least 1.
    pub ttl: Option<i64>,
    /// `None` leaves it to the key's rule.
    pub grace: Option<i64>,
    pub if_error: i64,
    /// The largest share by which the lifetime is shortened.
    pub jitter: f64,
}

impl<'a> Fill<'a> {
    fn to_value(self) -> Value<'a> {
        self.value.map_or(Value::NotFound, Value::Bytes)
    }
}

/// Why a holder gives up its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Plain,
    /// The origin failed.
    Failed,
    /// The result cannot be cached, for this many milliseconds.
    Bypass(u64),
}

impl LoadState {
    /// The open lease, if `token` is its token.
    fn held_by(&mut self, token: Token) -> Option<&mut Lease> {
        self.lease.as_mut().filter(|lease| lease.grant.token == token && !lease.is_tokenless())
    }
}

impl LockedKey<'_> {
    /// Stores a value, and says whether it is now the fresh one. A token from before the invalidation of a tag is void.
    pub fn fill(&mut self, fill: Fill<'_>, tags: &TagList<'_>) -> bool {
        let Some(token) = fill.token else {
            let stored_delta = self.stored().and_then(Entry::refresh).map(|refresh| refresh.delta);
            self.store_fresh(
                fill,
                tags,
                self.load_state().map(|load| load.delta).or(stored_delta).unwrap_or(0),
            );
            return true;
        };
        let stored = self.with_load_state(|locked, load| {
            let Some((grant, lease)) = locked.spend(load, token) else { return false };
            let load_us = locked.local.now.monotonic_us.saturating_sub(grant.granted_us);
            locked.local.observe(Counter::Loads, Counter::LoadMicros, load_us);
            load.delta = load_us.div_ceil(1000).clamp(1, u64::from(u32::MAX)) as u32;
            if let Some(rule) = &load.rule {
                rule.counts.note_fill(load_us);
            }
            let overtaken = locked.local.store.overtaken(locked.shard.id.db(), token, tags);
            let grant = overtaken.map_or(grant, |overtaken| load.void_since(grant, overtaken));
            locked.count_load(load, lease.as_ref().filter(|_| !grant.is_void()), load_us);
            if !grant.is_void() {
                locked.store_fresh(fill, tags, load.delta);
                locked.apply_change(load, Change::Written);
                return true;
            }
            locked.hand_over(load, grant, || {
                (share(&Entry::new(b"", fill.to_value(), None, None)), tags.into())
            });
            let is_deleted = overtaken.is_some_and(|overtaken| overtaken.by_delete);
            if !is_deleted && lease.is_some_and(|lease| !lease.written_since && !lease.deleted_since) {
                locked.replace_stale(fill, tags, load.delta);
            }
            false
        });
        self.local.count(if stored { Counter::Fills } else { Counter::RefusedFills });
        stored
    }

    /// Uses up a token, closing its lease if that is still open.
    fn spend(&mut self, load: &mut LoadState, token: Token) -> Option<(Grant, Option<Lease>)> {
        if load.held_by(token).is_some() {
            return self.end_lease(load, LeaseEnd::Filled).map(|lease| (lease.grant, Some(lease)));
        }
        let grant = load.late_grant(token)?;
        self.forget(load, Record::LateToken(token));
        Some((grant, None))
    }

    fn store_fresh(&mut self, fill: Fill<'_>, tags: &TagList<'_>, delta: u32) {
        let now = self.local.unix_ms;
        let shortening = if fill.jitter > 0.0 { fill.jitter * self.draw() } else { 0.0 };
        let expiry = fill.ttl.map(|ttl| now + (ttl - (ttl as f64 * shortening) as i64).max(1));
        let by_rule = || expiry.and_then(|_| self.windows_by_rule(false)).map_or(0, |refresh| refresh.grace);
        let grace = fill.grace.unwrap_or_else(by_rule);
        let refresh = Refresh { written_at: now, grace, if_error: fill.if_error, delta, reads: 0 };
        // To plain clients, a cached "not found" is a delete.
        let event = if fill.value.is_some() { Some(Event::SET) } else { self.exists().then_some(Event::DEL) };
        let tags = self.tags_named(tags);
        self.insert(
            Entry::tagged(self.key, self.local.as_offered(fill.to_value()), expiry, Some(refresh), &tags),
            event.unwrap_or(Event::NONE),
        );
        if expiry.is_some() && self.exists() {
            self.notify(Event::EXPIRE);
        }
    }

    /// Swaps a newer value into a stale entry, which stays stale and keeps its deadlines.
    fn replace_stale(&mut self, fill: Fill<'_>, tags: &TagList<'_>, delta: u32) {
        let Some(old) = self.stored().filter(|entry| entry.is_stale()) else { return };
        let refresh = old.refresh().map(|refresh| Refresh { delta, ..refresh });
        let (expiry, tags) = (old.expiry(), self.tags_named(tags));
        let mut entry =
            Entry::tagged(self.key, self.local.as_offered(fill.to_value()), expiry, refresh, &tags);
        entry.mark_stale();
        self.put(entry);
        self.changed(Change::StaleReplaced);
    }

    /// Restarts the open lease's clock, and says whether `token` is its token.
    pub fn renew(&mut self, token: Token, length_ms: Option<u64>) -> bool {
        self.with_load_state(|locked, load| {
            let key = locked.key_ref(load);
            let Some(lease) = load.held_by(token) else { return false };
            lease.length_ms = length_ms.unwrap_or(lease.length_ms);
            locked.restart_lease(key, lease);
            true
        })
    }

    /// Gives up the open lease, and says whether `token` is its token.
    pub fn release(&mut self, token: Token, release: Release) -> bool {
        self.with_load_state(|locked, load| {
            let Some(lease) =
                load.held_by(token).is_some().then(|| locked.end_lease(load, LeaseEnd::Released)).flatten()
            else {
                return false;
            };
            match release {
                Release::Failed if !(lease.written_since && locked.state(load, false) == State::Fresh) => {
                    let earlier = load.setbacks.failures();
                    let backoff_us = (FIRST_BACKOFF_US << earlier.min(16)).min(MAX_BACKOFF_US);
                    locked.record_failure(load, earlier.saturating_add(1), backoff_us);
                    locked.local.count(Counter::Failures);
                }
                Release::Bypass(ms) if !lease.grant.is_void() => {
                    locked.delete(Event::DEL);
                    load.void();
                    locked.forget(load, Record::Bypass);
                    load.setbacks.bypass = Some(locked.start_record(load, ms * 1000));
                    locked.local.count(Counter::Bypasses);
                }
                _ => {}
            }
            true
        })
    }

    /// Gives up a lease whose grant never reached its reader, with or without a token.
    pub fn decline(&mut self, token: Token) {
        self.with_load_state(|locked, load| {
            if load.lease.as_ref().is_some_and(|lease| lease.grant.token == token) {
                locked.end_lease(load, LeaseEnd::Declined);
            }
        });
    }

    /// Expires the value now, and says whether it can be served stale.
    pub fn make_stale(&mut self, grace: Option<i64>) -> Result<bool, WrongType> {
        self.check_type()?;
        self.make_stale_since(self.local.unix_ms, grace);
        Ok(self.with_load_state(|locked, load| locked.state(load, true) == State::Stale))
    }

    /// Does what an `XSTALE` in the Unix millisecond `then` would have done.
    pub(crate) fn make_stale_since(&mut self, then: i64, grace: Option<i64>) {
        if let Some(entry) = self.stored() {
            let (was_visible, mut refresh) = (!entry.is_hidden(), entry.refresh().unwrap_or_default());
            let stale_since = entry.expiry().filter(|expiry| entry.is_stale() || *expiry < then);
            refresh.grace = match (stale_since, grace) {
                (Some(since), Some(grace)) => refresh.grace.min((then - since).max(0).saturating_add(grace)),
                _ => grace.unwrap_or(refresh.grace),
            };
            self.rebuild(|entry| entry.with_lifetime(stale_since.or(Some(then)), Some(refresh)));
            // A replica's clock may be ahead of its primary's, which will say when the windows are over.
            let has_none = refresh.grace.max(refresh.if_error) == 0;
            if has_none || self.windows_left() == [0; 2] && !self.local.store.is_replica() {
                self.erase();
            } else {
                self.mark_stale();
            }
            self.changed(Change::MadeStale);
            if was_visible {
                self.notify(Event::EXPIRED);
            }
        } else {
            self.invalidated_while_absent(Change::MadeStale);
        }
    }
}
