//! HyperLogLog, in the very bytes that Redis stores, since applications copy them between servers.
//!
//! ```text
//! "HYLL" | form | 3 unused bytes | the last count, little-endian; its top bit says "outdated" | registers
//! ```
//!
//! Each of 16,384 registers holds the highest rank among the hashes that fell on it. They start in the [`sparse`]
//! form, and turn [`dense`] for good. Any client can write any bytes here, so nothing trusts them.

mod dense;
mod estimate;
mod sparse;

use std::borrow::Cow;
use std::ops::Range;

use dense::Registers;
use estimate::Histogram;
use sparse::{Cursor, Raised};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const HEADER_BYTES: usize = 16;
const FORM: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const COUNT: Range<usize> = 8..HEADER_BYTES;

/// A sketch of nothing, whose count is yet to be taken.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The header or the length is not a sketch's.
    NotASketch,
    /// The runs of the sparse form do not add up to all registers.
    Corrupt,
}

/// A string with a sketch's header.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Sketch<'a>, Invalid> {
        match (bytes, bytes.len().checked_sub(HEADER_BYTES)) {
            ([b'H', b'Y', b'L', b'L', DENSE, ..], Some(dense::BYTES))
            | ([b'H', b'Y', b'L', b'L', SPARSE, ..], Some(_)) => Ok(Sketch(bytes)),
            _ => Err(Invalid::NotASketch),
        }
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.0[FORM] == DENSE
    }

    fn body(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..]
    }

    fn registers(self) -> Option<&'a Registers> {
        self.body().try_into().ok().filter(|_| self.is_dense())
    }

    /// What [`remember_count`] has written, unless a register has changed since.
    #[inline]
    pub fn remembered_count(self) -> Option<i64> {
        self.0[COUNT].try_into().ok().map(i64::from_le_bytes).filter(|count| *count >= 0)
    }

    pub fn count(self) -> Result<i64, Invalid> {
        let histogram = match self.registers() {
            Some(registers) => dense::histogram(registers),
            None => sparse::histogram(self.body())?,
        };
        Ok(estimate::distinct(&histogram))
    }

    /// The string with these elements added, if that changes it.
    /// One that would grow past `max_sparse_bytes` turns dense.
    pub fn with(self, elements: &[&[u8]], max_sparse_bytes: usize) -> Result<Option<Vec<u8>>, Invalid> {
        let (mut bytes, mut cursor) = (Cow::Borrowed(self.0), Cursor::default());
        for element in elements {
            raise(&mut bytes, place(element), &mut cursor, max_sparse_bytes)?;
        }
        let Cow::Owned(mut bytes) = bytes else { return Ok(None) };
        forget_count(&mut bytes);
        Ok(Some(bytes))
    }
}

/// Adds elements to a dense sketch where it lies, and says whether it changed.
#[inline]
pub fn add_to_dense(sketch: &mut [u8], elements: &[&[u8]]) -> bool {
    let registers = registers_of(sketch);
    let places = elements.iter().map(|element| place(element));
    let raised = places.filter(|register| dense::raise(registers, *register) < register.rank).count();
    if raised > 0 {
        forget_count(sketch);
    }
    raised > 0
}

pub fn remember_count(sketch: &mut [u8], count: i64) {
    sketch[COUNT].copy_from_slice(&count.to_le_bytes());
}

fn forget_count(sketch: &mut [u8]) {
    sketch[COUNT.end - 1] |= 0x80;
}

#[inline]
fn registers_of(sketch: &mut [u8]) -> &mut Registers {
    (&mut sketch[HEADER_BYTES..]).try_into().expect("a dense sketch")
}

/// The highest registers of several sketches.
pub struct Union {
    registers: Registers,
    is_empty: bool,
    /// Kept up while all sketches are sparse, which is quicker than counting the registers afterwards.
    histogram: Option<Histogram>,
}

impl Default for Union {
    fn default() -> Union {
        let histogram = std::array::from_fn(|rank| if rank == 0 { REGISTERS as u32 } else { 0 });
        Union { registers: [0; dense::BYTES], is_empty: true, histogram: Some(histogram) }
    }
}

impl Union {
    pub fn add(&mut self, sketch: Sketch<'_>) -> Result<(), Invalid> {
        match sketch.registers() {
            Some(registers) if self.is_empty => self.registers = *registers,
            Some(registers) => dense::raise_all(&mut self.registers, registers),
            None => sparse::raise_all(&mut self.registers, sketch.body(), |old, new| {
                if let Some(histogram) = &mut self.histogram {
                    histogram[usize::from(old)] -= 1;
                    histogram[usize::from(new)] += 1;
                }
            })?,
        }
        self.is_empty = false;
        self.histogram.take_if(|_| sketch.is_dense());
        Ok(())
    }

    pub fn count(&self) -> i64 {
        estimate::distinct(&self.histogram.unwrap_or_else(|| dense::histogram(&self.registers)))
    }

    /// Has a dense sketch take in this union.
    pub fn add_to_dense(&self, sketch: &mut [u8]) {
        dense::raise_all(registers_of(sketch), &self.registers);
        forget_count(sketch);
    }

    /// What becomes of a sketch that is part of this union when it takes in the rest.
    pub fn written_over(&self, sketch: Sketch<'_>, max_sparse_bytes: usize) -> Result<Vec<u8>, Invalid> {
        let mut bytes = Cow::Borrowed(sketch.0);
        if self.histogram.is_none() {
            bytes = dense_with_header(sketch.0, &self.registers).into();
        } else {
            let mut cursor = Cursor::default();
            for register in dense::in_use(&self.registers) {
                raise(&mut bytes, register, &mut cursor, max_sparse_bytes)?;
            }
        }
        forget_count(bytes.to_mut());
        Ok(bytes.into_owned())
    }
}

#[derive(Clone, Copy)]
struct Register {
    index: usize,
    rank: u8,
}

/// A hash's low bits choose the register, and the lowest set bit of the rest is the rank.
#[inline]
fn place(element: &[u8]) -> Register {
    let hash = murmur_64a(element);
    let rank = (hash >> INDEX_BITS).trailing_zeros().min(64 - INDEX_BITS) + 1;
    Register { index: hash as usize % REGISTERS, rank: rank as u8 }
}

/// Austin Appleby's MurmurHash64A, with the seed that is part of the format.
#[inline]
fn murmur_64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    let scramble = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ scramble(bytes.len() as u64), |hash, word| {
        scramble(hash ^ scramble(fold(scramble(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = scramble(hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)));
    }
    fold(scramble(fold(hash)))
}

fn dense_with_header(sketch: &[u8], registers: &Registers) -> Vec<u8> {
    let mut bytes = [&sketch[..HEADER_BYTES], registers].concat();
    bytes[FORM] = DENSE;
    bytes
}

/// Copies the sketch only if it changes.
fn raise(
    sketch: &mut Cow<'_, [u8]>,
    register: Register,
    cursor: &mut Cursor,
    max_sparse_bytes: usize,
) -> Result<(), Invalid> {
    if let Some(registers) = Sketch(sketch).registers() {
        if dense::get(registers, register.index) >= register.rank {
            return Ok(());
        }
    } else if sparse::raise(sketch, register, cursor, max_sparse_bytes)? == Raised::Done {
        return Ok(());
    } else {
        let mut registers = [0; dense::BYTES];
        sparse::raise_all(&mut registers, Sketch(sketch).body(), |_, _| {})?;
        *sketch = dense_with_header(sketch, &registers).into();
    }
    dense::raise(registers_of(sketch.to_mut()), register);
    Ok(())
}
