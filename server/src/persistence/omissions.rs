//! What a sound dump holds and the server cannot take.

use std::collections::BTreeMap;
use std::fmt;

use herdless_rdb::Foreign;

/// Causes past this many are counted together, since a dump may name any number of modules.
const MAX_CAUSES: usize = 16;
const QUOTED_BYTES: usize = 64;

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Foreign(Foreign),
    #[error("a key in a database past {0}, the last that the setting databases allows")]
    Database(usize),
    #[error("a key that does not fit in maxmemory, with nothing left that maxmemory-policy may evict")]
    Memory,
    #[error("a key that does not fit in maxmemory")]
    ReplicaMemory,
    #[error("a rule that these settings refuse: {0}")]
    Rule(String),
    #[error("refresh data, stale values and rules in the format of a newer herdless")]
    Format,
    #[error("more")]
    Other,
}

/// Each cause with its count and the first name that it struck.
#[derive(Default)]
pub struct Omissions(BTreeMap<Cause, (u64, Option<String>)>);

impl Omissions {
    pub fn add(&mut self, cause: Cause, name: Option<&[u8]>) {
        let cause =
            if self.0.len() < MAX_CAUSES || self.0.contains_key(&cause) { cause } else { Cause::Other };
        let quote = |name: &[u8]| name[..name.len().min(QUOTED_BYTES)].escape_ascii().to_string();
        self.0.entry(cause).or_insert_with(|| (0, name.map(quote))).0 += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Omissions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(cause, (count, name)): (&Cause, &(u64, Option<String>))| match (name, count) {
            (None, 1) => cause.to_string(),
            (None, _) => format!("{cause} ({count} times)"),
            (Some(name), 1) => format!("{cause} ('{name}')"),
            (Some(name), _) => format!("{cause} ('{name}' and {} more)", count - 1),
        };
        out.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}
