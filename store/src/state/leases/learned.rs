//! Rules that the host has learned. Each is for the keys of one shape, not for all that its pattern matches.

use std::sync::Arc;

use foldhash::HashMap;

use super::Rule;
use crate::base::key_shape::{names, pattern_of};

#[derive(Debug, Default)]
pub struct LearnedRules {
    by_shape: HashMap<Box<[u8]>, Arc<Rule>>,
    /// A bit for each byte that their keys may start with, which spares most other keys the work of a shape.
    first_bytes: [u64; 4],
    /// Whether any has a say in writes.
    pub(crate) has_windows: bool,
    pub(crate) has_mget: bool,
}

impl FromIterator<Arc<Rule>> for LearnedRules {
    fn from_iter<T: IntoIterator<Item = Arc<Rule>>>(rules: T) -> LearnedRules {
        let mut learned = LearnedRules::default();
        for rule in rules {
            match rule.pattern.as_bytes().first() {
                Some(b'*' | b'?') | None => learned.first_bytes = [u64::MAX; 4],
                Some(byte) => learned.first_bytes[usize::from(byte / 64)] |= 1 << (byte % 64),
            }
            learned.has_windows |= rule.options.early || rule.terms.grace.is_some();
            learned.has_mget |= rule.options.mget;
            learned.by_shape.insert(rule.pattern.as_bytes().into(), rule);
        }
        learned
    }
}

impl LearnedRules {
    pub fn of_shape(&self, pattern: &[u8]) -> Option<&Arc<Rule>> {
        self.by_shape.get(pattern)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.by_shape.values()
    }

    #[inline]
    pub(crate) fn rule_for(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        self.may_cover(key).then(|| self.find(key))?
    }

    #[inline(always)]
    pub(crate) fn may_cover(&self, key: &[u8]) -> bool {
        key.first().is_some_and(|first| self.first_bytes[usize::from(first / 64)] >> (first % 64) & 1 != 0)
    }

    fn find(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        let pattern = pattern_of(key);
        self.of_shape(pattern.as_bytes())
            .or_else(|| names::wider(&pattern).find_map(|wider| self.of_shape(wider.as_bytes())))
    }
}
