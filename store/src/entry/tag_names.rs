//! Tags by their names, on the way into the store and out of it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Tag;

/// Of one value.
pub const MAX_TAGS: usize = 128;
pub const MAX_TAG_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TagError {
    #[error("a value may have {MAX_TAGS} tags at most")]
    TooMany,
    #[error("a tag may have {MAX_TAG_BYTES} bytes at most")]
    TooLong,
}

pub fn check_tag(name: &[u8]) -> Result<(), TagError> {
    if name.len() <= MAX_TAG_BYTES { Ok(()) } else { Err(TagError::TooLong) }
}

/// The tags for one value: within the limits, each once, in the order they were given.
#[derive(Clone, Debug, Default)]
pub struct TagList<'a>(SmallVec<[&'a [u8]; 4]>);

impl<'a> TagList<'a> {
    pub fn new<N: AsRef<[u8]>>(names: &'a [N]) -> Result<TagList<'a>, TagError> {
        if names.len() > MAX_TAGS {
            return Err(TagError::TooMany);
        }
        let mut list = TagList::default();
        for name in names.iter().map(AsRef::as_ref) {
            check_tag(name)?;
            if !list.0.contains(&name) {
                list.0.push(name);
            }
        }
        Ok(list)
    }

    #[inline]
    pub fn names(&self) -> &[&'a [u8]] {
        &self.0
    }
}

/// A copy of a value's tags that all its waiters can share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagNames(Option<Arc<[Box<[u8]>]>>);

impl TagNames {
    pub const NONE: TagNames = TagNames(None);

    fn copy<'a>(names: impl ExactSizeIterator<Item = &'a [u8]>) -> TagNames {
        TagNames((names.len() > 0).then(|| names.map(Box::from).collect()))
    }

    pub fn names(&self) -> &[Box<[u8]>] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl From<&[Tag]> for TagNames {
    fn from(tags: &[Tag]) -> TagNames {
        TagNames::copy(tags.iter().map(Tag::name))
    }
}

impl From<&TagList<'_>> for TagNames {
    fn from(list: &TagList<'_>) -> TagNames {
        TagNames::copy(list.names().iter().copied())
    }
}
