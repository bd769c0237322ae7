//! The options that `SET`, `MSETEX`, `GETEX` and `DELEX` share.

use herdless_store::Ttl;

use crate::exec::args::{TimeUnit, keyword};
use crate::exec::{Args, Error, Outcome, args};

const DIGEST_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionsOf {
    Set,
    MSetEx,
    GetEx,
}

/// A test of the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// Whether it passes on equality.
    pub equal: bool,
    by_digest: bool,
}

impl Comparison {
    pub fn named(keyword: &[u8]) -> Option<Comparison> {
        matches!(keyword, b"IFEQ" | b"IFNE" | b"IFDEQ" | b"IFDNE")
            .then(|| Comparison { equal: keyword.ends_with(b"EQ"), by_digest: keyword[2] == b'D' })
    }

    pub fn passes(self, old: &[u8], operand: &[u8]) -> Outcome<bool> {
        if self.by_digest && operand.len() != DIGEST_BYTES {
            return Err("ERR must be exactly 16 hexadecimal characters".into());
        }
        let is_equal = if self.by_digest {
            digest(old).as_bytes().eq_ignore_ascii_case(operand)
        } else {
            old == operand
        };
        Ok(is_equal == self.equal)
    }
}

pub fn digest(value: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(value))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lifetime {
    Given(TimeUnit),
    Keep,
    Persist,
}

#[derive(Default)]
pub struct SetOptions<'a> {
    pub only_absent: bool,
    pub only_present: bool,
    pub comparison: Option<(Comparison, &'a [u8])>,
    pub get: bool,
    lifetime: Option<(Lifetime, &'a [u8])>,
}

impl<'a> SetOptions<'a> {
    /// The options, if they are no more than nearly all clients send.
    #[inline(always)]
    pub fn usual(words: Args<'a>) -> Option<SetOptions<'a>> {
        let lifetime = match *words {
            [] => None,
            [b"EX" | b"ex", amount] => Some((Lifetime::Given(TimeUnit::Seconds), amount)),
            [b"PX" | b"px", amount] => Some((Lifetime::Given(TimeUnit::Millis), amount)),
            _ => return None,
        };
        Some(SetOptions { lifetime, ..SetOptions::default() })
    }

    /// An option may be repeated, but not contradicted.
    #[inline]
    pub fn parse(words: Args<'a>, command: OptionsOf) -> Outcome<SetOptions<'a>> {
        use OptionsOf::*;
        let (mut options, mut words) = (SetOptions::default(), words.iter());
        while let Some(word) = words.next() {
            let word = keyword(word);
            let lifetime = match (&*word, command) {
                (b"EX", _) => Lifetime::Given(TimeUnit::Seconds),
                (b"PX", _) => Lifetime::Given(TimeUnit::Millis),
                (b"EXAT", _) => Lifetime::Given(TimeUnit::UnixSeconds),
                (b"PXAT", _) => Lifetime::Given(TimeUnit::UnixMillis),
                (b"KEEPTTL", Set | MSetEx) => Lifetime::Keep,
                (b"PERSIST", GetEx) => Lifetime::Persist,
                (word, _) => {
                    options.parse_condition(word, command, &mut words)?;
                    continue;
                }
            };
            let amount = if matches!(lifetime, Lifetime::Given(_)) { args::value(&mut words)? } else { b"" };
            if options.lifetime.replace((lifetime, amount)).is_some_and(|(earlier, _)| earlier != lifetime) {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn parse_condition(
        &mut self,
        word: &[u8],
        command: OptionsOf,
        rest: &mut impl Iterator<Item = &'a &'a [u8]>,
    ) -> Outcome {
        use OptionsOf::*;
        match (word, command) {
            (b"NX", Set | MSetEx) if !self.only_present => self.only_absent = true,
            (b"XX", Set | MSetEx) if !self.only_absent => self.only_present = true,
            (b"GET", Set) => self.get = true,
            (_, Set) if !self.only_absent && !self.only_present => {
                let comparison = Comparison::named(word).ok_or(Error::SYNTAX)?;
                let earlier = self.comparison.replace((comparison, args::value(rest)?));
                if earlier.is_some_and(|(earlier, _)| earlier != comparison) {
                    return Err(Error::SYNTAX);
                }
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    /// The expiry that was asked for, if any was.
    #[inline(always)]
    pub fn ttl(&self, now: i64, command: &[u8]) -> Outcome<Option<Ttl>> {
        let ttl = |(lifetime, amount)| match lifetime {
            Lifetime::Given(unit) => unit.read(amount, now, command).map(Ttl::At),
            Lifetime::Keep => Ok(Ttl::Keep),
            Lifetime::Persist => Ok(Ttl::Never),
        };
        self.lifetime.map(ttl).transpose()
    }
}
