//! Reading and changing a value of a known type in place.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use herdless_collections::{Collection, Variant};

use super::LockedKey;
use super::journal::MIN_REPLAYED_BYTES;
use crate::entry::{Entry, Value, WrongType};
use crate::shard::Place;
use crate::state::{Change, Event};

impl<'a> LockedKey<'a> {
    /// The string, counted as a read.
    #[inline]
    pub fn read_string(self) -> Result<Option<&'a [u8]>, WrongType> {
        self.into_read().map(Entry::as_string).transpose()
    }

    /// The collection, counted as a read.
    #[inline]
    pub fn read_collection<C: Variant>(self) -> Result<Option<&'a C>, WrongType> {
        self.into_read().map(Entry::as_collection).transpose()
    }

    /// Opens the string for changes, creating it or padding it with zeros to at least `length`.
    /// That counts as a change only once [`Edit::changed`] says so.
    pub fn edit_string(self, length: usize) -> Result<Edit<'a, [u8]>, WrongType> {
        self.get().map(Entry::as_string).transpose()?;
        let mut edit = Edit::<[u8]>::open(self, || Value::Bytes(b""));
        edit.entry_mut().string_mut(length);
        Ok(edit)
    }

    /// Opens the collection for changes, if it exists.
    #[inline]
    pub fn edit<C: Variant>(self) -> Result<Option<Edit<'a, C>>, WrongType> {
        if self.exists() { self.edit_or_create().map(Some) } else { Ok(None) }
    }

    /// Opens the collection for changes, or an empty one.
    #[inline]
    pub fn edit_or_create<C: Variant>(self) -> Result<Edit<'a, C>, WrongType> {
        self.get().map(Entry::as_collection::<C>).transpose()?;
        Ok(Edit::open(self, || Value::Collection(C::default().into())))
    }
}

/// A value that is being changed. When this is dropped, memory is accounted for, an emptied collection is
/// deleted, and everyone who watches the key is told if [`Edit::changed`] was called.
pub struct Edit<'a, T: ?Sized> {
    locked: LockedKey<'a>,
    place: Place,
    bytes_before: usize,
    created: bool,
    /// The hidden entry that a created one replaced. It comes back if nothing is written after all.
    displaced: Option<Entry>,
    changed: bool,
    amended: bool,

    value: PhantomData<&'a mut T>,
}

impl<'a, T: ?Sized> Edit<'a, T> {
    #[inline]
    fn open(mut locked: LockedKey<'a>, empty: impl FnOnce() -> Value<'static>) -> Edit<'a, T> {
        let (created, mut displaced) = (!locked.exists(), None);
        if created {
            displaced = locked.unlink();
            locked.put(Entry::new(locked.key, empty(), None, None));
        } else {
            locked.touch();
        }
        let place = locked.place.expect("the entry exists or was just made");
        let bytes_before = locked.shard.begin_change(place);
        Edit {
            locked,
            place,
            bytes_before,
            created,
            displaced,
            changed: false,
            amended: false,

            value: PhantomData,
        }
    }

    /// Records that the value changed, and sends the keyspace event `name` of the value's class.
    #[inline]
    pub fn changed(&mut self, name: &'static str) {
        if self.created && !self.changed {
            self.locked.notify(Event::NEW);
        }
        self.changed = true;
        self.announce(name);
    }

    /// Like [`Edit::changed`], for a change that is to be saved but does not concern those who watch the key,
    /// such as one to a stream's groups.
    pub fn changed_quietly(&mut self, event: Option<&'static str>) {
        match event {
            Some(name) if self.created => return self.changed(name),
            Some(name) => self.announce(name),
            None => {}
        }
        self.amended = true;
    }

    /// Has the clients that are blocked on the key look again.
    pub fn wake_blocked(&self) {
        self.locked.wake_blocked();
    }

    #[inline]
    fn announce(&self, name: &'static str) {
        let collection = self.entry().collection();
        self.locked.notify(
            collection.map_or(Event::string(name), |collection| Event::of_collection(collection, name)),
        );
    }

    /// The thread's random numbers, beside the value.
    pub fn with_rng(&mut self) -> (&mut T, &mut rand::rngs::SmallRng)
    where
        T: Variant,
    {
        let collection = self.locked.shard.table.get_mut(self.place).collection_mut().and_then(T::of_mut);
        (collection.expect("the type was checked"), &mut self.locked.local.rng)
    }

    #[inline(always)]
    fn entry(&self) -> &Entry {
        self.locked.shard.table.get(self.place)
    }

    #[inline(always)]
    fn entry_mut(&mut self) -> &mut Entry {
        self.locked.shard.table.get_mut(self.place)
    }
}

impl Edit<'_, [u8]> {
    pub fn bytes(&mut self) -> &mut [u8] {
        self.entry_mut().string_mut(0).expect("the type was checked")
    }
}

impl<C: Variant> Deref for Edit<'_, C> {
    type Target = C;

    #[inline]
    fn deref(&self) -> &C {
        self.entry().as_collection().expect("the type was checked")
    }
}

impl<C: Variant> DerefMut for Edit<'_, C> {
    #[inline]
    fn deref_mut(&mut self) -> &mut C {
        self.with_rng().0
    }
}

impl<T: ?Sized> Drop for Edit<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(refresh) = self.entry().refresh().filter(|_| self.changed) {
            self.entry_mut().update_refresh(refresh.after_plain_write());
        }
        self.locked.shard.end_change(self.place, self.bytes_before, self.locked.local);
        let emptied = self.entry().collection().is_some_and(Collection::is_vacant);
        self.locked.local.journalling.is_editing =
            self.entry().string_len().is_none_or(|len| len >= MIN_REPLAYED_BYTES);
        if self.created && !self.changed {
            self.locked.unlink();
            self.displaced.take().into_iter().for_each(|entry| self.locked.put(entry));
        } else if emptied {
            self.locked.delete(Event::DEL);
        } else if self.changed {
            self.locked.changed(Change::Written);
        } else if self.amended {
            self.locked.changed(Change::Amended);
        }
        self.locked.local.journalling.is_editing = false;
    }
}
