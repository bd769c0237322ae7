//! The tags of an entry. They lie last, where a read that does not want them never comes.

use std::ptr;

use super::shape::Shape;
use super::{Entry, Refresh, Value};
use crate::tags::{MAX_TAGS, Tag};

impl Entry {
    /// Like [`Entry::new`]. An entry with tags always has refresh data, which holds their number.
    pub(crate) fn tagged(
        key: &[u8],
        value: Value<'_>,
        expiry: Option<i64>,
        refresh: Option<Refresh>,
        tags: &[Tag],
    ) -> Entry {
        const { assert!(MAX_TAGS <= u8::MAX as usize) };
        assert!(tags.len() <= MAX_TAGS);
        Entry::build(key, value, expiry, refresh.or((!tags.is_empty()).then(Refresh::default)), tags)
    }

    #[inline(always)]
    pub(crate) fn is_tagged(&self) -> bool {
        self.shape().tags > 0
    }

    #[inline(always)]
    pub(super) fn tags_in(&self, shape: Shape) -> *mut [Tag] {
        ptr::slice_from_raw_parts_mut(self.base().wrapping_add(shape.first_tag()).cast(), shape.tags)
    }

    /// In the order they were given.
    #[inline]
    pub fn tags(&self) -> &[Tag] {
        // SAFETY: the shape's number of tags was written at this aligned offset when the entry was built.
        if self.is_tagged() { unsafe { &*self.tags_in(self.shape()) } } else { &[] }
    }

    pub(crate) fn tags_mut(&mut self) -> &mut [Tag] {
        // SAFETY: as in `tags`, and `&mut self` makes the access exclusive.
        if self.is_tagged() { unsafe { &mut *self.tags_in(self.shape()) } } else { &mut [] }
    }
}
