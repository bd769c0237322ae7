//! The tags of an entry. They lie last, where a read that does not want them never comes.

use std::ptr;

use super::shape::*;
use super::{Entry, Tag};

impl Entry {
    #[inline(always)]
    pub(crate) fn is_tagged(&self) -> bool {
        self.flags() & REFRESH != 0 && self.shape().tags > 0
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
