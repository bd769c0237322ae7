//! Six bits for each register, from the lowest bit of the first byte on. Six bytes make a group of eight.

use super::estimate::Histogram;
use super::{REGISTERS, Register};

pub const BYTES: usize = REGISTERS * 6 / 8;
pub type Registers = [u8; BYTES];

/// The first of two bytes that hold a register, and its lowest bit in them.
#[inline]
fn locate(index: usize) -> (usize, usize) {
    let byte = (index * 6 / 8).min(BYTES - 2);
    (byte, index * 6 - byte * 8)
}

#[inline]
pub fn get(registers: &Registers, index: usize) -> u8 {
    let (byte, shift) = locate(index);
    (u16::from_le_bytes([registers[byte], registers[byte + 1]]) >> shift) as u8 & 63
}

/// Returns the rank that the register had.
#[inline]
pub fn raise(registers: &mut Registers, Register { index, rank }: Register) -> u8 {
    let (old, (byte, shift)) = (get(registers, index), locate(index));
    if old < rank {
        let [low, high] = (u16::from(old ^ rank) << shift).to_le_bytes();
        registers[byte] ^= low;
        registers[byte + 1] ^= high;
    }
    old
}

/// Raises each register to the other's, without unpacking them.
///
/// Read as 16-bit words, a group has six registers that lie inside one word. Read from its second byte on, it has
/// the other two. Masked words compare as their registers do, and the compiler does many words at once.
pub fn raise_all(registers: &mut Registers, others: &Registers) {
    raise_words(registers, others, &const { [spread([0, 2, 4]), spread([6, 8, 10])] });
    raise_words(&mut registers[1..], &others[1..], &const { [spread([4, 6, 16])] });
}

/// A whole number of groups, and of vectors.
const BLOCK_WORDS: usize = 24;

/// The masks of registers that start at these bits of a group's three words. 16 means none.
const fn spread(shifts: [u32; 3]) -> [u16; BLOCK_WORDS] {
    let (mut masks, mut word) = ([0; BLOCK_WORDS], 0);
    while word < BLOCK_WORDS {
        masks[word] = (63u32 << shifts[word % 3]) as u16;
        word += 1;
    }
    masks
}

#[inline(always)]
fn raise_words<const N: usize>(ours: &mut [u8], theirs: &[u8], masks: &[[u16; BLOCK_WORDS]; N]) {
    let raise = |at: usize, ours: [u8; 2], theirs: [u8; 2]| {
        let (ours, theirs) = (u16::from_le_bytes(ours), u16::from_le_bytes(theirs));
        let gains = masks.iter().map(|mask| (theirs & mask[at]).saturating_sub(ours & mask[at]));
        gains.fold(ours, u16::wrapping_add).to_le_bytes()
    };
    let (our_blocks, our_rest) = ours.as_chunks_mut::<2>().0.as_chunks_mut::<BLOCK_WORDS>();
    let (their_blocks, their_rest) = theirs.as_chunks::<2>().0.as_chunks::<BLOCK_WORDS>();
    for (ours, theirs) in our_blocks.iter_mut().zip(their_blocks) {
        for at in 0..BLOCK_WORDS {
            ours[at] = raise(at, ours[at], theirs[at]);
        }
    }
    for (at, (ours, theirs)) in our_rest.iter_mut().zip(their_rest).enumerate() {
        *ours = raise(at, *ours, *theirs);
    }
}

#[inline]
fn groups(registers: &Registers) -> impl Iterator<Item = u64> {
    let bits = |&[a, b, c, d, e, f]: &[u8; 6]| {
        u64::from(u32::from_le_bytes([a, b, c, d])) | u64::from(u16::from_le_bytes([e, f])) << 32
    };
    registers.as_chunks().0.iter().map(bits)
}

/// The registers that are not zero, in order.
pub fn in_use(registers: &Registers) -> impl Iterator<Item = Register> {
    let unpack = |(number, group): (usize, u64)| {
        (0..8).map(move |at| Register { index: number * 8 + at, rank: (group >> (at * 6)) as u8 & 63 })
    };
    let groups = groups(registers).enumerate().filter(|(_, group)| *group != 0);
    groups.flat_map(unpack).filter(|register| register.rank > 0)
}

pub fn histogram(registers: &Registers) -> Histogram {
    // Counting neighbours together halves the increments, and seldom repeats one counter.
    let mut pairs = [0u32; 64 * 64];
    for group in groups(registers) {
        (0..4).for_each(|at| pairs[(group >> (at * 12)) as usize % (64 * 64)] += 1);
    }
    let mut counts = [0; 64];
    for (high, row) in pairs.as_chunks::<64>().0.iter().enumerate() {
        counts.iter_mut().zip(row).for_each(|(count, pairs)| *count += pairs);
        counts[high] += row.iter().sum::<u32>();
    }
    counts
}
