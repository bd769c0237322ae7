//! Runs of equal registers.
//!
//! ```text
//! 00llllll            1 to 64 zeros
//! 01llllll llllllll   1 to 16,384 zeros
//! 1rrrrrll            1 to 4 registers of rank 1 to 32
//! ```
//!
//! The same registers have many spellings. Runs are split and joined just where Redis would, to get its bytes.

use std::borrow::Cow;

use arrayvec::ArrayVec;

use super::dense::{self, Registers};
use super::estimate::Histogram;
use super::{HEADER_BYTES, Invalid, REGISTERS, Register};

const MAX_RANK: u8 = 32;
const MAX_RANKED_RUN: usize = 4;
const MAX_SHORT_RUN: usize = 64;
/// After a change, this many runs are looked at for neighbours to join.
const TIDIED_RUNS: usize = 5;
/// In a smaller sketch most zeros are in long runs, so trying to skip eight bytes at once seldom pays.
const MIN_BYTES_TO_SKIP: usize = 512;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    length: usize,
}

impl Run {
    /// The run at the start of `bytes`, and its size.
    #[inline]
    fn read(bytes: &[u8]) -> Option<(Run, usize)> {
        let (rank, length, size) = match *bytes {
            [high @ 0x40..0x80, low, ..] => (0, usize::from(high & 63) << 8 | usize::from(low), 2),
            [] | [0x40..0x80] => return None,
            [byte, ..] => {
                // Without a branch, since the two kinds alternate at random.
                let ranked = byte >> 7;
                (((byte >> 2 & 31) + 1) * ranked, usize::from(byte & 63 >> (4 * ranked)), 1)
            }
        };
        Some((Run { rank, length: length + 1 }, size))
    }

    fn write(self, out: &mut impl Extend<u8>) {
        match (self.rank, self.length) {
            (_, 0) => {}
            (0, length @ ..=MAX_SHORT_RUN) => out.extend([length as u8 - 1]),
            (0, length) => out.extend((0x4000 | (length as u16 - 1)).to_be_bytes()),
            (rank, length) => out.extend([0x80 | (rank - 1) << 2 | (length as u8 - 1)]),
        }
    }
}

/// Calls `visit` with each run and the index of its first register.
#[inline]
fn walk(mut body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Invalid> {
    let mut index = 0;
    while let Some((run, size)) = Run::read(body).filter(|(run, _)| index + run.length <= REGISTERS) {
        visit(index, run);
        (index, body) = (index + run.length, &body[size..]);
    }
    if index == REGISTERS && body.is_empty() { Ok(()) } else { Err(Invalid::Corrupt) }
}

pub fn histogram(body: &[u8]) -> Result<Histogram, Invalid> {
    let mut counts = [0; 64];
    walk(body, |_, run| counts[usize::from(run.rank)] += run.length as u32).map(|()| counts)
}

/// Raises each dense register to its sparse counterpart. `raised` gets the old rank and the new.
pub fn raise_all(
    registers: &mut Registers,
    body: &[u8],
    mut raised: impl FnMut(u8, u8),
) -> Result<(), Invalid> {
    walk(body, |first, Run { rank, length }| {
        if rank > 0 {
            for index in first..first + length {
                let old = dense::raise(registers, Register { index, rank });
                raised(old, old.max(rank));
            }
        }
    })
}

/// The start of a run.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// In the whole string.
    offset: usize,
    /// That of the run before, if there is one.
    previous_offset: usize,
    first_register: usize,
}

impl Default for Cursor {
    fn default() -> Cursor {
        Cursor { offset: HEADER_BYTES, previous_offset: HEADER_BYTES, first_register: 0 }
    }
}

/// How many registers the next eight bytes cover, if each is a whole run.
#[inline]
fn length_of_eight(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    const EVEN_BYTES: u64 = u64::MAX / 257;
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    let (ranked, long) = (word >> 7 & ONES, word >> 6 & !(word >> 7) & ONES);
    let lengths = word & ((ONES * 63) ^ (ranked * 60));
    let pairs = (lengths & EVEN_BYTES) + (lengths >> 8 & EVEN_BYTES);
    (long == 0).then_some((pairs.wrapping_mul(u64::MAX / 65_535) >> 48) as usize + 8)
}

/// The run that holds a register, and its size. Moves `start` to a run before it, which no change to it can move.
#[inline]
fn find(sketch: &[u8], index: usize, start: &mut Cursor) -> Result<(Cursor, Run, usize), Invalid> {
    let mut at = Some(std::mem::take(start)).filter(|at| at.first_register <= index).unwrap_or_default();
    let has_short_runs = sketch.len() >= MIN_BYTES_TO_SKIP;
    loop {
        let (rest, wanted) = (&sketch[at.offset..], index - at.first_register);
        let (length, size, last_size) = match has_short_runs
            .then(|| length_of_eight(rest))
            .flatten()
            .filter(|length| *length <= wanted)
        {
            Some(length) => (length, 8, 1),
            None => match Run::read(rest).ok_or(Invalid::Corrupt)? {
                (run, size) if run.length > wanted => return Ok((at, run, size)),
                (run, size) => (run.length, size, size),
            },
        };
        *start = at;
        let offset = at.offset + size;
        at = Cursor {
            offset,
            previous_offset: offset - last_size,
            first_register: at.first_register + length,
        };
    }
}

#[derive(PartialEq, Eq)]
pub enum Raised {
    /// Also if the register was high enough already.
    Done,
    /// Nothing has changed, since it takes the dense form.
    DoesNotFit,
}

/// The search starts at `cursor` unless that is past the register. It is left where a search for any later one can start.
pub fn raise(
    sketch: &mut Cow<'_, [u8]>,
    Register { index, rank }: Register,
    cursor: &mut Cursor,
    max_bytes: usize,
) -> Result<Raised, Invalid> {
    if rank > MAX_RANK {
        return Ok(Raised::DoesNotFit);
    }
    let (at, run, size) = find(sketch, index, cursor)?;
    if run.rank >= rank {
        return Ok(Raised::Done);
    }
    let (before, mut pieces) = (index - at.first_register, ArrayVec::<u8, 5>::new());
    Run { length: before, ..run }.write(&mut pieces);
    Run { rank, length: 1 }.write(&mut pieces);
    Run { length: run.length - before - 1, ..run }.write(&mut pieces);
    let (old_bytes, new_bytes) = (sketch.len(), sketch.len() - size + pieces.len());
    if new_bytes > old_bytes.max(max_bytes) {
        return Ok(Raised::DoesNotFit);
    }
    if let Cow::Borrowed(bytes) = *sketch {
        // With room to grow, so that most commands allocate once.
        *sketch = Cow::Owned(Vec::with_capacity(old_bytes + 32));
        sketch.to_mut().extend_from_slice(bytes);
    }
    let bytes = sketch.to_mut();
    bytes.resize(old_bytes.max(new_bytes), 0);
    bytes.copy_within(at.offset + size..old_bytes, at.offset + pieces.len());
    bytes.truncate(new_bytes);
    bytes[at.offset..][..pieces.len()].copy_from_slice(&pieces);
    join_runs(bytes, at.previous_offset);
    Ok(Raised::Done)
}

fn join_runs(sketch: &mut Vec<u8>, mut offset: usize) {
    for _ in 0..TIDIED_RUNS {
        let Some((run, size)) = Run::read(&sketch[offset..]) else { return };
        match Run::read(&sketch[offset + size..]) {
            Some((next, _))
                if run.rank > 0 && next.rank == run.rank && run.length + next.length <= MAX_RANKED_RUN =>
            {
                sketch[offset] += next.length as u8;
                sketch.remove(offset + 1);
            }
            _ => offset += size,
        }
    }
}
