//! From frames to records, which point into the input. Nothing is allocated by a length that the input claims.

use bytes::{Buf, TryGetError};
use herdless_store::{Entry, Event, Invalidation, Refresh, Token, Value};

use super::FRAME_HEAD_BYTES;
use super::record::{Cause, Farewell, ForeignPosition, Life, Payload, Record, Traits, Words, code};
use crate::config::replication::{Address, parse_host};
use crate::persistence::with_stored;

/// No sum of two such times overflows.
const MAX_MS: i64 = 1 << 61;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the journal is malformed: {0}")]
pub struct Malformed(pub &'static str);

const CUT_SHORT: Malformed = Malformed("a record is cut short");

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Malformed {
        CUT_SHORT
    }
}

type Result<T> = std::result::Result<T, Malformed>;

/// The first frame with its head, once all of it has come.
#[inline]
pub fn first_frame(input: &[u8]) -> Option<&[u8]> {
    let length = usize::try_from(u64::from_le_bytes(*input.first_chunk()?)).ok()?;
    input.get(..length.checked_add(FRAME_HEAD_BYTES)?)
}

/// Adds the records of what [`first_frame`] gave.
#[inline]
pub fn read_frame<'a>(frame: &'a [u8], records: &mut Vec<Record<'a>>) -> Result<()> {
    let mut body = Cursor(&frame[FRAME_HEAD_BYTES..]);
    while !body.0.is_empty() {
        records.push(body.record()?);
    }
    Ok(())
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn bytes(&mut self, count: u64) -> Result<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).map_err(|_| CUT_SHORT)?).ok_or(CUT_SHORT)
    }

    #[inline]
    fn word(&mut self) -> Result<&'a [u8]> {
        let length = self.0.try_get_u32_le()?;
        self.bytes(length.into())
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.0.try_get_u32_le()?).map(|_| read(self)).collect()
    }

    fn words(&mut self) -> Result<Words<'a>> {
        self.list(Self::word)
    }

    #[inline]
    fn db(&mut self) -> Result<usize> {
        Ok(self.0.try_get_u16_le()?.into())
    }

    fn flag(&mut self) -> Result<bool> {
        Ok(self.0.try_get_u8()? != 0)
    }

    fn ms(&mut self) -> Result<i64> {
        Some(self.0.try_get_i64_le()?)
            .filter(|ms| (0..MAX_MS).contains(ms))
            .ok_or(Malformed("a time is out of range"))
    }

    /// A moment that a clock in microseconds can show.
    fn moment(&mut self) -> Result<i64> {
        Some(self.ms()?).filter(|ms| *ms < MAX_MS / 1000).ok_or(Malformed("a time is out of range"))
    }

    /// A rule's grace can be any number that is not negative.
    fn window(&mut self) -> Result<i64> {
        Some(self.0.try_get_i64_le()?).filter(|ms| *ms >= 0).ok_or(Malformed("a window is negative"))
    }

    fn token(&mut self) -> Result<Token> {
        Some(self.0.try_get_u64_le()?)
            .filter(|token| *token < 1 << 62)
            .ok_or(Malformed("a token is out of range"))
    }

    #[inline]
    fn cause(&mut self) -> Result<Cause> {
        Cause::ALL.get(usize::from(self.0.try_get_u8()?)).copied().ok_or(Malformed("a cause is unknown"))
    }

    fn refresh(&mut self) -> Result<Refresh> {
        let (written_at, grace, if_error) = (self.moment()?, self.window()?, self.window()?);
        Ok(Refresh {
            written_at,
            grace,
            if_error,
            delta: self.0.try_get_u32_le()?,
            reads: self.0.try_get_u32_le()?,
        })
    }

    #[inline]
    fn life(&mut self) -> Result<(Life, Traits)> {
        let traits =
            Traits::from_bits(self.0.try_get_u8()?).ok_or(Malformed("an entry has unknown traits"))?;
        let only_for_strings = Traits::HAS_REFRESH | Traits::STALE | Traits::TAGGED | Traits::NOT_FOUND;
        if traits.contains(Traits::COLLECTION) && traits.intersects(only_for_strings)
            || traits.contains(Traits::STALE) && !traits.contains(Traits::EXPIRES | Traits::HAS_REFRESH)
        {
            return Err(Malformed("an entry's traits do not go together"));
        }
        let expiry = traits.contains(Traits::EXPIRES).then(|| self.0.try_get_i64_le()).transpose()?;
        let refresh = traits.contains(Traits::HAS_REFRESH).then(|| self.refresh()).transpose()?;
        Ok((Life { expiry, refresh, is_stale: traits.contains(Traits::STALE) }, traits))
    }

    #[inline]
    fn put(&mut self) -> Result<Record<'a>> {
        let (db, key, cause, (life, traits)) = (self.db()?, self.word()?, self.cause()?, self.life()?);
        let tags = if traits.contains(Traits::TAGGED) { self.words()? } else { Vec::new() };
        let value = if traits.contains(Traits::COLLECTION) {
            let length = self.0.try_get_u64_le()?;
            Payload::Collection(self.bytes(length)?)
        } else if traits.contains(Traits::NOT_FOUND) {
            Payload::NotFound
        } else {
            Payload::String(self.word()?)
        };
        Ok(Record::Put { db, key, cause, life, tags, value })
    }

    fn name(&mut self) -> Result<String> {
        parse_host(self.word()?).map_err(|_| Malformed("a name has odd characters"))
    }

    fn farewell(&mut self) -> Result<Farewell> {
        let (last_token, keeps_journal) = (self.token()?, self.flag()?);
        let (has_primary, is_foreign) = (self.flag()?, self.flag()?);
        let mut farewell = Farewell { last_token, keeps_journal, primary: None, foreign: None };
        if has_primary {
            farewell.primary = Some(Address { host: self.name()?, port: self.0.try_get_u16_le()? });
        }
        if is_foreign {
            farewell.foreign =
                Some(ForeignPosition { id: self.name()?, offset: self.0.try_get_u64_le()?, db: self.db()? });
        }
        Ok(farewell)
    }

    #[inline]
    fn record(&mut self) -> Result<Record<'a>> {
        Ok(match self.0.try_get_u8()? {
            code::PUT => self.put()?,
            code::LIFE => {
                Record::Life { db: self.db()?, key: self.word()?, cause: self.cause()?, life: self.life()?.0 }
            }
            code::DELETE => Record::Delete { db: self.db()?, key: self.word()?, cause: self.cause()? },
            code::EXPIRE_FIELDS => {
                Record::ExpireFields { db: self.db()?, key: self.word()?, left: self.0.try_get_u64_le()? }
            }
            code::REPLAY_COMMAND => Record::ReplayCommand {
                db: self.db()?,
                words: Some(self.words()?)
                    .filter(|words| !words.is_empty())
                    .ok_or(Malformed("a command to replay is empty"))?,
                unix_ms: self.moment()?,
                is_foreign: self.flag()?,
                length_digest: self.0.try_get_u64_le()?,
            },
            code::FLUSH => Record::Flush(self.db()?),
            code::SWAP => Record::Swap([self.db()?, self.db()?]),
            code::TAGS => Record::Tags {
                db: self.db()?,
                how: if self.flag()? { Invalidation::Stale } else { Invalidation::Delete },
                unix_ms: self.moment()?,
                tags: self.words()?,
            },
            code::RULES => Record::Rules(self.list(Self::words)?),
            code::LESSONS => Record::Lessons(self.word()?),
            code::PULSE => Record::Pulse { last_token: self.token()?, max_memory: self.0.try_get_u64_le()? },
            code::ASK_ACK => Record::AskAck,
            code::FAREWELL => Record::Farewell(Box::new(self.farewell()?)),
            _ => return Err(Malformed("a record is of an unknown kind")),
        })
    }
}

/// With the event of an ordinary write of it.
#[inline]
pub fn entry_of(key: &[u8], value: Payload<'_>, life: Life) -> Result<(Entry, Event)> {
    const UNREADABLE: Malformed = Malformed("a collection cannot be read");
    let entry = |value: Value<'_>| Entry::new(key, value, life.expiry, life.refresh);
    Ok(match value {
        Payload::String(bytes) => (entry(Value::Bytes(bytes)), Event::SET),
        Payload::NotFound => (entry(Value::NotFound), Event::DEL),
        Payload::Collection(payload) => {
            // herdless compresses nothing in it.
            let decoded = herdless_rdb::restore(payload, 0).map_err(|_| UNREADABLE)?;
            (with_stored(decoded, entry).map_err(|_| UNREADABLE)?, Event::generic("restore"))
        }
    })
}
