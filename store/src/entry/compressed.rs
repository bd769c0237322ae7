//! A compressed string: its zstd frame lies where a short string would, and a [`Packing`] follows it.

use super::build::Unfinished;
use super::shape::*;
use super::{Entry, Packing, Refresh, Tag, Value};

impl Entry {
    #[inline(always)]
    pub fn is_compressed(&self) -> bool {
        self.flags() & KIND == COMPRESSED
    }

    pub(crate) fn packing_mut(&mut self) -> Option<&mut Packing> {
        self.object_of_mut()
    }

    fn packed(&self) -> Option<(&[u8], &Packing)> {
        self.object_of().map(|packing| (self.inline_bytes(), packing))
    }

    #[inline(never)]
    pub(super) fn decompressed(&self) -> Option<&[u8]> {
        self.packed().map(|(frame, packing)| packing.open(frame, self.key()))
    }

    /// If the string is compressed: what gives it later, and takes only its compressed size until then.
    pub fn deferred_string(&self) -> Option<impl FnOnce() -> Vec<u8> + Send + use<>> {
        self.packed().map(|(frame, packing)| packing.open_later(frame))
    }

    /// The length of the value, if it is a string. This decompresses nothing.
    #[inline]
    pub fn string_len(&self) -> Option<usize> {
        self.packed().map(|(_, packing)| packing.len()).or_else(|| self.string().map(<[u8]>::len))
    }

    fn of_frame(
        key: &[u8],
        (frame, packing): (&[u8], Packing),
        expiry: Option<i64>,
        refresh: Option<Refresh>,
        tags: &[Tag],
    ) -> Entry {
        let refresh = refresh.or((!tags.is_empty()).then(Refresh::default));
        let shape =
            Shape { tags: tags.len(), ..Shape::of(COMPRESSED, key, frame.len(), expiry, refresh.is_some()) };
        Unfinished::new(shape, key, frame, expiry, refresh, tags).holding(packing)
    }

    /// Like [`Entry::tagged`] with this entry's value, which stays compressed if it is.
    pub(crate) fn rewrap(
        &self,
        key: &[u8],
        expiry: Option<i64>,
        refresh: Option<Refresh>,
        tags: &[Tag],
    ) -> Entry {
        match self.packed() {
            Some((frame, packing)) => Entry::of_frame(key, (frame, packing.clone()), expiry, refresh, tags),
            None => Entry::tagged(key, self.to_value(), expiry, refresh, tags),
        }
    }

    /// The same entry to all who look, with its string given as `frame`.
    pub(crate) fn with_frame(&self, frame: &[u8], packing: Packing) -> Entry {
        let copy = Entry::of_frame(self.key(), (frame, packing), self.expiry(), self.refresh(), self.tags());
        copy.in_place_of(self)
    }

    /// The same entry to all who look, with a string that is not compressed and shares no allocation.
    pub(crate) fn with_string(&self, string: &[u8]) -> Entry {
        Entry::tagged(self.key(), Value::Bytes(string), self.expiry(), self.refresh(), self.tags())
            .in_place_of(self)
    }

    /// Takes over the use and the staleness of an entry that this one is a copy of.
    pub(crate) fn in_place_of(mut self, old: &Entry) -> Entry {
        self.inherit_use(old);
        if old.is_stale() {
            self.mark_stale();
        }
        self
    }
}
