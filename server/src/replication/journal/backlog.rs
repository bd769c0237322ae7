//! The latest stretch of the journal, in chunks of one size, so that an offset leads straight to its byte.

use std::collections::VecDeque;

const CHUNK_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Backlog {
    /// All but the last are full.
    chunks: VecDeque<Vec<u8>>,
    spare: Option<Vec<u8>>,
    start: u64,
    end: u64,
}

impl Backlog {
    pub fn starting_at(offset: u64) -> Backlog {
        Backlog { start: offset, end: offset, ..Backlog::default() }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    /// How many bytes the history has had.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn memory(&self) -> usize {
        (self.chunks.len() + usize::from(self.spare.is_some())) * CHUNK_BYTES
    }

    /// Says whether that took another chunk.
    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) -> bool {
        self.end += bytes.len() as u64;
        if let Some(last) = self.chunks.back_mut() {
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(CHUNK_BYTES - last.len()));
            last.extend_from_slice(fitting);
        }
        for part in bytes.chunks(CHUNK_BYTES) {
            let mut chunk = self.spare.take().unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES));
            chunk.clear();
            chunk.extend_from_slice(part);
            self.chunks.push_back(chunk);
        }
        !bytes.is_empty()
    }

    /// Frees the chunks that end at or before `offset`.
    pub fn drop_before(&mut self, offset: u64) {
        while self.start + CHUNK_BYTES as u64 <= offset.min(self.end) {
            self.spare = self.chunks.pop_front();
            self.start += CHUNK_BYTES as u64;
        }
    }

    /// Some of the bytes from `offset` on: none at the end, and `None` if that offset is not held.
    pub fn read(&self, offset: u64) -> Option<&[u8]> {
        let distance = (self.start..=self.end).contains(&offset).then(|| (offset - self.start) as usize)?;
        Some(self.chunks.get(distance / CHUNK_BYTES).map_or(&[], |chunk| &chunk[distance % CHUNK_BYTES..]))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_holds_the_last_bytes_that_were_appended() {
        let (mut rng, mut backlog, mut all) =
            (SmallRng::seed_from_u64(1), Backlog::starting_at(7), vec![0; 7]);
        for round in 0..200 {
            let length = [0, 1, 100, CHUNK_BYTES - 101, CHUNK_BYTES, 3 * CHUNK_BYTES][rng.random_range(0..6)];
            backlog.append(&vec![round; length]);
            all.resize(all.len() + length, round);
            let kept_from = rng.random_range(backlog.start()..=backlog.end());
            backlog.drop_before(kept_from);
            let mut read = Vec::new();
            while let Some(bytes @ [_, ..]) = backlog.read(kept_from + read.len() as u64) {
                read.extend_from_slice(bytes);
            }
            assert!(read == all[kept_from as usize..], "round {round}");
            assert!(kept_from - backlog.start() < CHUNK_BYTES as u64);
            assert_eq!([backlog.read(backlog.start() - 1), backlog.read(backlog.end() + 1)], [None; 2]);
        }
    }
}
