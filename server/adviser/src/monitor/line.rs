//! One line of `MONITOR`, and what its command does to keys.

use herdless_advice::Read;
use herdless_protocol::{parse_integer, split_words};

/// `1700000000.000001 [0 127.0.0.1:50000] "GET" "key"`
pub struct Line<'a> {
    pub unix_us: u64,
    pub db: u32,
    /// A client's address, or `lua`.
    pub source: &'a str,
    /// In upper case.
    pub name: Vec<u8>,
    args: Vec<Vec<u8>>,
}

/// Expiries are Unix milliseconds.
pub const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    IfAbsent,
    IfPresent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read(Read),
    /// Without an expiry, the key keeps its own.
    Write(Condition, Option<i64>),
    Expire(i64),
    Count,
    Delete,
    /// `PTTL`, whose answer holds for this point in the stream.
    Asked,
    FlushDb,
    FlushAll,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Option<Line<'a>> {
        let (time, rest) = text.split_once(" [")?;
        let (origin, words) =
            rest.split_once("] \"").map(|(origin, _)| (origin, &rest[origin.len() + 2..]))?;
        let ((seconds, micros), (db, source)) = (time.split_once('.')?, origin.split_once(' ')?);
        let unix_us =
            u64::from(seconds.parse::<u32>().ok()?) * 1_000_000 + u64::from(micros.parse::<u32>().ok()?);
        let mut args = split_words(words.as_bytes())?;
        let name = args.drain(..1).next()?.to_ascii_uppercase();
        Some(Line { unix_us, db: db.parse().ok()?, source, name, args })
    }

    /// Its key, if it is one of the reads that go with a cached value's.
    pub fn key_read(&self) -> Option<&[u8]> {
        const READS: [&str; 10] =
            ["GET", "HGET", "HMGET", "HGETALL", "HLEN", "TTL", "PTTL", "EXISTS", "TYPE", "STRLEN"];
        self.args
            .first()
            .filter(|_| READS.iter().any(|name| name.as_bytes() == self.name))
            .map(|key| &key[..])
    }

    /// A flush has an empty key.
    pub fn effects(&self) -> Vec<(&[u8], Effect)> {
        let each =
            |step: usize, effect| self.args.iter().step_by(step).map(|key| (&key[..], effect)).collect();
        let first = |effects: &[Option<Effect>]| {
            effects.iter().filter_map(|effect| Some((&self.args.first()?[..], (*effect)?))).collect()
        };
        let write = |condition, at| Effect::Write(condition, Some(at));
        let time = |unit: &[u8]| self.time(unit, self.args.get(1)?);
        let other_read = Some(Effect::Read(Read::Unprotectable));
        match &self.name[..] {
            b"GET" | b"HGET" | b"HMGET" | b"HGETALL" => first(&[Some(Effect::Read(Read::Get))]),
            b"MGET" => each(1, Effect::Read(Read::Mget)),
            b"GETEX" => first(&[other_read, self.expiry_among(1).map(Effect::Expire)]),
            b"SET" => first(&[Some(self.write_with_options(2))]),
            b"SETNX" => first(&[Some(write(Condition::IfAbsent, NEVER))]),
            b"SETEX" => first(&[time(b"EX").map(|at| write(Condition::Always, at))]),
            b"PSETEX" => first(&[time(b"PX").map(|at| write(Condition::Always, at))]),
            b"GETSET" => first(&[Some(write(Condition::Always, NEVER))]),
            b"HSET" | b"HMSET" | b"HSETNX" => first(&[Some(Effect::Write(Condition::Always, None))]),
            b"MSET" => each(2, write(Condition::Always, NEVER)),
            b"MSETNX" => each(2, write(Condition::IfAbsent, NEVER)),
            b"MSETEX" => {
                let count = self.args.first().and_then(|count| usize::try_from(parse_integer(count)?).ok());
                let count = count.unwrap_or(0).min(self.args.len());
                let effect = self.write_with_options(1 + 2 * count);
                self.args.iter().skip(1).step_by(2).take(count).map(|key| (&key[..], effect)).collect()
            }
            b"EXPIRE" => first(&[time(b"EX").map(Effect::Expire)]),
            b"PEXPIRE" => first(&[time(b"PX").map(Effect::Expire)]),
            b"EXPIREAT" => first(&[time(b"EXAT").map(Effect::Expire)]),
            b"PEXPIREAT" => first(&[time(b"PXAT").map(Effect::Expire)]),
            b"PERSIST" => first(&[Some(Effect::Expire(NEVER))]),
            b"INCR" | b"INCRBY" | b"INCRBYFLOAT" | b"DECR" | b"DECRBY" | b"HINCRBY" => {
                first(&[Some(Effect::Count)])
            }
            b"DEL" | b"UNLINK" => each(1, Effect::Delete),
            b"GETDEL" | b"DELEX" | b"DELIFEQ" => first(&[Some(Effect::Delete)]),
            b"PTTL" => first(&[Some(Effect::Asked)]),
            b"FLUSHDB" => vec![(b"", Effect::FlushDb)],
            b"FLUSHALL" => vec![(b"", Effect::FlushAll)],
            _ => Vec::new(),
        }
    }

    /// The Unix millisecond that an option such as `EX 60` names.
    fn time(&self, unit: &[u8], number: &[u8]) -> Option<i64> {
        let (scale, from) = match &unit.to_ascii_uppercase()[..] {
            b"EX" => (1000, self.unix_us / 1000),
            b"PX" => (1, self.unix_us / 1000),
            b"EXAT" => (1000, 0),
            b"PXAT" => (1, 0),
            _ => return None,
        };
        Some(parse_integer(number)?.saturating_mul(scale).saturating_add_unsigned(from))
    }

    fn has_option(&self, from: usize, name: &str) -> bool {
        self.args.iter().skip(from).any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    }

    fn expiry_among(&self, from: usize) -> Option<i64> {
        let timed = self.args.windows(2).skip(from).find_map(|pair| self.time(&pair[0], &pair[1]));
        timed.or(self.has_option(from, "PERSIST").then_some(NEVER))
    }

    fn write_with_options(&self, from: usize) -> Effect {
        let has = |name| self.has_option(from, name);
        let condition = match (has("NX"), has("XX") || has("IFEQ") || has("IFDEQ")) {
            (true, _) => Condition::IfAbsent,
            (_, true) => Condition::IfPresent,
            _ => Condition::Always,
        };
        Effect::Write(condition, (!has("KEEPTTL")).then(|| self.expiry_among(from).unwrap_or(NEVER)))
    }
}
