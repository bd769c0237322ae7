//! Tags by their names, on the way into the store and out of it.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Tag;

/// Of one value.
pub const MAX_TAGS: usize = 10_000;
const _: () = assert!(MAX_TAGS <= u16::MAX as usize);
/// Up to this many are quicker to compare with each other than to hash.
const FEW_TAGS: usize = 16;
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
        let (mut list, mut seen) = (TagList::default(), HashSet::new());
        for name in names.iter().map(AsRef::as_ref) {
            check_tag(name)?;
            let is_new = if names.len() <= FEW_TAGS { !list.0.contains(&name) } else { seen.insert(name) };
            if is_new {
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
