//! A key with its value, in one allocation behind a thin pointer.
//!
//! ```text
//! | flags | usage | key length | value length | key | expiry   | refresh data | value               | tags   |
//! |   1   |   3   |   1 or 4   |    1 or 4    |     | 0, 6, 8  |   0 or 32    | bytes, or an object | 8 each |
//! ```
//!
//! A 16-byte key with a 32-byte value and an expiry takes 60 bytes. An object is a `Box<[u8]>`, an
//! `Arc<Vec<u8>>` or a `Collection`, aligned to 8. The pointer's lowest bit repeats "has an expiry", so
//! that sweeps and eviction pass over lasting keys without reading them. The next bit belongs to snapshots,
//! and the third tells a prefetch to fetch more than one cache line. Its top 16 bits, which no address
//! uses, are the key's heat.

mod build;
mod compressed;
mod dictionary;
pub mod heat;
mod liveness;
mod packing;
mod places;
mod refresh;
mod shape;
mod tag_index;
mod tag_names;
mod tags;

use build::write_lifetime;
pub(crate) use dictionary::*;
pub(crate) use heat::Heat;
pub(crate) use liveness::Overdue;
pub(crate) use packing::*;
pub(crate) use places::Places;
pub use refresh::*;
pub use tag_index::*;
pub use tag_names::*;

use std::ptr::NonNull;
use std::sync::Arc;
use std::{alloc, slice};

use herdless_collections::{Collection, Variant, allocation_size};

use crate::base::prefetch;
use crate::base::prefetch::CACHE_LINE;
use shape::*;

const VOLATILE_TAG: usize = 1;
const SETTLED_TAG: usize = 2;
/// The allocation is longer than a cache line.
const LONG_TAG: usize = 4;
const HEAT_SHIFT: u32 = 48;
const HEAT_BITS: usize = 0xffff << HEAT_SHIFT;
/// From this size on, a string is shared with the replies that carry it, and grows in place.
const MIN_SHARED_BYTES: usize = 4096;
const ARC_BYTES: usize = 2 * size_of::<usize>() + size_of::<Vec<u8>>();

/// What a new entry holds.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Shared(Arc<Vec<u8>>),
    Collection(Collection),
    /// A cached "not found".
    NotFound,
}

/// A stored key.
pub struct Entry(NonNull<u8>);

// SAFETY: an entry owns its allocation as a `Box` would, and each object it can hold is `Send`.
unsafe impl Send for Entry {}
// SAFETY: `&Entry` gives only shared access, and each object it can hold is `Sync`.
unsafe impl Sync for Entry {}

/// Raw access.
impl Entry {
    #[inline(always)]
    fn base(&self) -> *mut u8 {
        self.0.as_ptr().map_addr(|address| address & !(VOLATILE_TAG | SETTLED_TAG | LONG_TAG | HEAT_BITS))
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        // SAFETY: every entry starts with its flags.
        unsafe { self.base().read() }
    }

    #[inline(always)]
    fn shape(&self) -> Shape {
        let (base, flags) = (self.base(), self.flags());
        // SAFETY: the flags say which of the two headers was written.
        let [key_bytes, inline_bytes] = unsafe {
            if flags & WIDE == 0 {
                base.add(4).cast::<[u8; 2]>().read().map(usize::from)
            } else {
                base.add(4).cast::<[u32; 2]>().read().map(|length| u32::from_le(length) as usize)
            }
        };
        let shape = Shape::new(flags, key_bytes, inline_bytes);
        // SAFETY: the shape is this entry's.
        let count = || unsafe { self.part(shape.refresh, shape.value) }.as_chunks().0[0];
        let tags = if flags & REFRESH == 0 { 0 } else { u16::from_le_bytes(count()) };
        Shape { tags: tags.into(), ..shape }
    }

    /// # Safety
    /// `from..to` must lie within the header, key, expiry, refresh data and inline bytes of this entry's shape.
    #[inline(always)]
    unsafe fn part(&self, from: usize, to: usize) -> &[u8] {
        // SAFETY: those are inside the allocation, and were written when the entry was built.
        unsafe { slice::from_raw_parts(self.base().add(from), to - from) }
    }

    /// A short string, or a compressed one's frame.
    #[inline(always)]
    fn inline_bytes(&self) -> &[u8] {
        let shape = self.shape();
        // SAFETY: the shape is this entry's.
        unsafe { self.part(shape.value, shape.value + shape.inline_bytes) }
    }

    /// Everything but the object and the tags.
    #[inline(always)]
    fn plain_bytes_mut(&mut self) -> &mut [u8] {
        let shape = self.shape();
        // SAFETY: as in `part`, and `&mut self` makes the access exclusive.
        unsafe { slice::from_raw_parts_mut(self.base(), shape.value + shape.inline_bytes) }
    }

    #[inline(always)]
    fn object<T>(&self, shape: Shape) -> *mut T {
        self.base().wrapping_add(shape.object()).cast()
    }

    #[inline(always)]
    fn object_of<T: Object>(&self) -> Option<&T> {
        // SAFETY: an entry of this kind holds a `T` there.
        (self.flags() & KIND == T::KIND).then(|| unsafe { &*self.object(self.shape()) })
    }

    #[inline(always)]
    fn object_of_mut<T: Object>(&mut self) -> Option<&mut T> {
        // SAFETY: as in `object_of`, and `&mut self` makes the access exclusive.
        (self.flags() & KIND == T::KIND).then(|| unsafe { &mut *self.object(self.shape()) })
    }
}

/// Reading.
impl Entry {
    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        let shape = self.shape();
        // SAFETY: the shape is this entry's.
        unsafe { self.part(shape.key, shape.expiry) }
    }

    /// Whether there is an expiry. This reads only the pointer.
    #[inline(always)]
    pub fn is_volatile(&self) -> bool {
        self.0.addr().get() & VOLATILE_TAG != 0
    }

    /// Whether the running snapshot has no further need of this entry. This reads only the pointer.
    #[inline(always)]
    pub(crate) fn is_settled(&self) -> bool {
        self.0.addr().get() & SETTLED_TAG != 0
    }

    /// The last Unix millisecond in which the value is fresh.
    #[inline(always)]
    pub fn expiry(&self) -> Option<i64> {
        self.is_volatile().then(|| {
            let shape = self.shape();
            // SAFETY: the header and key come first, so the eight bytes that end with the expiry always exist.
            let word =
                i64::from_le_bytes(unsafe { self.part(shape.refresh - 8, shape.refresh) }.as_chunks().0[0]);
            if shape.flags & FAR_EXPIRY == 0 { (word as u64 >> 16) as i64 } else { word }
        })
    }

    #[inline(always)]
    pub fn refresh(&self) -> Option<Refresh> {
        let shape = (self.flags() & REFRESH != 0).then(|| self.shape())?;
        // SAFETY: the shape is this entry's.
        Some(Refresh::from_bytes(unsafe { self.part(shape.refresh, shape.value) }))
    }

    /// The value, if it is a string. One that is compressed is decompressed.
    #[inline(always)]
    pub fn string(&self) -> Option<&[u8]> {
        match self.flags() & KIND {
            INLINE => Some(self.inline_bytes()),
            BOXED => self.object_of::<Box<[u8]>>().map(|bytes| &**bytes),
            COMPRESSED => self.decompressed(),
            _ => self.shared().map(|bytes| bytes.as_slice()),
        }
    }

    /// The value, if it is a string that a reply may point at.
    #[inline(always)]
    pub fn shared(&self) -> Option<&Arc<Vec<u8>>> {
        self.object_of()
    }

    #[inline(always)]
    pub fn collection(&self) -> Option<&Collection> {
        self.object_of()
    }

    #[inline(always)]
    pub fn is_not_found(&self) -> bool {
        self.flags() & KIND == NOT_FOUND
    }

    /// Whether the expiry has passed and been announced, and the entry stays only for its windows.
    #[inline(always)]
    pub fn is_stale(&self) -> bool {
        self.flags() & STALE != 0
    }

    /// Whether the entry does not exist for plain commands.
    #[inline(always)]
    pub fn is_hidden(&self) -> bool {
        self.is_stale() || self.is_not_found()
    }

    /// The name that `TYPE` gives.
    pub fn type_name(&self) -> &'static str {
        self.collection().map_or("string", Collection::type_name)
    }

    /// The value, for another entry. A collection is copied.
    pub fn to_value(&self) -> Value<'_> {
        match (self.shared(), self.string(), self.collection()) {
            (Some(shared), ..) => Value::Shared(shared.clone()),
            (_, Some(bytes), _) => Value::Bytes(bytes),
            (.., Some(collection)) => Value::Collection(collection.clone()),
            _ => Value::NotFound,
        }
    }

    /// The bytes that the allocator gave to this entry and all it owns.
    #[inline(always)]
    pub fn memory(&self) -> usize {
        allocation_size(self.shape().size()) + if self.is_inline() { 0 } else { self.memory_apart() }
    }

    /// About what the value takes in a dump or a journal.
    pub fn value_bytes(&self) -> usize {
        self.string_len().unwrap_or_else(|| self.memory())
    }

    /// That of a value with allocations of its own.
    fn memory_apart(&self) -> usize {
        match self.flags() & KIND {
            INLINE | NOT_FOUND | COMPRESSED => 0,
            BOXED => allocation_size(self.string().map_or(0, <[u8]>::len)),
            SHARED => ARC_BYTES + allocation_size(self.shared().map_or(0, |bytes| bytes.capacity())),
            _ => self.collection().map_or(0, Collection::memory),
        }
    }

    /// The 24 bits in which eviction keeps how recently or how often the key is used.
    #[inline(always)]
    pub(crate) fn usage(&self) -> u32 {
        // SAFETY: every entry starts with these four bytes.
        u32::from_le_bytes(unsafe { self.part(0, 4) }.as_chunks().0[0]) >> 8
    }

    /// This reads only the pointer.
    #[inline(always)]
    pub(crate) fn heat(&self) -> Heat {
        Heat((self.0.addr().get() >> HEAT_SHIFT) as u16)
    }

    pub(crate) fn allocation(&self) -> *const u8 {
        self.base()
    }

    pub(crate) fn is_inline(&self) -> bool {
        self.flags() & KIND == INLINE
    }

    /// Whether both are short strings with nothing else, or both with only an expiry.
    #[inline(always)]
    pub(crate) fn is_bare_like(&self, other: &Entry) -> bool {
        self.flags() & !EXPIRY == INLINE && self.flags() == other.flags()
    }

    /// Starts loading the header and a short key.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        prefetch::for_read(self.base().addr());
    }

    /// Starts loading a short value too.
    #[inline(always)]
    pub(crate) fn prefetch_with_value(&self) {
        let (start, long) = (self.base().addr(), self.0.addr().get() & LONG_TAG != 0);
        prefetch::for_read(start);
        if long || !start.is_multiple_of(CACHE_LINE) {
            prefetch::for_read(start + CACHE_LINE);
        }
        if long {
            prefetch::for_read(start + 2 * CACHE_LINE - 1);
        }
    }
}

/// Changing.
impl Entry {
    #[inline(always)]
    pub(crate) fn set_usage(&mut self, usage: u32) {
        let header = (usage << 8 | u32::from(self.flags())).to_le_bytes();
        // SAFETY: every entry starts with these four bytes, and `&mut self` makes the access exclusive.
        unsafe { self.base().cast::<[u8; 4]>().write(header) };
    }

    #[inline(always)]
    pub(crate) fn set_heat(&mut self, heat: Heat) {
        let tagged =
            self.0.as_ptr().map_addr(|address| address & !HEAT_BITS | usize::from(heat.0) << HEAT_SHIFT);
        self.0 = NonNull::new(tagged).expect("only the heat changed");
    }

    /// Takes over all that eviction knows of the entry that this one replaces.
    pub(crate) fn inherit_use(&mut self, old: &Entry) {
        self.set_usage(old.usage());
        self.set_heat(old.heat());
    }

    #[inline(always)]
    pub(crate) fn set_settled(&mut self, settled: bool) {
        let tag = if settled { SETTLED_TAG } else { 0 };
        let tagged = self.0.as_ptr().map_addr(|address| address & !SETTLED_TAG | tag);
        self.0 = NonNull::new(tagged).expect("only a tag changed");
    }

    pub(crate) fn mark_stale(&mut self) {
        self.plain_bytes_mut()[0] |= STALE;
    }

    /// Overwrites refresh data that the entry already has.
    pub(crate) fn update_refresh(&mut self, refresh: Refresh) {
        let shape = self.shape();
        write_lifetime(self.plain_bytes_mut(), shape, None, Some(refresh));
    }

    #[inline]
    pub(crate) fn collection_mut(&mut self) -> Option<&mut Collection> {
        self.object_of_mut()
    }

    /// The string, first padded with zeros to at least `length`.
    pub(crate) fn string_mut(&mut self, length: usize) -> Option<&mut [u8]> {
        if self.is_compressed() {
            *self = self.with_string(self.string()?);
        }
        let old = self.string()?;
        if old.len() < length && self.shared().is_none() {
            let mut grown = vec![0; length];
            grown[..old.len()].copy_from_slice(old);
            let value =
                if length < MIN_SHARED_BYTES { Value::Bytes(&grown) } else { Value::Shared(grown.into()) };
            let mut entry = Entry::tagged(self.key(), value, self.expiry(), self.refresh(), self.tags());
            entry.inherit_use(self);
            *self = entry;
        }
        let shape = self.shape();
        match shape.flags & KIND {
            INLINE => Some(&mut self.plain_bytes_mut()[shape.value..]),
            BOXED => self.object_of_mut::<Box<[u8]>>().map(|bytes| &mut **bytes),
            _ => {
                let bytes = Arc::make_mut(self.object_of_mut::<Arc<Vec<u8>>>()?);
                if length > bytes.capacity() {
                    // Size classes grow geometrically, which keeps repeated appends linear.
                    bytes.reserve_exact(allocation_size(length) - bytes.len());
                }
                bytes.resize(length.max(bytes.len()), 0);
                Some(bytes)
            }
        }
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        let shape = self.shape();
        // SAFETY: the kind names the object's type, the shape is the one that was allocated, and
        // nothing of the entry is used again.
        unsafe {
            if shape.tags > 0 {
                self.tags_in(shape).drop_in_place();
            }
            match shape.flags & KIND {
                BOXED => self.object::<Box<[u8]>>(shape).drop_in_place(),
                SHARED => self.object::<Arc<Vec<u8>>>(shape).drop_in_place(),
                COLLECTION => self.object::<Collection>(shape).drop_in_place(),
                COMPRESSED => self.object::<Packing>(shape).drop_in_place(),
                _ => {}
            }
            alloc::dealloc(self.base(), shape.layout());
        }
    }
}

/// The key holds another type than the command works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

impl Entry {
    #[inline(always)]
    pub fn as_string(&self) -> Result<&[u8], WrongType> {
        self.string().ok_or(WrongType)
    }

    #[inline]
    pub fn as_collection<C: Variant>(&self) -> Result<&C, WrongType> {
        self.collection().and_then(C::of).ok_or(WrongType)
    }
}
