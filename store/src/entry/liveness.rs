//! Whether an entry is live. Time and tags take effect lazily, so an entry may lie in its table past its end.

use herdless_collections::{Hash, Variant};

use super::{Entry, Invalidation, NEVER};

/// What has happened to an entry, and is yet to be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overdue {
    /// Of one of its tags.
    Invalidation,
    /// It is to be made stale, or removed.
    Expiry,
    /// Some of a hash's fields have expired.
    Fields,
}

/// What an entry's tags have in store for it, and since which Unix millisecond.
type Stamp = (Invalidation, i64);

impl Entry {
    /// Tags lie apart, so they are read only if one `may_be_invalidated`.
    #[inline(always)]
    pub(crate) fn overdue(&self, unix_ms: i64, may_be_invalidated: impl FnOnce() -> bool) -> Option<Overdue> {
        if self.is_tagged() && may_be_invalidated() && self.invalidation(unix_ms).is_some() {
            Some(Overdue::Invalidation)
        } else if self.due().is_some_and(|due| unix_ms > due) {
            Some(Overdue::Expiry)
        } else {
            self.hash().is_some_and(|hash| hash.is_overdue(unix_ms)).then_some(Overdue::Fields)
        }
    }

    /// Whether plain commands see this entry at `unix_ms`, whatever has gone unnoticed.
    #[inline(always)]
    pub(crate) fn is_live(&self, unix_ms: i64, may_be_invalidated: impl FnOnce() -> bool) -> bool {
        !self.is_hidden()
            && self.overdue(unix_ms, may_be_invalidated).is_none_or(|overdue| {
                overdue == Overdue::Fields && self.hash().is_some_and(|hash| hash.outlasts(unix_ms))
            })
    }

    /// Whether anyone could be served this entry at `unix_ms`, if only as stale or as "not found".
    pub(crate) fn is_servable(&self, unix_ms: i64) -> bool {
        match self.hash() {
            Some(hash) if hash.next_expiry().is_some() => self.is_live(unix_ms, || false),
            _ => self.is_servable_despite(self.stamp(None), unix_ms),
        }
    }

    fn is_servable_despite(&self, stamp: Option<Stamp>, unix_ms: i64) -> bool {
        let has_grace =
            |(how, since): Stamp| how == Invalidation::Stale && (unix_ms - since).max(0) < self.window();
        self.lasts_until(unix_ms) && stamp.is_none_or(has_grace)
    }

    /// Whether it is stale at `unix_ms`, or past even that.
    #[inline]
    pub(crate) fn is_expired(&self, unix_ms: i64) -> bool {
        self.is_stale() || self.overdue(unix_ms, || false) == Some(Overdue::Expiry)
    }

    /// The Unix millisecond after which this entry is to be marked stale or removed.
    #[inline]
    pub(crate) fn due(&self) -> Option<i64> {
        if self.is_stale() { self.last_servable() } else { self.expiry() }
    }

    /// The length of the longer stale window.
    #[inline]
    fn window(&self) -> i64 {
        self.refresh().map_or(0, |refresh| refresh.grace.max(refresh.if_error))
    }

    /// The last Unix millisecond of that window, if there is one.
    #[inline]
    pub fn last_servable(&self) -> Option<i64> {
        let window = Some(self.window()).filter(|window| *window > 0)?;
        Some(self.expiry()?.saturating_add(window - 1))
    }

    fn lasts_until(&self, unix_ms: i64) -> bool {
        self.last_servable().or(self.expiry()).is_none_or(|last| unix_ms <= last)
    }

    #[inline(always)]
    pub(crate) fn hash(&self) -> Option<&Hash> {
        self.collection().and_then(Hash::of)
    }

    /// The earliest expiry of a hash's fields.
    #[inline(always)]
    pub(crate) fn field_expiry(&self) -> Option<i64> {
        self.hash()?.next_expiry()
    }

    /// It leaves out the invalidations that came after the cut of that number.
    #[inline]
    fn stamp(&self, as_of_cut: Option<u16>) -> Option<Stamp> {
        let stamps = self.tags().iter().map(|tag| tag.stamps(as_of_cut));
        match stamps.fold((NEVER, NEVER), |all, one| (all.0.min(one.0), all.1.min(one.1))) {
            (NEVER, NEVER) => None,
            (NEVER, staled) => Some((Invalidation::Stale, staled)),
            (deleted, staled) => Some((Invalidation::Delete, deleted.min(staled))),
        }
    }

    /// Whether an invalidation of one of its tags is yet to be carried out.
    #[inline]
    pub(crate) fn is_invalidated(&self) -> bool {
        self.stamp(None).is_some()
    }

    /// That invalidation, unless it came after the entry's time was over.
    #[inline(never)]
    pub(crate) fn invalidation(&self, unix_ms: i64) -> Option<Stamp> {
        let (how, since) = self.stamp(None).map(|(how, since)| (how, since.min(unix_ms)))?;
        self.lasts_until(since).then_some((how, since))
    }

    /// Shows the entry as the invalidations before a snapshot's cut have left it, unless they have left nothing.
    pub(crate) fn show_as_of<T>(
        &self,
        (cut, cut_ms): (u16, i64),
        visit: impl FnOnce(&Entry) -> T,
    ) -> Option<T> {
        let Some((how, since)) = self.stamp(Some(cut)) else { return Some(visit(self)) };
        self.is_servable_despite(Some((how, since)), cut_ms).then(|| {
            let expiry = self.expiry().unwrap_or(i64::MAX).min(since).min(cut_ms);
            let mut stale = self.duplicate().with_lifetime(Some(expiry), self.refresh());
            stale.mark_stale();
            visit(&stale)
        })
    }
}
