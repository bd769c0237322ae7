//! The AUX fields that hold what Redis has no place for. `docs/internals/formats.md` gives their format.

use herdless_rdb::{Error, Input, write};
use herdless_store::{Entry, Refresh, Rule, TagList, Token, Value};

use crate::config::rule_words;

/// The version of all the fields below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Untagged,
    /// Refresh data is followed by the value's tags.
    Tagged,
}

impl Format {
    pub fn number(self) -> &'static str {
        match self {
            Format::Untagged => "1",
            Format::Tagged => "2",
        }
    }

    pub fn numbered(number: &[u8]) -> Option<Format> {
        [Format::Untagged, Format::Tagged].into_iter().find(|format| format.number().as_bytes() == number)
    }
}

pub const FORMAT: &str = "herdless-format";
pub const MAX_MEMORY: &str = "herdless-maxmemory";
pub const TOKENS: &str = "herdless-tokens";
pub const RULE: &str = "herdless-rule";
pub const LEARNED: &str = "herdless-learned";
pub const JOURNAL: &str = "herdless-journal";
pub const CLUSTER: &str = "herdless-cluster";
pub const REFRESH: &str = "herdless-refresh";
pub const HIDDEN: &str = "herdless-hidden";

const STALE: u64 = 1;
const NOT_FOUND: u64 = 2;
const EXPIRES: u64 = 4;

/// A field's value, as it is read.
pub type Fields<'a> = Input<&'a [u8]>;

/// The last token, and when that was so.
pub fn spell_tokens(last_token: Token, unix_us: i64) -> String {
    format!("{last_token} {unix_us}")
}

/// A token that the saving server cannot have passed by `unix_us`, even if it went on after the save.
pub fn read_tokens(text: &[u8], unix_us: i64) -> Option<Token> {
    let (last_token, saved_us) = str::from_utf8(text).ok()?.split_once(' ')?;
    let since_us = unix_us.checked_sub(saved_us.parse().ok()?)?.max(0) as u64;
    last_token.parse::<Token>().ok()?.checked_add(since_us).filter(|token| *token < 1 << 62)
}

pub fn write_rule(out: &mut Vec<u8>, rule: &Rule) {
    write::string(out, rule.pattern.as_bytes());
    rule_words::spell(rule).iter().for_each(|word| write::string(out, word.to_ascii_uppercase().as_bytes()));
}

/// The words that follow `XRULE SET`.
pub fn read_rule(fields: &mut Fields<'_>) -> Result<Vec<Vec<u8>>, Error> {
    let mut words = Vec::new();
    while !fields.is_at_end()? {
        words.push(fields.owned_string()?);
    }
    Ok(words)
}

pub fn write_refresh(out: &mut Vec<u8>, format: Format, entry: &Entry) {
    let Refresh { written_at, grace, if_error, delta, reads } = entry.refresh().unwrap_or_default();
    for number in [written_at, grace, if_error, delta.into(), reads.into()] {
        write::length(out, number as u64);
    }
    if format == Format::Tagged {
        write::length(out, entry.tags().len() as u64);
        entry.tags().iter().for_each(|tag| write::string(out, tag.name()));
    }
}

fn number<T: TryFrom<u64>>(fields: &mut Fields<'_>) -> Result<T, Error> {
    T::try_from(fields.length()?).map_err(|_| Error::Corrupt("refresh data is out of range"))
}

/// A value's tags, which are within the limits.
#[derive(Default)]
pub struct SavedTags(Vec<Vec<u8>>);

impl SavedTags {
    fn read(fields: &mut Fields<'_>) -> Result<SavedTags, Error> {
        let count: u16 = number(fields)?;
        let names = (0..count).map(|_| fields.owned_string()).collect::<Result<Vec<_>, _>>()?;
        TagList::new(&names).map_err(|_| Error::Corrupt("a value's tags are too many or too long"))?;
        Ok(SavedTags(names))
    }

    pub fn list(&self) -> TagList<'_> {
        TagList::new(&self.0).expect("they were checked when they were read")
    }
}

pub fn read_refresh(fields: &mut Fields<'_>, format: Format) -> Result<(Refresh, SavedTags), Error> {
    let refresh = Refresh {
        written_at: number(fields)?,
        grace: number(fields)?,
        if_error: number(fields)?,
        delta: number(fields)?,
        reads: number(fields)?,
    };
    Ok((refresh, if format == Format::Tagged { SavedTags::read(fields)? } else { SavedTags::default() }))
}

/// Starts an entry that plain commands do not see. Its value must follow, empty for "not found".
pub fn write_hidden(out: &mut Vec<u8>, format: Format, db: usize, entry: &Entry) {
    let flags =
        [(STALE, entry.is_stale()), (NOT_FOUND, entry.is_not_found()), (EXPIRES, entry.is_volatile())];
    write::length(out, db as u64);
    write::length(out, flags.iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).sum());
    entry.expiry().into_iter().for_each(|expiry| write::length(out, expiry as u64));
    write_refresh(out, format, entry);
    write::string(out, entry.key());
}

/// An entry that plain commands did not see.
pub struct Hidden {
    pub db: u64,
    pub key: Vec<u8>,
    pub entry: Entry,
    pub tags: SavedTags,
    pub is_stale: bool,
}

pub fn read_hidden(fields: &mut Fields<'_>, format: Format) -> Result<Hidden, Error> {
    let (db, flags) = (fields.length()?, fields.length()?);
    let expiry = (flags & EXPIRES != 0).then(|| number(fields)).transpose()?;
    let (refresh, tags) = read_refresh(fields, format)?;
    let (key, bytes) = (fields.owned_string()?, fields.owned_string()?);
    let value = if flags & NOT_FOUND == 0 { Value::Bytes(&bytes) } else { Value::NotFound };
    Ok(Hidden {
        db,
        entry: Entry::new(&key, value, expiry, Some(refresh)),
        key,
        tags,
        is_stale: flags & STALE != 0,
    })
}
