//! The form of a small set of integers: sorted, each as wide as the widest needs.

use crate::allocation::Buffer;

/// The width, and then the numbers, little-endian in two's complement.
#[derive(Clone, Debug, Default)]
pub(super) struct Integers {
    bytes: Buffer,
}

impl Integers {
    fn width(&self) -> usize {
        self.bytes.first().map_or(0, |width| usize::from(*width))
    }

    pub fn len(&self) -> usize {
        self.bytes.len().saturating_sub(1).checked_div(self.width()).unwrap_or(0)
    }

    pub fn memory(&self) -> usize {
        self.bytes.memory()
    }

    pub fn sample_block(&self) -> &[u8] {
        &self.bytes
    }

    pub fn get(&self, index: usize) -> i64 {
        let width = self.width();
        let (&top, rest) =
            self.bytes[1 + index * width..][..width].split_last().expect("a width of 1 or more");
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
        if usize::from(needed) > self.width() {
            let mut wider = Integers::default();
            wider.bytes.append(&[needed]);
            (0..self.len()).for_each(|index| wider.insert(index, self.get(index)));
            *self = wider;
        }
        let width = self.width();
        self.bytes.splice(1 + index * width..1 + index * width, &[&number.to_le_bytes()[..width]]);
    }

    pub fn remove(&mut self, index: usize) {
        let width = self.width();
        self.bytes.splice(1 + index * width..1 + (index + 1) * width, &[]);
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
