//! Hashes, sets, sorted sets, lists and streams.
//!
//! All but a stream start as one packed buffer and change form at Redis's default thresholds. A copy of a large
//! one shares its parts with the original, until either changes them. Nothing here reads a
//! clock or draws a number: to sample, draw an index below `len()` and ask for the `nth` item.

#![forbid(unsafe_code)]

mod allocation;
mod hash;
mod list;
mod packed;
mod set;
mod sorted_map;
mod sorted_set;
pub mod stream;
mod table;

pub use allocation::allocation_size;
pub use hash::Hash;
pub use list::{End, List};
pub use set::{Member, Set};
pub use sorted_set::SortedSet;
pub use stream::Stream;

/// The value of a key that is not a string.
#[derive(Clone, Debug)]
pub enum Collection {
    Hash(Hash),
    Set(Set),
    SortedSet(SortedSet),
    List(List),
    Stream(Stream),
}

const _: () = assert!(size_of::<Collection>() <= 40);

macro_rules! with_inner {
    ($collection:expr, $method:ident) => {
        match $collection {
            Collection::Hash(inner) => inner.$method(),
            Collection::Set(inner) => inner.$method(),
            Collection::SortedSet(inner) => inner.$method(),
            Collection::List(inner) => inner.$method(),
            Collection::Stream(inner) => inner.$method(),
        }
    };
}

impl Collection {
    pub fn len(&self) -> usize {
        with_inner!(self, len)
    }

    pub fn is_empty(&self) -> bool {
        with_inner!(self, is_empty)
    }

    /// Whether there is nothing to keep a key for. A stream without entries still has its ids and groups.
    #[inline]
    pub fn is_vacant(&self) -> bool {
        !matches!(self, Collection::Stream(_)) && self.is_empty()
    }

    /// The earliest expiry of a hash's fields.
    #[inline]
    pub fn next_expiry(&self) -> Option<i64> {
        Hash::of(self)?.next_expiry()
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        with_inner!(self, memory)
    }

    /// Unless it is empty, this starts one of the heap blocks that hold the items, and that a clone would not share.
    pub fn sample_block(&self) -> &[u8] {
        with_inner!(self, sample_block)
    }

    /// A copy that is quick to make even of millions of items, and may only be read. It has no index, so to find
    /// an item by name is to read them all.
    pub fn view(&self) -> Collection {
        match self {
            Collection::Hash(hash) => hash.view().into(),
            Collection::Set(set) => set.view().into(),
            Collection::SortedSet(set) => set.view().into(),
            Collection::List(_) | Collection::Stream(_) => self.clone(),
        }
    }

    /// The reply to `OBJECT ENCODING`.
    pub fn encoding(&self) -> &'static str {
        with_inner!(self, encoding)
    }

    /// The reply to `TYPE`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Collection::Hash(_) => "hash",
            Collection::Set(_) => "set",
            Collection::SortedSet(_) => "zset",
            Collection::List(_) => "list",
            Collection::Stream(_) => "stream",
        }
    }
}

/// One of the kinds of [`Collection`].
pub trait Variant: Default + Into<Collection> {
    fn of(collection: &Collection) -> Option<&Self>;
    fn of_mut(collection: &mut Collection) -> Option<&mut Self>;
}

macro_rules! variants {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Collection {
            fn from(inner: $kind) -> Collection {
                Collection::$kind(inner)
            }
        }

        impl Variant for $kind {
            #[inline]
            fn of(collection: &Collection) -> Option<&$kind> {
                if let Collection::$kind(inner) = collection { Some(inner) } else { None }
            }

            #[inline]
            fn of_mut(collection: &mut Collection) -> Option<&mut $kind> {
                if let Collection::$kind(inner) = collection { Some(inner) } else { None }
            }
        }
    )*};
}

variants!(Hash, Set, SortedSet, List, Stream);
