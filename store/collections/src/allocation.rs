//! What the allocator really hands out, and buffers that ask for no more.

use std::ops::Range;

/// The size class that jemalloc gives a request for `bytes`.
#[inline]
pub const fn allocation_size(bytes: usize) -> usize {
    // 8, then steps of 16 up to 128, then four classes per doubling.
    let step = match bytes {
        0..=8 => 8,
        9..=128 => 16,
        _ => 1 << ((bytes - 1).ilog2() - 2),
    };
    (bytes + step - 1) & !(step - 1)
}

/// The size class of an `Arc<T>`.
pub(crate) const fn shared_size<T>() -> usize {
    allocation_size(2 * size_of::<usize>() + size_of::<T>())
}

/// Bytes that always lie in the smallest size class that fits them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer(Vec<u8>);

impl Buffer {
    pub fn memory(&self) -> usize {
        allocation_size(self.0.len())
    }

    #[inline]
    pub fn append(&mut self, more: &[u8]) {
        let bytes = &mut self.0;
        if more.len() > bytes.capacity() - bytes.len() {
            bytes.reserve_exact(allocation_size(bytes.len() + more.len()) - bytes.len());
        }
        bytes.extend_from_slice(more);
    }

    /// Replaces `range` with `parts`, one after the other.
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        let bytes = &mut self.0;
        let old_len = bytes.len();
        let added = total_len(parts);
        let new_len = old_len - range.len() + added;
        if new_len > bytes.capacity() {
            bytes.reserve_exact(allocation_size(new_len) - old_len);
        }
        if new_len > old_len {
            bytes.resize(new_len, 0);
        }
        if new_len != old_len {
            bytes.copy_within(range.end..old_len, range.start + added);
        }
        let mut at = range.start;
        for part in parts {
            bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        if new_len < old_len {
            bytes.truncate(new_len);
            bytes.shrink_to(allocation_size(new_len));
        }
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_to_the_next_class() {
        let classes = [0, 8, 16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
        for bytes in 0..=320 {
            assert_eq!(Some(allocation_size(bytes)), classes.into_iter().find(|&class| class >= bytes));
        }
        assert_eq!(allocation_size((1 << 20) + 1), 5 << 18);
    }

    #[test]
    fn a_buffer_holds_what_it_reports() {
        let mut buffer = Buffer::default();
        for _ in 0..500 {
            buffer.splice(0..0, &[b"ab", b"c"]);
            assert_eq!(allocation_size(buffer.0.capacity()), buffer.memory());
        }
        while !buffer.is_empty() {
            buffer.splice(0..3, &[]);
            assert_eq!(allocation_size(buffer.0.capacity()), buffer.memory());
        }
    }
}
