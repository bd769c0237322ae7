//! What Redis and Valkey save and herdless has no place for. It is read only to get past it.

use std::io::BufRead;

use crate::error::{Error, Result};
use crate::input::Input;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Foreign {
    #[error("an array")]
    Array,
    /// With the name of the module's type.
    #[error("data of the module type {0}")]
    Module(String),
    #[error("a module's metadata on a key")]
    KeyMetadata,
    #[error("a library of functions")]
    Functions,
    #[error("an unfinished import of slots")]
    SlotImport,
}

impl<R: BufRead> Input<R> {
    pub(crate) fn skip_array(&mut self) -> Result<Foreign> {
        let (count, has_insertion_point) = (self.length()?, self.length()? != 0);
        self.skip_lengths(has_insertion_point.into())?;
        for _ in 0..count {
            let (_index, form) = (self.length()?, self.length()?);
            match form {
                0 | 3 => self.skip_string()?,
                1 | 2 => self.skip::<8>()?,
                _ => return Err(Error::Corrupt("an array's item has an unknown form")),
            }
        }
        Ok(Foreign::Array)
    }

    pub(crate) fn skip_module(&mut self) -> Result<Foreign> {
        const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        // An id is nine letters of six bits, and a version of ten.
        let id = self.length()?;
        let name = (0..9).map(|index| char::from(LETTERS[(id >> (58 - 6 * index)) as usize & 63])).collect();
        self.skip_module_fields()?;
        Ok(Foreign::Module(name))
    }

    fn skip_module_fields(&mut self) -> Result {
        loop {
            match self.length()? {
                0 => return Ok(()),
                1 | 2 => self.skip_lengths(1)?,
                3 => self.skip::<4>()?,
                4 => self.skip::<8>()?,
                5 => self.skip_string()?,
                _ => return Err(Error::Corrupt("a module's field has an unknown form")),
            }
        }
    }

    pub(crate) fn skip_key_metadata(&mut self) -> Result<Foreign> {
        self.repeat(|class| class.skip::<4>().and_then(|()| class.skip_module_fields()))?;
        Ok(Foreign::KeyMetadata)
    }

    pub(crate) fn skip_slot_import(&mut self) -> Result<Foreign> {
        self.skip_string()?;
        self.repeat(|range| range.skip_lengths(2))?;
        Ok(Foreign::SlotImport)
    }
}
