//! The options that `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.

use herdless_store::Glob;

use crate::exec::args::{keyword, not_below, value};
use crate::exec::{Args, Error, Outcome};

pub struct ScanOptions<'a> {
    pattern: Option<Glob>,
    pub count: usize,
    pub with_values: bool,
    pub wanted_type: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    /// `scanned` is the type of the collection, or `None` for the keys of a database.
    pub fn parse(words: Args<'a>, scanned: Option<&str>) -> Outcome<ScanOptions<'a>> {
        let mut options = ScanOptions { pattern: None, count: 10, with_values: true, wanted_type: None };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match (&*keyword(word), scanned) {
                (b"COUNT", _) => options.count = not_below(1, value(&mut words)?, Error::SYNTAX)?,
                (b"MATCH", _) => options.pattern = Some(Glob::new(value(&mut words)?)?),
                (b"TYPE", None) => options.wanted_type = Some(value(&mut words)?),
                (b"NOVALUES", Some("hash")) | (b"NOSCORES", Some("zset")) => options.with_values = false,
                (b"NOVALUES", Some(_)) => return Err("ERR NOVALUES option can only be used in HSCAN".into()),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
    }
}
