//! A dump file, one item at a time.

use std::io::{BufRead, Read};

use crate::checksum::Summed;
use crate::code::*;
use crate::error::{Error, Result, ensure};
use crate::foreign::Foreign;
use crate::input::Input;
use crate::value::{Buffers, Value};

#[derive(Debug)]
pub enum Item<'a> {
    Key(Key<'a>),
    Aux {
        name: &'a [u8],
        value: &'a [u8],
    },
    /// Something that is not a key.
    Foreign(Foreign),
}

#[derive(Debug)]
pub struct Key<'a> {
    pub db: u64,
    pub name: &'a [u8],
    pub value: Value<'a>,
    /// In Unix milliseconds.
    pub expiry: Option<i64>,
    pub idle_seconds: Option<u64>,
    pub frequency: Option<u8>,
}

/// Reads a dump. Its items can be trusted only once the end is reached, where the checksum is.
pub struct Reader<R> {
    input: Input<Summed<R>>,
    dialect: Dialect,
    version: u16,
    db: u64,
    // What has been said of the next key.
    expiry: Option<i64>,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
    name: Vec<u8>,
    buffers: Buffers,
}

fn version_of(header: [u8; 9]) -> Result<(Dialect, u16)> {
    let version = |magic: &str| str::from_utf8(&header).ok()?.strip_prefix(magic)?.parse::<u16>().ok();
    match (version("REDIS"), version("VALKEY")) {
        (Some(version), _) if REDIS_VERSIONS.contains(&version) => Ok((Dialect::Redis, version)),
        (_, Some(VALKEY_VERSION)) => Ok((Dialect::Valkey, VALKEY_VERSION)),
        (None, None) => Err(Error::NotRdb),
        _ => Err(Error::Version(header.escape_ascii().to_string())),
    }
}

/// Whether nothing is left but the mark with which a server ends a dump that it streams.
/// `redis-cli --rdb -` cannot take that back from its output.
fn has_clean_end(input: &mut Input<impl BufRead>) -> Result<bool> {
    const MARK_BYTES: usize = 40;
    let mut rest = Vec::new();
    input.source.by_ref().take(MARK_BYTES as u64 + 1).read_to_end(&mut rest)?;
    Ok(rest.is_empty() || rest.len() == MARK_BYTES && rest.iter().all(u8::is_ascii_hexdigit))
}

impl<R: Read> Reader<R> {
    /// Reads the header. `source` needs no buffer of its own.
    pub fn new(source: R) -> Result<Reader<R>> {
        let mut input = Input::new(Summed::new(source));
        let (dialect, version) = version_of(input.array()?)?;
        Ok(Reader {
            dialect,
            version,
            input,
            db: 0,
            expiry: None,
            idle_seconds: None,
            frequency: None,
            name: Vec::new(),
            buffers: Buffers::default(),
        })
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.input.source.position()
    }

    /// The next item, or `None` at the end of a sound file.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>> {
        let input = &mut self.input;
        let foreign = loop {
            match (input.byte()?, self.dialect) {
                (SELECT_DB, _) => self.db = input.length()?,
                (RESIZE_DB, _) => input.skip_lengths(2)?,
                (SLOT_INFO, _) => input.skip_lengths(3)?,
                (EXPIRY_MS, _) => self.expiry = Some(input.time()?),
                (EXPIRY_SECONDS, _) => {
                    self.expiry = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000)
                }
                (IDLE, _) => self.idle_seconds = Some(input.length()?),
                (FREQUENCY, _) => self.frequency = Some(input.byte()?),
                (REDIS_TEMPLATE_DEFINITION, Dialect::Redis) => input.define_template()?,
                (FUNCTION, _) => break input.skip_string().map(|()| Foreign::Functions)?,
                (MODULE_AUX, _) => break input.skip_module()?,
                (REDIS_KEY_METADATA, Dialect::Redis) => break input.skip_key_metadata()?,
                (VALKEY_SLOT_IMPORT, Dialect::Valkey) => break input.skip_slot_import()?,
                (AUX, _) => {
                    input.string(&mut self.name)?;
                    input.string(&mut self.buffers[0])?;
                    return Ok(Some(Item::Aux { name: &self.name, value: &self.buffers[0] }));
                }
                (END, _) if self.version < CHECKSUM_VERSION => {
                    return ensure(has_clean_end(input)?, "it goes on after its end").map(|()| None);
                }
                (END, _) => {
                    let (computed, stored) = (input.source.checksum(), input.array()?);
                    // `rdbchecksum no` stores zeros.
                    if stored != computed && stored != [0; 8] {
                        return Err(Error::Checksum);
                    }
                    return ensure(has_clean_end(input)?, "it goes on after its checksum").map(|()| None);
                }
                (kind, dialect) => {
                    input.string(&mut self.name)?;
                    return Ok(Some(Item::Key(Key {
                        db: self.db,
                        name: &self.name,
                        value: input.value(kind, dialect, &mut self.buffers)?,
                        expiry: self.expiry.take(),
                        idle_seconds: self.idle_seconds.take(),
                        frequency: self.frequency.take(),
                    })));
                }
            }
        };
        Ok(Some(Item::Foreign(foreign)))
    }
}

/// Decodes a whole dump, and counts its keys.
pub fn check(source: impl Read) -> Result<u64> {
    let (mut reader, mut keys) = (Reader::new(source)?, 0);
    while let Some(item) = reader.next_item()? {
        keys += u64::from(matches!(item, Item::Key(_)));
    }
    Ok(keys)
}
