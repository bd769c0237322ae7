//! The small form of hashes, sets and sorted sets: short strings in one buffer.
//!
//! ```text
//! | 4 | name | 3 | Ada | 4 | born | 4 | 1815 |      two rows of two strings
//! ```

use std::ops::Range;

use crate::allocation::Buffer;

/// The longest field, value or member that a packed collection holds.
pub(crate) const MAX_STRING: usize = 64;

/// Rows of `N` strings, each of at most [`MAX_STRING`] bytes. The first string is the row's key.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed<const N: usize> {
    bytes: Buffer,
    len: u16,
}

/// A row, and where it lies in the buffer.
pub(crate) struct Row<'a, const N: usize> {
    pub index: usize,
    pub span: Range<usize>,
    pub strings: [&'a [u8]; N],
}

impl<const N: usize> Packed<N> {
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn memory(&self) -> usize {
        self.bytes.memory()
    }

    pub fn sample_block(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Row<'_, N>> {
        let bytes = &*self.bytes;
        let (mut at, mut rows) = (0, 0);
        std::iter::from_fn(move || {
            let start = at;
            bytes.get(start)?;
            let strings = std::array::from_fn(|_| {
                let string = &bytes[at + 1..][..bytes[at].into()];
                at += 1 + string.len();
                string
            });
            rows += 1;
            Some(Row { index: rows - 1, span: start..at, strings })
        })
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Row<'_, N>> {
        // Keys tend to share a prefix, so the last byte spares most calls to memcmp.
        self.rows().find(|row| row.strings[0].last() == key.last() && row.strings[0] == key)
    }

    /// Adds a row at the start of another's span, or else at the end.
    pub fn insert(&mut self, before: Option<usize>, strings: [&[u8]; N]) {
        let at = before.unwrap_or(self.bytes.len());
        self.replace(at..at, strings);
        self.len += 1;
    }

    pub fn replace(&mut self, span: Range<usize>, strings: [&[u8]; N]) {
        let lengths = strings.map(|string| [string.len() as u8]);
        let parts: [[&[u8]; 2]; N] = std::array::from_fn(|i| [&lengths[i], strings[i]]);
        self.bytes.splice(span, parts.as_flattened());
    }

    /// Whether there was a row with this key.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(Row { span, .. }) = self.find(key) else { return false };
        self.bytes.splice(span, &[]);
        self.len -= 1;
        true
    }

    pub fn remove_rows(&mut self, rows: Range<usize>) {
        let offset = |index| self.rows().nth(index).map_or(self.bytes.len(), |row| row.span.start);
        let span = offset(rows.start)..offset(rows.end);
        self.bytes.splice(span, &[]);
        self.len -= rows.len() as u16;
    }
}
