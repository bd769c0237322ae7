//! An entry's flags, and the offsets that follow from them.

use std::alloc::Layout;
use std::sync::Arc;

use herdless_collections::Collection;

use super::{Packing, REFRESH_BYTES, Tag};

const ALIGNMENT: usize = 8;

pub(super) const KIND: u8 = 0b111;
pub(super) const INLINE: u8 = 0;
pub(super) const NOT_FOUND: u8 = 1;
pub(super) const BOXED: u8 = 2;
pub(super) const SHARED: u8 = 3;
pub(super) const COLLECTION: u8 = 4;
/// Has both bytes and an object.
pub(super) const COMPRESSED: u8 = 5;
pub(super) const WIDE: u8 = 1 << 3;
pub(super) const EXPIRY: u8 = 1 << 4;
/// The expiry does not fit in 48 bits.
pub(super) const FAR_EXPIRY: u8 = 1 << 5;
pub(super) const REFRESH: u8 = 1 << 6;
pub(super) const STALE: u8 = 1 << 7;

/// What an entry of one kind holds after its bytes. No two types share a kind.
pub(super) trait Object {
    const KIND: u8;
}

impl Object for Box<[u8]> {
    const KIND: u8 = BOXED;
}

impl Object for Arc<Vec<u8>> {
    const KIND: u8 = SHARED;
}

impl Object for Collection {
    const KIND: u8 = COLLECTION;
}

impl Object for Packing {
    const KIND: u8 = COMPRESSED;
}

/// Where each part starts.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) flags: u8,
    pub(super) key: usize,
    pub(super) expiry: usize,
    pub(super) refresh: usize,
    pub(super) value: usize,
    pub(super) inline_bytes: usize,
    /// How many. Only an entry with refresh data has any.
    pub(super) tags: usize,
}

impl Shape {
    #[inline(always)]
    pub(super) fn new(flags: u8, key_bytes: usize, inline_bytes: usize) -> Shape {
        let width = |flag: u8, bytes: usize| if flags & flag == 0 { 0 } else { bytes };
        let key = 6 + width(WIDE, 6);
        let expiry = key + key_bytes;
        let refresh = expiry + width(EXPIRY, 6) + width(FAR_EXPIRY, 2);
        Shape {
            flags,
            key,
            expiry,
            refresh,
            value: refresh + width(REFRESH, REFRESH_BYTES),
            inline_bytes,
            tags: 0,
        }
    }

    #[inline(always)]
    pub(super) fn of(kind: u8, key: &[u8], inline_bytes: usize, expiry: Option<i64>, refresh: bool) -> Shape {
        let flag = |flag: u8, set: bool| if set { flag } else { 0 };
        let flags = kind
            | flag(WIDE, key.len().max(inline_bytes) > usize::from(u8::MAX))
            | flag(EXPIRY, expiry.is_some())
            | flag(FAR_EXPIRY, expiry.is_some_and(|at| at >> 48 != 0))
            | flag(REFRESH, refresh);
        Shape::new(flags, key.len(), inline_bytes)
    }

    #[inline(always)]
    pub(super) fn object(self) -> usize {
        (self.value + self.inline_bytes).next_multiple_of(ALIGNMENT)
    }

    #[inline(always)]
    pub(super) fn first_tag(self) -> usize {
        self.value_end().next_multiple_of(ALIGNMENT)
    }

    #[inline(always)]
    pub(super) fn size(self) -> usize {
        if self.tags == 0 { self.value_end() } else { self.first_tag() + self.tags * size_of::<Tag>() }
    }

    #[inline(always)]
    pub(super) fn value_end(self) -> usize {
        match self.flags & KIND {
            INLINE | NOT_FOUND => self.value + self.inline_bytes,
            BOXED => self.object() + size_of::<Box<[u8]>>(),
            SHARED => self.object() + size_of::<Arc<Vec<u8>>>(),
            COMPRESSED => self.object() + size_of::<Packing>(),
            _ => self.object() + size_of::<Collection>(),
        }
    }

    #[inline(always)]
    pub(super) fn layout(self) -> Layout {
        Layout::from_size_align(self.size(), ALIGNMENT).expect("a key's size fits in memory")
    }
}

const _: () = assert!(align_of::<Collection>() <= ALIGNMENT && align_of::<Tag>() <= ALIGNMENT);
const _: () = assert!(align_of::<Packing>() <= ALIGNMENT);
