//! What `DUMP` gives and `RESTORE` takes: `| type | value | version: 2 | checksum: 8 |`.

use std::borrow::Cow;

use crate::checksum::Checksum;
use crate::code::*;
use crate::error::{Error, Result, ensure};
use crate::input::Input;
use crate::value::{Buffers, Value};
use crate::write::{self, Source};

pub fn dump(value: Source<'_>) -> Vec<u8> {
    dump_in(Dialect::Redis, value)
}

pub fn dump_in(dialect: Dialect, value: Source<'_>) -> Vec<u8> {
    let mut out = vec![value.kind(dialect)];
    match value {
        Source::String(bytes) => write::string(&mut out, bytes),
        Source::Collection(collection) => {
            write::items(&mut out, collection, 0, usize::MAX, dialect);
        }
    }
    let version = write::version(value.kind(Dialect::Redis) == REDIS_HASH_EXPIRING, dialect);
    out.extend(version.to_le_bytes());
    out.extend(Checksum::default().finish(&out));
    out
}

/// Decodes a payload whose compressed strings come to at most `max_inflated_bytes`.
/// A wrong footer is [`Error::Checksum`] or [`Error::Version`].
pub fn restore(payload: &[u8], max_inflated_bytes: u64) -> Result<Value<'static>> {
    let (summed, stored) = payload.split_last_chunk().ok_or(Error::Checksum)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Checksum)?;
    let dialect = match u16::from_le_bytes(*version) {
        VALKEY_VERSION => Dialect::Valkey,
        version if version <= *REDIS_VERSIONS.end() => Dialect::Redis,
        version => return Err(Error::Version(version.to_string())),
    };
    if Checksum::default().finish(summed) != *stored {
        return Err(Error::Checksum);
    }
    let (mut input, mut buffers) = (Input::new(body), Buffers::default());
    input.may_inflate = max_inflated_bytes;
    let value = match input.byte()? {
        REDIS_KEY_METADATA if dialect == Dialect::Redis => {
            return input.skip_key_metadata().map(Value::Foreign);
        }
        kind => input.value(kind, dialect, &mut buffers)?,
    };
    Ok(match value {
        Value::String(bytes) => Value::String(Cow::Owned(bytes.into_owned())),
        Value::Collection(collection) => {
            ensure(!collection.is_vacant(), "a collection is empty")?;
            Value::Collection(collection)
        }
        Value::Foreign(foreign) => Value::Foreign(foreign),
    })
}
