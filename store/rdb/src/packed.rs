//! The layouts in which Redis packs a small collection into one string.
//!
//! ```text
//! listpack: | bytes: 4 | count: 2 | (form, data, own length)...      | 0xff |
//! ziplist:  | bytes: 4 | tail: 4 | count: 2 | (previous length, form, data)... | 0xff |
//! intset:   | width: 4 | count: 4 | integers... |
//! ```

use crate::error::{Error, Result};

const TERMINATOR: u8 = 0xff;
/// The count of a listpack or ziplist that has too many items to say.
const MANY: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub enum Layout {
    Listpack,
    Ziplist,
    Intset,
}

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    /// The bytes, or an integer's digits.
    #[inline]
    pub fn text(self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Element::Bytes(bytes) => bytes,
            Element::Integer(number) => digits.format(number).as_bytes(),
        }
    }
}

/// The rest of a packed string. Each method gives `None` if that is too short.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.0.split_off(..width)?.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn integer(&mut self, width: usize) -> Option<Element<'a>> {
        let mut word = [0; 8];
        word[8 - width..].copy_from_slice(self.0.split_off(..width)?);
        Some(Element::Integer(i64::from_le_bytes(word) >> (64 - 8 * width)))
    }

    fn bytes(&mut self, count: usize) -> Option<Element<'a>> {
        self.0.split_off(..count).map(Element::Bytes)
    }

    fn listpack_element(&mut self) -> Option<Element<'a>> {
        let (before, form) = (self.0.len(), self.byte()?);
        let element = match form {
            ..0x80 => Element::Integer(form.into()),
            0x80..0xc0 => self.bytes(usize::from(form & 0x3f))?,
            0xc0..0xe0 => Element::Integer((i16::from_be_bytes([form, self.byte()?]) << 3 >> 3).into()),
            0xe0..0xf0 => {
                self.byte().and_then(|low| self.bytes(usize::from(form & 0xf) << 8 | usize::from(low)))?
            }
            0xf0 => self.unsigned(4).and_then(|count| self.bytes(count))?,
            0xf1..=0xf4 => self.integer([2, 3, 4, 8][usize::from(form - 0xf1)])?,
            _ => return None,
        };
        // The element's length follows in groups of seven bits, the highest first. Where that length is all
        // ones, some versions of Redis put an empty group before it.
        let (length, mut stated) = (before - self.0.len(), 0);
        for _ in 0..5 {
            stated = stated << 7 | usize::from(self.byte()? & 0x7f);
            if stated == length {
                return Some(element);
            }
        }
        None
    }

    fn ziplist_element(&mut self) -> Option<Element<'a>> {
        if self.byte()? == 0xfe {
            self.unsigned(4)?;
        }
        match self.byte()? {
            form @ ..0x40 => self.bytes(form.into()),
            form @ 0x40..0x80 => {
                self.byte().and_then(|low| self.bytes(usize::from(form & 0x3f) << 8 | usize::from(low)))
            }
            0x80 => self.unsigned(4).and_then(|count| self.bytes((count as u32).swap_bytes() as usize)),
            0xc0 => self.integer(2),
            0xd0 => self.integer(4),
            0xe0 => self.integer(8),
            0xf0 => self.integer(3),
            0xfe => self.integer(1),
            form @ 0xf1..0xfe => Some(Element::Integer(i64::from(form - 0xf1))),
            _ => None,
        }
    }
}

impl Layout {
    fn malformed(self) -> Error {
        Error::Corrupt(match self {
            Layout::Listpack => "a listpack is malformed",
            Layout::Ziplist => "a ziplist is malformed",
            Layout::Intset => "an intset is malformed",
        })
    }

    /// The elements' bytes, their stated count, and an intset's width.
    fn open(self, packed: &[u8]) -> Option<(Rest<'_>, usize, usize)> {
        let mut rest = Rest(packed);
        let first = rest.unsigned(4)?;
        if let Layout::Intset = self {
            let count = rest.unsigned(4)?;
            return [2, 4, 8].contains(&first).then_some((rest, count, first));
        }
        if let Layout::Ziplist = self {
            rest.unsigned(4)?;
        }
        let count = rest.unsigned(2)?;
        (first == packed.len() && *rest.0.split_off_last()? == TERMINATOR).then_some((rest, count, 0))
    }

    /// Visits the elements `N` at a time, with integers as text.
    pub fn rows<const N: usize>(self, packed: &[u8], mut visit: impl FnMut([&[u8]; N]) -> Result) -> Result {
        let (mut rest, stated, width) = self.open(packed).ok_or(self.malformed())?;
        let (mut count, mut digits) = (0, [itoa::Buffer::new(); N]);
        while !rest.0.is_empty() {
            let mut row: [&[u8]; N] = [&[]; N];
            for (cell, digits) in row.iter_mut().zip(&mut digits) {
                let element = match self {
                    Layout::Listpack => rest.listpack_element(),
                    Layout::Ziplist => rest.ziplist_element(),
                    Layout::Intset => rest.integer(width),
                };
                *cell = element.ok_or_else(|| self.malformed())?.text(digits);
            }
            visit(row)?;
            count += N;
        }
        if count == stated || stated == MANY && width == 0 { Ok(()) } else { Err(self.malformed()) }
    }
}

/// A listpack whose elements do not come in rows.
pub struct Listpack<'a>(Rest<'a>);

impl<'a> Listpack<'a> {
    pub fn open(packed: &'a [u8]) -> Result<Listpack<'a>> {
        Layout::Listpack.open(packed).map(|(rest, ..)| Listpack(rest)).ok_or(Layout::Listpack.malformed())
    }

    pub fn is_at_end(&self) -> bool {
        self.0.0.is_empty()
    }

    #[inline]
    pub fn element(&mut self) -> Result<Element<'a>> {
        self.0.listpack_element().ok_or_else(|| Layout::Listpack.malformed())
    }
}

pub struct ListpackWriter {
    bytes: Vec<u8>,
    /// How many elements it has.
    pub len: usize,
}

impl Default for ListpackWriter {
    fn default() -> ListpackWriter {
        ListpackWriter { bytes: vec![0; 6], len: 0 }
    }
}

impl ListpackWriter {
    pub fn integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.element(&bytes[..1], &[]),
            -0x1000..0x1000 => self.element(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000_0000..0x8000_0000 => self.element(&[0xf3], &bytes[..4]),
            _ => self.element(&[0xf4], &bytes),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        let [a, b, c, d] = (bytes.len() as u32).to_le_bytes();
        match bytes.len() {
            ..0x40 => self.element(&[0x80 | a], bytes),
            0x40..0x1000 => self.element(&[0xe0 | b, a], bytes),
            _ => self.element(&[0xf0, a, b, c, d], bytes),
        }
    }

    #[inline]
    fn element(&mut self, form: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(form);
        self.bytes.extend_from_slice(data);
        let length = form.len() + data.len();
        let highest = length.ilog2() / 7;
        let group = |index: u32| (length >> (7 * index)) as u8 & 0x7f | u8::from(index < highest) << 7;
        self.bytes.extend((0..=highest).rev().map(group));
        self.len += 1;
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(TERMINATOR);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..6].copy_from_slice(&(self.len.min(MANY) as u16).to_le_bytes());
        self.bytes
    }
}
