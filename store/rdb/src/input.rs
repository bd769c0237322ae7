//! Lengths and strings, of which everything else is made.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;

use crate::code::*;
use crate::error::{Error, Result};
use crate::hash::Template;
use crate::lzf;

/// Keys and items keep their lengths in 32 bits.
const MAX_STRING_BYTES: u64 = u32::MAX as u64;

/// A source of lengths and strings.
pub struct Input<R> {
    pub(crate) source: R,
    /// How many more bytes decompression may make.
    pub(crate) may_inflate: u64,
    /// The hash templates that were defined so far.
    pub(crate) templates: BTreeMap<u64, Arc<Template>>,
    compressed: Vec<u8>,
}

impl<R: BufRead> Input<R> {
    pub fn new(source: R) -> Input<R> {
        Input { source, may_inflate: u64::MAX, templates: BTreeMap::new(), compressed: Vec::new() }
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.source.fill_buf()?.is_empty())
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        let byte = *self.source.fill_buf()?.first().ok_or(Error::Truncated)?;
        self.source.consume(1);
        Ok(byte)
    }

    /// A Unix millisecond.
    #[inline]
    pub(crate) fn time(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64> {
        match first {
            ..0x40 => Ok(first.into()),
            0x40..LENGTH_32 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            LENGTH_32 => Ok(u32::from_be_bytes(self.array()?).into()),
            LENGTH_64 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Error::Corrupt("a length has an unknown form")),
        }
    }

    /// Replaces what `out` holds with the next `count` bytes.
    #[inline]
    pub(crate) fn bytes(&mut self, count: u64, out: &mut Vec<u8>) -> Result {
        if count > MAX_STRING_BYTES {
            return Err(Error::TooLarge);
        }
        out.clear();
        while out.len() < count as usize {
            let available = self.source.fill_buf()?;
            let taken = available.len().min(count as usize - out.len());
            if taken == 0 {
                return Err(Error::Truncated);
            }
            out.extend_from_slice(&available[..taken]);
            self.source.consume(taken);
        }
        Ok(())
    }

    /// Replaces what `out` holds with the next string.
    pub fn string(&mut self, out: &mut Vec<u8>) -> Result {
        out.clear();
        let number: i32 = match self.byte()? {
            INTEGER_8 => i8::from_le_bytes(self.array()?).into(),
            INTEGER_16 => i16::from_le_bytes(self.array()?).into(),
            INTEGER_32 => i32::from_le_bytes(self.array()?),
            COMPRESSED => return self.compressed_string(out),
            first => return self.length_from(first).and_then(|count| self.bytes(count, out)),
        };
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        Ok(())
    }

    pub fn owned_string(&mut self) -> Result<Vec<u8>> {
        let mut string = Vec::new();
        self.string(&mut string).map(|()| string)
    }

    fn compressed_string(&mut self, out: &mut Vec<u8>) -> Result {
        let (stored, length) = (self.length()?, self.length()?);
        if length > self.may_inflate.min(MAX_STRING_BYTES) {
            return Err(Error::TooLarge);
        }
        self.may_inflate -= length;
        let mut compressed = std::mem::take(&mut self.compressed);
        self.bytes(stored, &mut compressed)?;
        self.compressed = compressed;
        lzf::decompress(&self.compressed, length as usize, out)
            .ok_or(Error::Corrupt("a compressed string is malformed"))
    }

    /// Reads a count, and runs `read` that many times. It must take at least a byte each time.
    #[inline]
    pub(crate) fn repeat(&mut self, mut read: impl FnMut(&mut Self) -> Result) -> Result {
        (0..self.length()?).try_for_each(|_| read(self))
    }

    pub(crate) fn skip_lengths(&mut self, count: usize) -> Result {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    pub(crate) fn skip_string(&mut self) -> Result {
        self.string(&mut Vec::new())
    }

    pub(crate) fn skip<const N: usize>(&mut self) -> Result {
        self.array::<N>().map(drop)
    }
}
