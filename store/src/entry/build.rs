//! Making entries, and changing their lifetimes.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{alloc, ptr};

use herdless_collections::{Collection, allocation_size};

use super::shape::*;
use super::{Entry, HEAT_BITS, LONG_TAG, MAX_TAGS, MIN_SHARED_BYTES, Refresh, Tag, VOLATILE_TAG, Value};
use crate::base::prefetch;
use crate::base::prefetch::CACHE_LINE;

/// Below this size, a second allocation costs more in time than it can save in memory.
const MIN_BOXED_BYTES: usize = 512;

impl Entry {
    /// `expiry` is in Unix milliseconds.
    #[inline]
    pub fn new(key: &[u8], value: Value<'_>, expiry: Option<i64>, refresh: Option<Refresh>) -> Entry {
        Entry::tagged(key, value, expiry, refresh, &[])
    }

    /// An entry with tags always has refresh data, which holds their number.
    #[inline(always)]
    pub(crate) fn tagged(
        key: &[u8],
        value: Value<'_>,
        expiry: Option<i64>,
        refresh: Option<Refresh>,
        tags: &[Tag],
    ) -> Entry {
        assert!(tags.len() <= MAX_TAGS);
        let refresh = refresh.or((!tags.is_empty()).then(Refresh::default));
        let shape = |kind, inline_bytes| Shape {
            tags: tags.len(),
            ..Shape::of(kind, key, inline_bytes, expiry, refresh.is_some())
        };
        let build = |shape, inline| Unfinished::new(shape, key, inline, expiry, refresh, tags);
        match value {
            Value::Bytes(bytes) if bytes.len() >= MIN_SHARED_BYTES => {
                build(shape(SHARED, 0), &[]).holding(Arc::new(prefetch::copy(bytes)))
            }
            Value::Bytes(bytes) => {
                let (inline, boxed) = (shape(INLINE, bytes.len()), shape(BOXED, 0));
                // A value just under a size class would be pushed into the next one by its key.
                let smaller_apart = bytes.len() >= MIN_BOXED_BYTES
                    && allocation_size(boxed.size()) + allocation_size(bytes.len())
                        < allocation_size(inline.size());
                if smaller_apart {
                    build(boxed, &[]).holding(Box::<[u8]>::from(bytes))
                } else {
                    build(inline, bytes).plain()
                }
            }
            Value::Shared(bytes) => build(shape(SHARED, 0), &[]).holding(bytes),
            Value::Collection(collection) => build(shape(COLLECTION, 0), &[]).holding(collection),
            Value::NotFound => build(shape(NOT_FOUND, 0), &[]).plain(),
        }
    }

    /// The same value and tags under another key or lifetime. Only a small or compressed string is copied.
    pub fn relabel(mut self, key: &[u8], expiry: Option<i64>, refresh: Option<Refresh>) -> Entry {
        let collection =
            self.collection_mut().map(|old| std::mem::replace(old, Collection::List(Default::default())));
        let mut entry = match collection {
            Some(collection) => {
                Entry::tagged(key, Value::Collection(collection), expiry, refresh, self.tags())
            }
            None => self.rewrap(key, expiry, refresh, self.tags()),
        };
        entry.inherit_use(&self);
        entry
    }

    /// The same value, lifetime and tags under another key.
    pub fn copy_as(&self, key: &[u8]) -> Entry {
        self.rewrap(key, self.expiry(), self.refresh(), self.tags())
    }

    /// An equal entry, of which a collection may only be read. It shares most of a large value with this one.
    #[cold]
    pub(crate) fn duplicate(&self) -> Entry {
        let view = |view| Entry::new(self.key(), Value::Collection(view), self.expiry(), self.refresh());
        self.collection()
            .map(Collection::view)
            .map_or_else(|| self.copy_as(self.key()), view)
            .in_place_of(self)
    }

    /// Changes the lifetime, in place if the entry's shape allows. The entry counts as fresh again.
    pub(crate) fn with_lifetime(mut self, expiry: Option<i64>, refresh: Option<Refresh>) -> Entry {
        let shape = self.shape();
        let wanted = Shape::of(shape.flags & KIND, self.key(), shape.inline_bytes, expiry, refresh.is_some());
        if wanted.flags != shape.flags {
            let key = smallvec::SmallVec::<[u8; 64]>::from_slice(self.key());
            return self.relabel(&key, expiry, refresh);
        }
        write_lifetime(self.plain_bytes_mut(), shape, expiry, refresh);
        self
    }
}

/// An allocation with everything but its object written.
pub(super) struct Unfinished(ManuallyDrop<Entry>, Shape);

impl Unfinished {
    #[inline(always)]
    pub(super) fn new(
        shape: Shape,
        key: &[u8],
        inline: &[u8],
        expiry: Option<i64>,
        refresh: Option<Refresh>,
        tags: &[Tag],
    ) -> Unfinished {
        let key_bytes = u32::try_from(key.len()).expect("a key is shorter than 4 GB");
        let layout = shape.layout();
        // SAFETY: the layout is never empty: it has a header.
        let base = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // Systems hand out higher addresses only to a program that asks for them.
        assert!(base.addr().get() & HEAT_BITS == 0, "an address has more than 48 bits");
        let put = |offset: usize, bytes: &[u8]| {
            // SAFETY: each call below writes one part of `shape`, which sized the allocation.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), base.as_ptr().add(offset), bytes.len()) }
        };
        put(0, &[shape.flags, 0, 0, 0]);
        if shape.flags & WIDE == 0 {
            put(4, &[key_bytes as u8, inline.len() as u8]);
        } else {
            put(4, &key_bytes.to_le_bytes());
            put(8, &(inline.len() as u32).to_le_bytes());
        }
        put(shape.key, key);
        match expiry {
            Some(at) if shape.flags & FAR_EXPIRY == 0 => put(shape.expiry, &at.to_le_bytes()[..6]),
            Some(at) => put(shape.expiry, &at.to_le_bytes()),
            None => {}
        }
        if let Some(refresh) = refresh {
            put(shape.refresh, &refresh.to_bytes(shape.tags));
        }
        put(shape.value, inline);
        for (index, tag) in tags.iter().enumerate() {
            // SAFETY: the shape left room for these tags at this aligned offset.
            unsafe { base.add(shape.first_tag()).cast::<Tag>().add(index).write(tag.clone()) };
        }
        let bits =
            usize::from(expiry.is_some()) * VOLATILE_TAG + usize::from(layout.size() > CACHE_LINE) * LONG_TAG;
        let tagged = base.map_addr(|address| address | bits);
        Unfinished(ManuallyDrop::new(Entry(tagged)), shape)
    }

    #[inline(always)]
    fn plain(self) -> Entry {
        ManuallyDrop::into_inner(self.0)
    }

    pub(super) fn holding<T: Object>(self, object: T) -> Entry {
        assert_eq!(self.1.flags & KIND, T::KIND);
        // SAFETY: the shape left room for a `T` at this aligned offset.
        unsafe { self.0.object::<T>(self.1).write(object) };
        self.plain()
    }
}

pub(super) fn write_lifetime(bytes: &mut [u8], shape: Shape, expiry: Option<i64>, refresh: Option<Refresh>) {
    if let Some(at) = expiry {
        bytes[shape.expiry..shape.refresh].copy_from_slice(&at.to_le_bytes()[..shape.refresh - shape.expiry]);
    }
    if let Some(refresh) = refresh {
        bytes[shape.refresh..shape.value].copy_from_slice(&refresh.to_bytes(shape.tags));
    }
}
