//! The form of a small set of integers: sorted, each as wide as the widest needs.

use crate::allocation::Buffer;

#[derive(Clone, Debug)]
pub(super) struct Integers {
    /// Little-endian, two's complement.
    bytes: Buffer,
    width: u8,
}

impl Default for Integers {
    fn default() -> Integers {
        Integers { bytes: Buffer::default(), width: 1 }
    }
}

impl Integers {
    pub fn len(&self) -> usize {
        self.bytes.len() / usize::from(self.width)
    }

    pub fn memory(&self) -> usize {
        self.bytes.memory()
    }

    pub fn sample_block(&self) -> &[u8] {
        &self.bytes
    }

    pub fn get(&self, index: usize) -> i64 {
        let width = usize::from(self.width);
        let (&top, rest) = self.bytes[index * width..][..width].split_last().expect("a width of 1 or more");
        rest.iter().rfold(i64::from(top as i8), |number, &byte| number << 8 | i64::from(byte))
    }

    /// Where `number` is, or where it would go.
    pub fn search(&self, number: i64) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).cmp(&number) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    pub fn insert(&mut self, index: usize, number: i64) {
        let sign_bits = if number < 0 { number.leading_ones() } else { number.leading_zeros() };
        let needed = (65 - sign_bits).div_ceil(8) as u8;
        if needed > self.width {
            let mut wider = Integers { bytes: Buffer::default(), width: needed };
            (0..self.len()).for_each(|index| wider.insert(index, self.get(index)));
            *self = wider;
        }
        let width = usize::from(self.width);
        self.bytes.splice(index * width..index * width, &[&number.to_le_bytes()[..width]]);
    }

    pub fn remove(&mut self, index: usize) {
        let width = usize::from(self.width);
        self.bytes.splice(index * width..(index + 1) * width, &[]);
    }
}

/// The integer that prints as exactly `bytes`: no plus sign, no leading zero, no `-0`.
pub(super) fn canonical(bytes: &[u8]) -> Option<i64> {
    match bytes {
        b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if bytes.len() <= 20 => {
            str::from_utf8(bytes).ok()?.parse().ok()
        }
        _ => None,
    }
}
