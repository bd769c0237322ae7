//! The AUX fields that hold what Redis has no place for. `docs/snapshots.md` gives their format.

use herdless_rdb::{Error, Input, write};
use herdless_store::{Entry, Refresh, Rule, Value};

use crate::features::leases::rule_words;

/// The version of all the fields below.
pub const VERSION: &str = "1";
pub const FORMAT: &str = "herdless-format";
pub const MAX_MEMORY: &str = "herdless-maxmemory";
pub const RULE: &str = "herdless-rule";
pub const REFRESH: &str = "herdless-refresh";
pub const HIDDEN: &str = "herdless-hidden";

const STALE: u64 = 1;
const NOT_FOUND: u64 = 2;
const EXPIRES: u64 = 4;

/// A field's value, as it is read.
pub type Fields<'a> = Input<&'a [u8]>;

pub fn write_rule(out: &mut Vec<u8>, rule: &Rule) {
    write::string(out, rule.pattern.as_bytes());
    rule_words::spell(rule).iter().for_each(|word| write::string(out, word.to_ascii_uppercase().as_bytes()));
}

/// The words that follow `XRULE SET`.
pub fn read_rule(fields: &mut Fields<'_>) -> Result<Vec<Vec<u8>>, Error> {
    let mut words = Vec::new();
    while !fields.is_at_end()? {
        let mut word = Vec::new();
        fields.string(&mut word)?;
        words.push(word);
    }
    Ok(words)
}

pub fn write_refresh(out: &mut Vec<u8>, refresh: Refresh) {
    let Refresh { written_at, grace, if_error, delta, reads } = refresh;
    for number in [written_at, grace, if_error, delta.into(), reads.into()] {
        write::length(out, number as u64);
    }
}

fn number<T: TryFrom<u64>>(fields: &mut Fields<'_>) -> Result<T, Error> {
    T::try_from(fields.length()?).map_err(|_| Error::Corrupt("refresh data is out of range"))
}

pub fn read_refresh(fields: &mut Fields<'_>) -> Result<Refresh, Error> {
    Ok(Refresh {
        written_at: number(fields)?,
        grace: number(fields)?,
        if_error: number(fields)?,
        delta: number(fields)?,
        reads: number(fields)?,
    })
}

/// Starts an entry that plain commands do not see. Its value must follow, empty for "not found".
pub fn write_hidden(out: &mut Vec<u8>, db: usize, entry: &Entry) {
    let flags =
        [(STALE, entry.is_stale()), (NOT_FOUND, entry.is_not_found()), (EXPIRES, entry.is_volatile())];
    write::length(out, db as u64);
    write::length(out, flags.iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).sum());
    entry.expiry().into_iter().for_each(|expiry| write::length(out, expiry as u64));
    write_refresh(out, entry.refresh().unwrap_or_default());
    write::string(out, entry.key());
}

/// An entry that plain commands did not see.
pub struct Hidden {
    pub db: u64,
    pub key: Vec<u8>,
    pub entry: Entry,
    pub is_stale: bool,
}

pub fn read_hidden(fields: &mut Fields<'_>) -> Result<Hidden, Error> {
    let (db, flags) = (fields.length()?, fields.length()?);
    let expiry = (flags & EXPIRES != 0).then(|| number(fields)).transpose()?;
    let refresh = read_refresh(fields)?;
    let (mut key, mut bytes) = (Vec::new(), Vec::new());
    fields.string(&mut key)?;
    fields.string(&mut bytes)?;
    let value = if flags & NOT_FOUND == 0 { Value::Bytes(&bytes) } else { Value::NotFound };
    Ok(Hidden {
        db,
        entry: Entry::new(&key, value, expiry, Some(refresh)),
        key,
        is_stale: flags & STALE != 0,
    })
}
