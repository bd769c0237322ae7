//! The CRC-64 that ends files and payloads.

use std::io::{self, BufRead, BufReader, Read};

use crc::{CRC_64_REDIS, Crc, Digest, Table};

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);
const BUFFER_BYTES: usize = 64 * 1024;

/// The checksum of the bytes given so far.
#[derive(Clone)]
pub struct Checksum(Digest<'static, u64, Table<16>>);

impl Default for Checksum {
    fn default() -> Checksum {
        Checksum(CRC.digest())
    }
}

impl Checksum {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The eight bytes to store, after these `last` ones.
    pub fn finish(mut self, last: &[u8]) -> [u8; 8] {
        self.update(last);
        self.0.finalize().to_le_bytes()
    }
}

/// Buffers a source, and sums what is taken from it a buffer at a time.
pub struct Summed<R> {
    source: BufReader<R>,
    /// How much of the source's buffer is taken, and not yet summed.
    taken: usize,
    summed_bytes: u64,
    sum: Checksum,
}

impl<R: Read> Summed<R> {
    pub fn new(source: R) -> Summed<R> {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Summed { source, taken: 0, summed_bytes: 0, sum: Checksum::default() }
    }

    pub fn position(&self) -> u64 {
        self.summed_bytes + self.taken as u64
    }

    pub fn checksum(&self) -> [u8; 8] {
        self.sum.clone().finish(&self.source.buffer()[..self.taken])
    }
}

impl<R: Read> Read for Summed<R> {
    #[inline]
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: Read> BufRead for Summed<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.source.buffer().len() {
            self.sum.update(self.source.buffer());
            self.summed_bytes = self.position();
            self.source.consume(std::mem::take(&mut self.taken));
            self.source.fill_buf()?;
        }
        Ok(&self.source.buffer()[self.taken..])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}
