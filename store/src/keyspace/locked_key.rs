//! One key under its shard's lock: the only way to read, write or delete it.

use smallvec::SmallVec;

use crate::base::{Counter, KeyHash};
use crate::entry::{Entry, Refresh, Value};
use crate::shard::{Place, Shard, ThreadState};
use crate::state::{Change, Event, EventClass};

/// The expiry that a write gives its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Never,
    /// A Unix millisecond.
    At(i64),
    /// The old value's, with its stale windows and its tags.
    Keep,
}

/// A key, whether or not it has a value. Stale entries and cached "not found" count as absent,
/// except to the stampede methods.
pub struct LockedKey<'a> {
    pub(crate) shard: &'a mut Shard,
    pub(crate) local: &'a mut ThreadState,
    pub(crate) key: &'a [u8],
    pub(crate) hash: KeyHash,
    pub(crate) place: Option<Place>,
}

/// Reading.
impl<'a> LockedKey<'a> {
    /// The store's seeded hash of the key.
    #[inline(always)]
    pub fn hash(&self) -> u64 {
        self.hash.bits()
    }

    /// The entry, hidden or not.
    #[inline(always)]
    pub(crate) fn stored(&self) -> Option<&Entry> {
        self.place.map(|place| self.shard.table.get(place))
    }

    /// The entry, without counting a hit, a miss or a use.
    #[inline(always)]
    pub fn get(&self) -> Option<&Entry> {
        self.stored().filter(|entry| self.local.shows(entry))
    }

    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.get().is_some()
    }

    /// The entry, counted as a hit or a miss but not as a use: for `TTL`, `TYPE` and their like.
    #[inline(always)]
    pub fn inspect(&mut self) -> Option<&Entry> {
        self.count_lookup(self.exists());
        self.get()
    }

    /// The entry, counted as a hit and a use, or as a miss that the key's next write fills.
    #[inline(always)]
    pub fn read(&mut self) -> Option<&Entry> {
        if self.exists() {
            self.touch()
        } else {
            self.local.note_miss(self.hash)
        }
        self.inspect()
    }

    /// Like [`LockedKey::read`], for an entry that outlives the slot.
    #[inline(always)]
    pub fn into_read(mut self) -> Option<&'a Entry> {
        self.read()?;
        Some(self.shard.table.get(self.place?))
    }

    #[inline(always)]
    pub(crate) fn count_lookup(&mut self, hit: bool) {
        self.local.count(if hit { Counter::KeyspaceHits } else { Counter::KeyspaceMisses });
        if !hit {
            self.notify(Event(EventClass::KEY_MISS, "keymiss"));
        }
    }
}

/// Writing.
impl LockedKey<'_> {
    /// Replaces the value. An expiry in the past deletes the key instead.
    #[inline]
    pub fn set(&mut self, mut value: Value<'_>, ttl: Ttl, event: Event) {
        if self.local.offered.is_some() {
            value = self.local.as_offered(value);
        }
        let (expiry, refresh) = match (ttl, self.get()) {
            (Ttl::At(at), _) if at <= self.local.past_ms() => {
                self.delete(Event::DEL);
                return;
            }
            (Ttl::At(at), _) if matches!(value, Value::Collection(_)) => (Some(at), None),
            (Ttl::At(at), _) => (Some(at), self.windows_by_rule(false)),
            (Ttl::Keep, Some(old)) if old.is_tagged() && !matches!(value, Value::Collection(_)) => {
                let refresh = old.refresh().map(Refresh::after_plain_write);
                return self.insert(Entry::tagged(self.key, value, old.expiry(), refresh, old.tags()), event);
            }
            (Ttl::Keep, Some(old)) => (old.expiry(), old.refresh().map(Refresh::after_plain_write)),
            _ => (None, None),
        };
        self.insert(Entry::new(self.key, value, expiry, refresh), event);
    }

    /// Replaces the entry with one that was built for this key, unless the key [is fenced](LockedKey::is_fenced).
    #[inline]
    pub fn insert(&mut self, entry: Entry, event: Event) {
        debug_assert_eq!(entry.key(), self.key);
        if self.is_fenced() {
            return self.fence(entry);
        }
        if !self.exists() && !entry.is_hidden() {
            self.notify(Event::NEW);
        }
        self.put(entry);
        self.changed(Change::Written);
        self.notify(event);
    }

    /// Like [`LockedKey::insert`], but the key counts as new even if it existed, as after `RENAME`.
    pub fn insert_anew(&mut self, entry: Entry, event: Event) {
        if !self.is_fenced() {
            self.erase();
        }
        self.insert(entry, event);
    }

    /// Deletes the key, and says whether it existed. Its tokens are void either way.
    #[inline]
    pub fn delete(&mut self, event: Event) -> bool {
        let erased = self.erase();
        self.deleted(erased, event)
    }

    /// Like [`LockedKey::delete`], returning the entry.
    pub fn take(&mut self, event: Event) -> Option<Entry> {
        let entry = if self.exists() { self.unlink() } else { None };
        let was_visible = entry.as_ref().map(|_| true).or_else(|| self.erase());
        self.deleted(was_visible, event);
        entry
    }

    /// Announces a delete, given whether the entry was visible if there was one.
    #[inline]
    fn deleted(&mut self, was_visible: Option<bool>, event: Event) -> bool {
        let Some(was_visible) = was_visible else {
            self.invalidated_while_absent(Change::Deleted);
            return false;
        };
        self.changed(Change::Deleted);
        if was_visible {
            self.notify(event);
        }
        was_visible
    }

    /// Moves or removes the expiry of an existing key, keeping its stale windows.
    /// An expiry in the past deletes the key.
    pub fn set_expiry(&mut self, expiry: Option<i64>) {
        if expiry.is_some_and(|at| at <= self.local.past_ms()) {
            self.delete(Event::DEL);
            return;
        }
        let Some(entry) = self.get() else { return };
        let refresh = if expiry.is_some() { self.windows_at_expire(entry) } else { entry.refresh() };
        self.rebuild(|entry| entry.with_lifetime(expiry, refresh));
        self.touch();
        self.changed(Change::NewExpiry);
        self.notify(if expiry.is_some() { Event::EXPIRE } else { Event::generic("persist") });
    }

    /// Sends a keyspace event for this key, if its class is wanted.
    #[inline(always)]
    pub fn notify(&self, event: Event) {
        if self.local.config.events.intersects(event.0) {
            self.local.listener.event(self.shard.id.db(), self.key, event);
        }
    }
}

/// The steps of a change. `changed` must follow them before the key is let go.
impl LockedKey<'_> {
    /// Stores an entry, telling nobody.
    #[inline(always)]
    pub(crate) fn put(&mut self, mut entry: Entry) {
        entry.set_usage(self.local.usage_after_use(self.stored().map(Entry::usage)));
        self.local.warm_written(&mut entry, self.hash, self.place.map(|place| self.shard.table.get(place)));
        if entry.is_tagged() {
            self.adopt_tags(&mut entry);
        }
        let Some(place) = self.place else {
            debug_assert!(
                self.shard.table.find(self.hash, self.key).is_none(),
                "a reader has hidden this key"
            );
            self.place = Some(self.shard.insert(self.hash, entry, self.local));
            return;
        };
        self.shard.replace(place, entry, self.local);
    }

    /// Frees the entry, telling nobody. If there was one, says whether plain commands saw it.
    #[inline]
    pub(crate) fn erase(&mut self) -> Option<bool> {
        let was_visible = self.exists();
        self.shard.erase(self.place.take()?, self.local);
        self.shard.shrink(self.local);
        Some(was_visible)
    }

    /// Removes the entry, telling nobody.
    pub(crate) fn unlink(&mut self) -> Option<Entry> {
        let entry = self.shard.remove(self.place.take()?, self.local);
        self.shard.shrink(self.local);
        Some(entry)
    }

    /// Changes the entry, telling nobody.
    pub(crate) fn rebuild(&mut self, change: impl FnOnce(Entry) -> Entry) {
        let Some(place) = self.place else { return };
        let bytes = self.shard.begin_change(place);
        self.shard.table.rebuild(place, change);
        self.shard.end_change(place, bytes, self.local);
    }
}

impl Shard {
    /// Runs `act` on the key with this hash, if it is still there, for callers that came across it in a walk.
    pub(crate) fn with_key(
        &mut self,
        hash: KeyHash,
        local: &mut ThreadState,
        act: impl FnOnce(&mut LockedKey<'_>),
    ) {
        if let Some(place) = self.table.find_by_hash(hash, &local.store.hasher) {
            self.with_key_at(place, local, act);
        }
    }

    pub(crate) fn with_key_at(
        &mut self,
        place: Place,
        local: &mut ThreadState,
        act: impl FnOnce(&mut LockedKey<'_>),
    ) {
        let key = SmallVec::<[u8; 64]>::from_slice(self.table.get(place).key());
        let hash = local.store.hasher.hash(&key);
        act(&mut LockedKey { shard: self, local, key: &key, hash, place: Some(place) });
    }
}
